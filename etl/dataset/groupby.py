"""The groups of a dataset, and what can be made of each."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from etl.dataset.choosing import row_count
from etl.dataset.ordering import directions
from etl.dataset.transforms import column_names, schema_arguments
from etl.engine.plan.grouped import Grouped
from etl.engine.plan.groupwise import Groupwise
from etl.errors import UsageError
from etl.ops.aggregate import Aggregation, Grouping, group_starts
from etl.ops.groupwise.operation import Operation
from etl.ops.groupwise.over import parse_windowed
from etl.ops.groupwise.top import Top
from etl.ops.groupwise.window import Window
from etl.ops.steps.functions import MapGroups
from etl.values.schema import SchemaLike

if TYPE_CHECKING:
    from etl.dataset.dataset import Dataset


@dataclass(frozen=True, eq=False, repr=False)
class GroupBy:
    """A dataset's groups, waiting for `agg`, `top`, `window` or `map_groups`.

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

    def top(
        self, n: int, by: str | Sequence[str], descending: bool | Sequence[bool] = True
    ) -> "Dataset":
        """Keep the `n` whole rows of each group that have the greatest values of `by`.

        NULL comes last, and of rows that tie, the first in source order are kept. The result is in
        the order of the keys, and each group has its best row first.

        Parameters
        ----------
        by
            One column, or several.
        descending
            False for the least values. For several columns it may be a list, with a flag for each.

        Examples
        --------
        >>> by_region = etl.read_csv("sales.csv").groupby("region")
        >>> by_region.top(1, by="qty").to_arrow()["item"].to_pylist()
        ['pad', 'ink']
        """
        names = column_names([by], "by=")
        if not names:
            raise UsageError('Name a column to rank the rows by, as in top(3, by="amount").')
        ways = directions(descending, len(names))
        return self._groupwise(Top(self.keys, names, ways, row_count(n, "top")))

    def window(
        self,
        columns: Mapping[str, str] | None = None,
        /,
        *,
        order_by: str | Sequence[str] | None = None,
        descending: bool | Sequence[bool] = False,
        **named: str,
    ) -> "Dataset":
        """Keep all rows, and add each `name="SQL"`, computed `OVER` the row's group.

        `sum(qty)` is a running total, or without `order_by` the group's. Rows that tie are peers
        to `rank` and `sum`, and in source order to `row_number`, `lag` and `list`. For another
        frame, write it out: `avg(qty) over (rows 2 preceding)`. A group must fit in memory.

        Parameters
        ----------
        columns
            Expressions whose names cannot be keywords.
        order_by, descending
            As for `sort`. The result is in the order of the keys, and then in this one.

        Examples
        --------
        >>> by_region = etl.read_csv("sales.csv").groupby("region")
        >>> by_region.window(order_by="qty", so_far="sum(qty)").to_arrow()["so_far"].to_pylist()
        [2, 5, 1]
        """
        texts = {} if columns is None else columns
        texts = {**texts, **named} if isinstance(texts, Mapping) else {}
        if not texts or not all(isinstance(each, str) for each in (*texts, *texts.values())):
            raise UsageError(
                'window takes names with SQL, as in window(order_by="day", before="lag(amount)").'
            )
        names = () if order_by is None else column_names([order_by], "order_by=")
        if descending and not names:
            raise UsageError("descending= needs order_by=, which names the columns that it is for.")
        parsed = tuple((name, parse_windowed(text)) for name, text in texts.items())
        return self._groupwise(Window(self.keys, names, directions(descending, len(names)), parsed))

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

    def _groupwise(self, operation: Operation) -> "Dataset":
        reducers = Grouping.gathering(self.keys, self.partitions).partitions
        return self.dataset._from(Groupwise(operation, reducers, inputs=(self.dataset._query,)))
