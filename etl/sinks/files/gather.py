"""The second stage of a write with many partitions: turn spills into a piece for each partition."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np
import pyarrow as pa

from etl.sinks.files import parts
from etl.sinks.files.partitioning import Folders
from etl.sinks.files.parts import Piece, PieceWriter
from etl.sinks.files.spill import Range, bucket_of, read_spills
from etl.values.schema import conform
from etl.write_job import WriteJob

_LEAST_TASKS = 16
_MOST_BYTES = 1 << 30  # Or one task would be left with all the rows of a very common value.


@dataclass
class _Share:
    """What one task gathers. Its pieces take the `place` of its first spill among the others."""

    place: int
    first_spill: str
    ranges: list[Range] = field(default_factory=list)
    bytes: int = 0

    def __str__(self) -> str:
        return f"{self.bytes:,} bytes of spilled rows"


def gather(
    job: WriteJob, writer: PieceWriter, pieces: list[Piece], schema: pa.Schema, *, joined: bool
) -> list[Piece]:
    """Replace the spills among some pieces. Those of one folder stay in the order of their rows."""

    def resolved(lists: list[list[Piece]], depth: int) -> list[list[Piece]]:
        plans = [_shares(writer.folder, each, depth) for each in lists]
        if not (shares := [share for plan in plans for share in plan]):
            return lists
        write = functools.partial(_write, writer, schema, joined, depth)
        written = iter(resolved(job.map("gather", write, shares), depth + 1))
        return [
            _in_place(each, [(share.place, next(written)) for share in plan])
            for each, plan in zip(lists, plans, strict=True)
        ]

    return resolved([pieces], 0)[0]


def _in_place(pieces: Sequence[Piece], written: list[tuple[int, list[Piece]]]) -> list[Piece]:
    kept = [(place, [piece]) for place, piece in enumerate(pieces) if not piece.buckets]
    return [piece for _, each in sorted([*kept, *written], key=itemgetter(0)) for piece in each]


def _shares(folder: str, pieces: Sequence[Piece], depth: int) -> list[_Share]:
    """Deal the buckets out in ranges, each small enough to be sorted in memory if it can be."""
    if not (spills := [piece.buckets for piece in pieces if piece.buckets]):
        return []
    totals = np.sum(spills, axis=0)
    before = totals[:-1] - totals[0]
    size = np.clip((totals[-1] - totals[0]) // _LEAST_TASKS, 1, parts.PARTITION_BYTES // 2 + 1)
    _, firsts, range_of = np.unique(before // size, return_index=True, return_inverse=True)
    bounds = list(zip(firsts.tolist(), [*firsts[1:].tolist(), len(before)], strict=True))
    shares: list[_Share] = []
    filling: dict[int, _Share] = {}
    for place, piece in enumerate(pieces):
        if not piece.buckets:  # No piece of its folder may have rows from both before and after it.
            filling.pop(int(range_of[bucket_of(piece.folder, depth)]), None)
            continue
        for index, (first, stop) in enumerate(bounds):
            start, end = piece.buckets[first], piece.buckets[stop]
            if start < end:
                if index not in filling:
                    shares.append(filling.setdefault(index, _Share(place, piece.name)))
                share = filling[index]
                share.ranges.append(Range(f"{folder}/{piece.name}", piece.buckets[0], start, end))
                share.bytes += end - start
                if share.bytes >= _MOST_BYTES:
                    del filling[index]
    return shares


def _write(
    writer: PieceWriter, schema: pa.Schema, joined: bool, depth: int, share: _Share
) -> list[Piece]:
    """Write a share that fits in memory a folder at a time. Of a larger, some may spill again."""
    writer = writer.in_place_of(share.first_spill)
    if share.bytes > parts.PARTITION_BYTES:
        with writer.open_files(schema, joined=joined) as files:
            for folders in read_spills(writer.store, share.ranges, parts.PARTITION_BYTES):
                left = []
                for folder, rows in folders.tables():
                    # One file is being read, and one may be a spill.
                    if files.would_be_open([folder]) <= parts.OPEN_FILES - 2:
                        files.write(folder, conform(rows, schema))
                    else:
                        left.append((folder, rows))
                if left:
                    files.spill(Folders.of(left), depth + 1)
        return files.pieces
    tables = defaultdict(list)
    for folders in _read_whole(writer, share.ranges):
        for folder, rows in folders.tables():
            tables[folder].append(conform(rows, schema))
    whole = {folder: pa.concat_tables(each) for folder, each in tables.items()}
    return writer.write_each(whole, schema, joined=joined)


def _read_whole(writer: PieceWriter, ranges: Sequence[Range]) -> list[Folders]:
    def read(some: Sequence[Range]) -> list[Folders]:
        return list(read_spills(writer.store, some, parts.PARTITION_BYTES))

    if writer.reads_at_once == 1:
        return read(ranges)
    step = -(-len(ranges) // writer.reads_at_once)
    with ThreadPoolExecutor(writer.reads_at_once) as pool:
        runs = pool.map(read, (ranges[at : at + step] for at in range(0, len(ranges), step)))
        return [folders for run in runs for folders in run]
