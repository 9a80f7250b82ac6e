"""Turn a job's staged pieces into the output: name them, describe them, and commit."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from etl.counters import BYTES_WRITTEN
from etl.engine import assemble, bookmarks
from etl.engine.job import Job
from etl.engine.result import Result, TaskRun
from etl.errors import EtlError
from etl.output import carry, commit
from etl.output.existing import Base
from etl.output.formats import Format
from etl.output.parts import Piece
from etl.output.staging import Stage
from etl.output.target import Target
from etl.source import Progress
from etl.storage.manifest import BOOKMARKS, FileEntry, Manifest
from etl.storage.staging import PIECES


@dataclass(frozen=True)
class Staged:
    """A job whose rows are all in the staging folder.

    If it `rewrites` its base, its pieces hold the rows of that too.
    """

    job: Job
    header: dict[str, Any]
    base: Base | None
    schema: pa.Schema
    pieces: list[Piece]
    letter: str
    counters: Counter[str]
    progress: Sequence[Progress]
    later_tasks: list[TaskRun] = field(default_factory=list)
    rewrites: bool = False


def publish(stage: Stage, target: Target, format: Format, staged: Staged) -> Result:
    """Commit the rows and the bookmarks in one step."""
    job, base = staged.job, staged.base
    extended = None if staged.rewrites else base
    pieces = [piece for piece in staged.pieces if piece.rows or extended is None]
    first = extended.next_number if extended else 0
    names = assemble.part_names(pieces, staged.letter, first, format, staged.header["id"])
    files = tuple(FileEntry(names[p.name], p.rows, p.bytes, p.checksum) for p in pieces)
    counters = staged.counters.copy()
    counters[BYTES_WRITTEN] = sum(piece.bytes for piece in pieces)
    about = {
        "id": staged.header["id"],
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "sources": [reading.source.describe() for reading in job.readings],
        "plans": staged.header["plans"],
        "consistency": job.consistency,
        "counters": counters,
        "files": len(files),
    }
    record = Manifest(
        format.record(),
        staged.schema,
        target.partition_by,
        (extended.files if extended else ()) + files,
        about,
        bookmarks.advanced(base.bookmarks if base else (), staged.progress),
    )
    try:
        saved = [receipt.rejects for _, _, receipt in job.runner.finished if receipt.rejects]
        rejects = assemble.gather_rejects(stage.store, stage.path(PIECES), saved)
        if target.single_file:
            rejected = _commit_file(stage, target, names, rejects)
        else:
            rejected = _commit_folder(stage, target, staged, names, rejects, record)
    except EtlError:
        stage.check_held()
        raise
    values = tuple(each.last_value for each in staged.progress)
    return replace(
        result(stage, target, files, counters, job.consistency),
        rejected=rejected and stage.store.url(rejected),
        last_value=values[0] if len(values) == 1 else values or None,
        tasks=job.timeline() + staged.later_tasks,
    )


def _commit_file(
    stage: Stage, target: Target, names: dict[str, str], rejects: str | None
) -> str | None:
    """Publish, and return the path of the rejected records, if there are any."""
    overwrite = target.mode == "overwrite"
    parent, name = posixpath.split(stage.target)
    beside = posixpath.join(parent, f"_{name}.rejected.jsonl")
    if rejects:
        stage.store.replace(stage.path(f"{PIECES}/{rejects}"), beside)
    commit.publish_file(stage, *names, overwrite=overwrite)
    if overwrite and not rejects:
        stage.store.delete(beside)
    return rejects and beside


def _commit_folder(
    stage: Stage,
    target: Target,
    staged: Staged,
    names: dict[str, str],
    rejects: str | None,
    record: Manifest,
) -> str | None:
    """Publish, and return the path of the rejected records, if there are any."""
    store, path, base = stage.store, stage.target, staged.base
    before = base.bookmarks if base else ()
    needed, present = bookmarks.files(record.bookmarks), bookmarks.files(before)
    names = names | {name: f"{BOOKMARKS}/{name}" for name in needed - present}
    if rejects:
        names[rejects] = f"_rejected-{base.next_number if base else 0:05d}.jsonl"
    if base is None:
        commit.publish_folder(stage, names, record, overwrite=target.mode == "overwrite")
    elif staged.rewrites:
        kept = [*carry.side_files(store, path), *(f"{BOOKMARKS}/{n}" for n in needed & present)]
        names |= carry.copy(store, path, kept, stage.path(PIECES))
        carry.check_whole(store, path, base)
        commit.publish_folder(stage, names, record, overwrite=True)
    elif names or record.bookmarks != before:
        commit.extend_folder(stage, names, record)
    return rejects and f"{path}/{names[rejects]}"


def result(
    stage: Stage,
    target: Target,
    files: Sequence[FileEntry],
    counters: Counter[str],
    consistency: str | None,
) -> Result:
    """Describe what a job published."""
    url, path = stage.store.url, stage.target
    return Result(
        path=url(path),
        rows=sum(entry.rows or 0 for entry in files),
        bytes=sum(entry.bytes for entry in files),
        files=[url(path if target.single_file else f"{path}/{entry.path}") for entry in files],
        counters=counters,
        seconds=0.0,
        consistency=consistency,
    )
