"""What a worker must know of a table's files, as plain data without secrets."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class File:
    """A file of rows. `format` is "parquet", "orc" or "avro", or "puffin" for deletion vectors."""

    location: str
    format: str
    size: int
    rows: int


@dataclass(frozen=True)
class DeleteFile(File):
    """Says which rows are deleted: by their positions, unless it has `equality_ids`.

    Attributes
    ----------
    equality_ids
        The fields in which a deleted row equals one of this file's.
    blob
        For a deletion vector, its first byte and its length.
    """

    equality_ids: tuple[int, ...] = ()
    blob: tuple[int, int] | None = None


@dataclass(frozen=True)
class DataFile(File):
    """A file of a table's rows.

    Attributes
    ----------
    constants
        The ids and values of the fields by whose identity the file is partitioned.
    deletes
        The delete files that apply to it.
    """

    constants: tuple[tuple[int, Any], ...] = ()
    deletes: tuple[DeleteFile, ...] = ()

    @property
    def is_splittable(self) -> bool:
        """Only Parquet tells at which position a range's first row stands, as deletes need."""
        return self.format == "parquet" or all(each.equality_ids for each in self.deletes)
