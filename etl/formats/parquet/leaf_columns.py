"""Read some leaf columns of a row group, with a new batch size for each batch.

This is the only module that uses `ParquetFile.reader`, which Arrow does not document. The public
`iter_batches` takes columns by name, which is ambiguous for "a.b", and keeps to one batch size,
although only the rows so far tell how many will fit in memory. Hence the cap on pyarrow's version.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq


class LeafColumns:
    """The columns at some positions of one row group. A file can serve one of these at a time."""

    def __init__(self, parquet: pq.ParquetFile, group: int, columns: list[int]) -> None:
        self._reader, self._group, self._columns = parquet.reader, group, columns
        self._batches: Iterator[pa.RecordBatch] | None = None

    def read(self, rows: int) -> pa.RecordBatch:
        """Return at most so many of the next rows, or None after the last."""
        if self._batches is None:
            self._batches = self._reader.iter_batches(rows, [self._group], self._columns, False)
        self._reader.set_batch_size(rows)
        return next(self._batches, None)
