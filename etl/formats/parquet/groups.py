"""Place a file's row groups, and read one in batches of a few megabytes.

The sizes in the footer are those of encoded values. A long text that a dictionary holds once may
stand in every row, and a run of equal numbers takes a few bytes.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from etl.formats.parquet.leaf_columns import LeafColumns
from etl.values.batches import BATCH_BYTES, BATCH_ROWS, in_halves, slot_bytes
from etl.values.nested import leaf_arrays

_WORST_CASE_BYTES = 64 << 20
"""What one read may decode to if each of its values is as long as can be."""
_ASSUMED_LENGTH = 16 << 10
"""The longest value where nothing tells, as among values that repeat the start of the last."""


def open_parquet(stream: BinaryIO, **options: Any) -> pq.ParquetFile:
    """Read the footer, unless `metadata=` holds it."""
    defaults = {"buffer_size": 1 << 20, "coerce_int96_timestamp_unit": "us"}
    return pq.ParquetFile(
        pa.PythonFile(stream, "r"),
        pre_buffer=False,
        page_checksum_verification=True,
        **defaults | options,
    )


def group_middles(metadata: pq.FileMetaData) -> list[int]:
    """Place each row group by the sizes before it, since some writers record wrong offsets."""
    middles, position = [], 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        size = sum(group.column(index).total_compressed_size for index in range(group.num_columns))
        middles.append(position + size // 2)
        position += size
    return middles


class GroupReader:
    """Reads some of a file's leaf columns, given by their position and type.

    `padding` is the size of the NULLs that each row will get for columns which the file lacks.
    """

    def __init__(
        self,
        stream: BinaryIO,
        parquet: pq.ParquetFile,
        columns: Mapping[int, pa.DataType],
        padding: int,
    ) -> None:
        self._stream, self._parquet, self._padding = stream, parquet, padding
        self._widths = {index: slot_bytes(kind) for index, kind in columns.items()}

    def batches(self, group: int) -> Iterator[pa.RecordBatch]:
        """Yield a row group. Each batch's size says how many rows to ask for next."""
        facts = self._parquet.metadata.row_group(group)
        if not facts.num_rows:
            return
        least, most = (size / facts.num_rows + self._padding for size in self._bounds(group))
        ceiling = _rows_in(_WORST_CASE_BYTES, most)
        rows = min(ceiling, _rows_in(BATCH_BYTES, most))
        ceiling = min(ceiling, _rows_in(BATCH_BYTES, least))
        left, columns = facts.num_rows, LeafColumns(self._parquet, group, list(self._widths))
        while (batch := columns.read(rows)) is not None:
            yield batch
            if not (left := left - len(batch)):
                return
            row_size = _decoded_bytes(batch) / len(batch) + self._padding
            rows = min(ceiling, _rows_in(BATCH_BYTES, row_size))

    def _bounds(self, group: int) -> tuple[int, int]:
        """Count the bytes that the columns of a row group decode to, at least and at most."""
        facts = self._parquet.metadata.row_group(group)
        least = repeated = 0
        for index, width in self._widths.items():
            chunk = facts.column(index)
            least += chunk.num_values * width
            if chunk.physical_type == "BYTE_ARRAY":
                least += chunk.total_uncompressed_size
                repeated += chunk.num_values * self._longest_repeat(chunk, group, index)
        return least, least + repeated

    def _longest_repeat(self, chunk: pq.ColumnChunkMetaData, group: int, column: int) -> int:
        """Tell the length of the longest value that a chunk may store once and give many times."""
        count, size = chunk.num_values, int(chunk.total_uncompressed_size)
        if count * size <= BATCH_BYTES:
            return size
        if "DELTA_BYTE_ARRAY" in chunk.encodings:
            return _ASSUMED_LENGTH
        if not {"PLAIN_DICTIONARY", "RLE_DICTIONARY"} & set(chunk.encodings):
            return 0
        if chunk.has_dictionary_page and count <= BATCH_ROWS:
            # Indices of over a byte each mean hundreds of values, which seldom repeat. In a small
            # chunk, a look at so large a dictionary would cost as much as reading the rows.
            dictionary = chunk.data_page_offset - chunk.dictionary_page_offset
            if chunk.total_compressed_size - dictionary > count:
                return size // 256
        return self._longest_in_dictionary(group, column)

    @cached_property
    def _dictionaries(self) -> pq.ParquetFile:
        schema = self._parquet.schema
        return open_parquet(
            self._stream,
            metadata=self._parquet.metadata,
            read_dictionary=[
                index
                for index in self._widths
                if schema.column(index).physical_type == "BYTE_ARRAY"
            ],
            buffer_size=1 << 16,
            arrow_extensions_enabled=False,
        )

    def _longest_in_dictionary(self, group: int, column: int) -> int:
        """Read up to the first value, with which Arrow hands over the whole dictionary."""
        columns, rows = LeafColumns(self._dictionaries, group, [column]), 1
        while (batch := columns.read(rows)) is not None:
            (leaf,) = leaf_arrays(batch.column(0))
            if not pa.types.is_dictionary(leaf.type):
                return _ASSUMED_LENGTH
            if len(leaf.dictionary):
                return int(pc.max(pc.binary_length(leaf.dictionary)).as_py())
            rows = BATCH_ROWS
        return 0


def _rows_in(budget: int, row_size: float) -> int:
    return max(1, min(BATCH_ROWS, int(budget / max(row_size, 1))))


def small_tables(batch: pa.RecordBatch) -> Iterator[pa.Table]:
    """Halve a batch that came out larger than the earlier ones suggested."""
    runs = in_halves(batch, lambda rows: _decoded_bytes(rows) <= 2 * BATCH_BYTES or None)
    return (pa.Table.from_batches([rows]) for rows, _ in runs)


def _decoded_bytes(batch: pa.RecordBatch) -> int:
    """Count a dictionary's text once for each row, as the steps and writers will hold it."""
    size = batch.nbytes
    for column, kind in enumerate(batch.schema.types):
        if pa.types.is_dictionary(kind):
            array = batch.column(column)
            lengths = pc.binary_length(array.dictionary).take(array.indices)
            size += (pc.sum(lengths).as_py() or 0) - array.dictionary.nbytes
    return int(size)
