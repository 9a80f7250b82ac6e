"""What an incremental source and the sink that keeps its state tell each other."""

import enum
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, ClassVar, Literal

import pyarrow as pa

from etl.source import S, Source

Deletes = Literal["keep", "remove", "flag"]


@dataclass(frozen=True)
class Merge:
    """The options of a merge. The key of one that the first release made is unknown, and empty."""

    key: tuple[str, ...]
    deletes: Deletes = "keep"


@dataclass(frozen=True)
class Bookmark:
    """What an output remembers of a source: JSON values, and the names of files that they use."""

    state: dict[str, Any]
    files: tuple[str, ...] = ()

    def noting(self, name: str, value: object) -> "Bookmark":
        return replace(self, state={**self.state, name: value})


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
    steps_digest
        In a merge that deletes, a digest of the steps and of the values that their functions use.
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
    steps_digest: str | None = None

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


def _never(source: Source[Any]) -> bool:
    return False


@dataclass(frozen=True)
class Destination:
    """A sink, as an incremental source sees it.

    Attributes
    ----------
    mode, merge
        Those of the write.
    bookmarks
        A sink gives all that it has, and the engine shows each source its own. One without any sees
        those of the same input, and without those, the ones that no source of the job claims.
    last_sources, last_merge
        The descriptions of what the last job read, and its options if it was a merge.
    open, create
        Read a file of a bookmark, on the client. Make one for the next bookmark, on any worker.
    lineage
        In a merge, the engine adds the source's own.
    is_read_by
        Tells whether a source reads what the sink holds.
    """

    url: str
    mode: str
    has_rows: bool
    bookmarks: tuple[Bookmark, ...]
    last_sources: tuple[str, ...]
    open: Callable[[str], BinaryIO]
    create: Callable[[str], BinaryIO]
    merge: Merge | None = None
    last_merge: Merge | None = None
    lineage: Lineage | None = None
    is_read_by: Callable[[Source[Any]], bool] = _never

    @property
    def deletes(self) -> bool:
        """Whether the write removes or flags the rows that the job's sources no longer give."""
        return bool(self.merge and self.merge.deletes != "keep")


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
    listed
        If rows may have been deleted, files like `key_files` with the keys of all that remain.
    """

    lineage: Lineage
    cursor: str
    current: bool
    old_versions: Literal["replaced", "traced", "untraced"]
    updated: bool = False
    complete: bool = True
    key_files: tuple[str, ...] = ()
    listed: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Watermark:
    """How far a job got in an incremental source.

    `bookmark` takes the place of those that it `replaces`. It is None if they still hold.
    """

    bookmark: Bookmark | None
    replaces: tuple[Bookmark, ...]
    last_value: Any
    changes: Changes | None


REKEYS = "rekeys"
"""In a bookmark's state, the key of a merge that a function has been seen to change."""


def advanced(
    earlier: Sequence[Bookmark], watermarks: Sequence[Watermark], merge: Merge | None = None
) -> tuple[Bookmark, ...]:
    """Return a sink's next bookmarks.

    One that no source moved stays as it is, unless the `merge` deletes the rows of other sources.
    """
    replaced = [old for each in watermarks if each.bookmark for old in each.replaces]
    needed = [old for each in watermarks if not each.bookmark for old in each.replaces]
    deletes = merge and merge.deletes != "keep"
    kept = (old for old in earlier if old in needed or not (deletes or old in replaced))
    new = (each.bookmark.noting(REKEYS, _changed_key(each)) for each in watermarks if each.bookmark)
    return (*kept, *new)


def _changed_key(watermark: Watermark) -> list[str] | None:
    lineage = watermark.changes and watermark.changes.lineage
    return list(lineage.key) if lineage and lineage.rekeys else None


def files_of(bookmarks: Sequence[Bookmark]) -> set[str]:
    return {name for bookmark in bookmarks for name in bookmark.files}


class Likeness(enum.IntEnum):
    """How close a source is to the one that left a bookmark."""

    NONE = 0
    SAME_INPUT = 1
    SAME_ROWS = 2
    IDENTICAL = 3


class Incremental(Source[S]):
    """A source that can leave out the rows which an output already has."""

    follows_first: ClassVar[bool] = False
    """Whether its columns come from the new rows alone, so that it must `follow` first."""

    @abstractmethod
    def likeness(self, bookmark: Bookmark) -> Likeness:
        """Compare this source with the one that left a bookmark."""

    @abstractmethod
    def follow(self, destination: Destination) -> "Incremental[S]":
        """Return a source whose session is an `Increment`. Raise if it could repeat rows."""

    def never_repeats(self, names: Sequence[str]) -> bool:
        """Whether the rows of two runs are sure to differ in some of these columns."""
        return False

    def awaits_first_row(self) -> bool:
        """After following first: whether its columns are unknown, as it has never had a row."""
        return False


class Increment(Source[S]):
    """The rows that an output lacks."""

    @abstractmethod
    def watermark(self, splits: Sequence[S], findings: Sequence[Any], busy: bool) -> Watermark:
        """Say, after `check`, what to publish. The job is `busy` if any source gave it a row."""
