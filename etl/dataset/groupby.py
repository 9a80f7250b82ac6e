"""The groups of a dataset, and what can be made of each."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from etl.dataset.transforms import schema_arguments
from etl.engine.plan.grouped import Grouped
from etl.ops.aggregate import Aggregation, Grouping, group_starts
from etl.ops.steps.functions import MapGroups
from etl.values.schema import SchemaLike

if TYPE_CHECKING:
    from etl.dataset.dataset import Dataset


@dataclass(frozen=True, eq=False, repr=False)
class GroupBy:
    """A dataset's groups, waiting for `agg` or `map_groups`.

    Examples
    --------
    >>> etl.read_csv("sales.csv").groupby("region").agg(orders=("qty", "size")).count()
    2
    """

    dataset: "Dataset"
    keys: tuple[str, ...]
    partitions: int | None

    def agg(
        self,
        columns: Mapping[str, tuple[str, str | Aggregation]] | None = None,
        /,
        **named: tuple[str, str | Aggregation],
    ) -> "Dataset":
        """Give one row for each group: its keys, then each `name=(column, aggregation)`.

        An aggregation is sum, count, size, min, max, mean, var, std, first, last, any, all, list,
        nunique, or an `Aggregation` of your own. Each output part is sorted by key.

        Examples
        --------
        >>> by_region = etl.read_csv("sales.csv").groupby("region")
        >>> by_region.agg(items=("item", "list")).to_arrow().to_pydict()
        {'region': ['north', 'south'], 'items': [['pen', 'pad'], ['ink']]}
        """
        grouping = Grouping.aggregating(self.keys, {**(columns or {}), **named}, self.partitions)
        return self._grouped(grouping)

    def map_groups(
        self, function: Callable[[pa.Table], Any], schema: SchemaLike | None = None
    ) -> "Dataset":
        """Call a function on each whole group, as a Hadoop reducer is. A group must fit in memory.

        Parameters
        ----------
        function
            Takes an Arrow table with every column, in source order. Returns what a function for
            `map_batches` would, a dict of single values for one row, or None for no row.
        schema
            As for `map_batches`.

        Examples
        --------
        >>> def largest(group):
        ...     return group.sort_by([("qty", "descending")]).slice(0, 1)
        >>> by_region = etl.read_csv("sales.csv").groupby("region")
        >>> by_region.map_groups(largest).to_arrow()["item"].to_pylist()
        ['pad', 'ink']
        """
        find = functools.partial(group_starts, keys=self.keys)
        step = MapGroups(function, find, **schema_arguments(schema))
        grouping = Grouping.gathering(self.keys, self.partitions)
        return self._grouped(grouping)._then(step)

    def _grouped(self, grouping: Grouping) -> "Dataset":
        return self.dataset._from(Grouped(grouping, inputs=(self.dataset._query,)))
