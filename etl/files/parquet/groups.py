"""Place a file's row groups, and read one in batches of a few megabytes.

The sizes in the footer are those of encoded values. A long text that a dictionary holds once may
stand in every row, and a run of equal numbers takes a few bytes.
"""

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from etl.files.batching import BATCH_BYTES, BATCH_ROWS, slot_bytes
from etl.files.parquet.nested import leaf_arrays, leaves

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
    """Reads some of a file's leaf columns. `spare` is the size of a row's other columns."""

    def __init__(
        self, stream: BinaryIO, parquet: pq.ParquetFile, columns: Sequence[int], spare: int
    ) -> None:
        self._stream, self._parquet, self._columns, self._spare = stream, parquet, columns, spare
        self._kinds = [leaf for field in parquet.schema_arrow for leaf in leaves(field.type)]
        self._texts = [i for i in columns if parquet.schema.column(i).physical_type == "BYTE_ARRAY"]
        self._dictionaries = open_parquet(
            stream,
            metadata=parquet.metadata,
            read_dictionary=self._texts,
            buffer_size=1 << 16,
            arrow_extensions_enabled=False,
        )

    def batches(self, group: int) -> Iterator[pa.RecordBatch]:
        """Yield a row group. Each batch's size says how many rows to ask for next."""
        reader, facts = self._parquet.reader, self._parquet.metadata.row_group(group)
        if not facts.num_rows:
            return
        least, most = (size / facts.num_rows + self._spare for size in self._bounds(group))
        ceiling = _rows_in(_WORST_CASE_BYTES, most)
        rows = min(ceiling, _rows_in(BATCH_BYTES, most))
        ceiling = min(ceiling, _rows_in(BATCH_BYTES, least))
        for batch in reader.iter_batches(rows, [group], self._columns, use_threads=False):
            yield batch
            row_size = _decoded_bytes(batch) / len(batch) + self._spare
            reader.set_batch_size(min(ceiling, _rows_in(BATCH_BYTES, row_size)))

    def _bounds(self, group: int) -> tuple[int, int]:
        """Count the bytes that the columns of a row group decode to, at least and at most."""
        facts = self._parquet.metadata.row_group(group)
        chunks = {index: facts.column(index) for index in self._columns}
        least = sum(each.num_values * slot_bytes(self._kinds[i]) for i, each in chunks.items())
        least += sum(chunks[index].total_uncompressed_size for index in self._texts)
        most = least
        for index in self._texts:
            chunk = chunks[index]
            if chunk.num_values * chunk.total_uncompressed_size <= BATCH_BYTES:
                longest = chunk.total_uncompressed_size
            elif "DELTA_BYTE_ARRAY" in chunk.encodings:
                longest = _ASSUMED_LENGTH
            elif {"PLAIN_DICTIONARY", "RLE_DICTIONARY"} & set(chunk.encodings):
                longest = self._longest_in_dictionary(group, index)
            else:
                longest = 0
            most += chunk.num_values * longest
        return least, most

    def _longest_in_dictionary(self, group: int, column: int) -> int:
        """Read up to the first value, with which Arrow hands over the whole dictionary."""
        reader = self._dictionaries.reader
        for batch in reader.iter_batches(1, [group], [column], use_threads=False):
            (leaf,) = leaf_arrays(batch.column(0))
            if not pa.types.is_dictionary(leaf.type):
                return _ASSUMED_LENGTH
            if len(leaf.dictionary):
                return int(pc.max(pc.binary_length(leaf.dictionary)).as_py())
            reader.set_batch_size(BATCH_ROWS)
        return 0


def _rows_in(budget: int, row_size: float) -> int:
    return max(1, min(BATCH_ROWS, int(budget / max(row_size, 1))))


def pieces(table: pa.Table) -> Iterator[pa.Table]:
    """Halve a batch that came out larger than those before it foretold."""
    if len(table) < 2 or sum(map(_decoded_bytes, table.to_batches())) <= 2 * BATCH_BYTES:
        yield table
    else:
        yield from pieces(table[: len(table) // 2])
        yield from pieces(table[len(table) // 2 :])


def _decoded_bytes(batch: pa.RecordBatch) -> int:
    """Count a dictionary's text once for each row, as the steps and writers will hold it."""
    size = batch.nbytes
    for column, kind in enumerate(batch.schema.types):
        if pa.types.is_dictionary(kind):
            array = batch.column(column)
            lengths = pc.binary_length(array.dictionary).take(array.indices)
            size += (pc.sum(lengths).as_py() or 0) - array.dictionary.nbytes
    return int(size)
