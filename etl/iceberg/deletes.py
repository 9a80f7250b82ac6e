"""Tell which rows of a data file its delete files take out."""

import zlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.iceberg.columns import Column
from etl.values.arrays import Vector

POSITION_COLUMNS = (
    Column(2147483546, pa.field("file_path", pa.string(), nullable=False)),
    Column(2147483545, pa.field("pos", pa.int64(), nullable=False)),
)
"""The columns of a position delete file, with the ids that Iceberg reserves for them."""

_VECTOR_MAGIC = b"\xd1\xd3\x39\x64"


def positions_in_vector(blob: bytes) -> Vector:
    """Decode a deletion vector: a length, a mark and a Roaring bitmap, and a checksum."""
    from pyroaring import BitMap64

    body, checksum = blob[4:-4], int.from_bytes(blob[-4:])
    if not body.startswith(_VECTOR_MAGIC) or zlib.crc32(body) != checksum:
        raise OSError("a deletion vector does not match its checksum")
    return np.asarray(BitMap64.deserialize(body[4:]).to_array(), np.int64)


def flag_positions(deleted: Vector, first: int, rows: int) -> Vector:
    """Flag the rows of a batch whose positions are among the sorted `deleted` ones."""
    flags = np.zeros(rows, bool)
    start, end = deleted.searchsorted([first, first + rows])
    flags[deleted[start:end] - first] = True
    return flags


class DeletedKeys:
    """The rows of equality delete files. Unlike in a join, NULL equals NULL.

    The values of each column are numbered, and then each distinct run of first columns.
    """

    def __init__(self, keys: pa.Table) -> None:
        self._values = [pc.unique(_plain(column)) for column in keys.columns]
        self._prefixes: list[Vector] = []
        numbers = np.zeros(keys.num_rows, np.int64)
        for column, values in zip(keys.columns, self._values, strict=True):
            prefixes, numbers = np.unique(_extended(numbers, column, values), return_inverse=True)
            self._prefixes.append(prefixes)

    def flag(self, columns: Iterable[pa.ChunkedArray], rows: int) -> Vector:
        """Flag the rows that equal one of the keys."""
        numbers, found = np.zeros(rows, np.int64), np.ones(rows, bool)
        for column, values, prefixes in zip(columns, self._values, self._prefixes, strict=True):
            extended = _extended(numbers, column, values)
            numbers = prefixes.searchsorted(extended).clip(max=len(prefixes) - 1)
            found &= prefixes[numbers] == extended
        return found


def _extended(numbers: Vector, column: pa.ChunkedArray, values: pa.Array) -> Vector:
    """Join each row's number with that of its value. All other values share one number."""
    places = pc.index_in(_plain(column), values, skip_nulls=False).fill_null(len(values))
    extended: Vector = numbers * (len(values) + 1) + places.to_numpy()
    return extended


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(getattr(column.type, "storage_type", column.type))
