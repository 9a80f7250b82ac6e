"""A lazy, immutable table, and the ways to look at it."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from etl.dataset.checks import Checks
from etl.dataset.choosing import Choosing, row_count
from etl.dataset.groupby import GroupBy
from etl.dataset.joins import Joins
from etl.dataset.ordering import Ordering
from etl.dataset.transforms import Transforms, column_names
from etl.dataset.write_hive import WritesHive
from etl.dataset.write_iceberg import WritesIceberg
from etl.dataset.write_sql import WritesSql
from etl.dataset.writes import Writes
from etl.engine import collect
from etl.engine.plan.query import Query
from etl.engine.run.connect import current_executor
from etl.engine.run.termination import clean_up_on_sigterm
from etl.engine.run.tracebacks import with_users_frames
from etl.engine.write import write
from etl.errors import OvertakenError, UsageError, plural
from etl.ops.steps.frames import to_frame
from etl.plan import Plan
from etl.result import Result
from etl.shown import Shown, draw
from etl.sink import Sink
from etl.sinks import own

if TYPE_CHECKING:
    import pandas as pd

_MOST_RERUNS = 16


class Dataset(
    Transforms,
    Joins,
    Ordering,
    Choosing,
    Checks,
    Writes,
    WritesSql,
    WritesHive,
    WritesIceberg,
    Shown,
):
    """A recipe for a table. Transforms return a new dataset; a write or a `to_*` call runs it.

    Work runs on the current `distributed.Client` if there is one, else on Dask's threads.

    Examples
    --------
    >>> sales = etl.read_csv("sales.csv").filter(pc.field("qty") > 1)
    >>> sales.groupby("region").agg(qty=("qty", "sum")).to_arrow().to_pylist()
    [{'region': 'north', 'qty': 5}]
    """

    _schema: pa.Schema | None = None

    @with_users_frames
    @clean_up_on_sigterm()
    def write(self, sink: Sink[Any]) -> Result:
        """Run the job into your own `Sink`, with retries, counters and progress.

        Examples
        --------
        >>> class Lengths(etl.Sink):
        ...     def write(self, batches):
        ...         return sum(len(batch) for batch in batches)
        ...
        ...     def commit(self, receipts):
        ...         print(receipts)
        >>> result = etl.read_text("poem.txt", split_size=16).write(Lengths())
        [1, 2]
        """
        for _ in range(_MOST_RERUNS):
            with contextlib.suppress(OvertakenError):  # Each time, some other job has got through.
                return write(self._afresh(), own.checked(sink))
        return write(self._afresh(), own.checked(sink))

    @property
    @with_users_frames
    def schema(self) -> pa.Schema:
        """The Arrow schema.

        Where types are inferred from files, this reads them whole. After a function without
        `schema=`, it runs until each column has shown a type.

        Examples
        --------
        >>> etl.read_text("poem.txt").schema.names
        ['line']
        """
        if self._schema is None:
            self._schema = collect.pin(self._query, current_executor())[1]
        return self._schema

    @with_users_frames
    @clean_up_on_sigterm()
    def plan(self) -> Plan[Any]:
        """List the splits that a job would read, in source order.

        Examples
        --------
        >>> plan = etl.read_text("poem.txt", split_size=16).plan()
        >>> [(split.start, split.length) for split in plan]
        [(0, 16), (16, 17)]
        """
        plans = []
        for source in self._afresh().pushed_down().sources:
            with source.session() as opened:
                plans.append(opened.plan())
        notes = (note for plan in plans for note in getattr(plan, "notes", ()))
        return Plan(tuple(split for plan in plans for split in plan), tuple(notes))

    def groupby(self, *keys: str | Sequence[str], partitions: int | None = None) -> GroupBy:
        """Group by any number of columns. NULL is a key, and no keys make one group of all rows.

        `partitions` is the number of reducers and of output parts. By default it follows the data.

        Examples
        --------
        >>> etl.read_csv("sales.csv").groupby().agg(qty=("qty", "sum")).to_arrow().to_pylist()
        [{'qty': 6}]
        """
        return GroupBy(self, column_names(keys, "groupby"), partitions)

    @with_users_frames
    def head(self, n: int = 5) -> pa.Table:
        """Return the first rows, reading no more splits than they take.

        Types that are inferred come from a sample here, and a whole job may widen them.

        Examples
        --------
        >>> etl.read_text("poem.txt").head(1).to_pylist()
        [{'line': 'to be or not to be'}]
        """
        if not isinstance(n, int) or n < 0:
            raise UsageError(f"head takes a number of rows from 0, not {n!r}.")
        return collect.head(self._afresh(), n)

    @with_users_frames
    def show(self, n: int = 10) -> None:
        """Draw the first rows, with every column and its type: in a notebook as HTML, else as text.

        Text is in quotes where it could be taken for something else, as "NULL" and "" could.

        Examples
        --------
        >>> etl.read_csv("sales.csv").show(2)
        region  item      qty   price
        string  string  int64  double
        ------  ------  -----  ------
        north   pen         2     1.5
        south   ink         1    4.25
        <BLANKLINE>
        The first 2 rows, 4 columns
        """
        rows = self.head(n := row_count(n, "show"))
        draw(rows, f"{'All' if len(rows) < n else 'The first'} {plural(len(rows), 'row')}")

    @with_users_frames
    def count(self) -> int:
        """Run the job and count its rows.

        Examples
        --------
        >>> etl.read_text("poem.txt").count()
        3
        """
        return collect.count(self._afresh())

    @with_users_frames
    def to_arrow(self) -> pa.Table:
        """Run the job and bring all its rows here, in source order.

        Examples
        --------
        >>> etl.read_text("poem.txt").to_arrow().num_rows
        3
        """
        return collect.to_arrow(self._afresh())

    @with_users_frames
    def to_pandas(self) -> "pd.DataFrame":
        """Like `to_arrow`, as a DataFrame whose columns are Arrow-backed, so none is rounded.

        Examples
        --------
        >>> etl.read_csv("sales.csv").to_pandas().qty.dtype
        int64[pyarrow]
        """
        return to_frame(self.to_arrow())

    @with_users_frames
    def to_delayed(self) -> list[Any]:
        """Return a `dask.delayed` Arrow table for each task. The schema is found first.

        Examples
        --------
        >>> parts = etl.read_text("poem.txt", split_size=16).to_delayed()
        >>> [part.compute().num_rows for part in parts]
        [1, 2]
        """
        return collect.to_delayed(self._afresh())

    @with_users_frames
    def to_dask(self) -> Any:
        """Return a lazy Dask DataFrame with Arrow-backed columns.

        Examples
        --------
        >>> etl.read_csv("sales.csv").to_dask().qty.cumsum().compute().tolist()
        [2, 3, 6]
        """
        return collect.to_dask(self._afresh())


def query_of(dataset: Dataset) -> Query:
    """Return the query for a new job of a dataset, for the package's own use."""
    return dataset._afresh()
