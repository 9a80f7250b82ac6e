"""What an input must do to become a dataset: list its splits, and read one."""

import dataclasses
import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, Generic, Literal, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError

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

    def push_down(
        self, columns: Sequence[str] | None, predicate: pc.Expression | None
    ) -> "Source[S]":
        """Return a source that may leave out other columns, and rows that fail `predicate`.

        Both are hints, and are applied again afterwards. `columns` is in schema order, is never
        empty, and includes those that `predicate` names.
        """
        return self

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

    @property
    def provisional(self) -> bool:
        """Whether the schema or the record boundaries are a guess from a sample."""
        return False

    @property
    def guesses_types(self) -> bool:
        """Whether it is the schema that is `provisional`."""
        return self.provisional

    def settle(self, parallel_map: ParallelMap) -> "Source[S]":
        """Look at the whole input and return an equal source that no longer guesses.

        A job first runs on the guess. If a read or `check` then fails, it runs again on the
        settled source.
        """
        return self

    def identity(self) -> Any:
        """Return a JSON value, without secrets, that changes with any option that affects rows."""
        return self.describe()

    def resume(self, saved: Sequence[Any], done: Sequence[bool]) -> tuple["Source[S]", Sequence[S]]:
        """Return the source and splits with which to finish a job that was cut off.

        `saved` holds the `to_record` form of its splits, and `done` says which were finished.
        """
        splits = self.plan()
        if [_placeless(to_record(split)) for split in splits] != list(map(_placeless, saved)):
            raise EtlError(
                f"Cannot resume: {self.describe()} has changed since the earlier run. "
                "Run without resume=True to start again."
            )
        return self, splits


@dataclass(frozen=True)
class Bookmark:
    """What an output remembers of a source: JSON values, and the names of files that they use."""

    state: dict[str, Any]
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Lineage:
    """How a job's steps turn the rows of one source into the rows that are merged by `key`.

    Attributes
    ----------
    copies
        For each output column that is a column of the source, its name there. A function is taken
        to leave such columns alone, and the merge checks that for the key.
    constants
        The key columns that have one value for the whole source.
    inputs
        The source's columns from which the rest of the key is computed.
    drops, opaque
        Whether a step may drop a row, and whether one is a user's function.
    alone
        Whether the job has no other source.
    traceable
        Whether `keys_of` a row finds the output rows that were made from its earlier versions.
    rekeys
        Whether a function has been seen to change a key.
    afresh
        Whether the merge needs every row, and not only those that the output lacks.
    """

    key: tuple[str, ...]
    copies: Mapping[str, str]
    constants: Mapping[str, pa.Scalar]
    inputs: frozenset[str]
    drops: bool
    opaque: bool
    alone: bool = True
    traceable: bool = False
    rekeys: bool = False
    afresh: bool = False

    @property
    def source_key(self) -> tuple[str, ...]:
        """The source's columns that become key columns unchanged."""
        return tuple(self.copies[name] for name in self.key if name in self.copies)

    @property
    def known_key(self) -> tuple[str, ...]:
        """The key columns whose values are known without running the steps."""
        return tuple(name for name in self.key if name in self.copies or name in self.constants)

    def keys_of(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return the `known_key` of each of the source's rows."""
        columns = [
            batch[self.copies[n]] if n in self.copies else pa.repeat(self.constants[n], len(batch))
            for n in self.known_key
        ]
        return pa.RecordBatch.from_arrays(columns, self.known_key)


@dataclass(frozen=True)
class Destination:
    """The output of a write, as an incremental source sees it.

    `bookmarks` holds the source's own. Without one it holds those of the same input, and without
    those, the ones that no source of the job claims. `open` reads a file of theirs, and `create`
    makes one for the next bookmark, on any worker. `lineage` is None unless the write is a merge.
    `last_sources` are the descriptions of what the output's last job read.
    """

    url: str
    has_rows: bool
    lineage: Lineage | None
    bookmarks: tuple[Bookmark, ...]
    last_sources: tuple[str, ...]
    open: Callable[[str], BinaryIO]
    create: Callable[[str], BinaryIO]


@dataclass(frozen=True)
class Changes:
    """What a merge needs to know of the rows that a source delivered.

    Attributes
    ----------
    cursor
        The column that tells the newest row.
    current
        Whether the source has one row for each key. That row wins, whatever its cursor.
    old_versions
        How the earlier version of a changed row leaves the output. It is "replaced" by the new one,
        which has the same key. Or it is "traced" by the keys of all rows that were read, which are
        Arrow streams in `key_files`. Or it is "untraced", and nothing says where it is.
    updated
        Whether rows that were imported earlier may have changed.
    complete
        Whether every row was read.
    """

    lineage: Lineage
    cursor: str
    current: bool
    old_versions: Literal["replaced", "traced", "untraced"]
    updated: bool = False
    complete: bool = True
    key_files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Progress:
    """How far a job got in an incremental source.

    `bookmark` takes the place of those that it `replaces`. It is None if they still hold.
    """

    bookmark: Bookmark | None
    replaces: tuple[Bookmark, ...]
    last_value: Any
    changes: Changes | None


class Likeness(enum.IntEnum):
    """How close a source is to the one that left a bookmark."""

    NONE = 0
    SAME_INPUT = 1
    SAME_ROWS = 2
    IDENTICAL = 3


class Incremental(Source[S]):
    """A source that can leave out the rows which an output already has."""

    @abstractmethod
    def likeness(self, bookmark: Bookmark) -> Likeness:
        """Compare this source with the one that left a bookmark."""

    @abstractmethod
    def follow(self, destination: Destination) -> "Incremental[S]":
        """Return a source whose session is an `Increment`. Raise if it could repeat rows."""


class Increment(Source[S]):
    """The rows that an output lacks."""

    @abstractmethod
    def progress(self, splits: Sequence[S], findings: Sequence[Any], busy: bool) -> Progress:
        """Say, after `check`, what to publish. The job is `busy` if any source gave it a row."""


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


def _placeless(record: Any) -> Any:
    """Leave out a split's hosts, which change as HDFS reorders and moves its replicas."""
    return {**record, "hosts": None} if isinstance(record, dict) else record
