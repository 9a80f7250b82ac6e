"""From the tasks' pieces to the files of an output: join them where asked, and name them."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

import pyarrow as pa

from etl.formats.base import Format
from etl.sinks.files.gather import gather
from etl.sinks.files.parts import OPEN_FILES, Piece, PieceWriter
from etl.write_job import WriteJob

_SMALL_BYTES = 4 << 20
_JOINED_BYTES = 128 << 20
_MOST_TASKS = 256


def finish(
    job: WriteJob, writer: PieceWriter, pieces: list[Piece], parts: int | None, schema: pa.Schema
) -> list[Piece]:
    """Return the pieces to publish. With `parts`, the tasks' pieces were written to be joined."""
    if writer.partition_by and not pieces:
        return []  # A function that gave no rows has never shown its partition columns.
    schema = writer.file_schema(schema)
    pieces = gather(job, writer, pieces, schema, joined=parts is not None)
    if parts is not None:
        return _join(job, writer, pieces, parts, schema)
    if len({piece.folder for piece in pieces}) > OPEN_FILES:
        return _join_small(job, writer, pieces, schema)
    return pieces


def _join_small(
    job: WriteJob, writer: PieceWriter, pieces: list[Piece], schema: pa.Schema
) -> list[Piece]:
    """Concatenate the small pieces that tasks which each met few partitions have left in one."""
    groups: list[list[Piece]] = []
    growing: dict[str, tuple[list[Piece], int]] = {}
    for piece in pieces:
        group, size = growing.pop(piece.folder, ([], 0))
        if piece.bytes >= _SMALL_BYTES or not group:
            groups.append(group := [])
        group.append(piece)
        if piece.bytes < _SMALL_BYTES and size + piece.bytes < _JOINED_BYTES:
            growing[piece.folder] = group, size + piece.bytes
    joined = iter(_concatenate(job, writer, [g for g in groups if g[1:]], schema, joined=False))
    return [next(joined) if group[1:] else group[0] for group in groups]


def _concatenate(
    job: WriteJob, writer: PieceWriter, groups: list[list[Piece]], schema: pa.Schema, joined: bool
) -> list[Piece]:
    """Make a piece of each group, on the workers. Where there are very many, they share tasks."""
    step = len(groups) // _MOST_TASKS + 1
    tasks = [groups[at : at + step] for at in range(0, len(groups), step)]
    join = functools.partial(writer.join_each, schema, joined=joined)
    return list(itertools.chain.from_iterable(job.map("join", join, tasks) if tasks else ()))


def _join(
    job: WriteJob, writer: PieceWriter, pieces: list[Piece], count: int, schema: pa.Schema
) -> list[Piece]:
    """Concatenate, on workers, into `count` files (in each Hive folder, at most so many)."""
    by_folder = defaultdict(list)
    for piece in pieces:
        by_folder[piece.folder].append(piece)
    groups = [
        group
        for each in by_folder.values()
        for group in _balanced(each, count)
        if group or not writer.partition_by
    ]
    return _concatenate(job, writer, groups, schema, joined=True)


def _balanced(pieces: Sequence[Piece], count: int) -> list[list[Piece]]:
    """Cut a sequence into `count` runs of about equal rows. None is empty while pieces last."""
    groups: list[list[Piece]] = [[] for _ in range(count)]
    total = sum(piece.rows for piece in pieces) or 1
    before = itertools.accumulate((piece.rows for piece in pieces), initial=0)
    group = -1
    for i, (piece, rows) in enumerate(zip(pieces, before, strict=False)):
        ideal = (2 * rows + piece.rows) * count // (2 * total)
        at_least = count - (len(pieces) - i)
        group = min(max(ideal, group, at_least), group + 1, count - 1)
        groups[group].append(piece)
    return groups


def part_names(
    pieces: Sequence[Piece], letter: str, first: int, format: Format, job_id: str
) -> dict[str, str]:
    """Map each piece to its path in the output. Within a folder, names sort in source order.

    The job's id keeps a reader that listed an earlier output from opening a new file under an old
    name, and reading it by the old size. Text has exactly Hadoop's names, which scripts rely on.
    """
    suffix = format.suffix if format.hadoop_names else f"-{job_id}{format.suffix}"
    width = max(5, len(str(first + len(pieces) - 1)))
    used: Counter[str] = Counter()
    names = {}
    for piece in pieces:
        name = f"part-{letter}-{first + used[piece.folder]:0{width}d}{suffix}"
        names[piece.name] = f"{piece.folder}/{name}" if piece.folder else name
        used[piece.folder] += 1
    return names
