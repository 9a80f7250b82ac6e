"""The output that an append or a merge builds on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import pyarrow as pa

from etl.incremental import Bookmark, Merge
from etl.storage.manifest import FileEntry, Manifest


@dataclass(frozen=True)
class Base:
    """The output that an append or a merge builds on. `schema` is None where it is unknown.

    For another tool's text, `widths` holds the numbers of fields that its first lines may have.
    `typed` says that the files hold their own schema.
    """

    url: str
    schema: pa.Schema | None
    files: tuple[FileEntry, ...]
    next_number: int = 0
    record: Manifest | None = None
    guessing: bool = False
    widths: frozenset[int] = frozenset()
    typed: bool = False

    @property
    def has_rows(self) -> bool:
        return any(entry.has_rows for entry in self.files)

    @property
    def paths(self) -> frozenset[str]:
        return frozenset(entry.path for entry in self.files)

    @property
    def bookmarks(self) -> tuple[Bookmark, ...]:
        return self.record.bookmarks if self.record else ()

    @property
    def last_merge(self) -> Merge | None:
        """The merge that left the rows as they are, one for each key."""
        return self.record.merge if self.record else None

    def differs_from(self, schema: pa.Schema) -> bool:
        """Whether the parts would have to be written again to have a schema."""
        return self.schema is not None and not self.schema.equals(schema)

    def for_functions(self) -> Self:
        """An empty output's schema may be a function's guess, so the next write replaces it."""
        proven = (self.typed and self.has_rows) or any(entry.rows for entry in self.files)
        return replace(self, schema=self.schema if proven else None, guessing=True)


class Part(Protocol):
    """A file of an output that has rows. As text, it names that file."""

    @property
    def entry(self) -> FileEntry: ...

    @property
    def schema(self) -> pa.Schema: ...

    @property
    def rows(self) -> int | None: ...

    @property
    def length(self) -> int: ...

    def read(self, names: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Yield the rows, always in one order, or those of the named columns that it has."""
