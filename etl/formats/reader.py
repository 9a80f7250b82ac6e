"""What an input format must do: find the columns of some files, and read a split of one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass
from typing import Any, BinaryIO, ClassVar, Self

import pyarrow as pa
import pyarrow.compute as pc

from etl.formats.compression import codec_of
from etl.formats.options import FileOptions
from etl.formats.splits import FileSplit, split_ranges
from etl.formats.stream import open_file
from etl.source import Guess, ParallelMap
from etl.storage.base import Store
from etl.values.schema import is_vague

NO_COLUMNS = pa.schema([])
Files = Sequence[FileSplit]
"""The input's files, each as one split."""
PlanTasks = Callable[[], Sequence[Sequence[FileSplit]]]
"""Lists the splits of each task."""


@dataclass(frozen=True)
class Request:
    """What the caller asked for, in any format. `columns` and `given` (`schema=`) may be empty."""

    stores: tuple[Store, ...]
    options: FileOptions
    columns: list[str]
    given: pa.Schema


@dataclass(frozen=True)
class Earlier:
    """What the files that an incremental load has taken showed: a reader's `schema` and `memo`."""

    schema: pa.Schema = NO_COLUMNS
    memo: Any = None


@dataclass(frozen=True)
class Known:
    """What need not be inferred.

    Attributes
    ----------
    types
        `schema=` joined with the manifest's schema, less the partition columns.
    complete
        Whether those are all the columns.
    in_folders
        The partition columns, which the files may hold too.
    written_as
        The manifest's record of the format, if the files are one of this package's outputs.
    earlier
        Inference starts from it, so that new files get the types they would have among the rest.
    """

    types: pa.Schema
    complete: bool
    in_folders: Sequence[str]
    written_as: Mapping[str, Any] | None
    earlier: Earlier


@dataclass(frozen=True)
class Selection:
    """What one job needs. If `narrowed`, `schema` is a choice of columns and not all there are."""

    schema: pa.Schema
    narrowed: bool
    filter: pc.Expression | None


@dataclass(frozen=True)
class Reader(ABC):
    """A format's options, and what `inspect` found. It travels with every task, so it stays small.

    Attributes
    ----------
    schema
        The files' own columns, without those that only their folders hold.
    guess, notes
        What comes from a sample and may prove wrong, and what the plan should say.
    largest_split
        A smaller default for the split size, where a block would decode to far too much.
    splits_bzip2
        Whether it reads by `read_records` and shows no offsets, which a split of bzip2 cannot know.
    skips_data
        Whether it passes over rows and columns. It then gets the filter, and counts BYTES_READ.
    """

    name: ClassVar[str]
    skips_data: ClassVar[bool] = False

    request: Request
    _: KW_ONLY
    schema: pa.Schema = NO_COLUMNS
    guess: Guess = Guess.NOTHING
    notes: tuple[str, ...] = ()
    largest_split: int | None = None
    splits_bzip2: bool = False

    @abstractmethod
    def inspect(self, files: Files, known: Known) -> Self:
        """Return a copy with the files' `schema`, if need be a guess. There may be no files."""

    @abstractmethod
    def read(self, split: FileSplit, selection: Selection) -> Iterator[pa.Table]:
        """Yield a split's rows, with at least the `wanted` columns, in any order.

        One that the split's folders hold may be left out, or be NULL, where the file lacks it.
        Raise `WrongGuessError` for what a guess may have caused, and for nothing else.
        """

    def settle(self, files: Files, plan: PlanTasks, parallel_map: ParallelMap) -> Self:
        """Look at the whole input, and return a copy that guesses nothing."""
        return self

    def check(self, findings: Sequence[Any]) -> None:  # noqa: B027
        """Raise `WrongGuessError` unless what the reads reported, in order, confirms the guess."""

    def check_first(self, findings: Sequence[Any]) -> None:  # noqa: B027
        """Like `check`, for a job that has read only the first rows."""

    def identity(self) -> list[Any]:
        """List the format's own options that affect rows, as JSON values."""
        return [None]

    def memo(self) -> Any:
        """Return what inference has found beyond the `schema`, as JSON values, for `Earlier`."""
        return None

    @property
    def is_vague(self) -> bool:
        """Whether there were too few values to tell the columns or their types."""
        return is_vague(self.schema)

    def splittable(self, file: FileSplit) -> bool:
        """Whether a file can be read from the middle."""
        if self.codec(file) == "bzip2":  # A skipped record is saved with its offset.
            return self.splits_bzip2 and self.request.options.on_error != "skip"
        return self.codec(file) is None

    def cut(self, file: FileSplit, split_size: int) -> list[tuple[int, int]]:
        """Return the start and length of each of a file's splits."""
        return split_ranges(file.size, split_size) if self.splittable(file) else [(0, file.size)]

    def codec(self, split: FileSplit) -> str | None:
        """Name the codec of a split's file, if it is compressed."""
        return codec_of(split.path, self.request.options.compression)

    def open(self, split: FileSplit) -> AbstractContextManager[BinaryIO]:
        """Open a split's file at byte 0, decompressed. Leaving checks that it is unchanged."""
        return open_file(self.request.stores[split.store], split, self.codec(split))

    def wanted(self, selection: Selection) -> pa.Schema:
        """Return those of the files' own columns that a job needs. There may be none."""
        names = set(selection.schema.names)
        return pa.schema(field for field in self.schema if field.name in names)


MakeReader = Callable[[Request], Reader]
