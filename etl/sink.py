"""What a destination must do to take a dataset: stage each task's rows, and commit them all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import pyarrow as pa

from etl.errors import UsageError
from etl.incremental import Destination
from etl.result import Result
from etl.write_job import WriteJob

R = TypeVar("R")


class Sink(ABC, Generic[R]):
    """A destination. Define `write` and `commit`, and pass an instance to `Dataset.write`.

    On a cluster each task gets a pickled copy, so `write` tells `commit` things by its receipt.

    Examples
    --------
    >>> class Count(etl.Sink):
    ...     def write(self, batches):
    ...         return sum(len(batch) for batch in batches)
    ...
    ...     def commit(self, receipts):
    ...         self.rows = sum(receipts)
    >>> sink = Count()
    >>> etl.read_text("poem.txt").write(sink).rows, sink.rows
    (3, 3)
    """

    max_tasks: int | None = None
    """The most tasks that may write at once, if there is a limit. It is read after `begin`."""

    @abstractmethod
    def write(self, batches: Iterator[pa.Table]) -> R:
        """In a task: stage all its rows where no reader sees them, and return a small receipt.

        There is at least one batch, which may be empty. A task may run twice, so stage under a new
        name each time. Raise `TransientError` to have it tried again.
        """

    @abstractmethod
    def commit(self, receipts: list[R]) -> Result | None:
        """On the client: publish in one step what the receipts name, and drop any other staging.

        There is one receipt for each task, in source order. The write returns the job's `result`,
        unless this returns another.
        """

    # Everything below is optional, and runs on the client.

    def begin(self, job: WriteJob) -> None:
        """Get ready for the tasks. Either `commit` succeeds afterwards, or `abort` is called.

        `job`, an `etl.write_job.WriteJob`, may be kept for the commit. If types that were inferred
        from a sample prove wrong, the job aborts and begins again.
        """

    def before_commit(self, receipts: list[R]) -> Result | None:
        """Do the part of the commit that is slow or may be refused, and publish nothing yet.

        A job of many tables gets them all this far before it commits any. A result that this
        returns tells what the commit would do.
        """
        return None

    def abort(self) -> None:
        """Drop what was staged, after a failure in `begin`, in a task or in `commit`."""

    def describe(self) -> str:
        """Name the destination in one line, without secrets. It becomes `Result.path`."""
        return type(self).__name__

    @contextmanager
    def around_write(self, job: WriteJob) -> Iterator[Result | None]:
        """A `@contextmanager` to hold a lock, say. It yields a result if the job is done."""
        yield None

    def as_destination(self, job: WriteJob, check: Callable[[Destination], object]) -> Destination:
        """Tell incremental sources what the sink remembers. `check` raises if they would refuse it.

        The commit must then store `job.watermarks` with the rows. `StatefulSink` does both for you.
        """
        raise UsageError(
            f"{self.describe()} keeps no state, so an incremental read would give it every row on "
            "every run. Make it an etl.StatefulSink, or leave out incremental=."
        )


class StatefulSink(Sink[R]):
    """A sink that incremental reads can add to, since it stores their state with its rows.

    Examples
    --------
    >>> class Count(etl.StatefulSink):
    ...     rows, state = 0, None
    ...
    ...     def load_state(self):
    ...         return self.state
    ...
    ...     def write(self, batches):
    ...         return sum(len(batch) for batch in batches)
    ...
    ...     def commit(self, receipts, state):
    ...         self.rows, self.state = self.rows + sum(receipts), state
    >>> orders, sink = etl.read_sql("sqlite:///shop.db", "orders", incremental="id"), Count()
    >>> orders.write(sink).rows, orders.write(sink).rows
    (100, 0)
    """

    @abstractmethod
    def load_state(self) -> bytes | None:
        """Before `begin`: return the last commit's state, or None if the sink has no rows yet."""

    @abstractmethod
    def commit(self, receipts: list[R], state: bytes = b"") -> Result | None:
        """Publish the rows and store `state`, both in one step."""
