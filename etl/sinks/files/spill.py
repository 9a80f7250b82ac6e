"""The files in which rows of many partitions wait for the task that gathers their partition.

A spill is an Arrow stream with a batch for each bucket of partitions. After its head, which has
the schema and any dictionaries, any range of batches can be read without the others.
"""

import functools
import hashlib
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from etl.errors import EtlError
from etl.sinks.files.partitioning import Folders
from etl.storage.base import Store
from etl.values.arrays import to_arrow, to_integers, whole
from etl.values.batches import gathered

BUCKETS = 256
_BUFFER_BYTES = 1 << 20


@functools.lru_cache(maxsize=1 << 14)
def bucket_of(folder: str, depth: int) -> int:
    """Choose the bucket of a folder. Rows that spill again, at the next `depth`, get another."""
    return hashlib.blake2b(f"{depth}/{folder}".encode(), digest_size=1).digest()[0]


@dataclass(frozen=True)
class Spill:
    """Rows that are sorted by folder, with the folders sorted by bucket."""

    rows: pa.RecordBatch
    names: list[str]
    starts: list[int]
    """The first row of each folder, and then the number of rows."""
    firsts: list[int]
    """The first folder of each bucket, and then the number of folders."""

    def write(self, stream: BinaryIO) -> tuple[int, ...]:
        """Return the offset at which each bucket starts, and that at which the last one ends."""
        sizes = np.diff(self.starts).tolist()
        with (
            pa.BufferedOutputStream(pa.PythonFile(stream, "w"), _BUFFER_BYTES) as content,
            pa.ipc.new_stream(content, self.rows.schema) as writer,
        ):
            writer.write_batch(self.rows.slice(0, 0))
            offsets = [content.tell()]
            for first, stop in itertools.pairwise(self.firsts):
                if (start := self.starts[first]) < (end := self.starts[stop]):
                    folders = dict(zip(self.names[first:stop], sizes[first:stop], strict=True))
                    writer.write_batch(self.rows[start:end], {"folders": json.dumps(folders)})
                offsets.append(content.tell())
        return tuple(offsets)


def to_spills(folders: Folders, depth: int) -> Iterator[Spill]:
    buckets = np.array([bucket_of(name, depth) for name in folders.names])
    order = buckets.argsort(kind="stable")
    names = [folders.names[each] for each in order.tolist()]
    firsts = buckets[order].searchsorted(np.arange(BUCKETS + 1)).tolist()
    codes = order.argsort().astype(np.int32).take(folders.codes)
    for rows, starts in Folders(folders.rows, codes, names).sorted():
        (batch,) = rows.combine_chunks().to_batches()
        yield Spill(batch, names, starts, firsts)


@dataclass(frozen=True)
class Range:
    """Some buckets of a spill, from byte `start` to `end`. The spill's head ends at `head`."""

    path: str
    head: int
    start: int
    end: int


def read_spills(store: Store, ranges: Iterable[Range], size: int) -> Iterator[Folders]:
    """Yield the rows of some ranges in order, `size` bytes at a time."""
    numbers: dict[str, int] = defaultdict(itertools.count().__next__)

    def numbered(part: Range) -> Iterator[pa.Table]:
        # Arrow's allocator reuses pages, where each large `bytes` would get new ones.
        content = memoryview(pa.allocate_buffer(part.head + part.end - part.start)).cast("B")
        with store.open(part.path) as buffered:
            # To fill its buffer, a remote stream would read far ahead, into the rows of others.
            stream = getattr(buffered, "raw", buffered)
            _fill(content[: part.head], stream, part.path)
            stream.seek(part.start)
            _fill(content[part.head :], stream, part.path)
        reader = pa.ipc.open_stream(pa.py_buffer(content))
        reader.read_next_batch()
        batches, codes, counts = [], list[int](), list[int]()
        for batch, metadata in reader.iter_batches_with_custom_metadata():
            sizes = json.loads(metadata["folders"])
            batches.append(batch)
            codes += map(numbers.__getitem__, sizes)
            counts += sizes.values()
        column = to_arrow(np.repeat(np.array(codes, np.int32), counts))
        yield pa.Table.from_batches(batches).add_column(0, "", column)

    for table in gathered((each for part in ranges for each in numbered(part)), size):
        codes = to_integers(whole(table.column(0)))
        yield Folders(table.remove_column(0), codes, list(numbers))


def _fill(rest: memoryview, stream: Any, path: str) -> None:
    while rest:
        if not (count := stream.readinto(rest)):
            raise EtlError(
                f"The staged file {path} is cut short. Run the job again without resume."
            )
        rest = rest[count:]
