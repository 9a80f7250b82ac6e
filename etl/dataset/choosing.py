"""The methods of a dataset that keep some rows because of others."""

from collections.abc import Sequence
from numbers import Integral
from typing import Self

from etl.dataset.recipe import Recipe
from etl.dataset.transforms import column_names
from etl.engine.plan.groupwise import Groupwise
from etl.engine.plan.limited import limited
from etl.errors import UsageError
from etl.ops.aggregate import Grouping
from etl.ops.groupwise.top import Distinct


class Choosing(Recipe):
    """The methods of a dataset that keep some rows because of others."""

    def limit(self, n: int) -> Self:
        """Keep the first `n` rows in source order, and read no more splits than they take.

        Types that are inferred come from the rows that are read, and later ones might widen them.

        Examples
        --------
        >>> etl.read_csv("sales.csv").limit(2).to_arrow()["item"].to_pylist()
        ['pen', 'ink']
        """
        return self._from(limited(self._query, row_count(n, "limit")))

    def distinct(self, *keys: str | Sequence[str], partitions: int | None = None) -> Self:
        """Drop repeated rows. With keys, keep the first row in source order for each.

        NULL is a key, 0.0 equals -0.0, and all NaNs are one. The result is in the order of the
        keys. `partitions` is as for `groupby`.

        Examples
        --------
        >>> etl.read_csv("sales.csv").distinct("region").to_arrow()["item"].to_pylist()
        ['pen', 'ink']
        """
        names = column_names(keys, "distinct")
        reducers = Grouping.gathering(names or ["*"], partitions).partitions
        return self._from(Groupwise(Distinct(names), reducers, inputs=(self._query,)))


def row_count(n: object, method: str) -> int:
    """Check an argument that counts rows."""
    if isinstance(n, bool) or not isinstance(n, Integral) or int(n) < 0:
        raise UsageError(f"{method} takes a number of rows from 0, not {n!r}.")
    return int(n)
