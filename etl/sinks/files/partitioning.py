"""Hive's partition folders, such as year=2024/month=1."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError, UsageError
from etl.formats.splits import NULL_FOLDER
from etl.values.arrays import Vector, offsets_of, to_arrow, to_integers, whole
from etl.values.schema import conform, require_columns, viewless
from etl.values.spelling import UnwritableError, is_binary, plain, to_text
from etl.values.taking import take_rows

_ESCAPES = {code: f"%{code:02X}" for code in [*range(32), *b"\"#%'*/:=?\\\x7f{[]^"]}
_LONGEST_NAME = 255  # bytes, on HDFS and on local disks
_LONG_STRETCH = 512  # So many rows of one folder are quicker to slice than to move.


@dataclass(frozen=True)
class Folders:
    """Rows, and the partition folder of each: its code is a place among the `names`."""

    rows: pa.Table
    codes: Vector
    names: Sequence[str]

    @classmethod
    def of(cls, tables: Sequence[tuple[str, pa.Table]]) -> "Folders":
        """Undo `tables`."""
        numbers: dict[str, int] = {}
        codes = [numbers.setdefault(name, len(numbers)) for name, _ in tables]
        rows = [each for _, each in tables]
        return cls(pa.concat_tables(rows), np.repeat(codes, list(map(len, rows))), list(numbers))

    def tables(self) -> Iterator[tuple[str, pa.Table]]:
        """Yield each folder with its rows, in their order. One may come again: see `sorted`."""
        starts = np.flatnonzero(self.codes[1:] != self.codes[:-1]) + 1
        if len(starts) * _LONG_STRETCH < len(self.codes):
            bounds = [0, *starts.tolist(), len(self.codes)]
            stretches = defaultdict(list)
            for start, end in itertools.pairwise(bounds):
                stretches[self.names[self.codes[start]]].append(self.rows[start:end])
            yield from ((name, pa.concat_tables(each)) for name, each in stretches.items())
            return
        for rows, bounds in self.sorted():
            rows = conform(rows, self.rows.schema)
            for name, (start, end) in zip(self.names, itertools.pairwise(bounds), strict=True):
                if start < end:
                    yield name, rows.slice(start, end - start)

    def sorted(self) -> Iterator[tuple[pa.Table, list[int]]]:
        """Yield the rows by code and `viewless`, with the row at which each code starts or ends.

        They come all at once, unless a column's dictionaries are too many for its type of index.
        """
        # NumPy sorts numbers of up to 16 bits by radix, which is several times faster.
        codes = self.codes.astype(np.min_scalar_type(len(self.names)))
        try:
            rows = take_rows(viewless(self.rows), codes.argsort(kind="stable"))
        except pa.ArrowInvalid:
            if len(codes) < 2:
                raise
            for half in slice(len(codes) // 2), slice(len(codes) // 2, None):
                # A slice would keep an empty chunk, and with it one more dictionary.
                some = pa.Table.from_batches(filter(len, self.rows[half].to_batches()))
                yield from Folders(some, codes[half], self.names).sorted()
            return
        yield rows, offsets_of(np.bincount(codes, minlength=len(self.names))).tolist()


def file_schema(schema: pa.Schema, partition_by: Sequence[str]) -> pa.Schema:
    """Check the partition columns, and return the columns that stay in the files."""
    if not partition_by:
        return schema
    require_columns(partition_by, schema.names)
    if len(set(partition_by)) < len(partition_by):
        raise UsageError("partition_by names a column twice.")
    for name in partition_by:
        kind = plain(pa.nulls(0, schema.field(name).type)).type
        if pa.types.is_nested(kind) or is_binary(kind) or pa.types.is_interval(kind):
            raise UsageError(f'Cannot partition by "{name}": a folder name cannot hold {kind}.')
        if name[:1] in "_.":
            raise UsageError(
                f'Cannot partition by "{name}": readers skip folders that start with "_" or ".". '
                "Rename the column."
            )
    fields = [field for field in schema if field.name not in partition_by]
    if not fields:
        raise UsageError("partition_by names every column, which leaves none for the files.")
    return pa.schema(fields)


def partitions(table: pa.Table, partition_by: Sequence[str]) -> Folders:
    """Find the folder of each row, and leave out the partition columns."""
    levels = [_encoded(name, table[name]) for name in partition_by]
    return nested_folders(table.drop_columns(list(partition_by)), levels)


def nested_folders(rows: pa.Table, levels: Sequence[tuple[Vector, list[str]]]) -> Folders:
    """Join levels of folders. Each has a code for each row, and the name of each code."""
    codes, names = levels[0]
    for inner_codes, inner in levels[1:]:
        codes, pairs = numbered_values(to_arrow(codes.astype(np.int64) * len(inner) + inner_codes))
        places = (divmod(pair, len(inner)) for pair in pairs.to_pylist())
        names = [f"{names[above]}/{inner[below]}" for above, below in places]
    return Folders(rows, codes, names)


def _encoded(name: str, column: pa.ChunkedArray) -> tuple[Vector, list[str]]:
    """Return a number for each row, and the folder name that each number stands for."""
    try:
        # Distinct values of these types have distinct texts, so each is spelt only once.
        if pa.types.is_integer(column.type) or pa.types.is_date32(column.type):
            codes, values = numbered_values(whole(column))
        else:
            codes, values = numbered_values(pa.concat_arrays(list(map(to_text, column.chunks))))
        return codes, [_folder(name, value) for value in to_text(values).to_pylist()]
    except UnwritableError as reason:
        raise EtlError(f'Cannot partition by "{name}": {reason}.') from None


def numbered_values(values: pa.Array) -> tuple[Vector, pa.Array]:
    """Return a code for each value, NULL too, and the distinct values."""
    encoded = pc.dictionary_encode(values, null_encoding="encode")
    return to_integers(encoded.indices), encoded.dictionary


@functools.lru_cache(maxsize=1 << 14)
def _folder(name: str, value: str | None) -> str:
    if value in ("", NULL_FOLDER):
        raise EtlError(
            f'Cannot partition by "{name}": it holds "{value}", which Hive and Spark would read '
            "back as NULL. Replace that value, or partition by another column."
        )
    folder = f"{name.translate(_ESCAPES)}={(value or NULL_FOLDER).translate(_ESCAPES)}"
    if len(folder.encode()) > _LONGEST_NAME:
        raise EtlError(
            f'Cannot partition by "{name}": the folder name {folder[:60]!r}... is longer than '
            f"{_LONGEST_NAME} bytes. Partition by a column of shorter values."
        )
    return folder
