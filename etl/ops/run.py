"""What crosses a shuffle."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa


@dataclass(frozen=True)
class Run:
    """Keys with their states or, without aggregations, rows; and the schema of the map's output.

    `table` is None if the map had no rows. Its schema may then be a mere guess.
    """

    source: pa.Schema
    table: pa.Table | None

    @property
    def nbytes(self) -> int:
        return 0 if self.table is None else int(self.table.nbytes)

    def __sizeof__(self) -> int:
        return self.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        # A slice of a table would pickle as the whole of it.
        return Run.decode, (self.encode(),)

    def encode(self) -> pa.Buffer:
        """Write the schema and then the table as Arrow IPC."""
        sink = pa.BufferOutputStream()
        sink.write(self.source.serialize())
        if self.table is not None:
            with pa.ipc.new_stream(sink, self.table.schema) as writer:
                writer.write_table(self.table)
        return sink.getvalue()

    @staticmethod
    def decode(data: pa.Buffer | bytes) -> "Run":
        """Undo `encode`."""
        stream = pa.BufferReader(data)
        source = pa.ipc.read_schema(pa.ipc.read_message(stream))
        at_end = stream.tell() == stream.size()
        return Run(source, None if at_end else pa.ipc.open_stream(stream).read_all())


@dataclass(frozen=True)
class Share:
    """A reducer's runs from one input, in source order. Each pass loads them one at a time."""

    load: Callable[[], Iterator[Run]]
    nbytes: int

    def __iter__(self) -> Iterator[Run]:
        return self.load()
