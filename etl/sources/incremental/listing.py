"""The keys of all rows that a table has, by which a merge finds those that it no longer has.

Each key is fetched with its row's token, in one statement. So the next ledger holds no row that
this merge takes for deleted, whatever others write to the table in the meantime.
"""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from etl.incremental import Destination, Lineage

_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)


@dataclass(frozen=True)
class Listing:
    """Keys as compressed Arrow streams. They wait in memory, as the sink has yet to begin."""

    lineage: Lineage
    streams: list[pa.Buffer] = field(default_factory=list)

    def noting(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Pass on the batches of one statement, and keep their keys."""
        stream, writer = pa.BufferOutputStream(), None
        for batch in filter(len, batches):
            keys = self.lineage.keys_of(batch)
            writer = writer or pa.ipc.new_stream(stream, keys.schema, options=_COMPRESSED)
            writer.write_batch(keys)
            yield batch
        if writer:
            writer.close()
            self.streams.append(stream.getvalue())

    def save(self, destination: Destination) -> tuple[str, ...]:
        """Put the streams where the merge finds them, and return their names."""
        names = tuple(f"{uuid.uuid4().hex}.keys" for _ in self.streams)
        for name, stream in zip(names, self.streams, strict=True):
            with destination.create(name) as file:
                file.write(stream)
        return names
