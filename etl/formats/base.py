"""What an output format must do: write tables to a stream, and join its own files."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, BinaryIO

import pyarrow as pa

from etl.errors import UsageError

Write = Callable[[pa.Table], None]


class Format(ABC):
    """A file format with its options. Each is frozen and picklable."""

    @property
    @abstractmethod
    def suffix(self) -> str:
        """The ending of a part's name, such as ".csv.gz"."""

    @property
    def hadoop_names(self) -> bool:
        """Whether parts have exactly Hadoop's names, without the job's id."""
        return False

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """Return the format's "name", and every option that affects the bytes, as JSON values."""

    @abstractmethod
    def check(self, schema: pa.Schema) -> None:
        """Raise `UsageError` if a column cannot be written."""

    @property
    def gather_bytes(self) -> int:
        """How much Arrow data to collect for each write."""
        return 0

    @abstractmethod
    def writer(
        self, sink: BinaryIO, schema: pa.Schema, *, joined: bool
    ) -> AbstractContextManager[Write]:
        """Write one file. With `joined`, only `join` will read it."""

    @abstractmethod
    def join(self, sources: Iterable[BinaryIO], sink: BinaryIO, schema: pa.Schema) -> None:
        """Write one file with the rows of files that were written with `joined`, in order."""


def require_names(schema: pa.Schema) -> None:
    """Raise unless there are columns, and a reader could tell them apart."""
    if not schema.names:
        raise UsageError("There are no columns to write.")
    name, count = Counter(schema.names).most_common(1)[0]
    if count > 1:
        raise UsageError(f'{count} columns are named "{name}". Give each its own name.')
