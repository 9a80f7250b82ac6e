"""What crosses a shuffle."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

_LZ4 = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_OWN_THREAD = pa.ipc.IpcReadOptions(use_threads=False)
_LEAST_TO_COMPRESS = 8 << 10  # bytes in a column
_TRIAL_BYTES = 32 << 10


@dataclass(frozen=True)
class Run:
    """Keys with their states or, without aggregations, rows; and the schema of the map's output.

    `table` is None if the map had no rows. Its schema may then be a mere guess. A run `is_held` if
    its rows stay in memory for an earlier stage, so that keeping them once more costs nothing.
    """

    source: pa.Schema
    table: pa.Table | None
    is_held: bool = field(default=False, compare=False)

    @property
    def nbytes(self) -> int:
        return 0 if self.table is None else int(self.table.nbytes)

    def __sizeof__(self) -> int:
        return self.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        # A slice of a table would pickle as the whole of it.
        return Run.decode, (self.encode(),)

    def pieces(self, size: int) -> list["Run"]:
        """Cut the run into one or more of about so many bytes."""
        if self.table is None or (nbytes := self.nbytes) <= size or not len(self.table):
            return [self]
        step = max(1, len(self.table) * size // nbytes)
        starts = range(0, len(self.table), step)
        return [Run(self.source, self.table[start : start + step]) for start in starts]

    def encode(self) -> pa.Buffer:
        """Write the schema and then the table as Arrow IPC, compressed if that pays."""
        sink = pa.BufferOutputStream()
        sink.write(self.source.serialize())
        if self.table is not None:
            _write(sink, self.table, _LZ4 if _compresses(self.table, self.nbytes) else None)
        return sink.getvalue()

    @staticmethod
    def decode(data: pa.Buffer | bytes) -> "Run":
        """Undo `encode`."""
        stream = pa.BufferReader(data)
        source = pa.ipc.read_schema(pa.ipc.read_message(stream))
        if stream.tell() == stream.size():
            return Run(source, None)
        return Run(source, pa.ipc.open_stream(stream, options=_OWN_THREAD).read_all())


def _write(sink: pa.NativeFile, table: pa.Table, options: pa.ipc.IpcWriteOptions | None) -> None:
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)


def _compresses(table: pa.Table, nbytes: int) -> bool:
    """Whether LZ4 halves some of the rows. Where it does not, it costs more time than it saves."""
    if nbytes < (least := _LEAST_TO_COMPRESS * table.num_columns):
        return False
    rows = len(table) * max(_TRIAL_BYTES, least // 2) // nbytes + 1
    trial, sink = table.slice(len(table) // 2, rows), pa.MockOutputStream()
    _write(sink, trial, _LZ4)
    return bool(2 * sink.size() < trial.nbytes)


@dataclass(frozen=True)
class Share:
    """A reducer's runs from one input, in source order. Each pass loads them one at a time.

    `nbytes` is their size once loaded.
    """

    load: Callable[[], Iterator[Run]]
    nbytes: int

    def __iter__(self) -> Iterator[Run]:
        return self.load()
