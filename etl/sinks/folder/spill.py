"""The files in which rows of many partitions wait for the task that gathers their partition.

A spill is an Arrow stream with a batch for each bucket of partitions. After its head, which has
the schema and any dictionaries, any range of batches can be read without the others.
"""

import hashlib
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from etl.sinks.folder.partitioning import Folders, by_folder
from etl.storage.base import Store
from etl.values.arrays import to_arrow, to_integers, whole
from etl.values.batches import gathered
from etl.values.schema import viewless

BUCKETS = 256


def bucket_of(folder: str, depth: int) -> int:
    """Choose the bucket of a folder. Rows that spill again, at the next `depth`, get another."""
    return hashlib.blake2b(f"{depth}/{folder}".encode(), digest_size=1).digest()[0]


def write_spill(stream: BinaryIO, folders: Folders, depth: int) -> tuple[int, ...]:
    """Return the offset at which each bucket starts, and that at which the last one ends."""
    buckets = defaultdict(list)
    for folder in folders:
        buckets[bucket_of(folder, depth)].append(folder)

    def batch(names: list[str]) -> pa.RecordBatch:
        # A slice of views would be stored with the values of all the other rows.
        rows = viewless(pa.concat_tables(folders[name] for name in names))
        return pa.concat_batches(rows.to_batches())

    head = batch([next(iter(folders))]).slice(0, 0)
    with pa.ipc.new_stream(content := pa.BufferOutputStream(), head.schema) as writer:
        writer.write_batch(head)
        offsets = [content.tell()]
        for names in (buckets[each] for each in range(BUCKETS)):
            if names:
                sizes = json.dumps({name: len(folders[name]) for name in names})
                writer.write_batch(batch(names), {"folders": sizes})
            offsets.append(content.tell())
    stream.write(content.getvalue())
    return tuple(offsets)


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
        with store.open(part.path) as stream:
            head = stream.read(part.head)
            stream.seek(part.start)
            reader = pa.ipc.open_stream(head + stream.read(part.end - part.start))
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
        yield from by_folder(table.remove_column(0), [codes], [list(numbers)])
