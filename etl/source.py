"""What an input must do to become a dataset: list its splits, and read one."""

import dataclasses
import enum
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import cannot_resume

S = TypeVar("S")

ParallelMap = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
"""Calls a function on each item as Dask tasks, and returns the results in order."""


class Source(ABC, Generic[S]):
    """An input. Define `schema`, `plan` and `read`, and pass an instance to `etl.read`.

    A split is any plain data without secrets; a frozen dataclass of JSON values is best. Where it
    has them, `hosts` steers its task to a worker, and `length` or `estimated_rows` its turn.
    The source is pickled into every task, so what it pickles should be small.

    Examples
    --------
    >>> class Squares(etl.Source):
    ...     schema = pa.schema({"n": pa.int64(), "square": pa.int64()})
    ...
    ...     def plan(self):
    ...         return [0, 10, 20]
    ...
    ...     def read(self, split):
    ...         n = range(split, split + 10)
    ...         yield pa.table({"n": n, "square": [i * i for i in n]})
    >>> etl.read(Squares()).count()
    30
    """

    @property
    @abstractmethod
    def schema(self) -> pa.Schema:
        """The columns of every batch that `read` yields."""

    @abstractmethod
    def plan(self) -> Sequence[S]:
        """List the splits in source order. Return a `Plan` to add notes."""

    @abstractmethod
    def read(self, split: S) -> Iterable[pa.Table | pa.RecordBatch]:
        """Yield the rows of one split, a few megabytes at a time."""

    # Everything below is optional.

    @property
    def name(self) -> str:
        """A word or two for task names, such as "csv"."""
        return type(self).__name__.lower()

    def describe(self) -> str:
        """Say in one line what is read, without secrets and without I/O."""
        return type(self).__name__

    def refreshed(self) -> "Source[S]":
        """Return this source without what it remembers of its input. Each job starts with it."""
        return self

    def pack(self, splits: Sequence[S]) -> Sequence[Sequence[S]]:
        """Group neighbouring splits into tasks."""
        return [[split] for split in splits]

    def spreads(self, split: S) -> bool:
        """Whether a split may take far longer than planned, and can be read on any thread.

        Its task then spreads its work over the cores that have no task.
        """
        return False

    def push_down(
        self, columns: Sequence[str] | None, predicate: pc.Expression | None
    ) -> "Source[S]":
        """Return a source that may leave out other columns, and rows that fail `predicate`.

        Both are hints, and are applied again afterwards. `columns` is in schema order, is never
        empty, and includes those that `predicate` names.
        """
        return self

    def counting(self, columns: Sequence[str]) -> "Source[S] | None":
        """Return a source of only these columns, maybe none, if it need not read the rows for them.

        It serves `count`, and its batches may have any number of rows.
        """
        return None

    def describe_filter(self, predicate: pc.Expression) -> str | None:
        """Say in one line which rows `push_down` would leave out, if any, for the display."""
        return None if self.push_down(None, predicate) is self else f"is offered {predicate}"

    def inputs(self) -> Sequence[tuple[str, str]]:
        """Name each file that is read by `Store.identify`, so that no job overwrites it."""
        return ()

    def probe(self) -> None:
        """Raise `EtlError` if this worker cannot read the source, for want of a driver, say."""

    @property
    def max_tasks(self) -> int | None:
        """The most tasks that may read at one time, across the cluster."""
        return None

    @contextmanager
    def session(self) -> Iterator["Source[S]"]:
        """Hold what a whole job shares, such as a snapshot, and yield the source that uses it."""
        yield self

    @property
    def consistency(self) -> str | None:
        """What the read promises under concurrent writes, for `Result.consistency`."""
        return None

    def check(self, splits: Sequence[S], findings: Sequence[Any]) -> None:
        """Raise `EtlError` unless what the reads passed to `report`, in source order, adds up.

        It is called inside the session once every split is read, before anything is published.
        """

    def check_first(self, splits: Sequence[S], findings: Sequence[Any]) -> None:
        """Like `check`, and in its place, after a `limit` has read only the first of the splits.

        The last read may have been closed before its end.
        """

    def without_check(self) -> "Source[S]":
        """Return a source for `to_dask` and `to_delayed`, after which nobody calls `check`."""
        return self

    def committed(self) -> None:
        """Hear that a write has committed the rows, so that a queue or a log may let go of them."""

    def identity(self) -> Any:
        """Return a JSON value, without secrets, that changes with any option that affects rows."""
        return self.describe()

    def is_outdated(self, saved: Sequence[Any], findings: Sequence[Any]) -> bool:
        """Tell whether a resumed job must run a finished task again, given its saved splits."""
        return False

    def resume(self, saved: Sequence[Any], done: Sequence[bool]) -> tuple["Source[S]", Sequence[S]]:
        """Return the source and splits with which to finish a job that was cut off.

        `saved` holds the `to_record` form of its splits, and `done` says which were finished.
        """
        splits = self.plan()
        if [without_hosts(to_record(split)) for split in splits] != list(map(without_hosts, saved)):
            raise cannot_resume(f"{self.describe()} has")
        return self, splits


class Guess(enum.Flag):
    """What a source has taken from a sample of its input, and has yet to see confirmed."""

    NOTHING = 0
    COLUMNS = enum.auto()
    TYPES = enum.auto()
    RECORDS = enum.auto()
    """Where the first record of each split begins."""


class GuessingSource(Source[S]):
    """A source that starts on a sample, so that a right guess costs no second pass.

    Its `read` and `check` raise `WrongGuessError` for whatever a wrong guess may have caused. The
    job then runs once more, on the settled source.
    """

    @property
    @abstractmethod
    def guess(self) -> Guess:
        """What is not certain."""

    @abstractmethod
    def settle(self, parallel_map: ParallelMap) -> "GuessingSource[S]":
        """Look at the whole input, and return an equal source that guesses nothing."""


def to_record(value: Any) -> Any:
    """Return a split as JSON values, the form in which plans are saved and compared.

    A field with `metadata={"secret": True}` is left empty.
    """
    if value is None or isinstance(value, str | int | float):
        return value
    if dataclasses.is_dataclass(value):
        return {
            f.name: "" if f.metadata.get("secret") else to_record(getattr(value, f.name))
            for f in dataclasses.fields(value)
        }
    if isinstance(value, dict):
        return {str(key): to_record(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [to_record(each) for each in value]
    return repr(value)


def digest(value: Any) -> str:
    """Sum up JSON values, to the same text in any process."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def without_hosts(record: Any) -> Any:
    """Leave out a split's hosts, which change as HDFS reorders and moves its replicas."""
    return {**record, "hosts": None} if isinstance(record, dict) else record
