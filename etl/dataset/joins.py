"""The method of a dataset that matches its rows with those of another."""

from collections.abc import Sequence
from typing import Literal, Self

from etl.dataset.recipe import Recipe
from etl.dataset.transforms import column_names
from etl.engine.plan.joined import Joined
from etl.errors import UsageError
from etl.ops.join.joining import Joining

Names = str | Sequence[str] | None


class Joins(Recipe):
    """The `join` method of a dataset."""

    def join(
        self,
        other: Recipe,
        on: Names = None,
        *,
        left_on: Names = None,
        right_on: Names = None,
        how: Literal["inner", "left", "right", "full", "semi", "anti"] = "inner",
        suffix: str = "_right",
    ) -> Self:
        """Match rows whose keys are equal, as SQL does. NULL matches nothing.

        Parameters
        ----------
        on
            Keys that have one name on both sides. Each is one column of the result.
        left_on, right_on
            Keys whose names differ. Both columns are kept.
        how
            "left", "right" and "full" also keep the rows of those sides that have no match. "semi"
            gives this dataset's rows that have a match, and "anti" those that have none.
        suffix
            Ends the name of a column of `other` if this dataset has one of that name too.

        Examples
        --------
        >>> sales = etl.read_csv("sales.csv")
        >>> totals = sales.groupby("region").agg(total=("qty", "sum"))
        >>> sales.join(totals, on="region").select("item", "total").to_arrow().to_pydict()
        {'item': ['pen', 'ink', 'pad'], 'total': [5, 1, 5]}
        """
        if not isinstance(other, Recipe):
            raise UsageError(
                f"join takes a dataset, not {type(other).__name__}. Read it with one of the read "
                "functions, or pass a Dask DataFrame to from_dask."
            )
        if not isinstance(suffix, str):
            raise UsageError(f'suffix= takes text, such as "_right", not {suffix!r}.')
        joining = Joining(_keys(on, left_on, right_on), how, suffix)
        return self._from(Joined(joining, inputs=(self._query, other._query)))


def _keys(on: Names, left_on: Names, right_on: Names) -> tuple[tuple[str, ...], tuple[str, ...]]:
    both, left, right = (
        () if each is None else column_names([each], "join", repeats=True)
        for each in (on, left_on, right_on)
    )
    if bool(both) == bool(left or right) or len(left) != len(right):
        raise UsageError(
            'join needs its keys: either on="id", or as many columns in left_on= as in right_on=.'
        )
    return both or left, both or right
