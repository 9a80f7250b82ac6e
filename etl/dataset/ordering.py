"""The methods of a dataset that put its rows in order."""

from collections.abc import Sequence
from typing import Self

from etl.dataset.recipe import Recipe
from etl.dataset.transforms import column_names
from etl.engine.plan.sorted import Sorted
from etl.errors import UsageError, plural
from etl.ops.sort.sorting import Sorting


class Ordering(Recipe):
    """The methods of a dataset that put its rows in order."""

    def sort(self, *keys: str | Sequence[str], descending: bool | Sequence[bool] = False) -> Self:
        """Put the rows in one order, which runs through all the parts of an output.

        NULL comes last in both directions, NaN is above every number, and text is compared by its
        bytes. Rows with equal keys stay in source order.

        Parameters
        ----------
        descending
            One flag for all the keys, or a list with one for each.

        Examples
        --------
        >>> sales = etl.read_csv("sales.csv").sort("region", "qty", descending=[False, True])
        >>> sales.to_arrow()["item"].to_pylist()
        ['pad', 'pen', 'ink']
        """
        names = column_names(keys, "sort")
        if not names:
            raise UsageError('Name a column to sort by, as in sort("day").')
        sorting = Sorting(names, directions(descending, len(names)))
        return self._from(Sorted(sorting, inputs=(self._query,)))


def directions(descending: bool | Sequence[bool], keys: int) -> tuple[bool, ...]:
    """Take `descending=`, and return a flag for each key."""
    flags = tuple(descending) if isinstance(descending, list | tuple) else (descending,) * keys
    if len(flags) != keys or not all(isinstance(flag, bool) for flag in flags):
        raise UsageError(
            f"descending= takes True, False, or a list with one of them for each key. "
            f"It is {descending!r}, for {plural(keys, 'key')}."
        )
    return tuple(map(bool, flags))
