"""What an output format must do: write tables to a stream, join its files, and read them back."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, BinaryIO, ClassVar

import pyarrow as pa

from etl.errors import UsageError
from etl.formats.reader import MakeReader
from etl.storage.base import Status, Store

Write = Callable[[pa.Table], None]


@dataclass(frozen=True)
class ReadBack:
    """How to read an output's files: a reader, its `schema=`, and what then restores a column."""

    make_reader: MakeReader
    schema: pa.Schema | None
    restore: Callable[[pa.Field, pa.ChunkedArray], pa.Array] | None = None


@dataclass(frozen=True)
class Foreign:
    """What another tool's files show: a schema, or the numbers of fields that lines may have."""

    schema: pa.Schema | None = None
    widths: frozenset[int] = frozenset()


class Format(ABC):
    """A file format. Each is a frozen dataclass of the options that affect the bytes."""

    name: ClassVar[str]
    hadoop_names: ClassVar[bool] = False
    """Whether parts have exactly Hadoop's names, without the job's id."""
    stores_schema: ClassVar[bool] = False
    """Whether each file says what its columns are."""
    gather_bytes: ClassVar[int] = 0
    """How much Arrow data to collect for each write."""

    @property
    @abstractmethod
    def suffix(self) -> str:
        """The ending of a part's name, such as ".csv.gz"."""

    def record(self) -> dict[str, Any]:
        """Return the format's "name" and its options, as JSON values."""
        return {"name": self.name, **vars(self)}

    def check(self, schema: pa.Schema) -> None:
        """Raise `UsageError` unless there are columns, with distinct names, that can be written."""
        if not schema.names:
            raise UsageError("There are no columns to write.")
        name, count = Counter(schema.names).most_common(1)[0]
        if count > 1:
            raise UsageError(f'{count} columns are named "{name}". Give each its own name.')

    @abstractmethod
    def writer(
        self, sink: BinaryIO, schema: pa.Schema, *, joined: bool
    ) -> AbstractContextManager[Write]:
        """Write one file. With `joined`, only `join` will read it."""

    @abstractmethod
    def join(self, sources: Iterable[BinaryIO], sink: BinaryIO, schema: pa.Schema) -> None:
        """Write one file with the rows of files that were written with `joined`, in order."""

    def join_whole(self, sources: Iterable[BinaryIO], sink: BinaryIO, schema: pa.Schema) -> None:
        """Like `join`, for files that were written without `joined`."""
        self.join(sources, sink, schema)

    # What an append or a merge needs to know of the files that an output already has.

    @abstractmethod
    def read_back(self, schema: pa.Schema, names: list[str]) -> ReadBack:
        """Say how to get back the rows of `schema`, whose `names` are in files and not folders.

        It imports its reader itself, since other writes should not wait for that.
        """

    def unreadable_option(self) -> str | None:
        """Name an option with which `read_back` cannot work."""
        return None

    def inspect_foreign(self, store: Store, parts: Sequence[Status]) -> Foreign | None:
        """Look at another tool's files. Return None if new parts cannot be matched to them."""
        return None
