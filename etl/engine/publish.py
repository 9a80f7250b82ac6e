"""Turn a job's staged pieces into the output: name them, describe them, and commit."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from etl.counters import BYTES_WRITTEN
from etl.engine import assemble
from etl.engine.finished import Outcome
from etl.engine.plan import bookmarks
from etl.engine.run.job import Job
from etl.formats.base import Format
from etl.incremental import Watermark
from etl.result import Result, TaskRun
from etl.sinks.folder import commit, existing, permissions
from etl.sinks.folder.contents import SUCCESS, survey
from etl.sinks.folder.existing import Base
from etl.sinks.folder.parts import Piece
from etl.sinks.folder.staging import Stage
from etl.sinks.folder.target import Target
from etl.storage import manifest
from etl.storage.base import Status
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
    progress: Sequence[Watermark]
    later_tasks: list[TaskRun] = field(default_factory=list)
    rewrites: bool = False


def publish(
    stage: Stage, target: Target, format: Format, staged: Staged, note: str | None
) -> Result:
    """Commit the rows and the bookmarks in one step, and with them a `note` for `resume`."""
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
    store = stage.store
    status = existing.check_mode(store, stage.target, target)
    replaced = status if target.mode == "overwrite" else None
    output = stage.target if status and status.is_dir and not target.single_file else None
    saved = [receipt.rejects for _, _, receipt in job.runner.finished if receipt.rejects]
    rejects = assemble.gather_rejects(store, stage.path(PIECES), saved, output)
    rejected = rejects and _rejected_path(stage, target, base)
    outcome = Outcome(files, counters, job.consistency, rejected, len(job.runner.finished))
    if target.single_file:
        _commit_file(stage, target, replaced, *names, rejects=rejects)
    else:
        if rejects and rejected:
            names[rejects] = posixpath.basename(rejected)
        before = base.bookmarks if base else ()
        if names or not extended or record.bookmarks != before:
            small = {manifest.NAME: record.encode(), SUCCESS: b""}
            small |= {note: outcome.encode()} if note else {}
            names |= commit.stage_files(stage, small, output)
            _commit_folder(stage, replaced, staged, names, record)
    values = tuple(each.last_value for each in staged.progress)
    return replace(
        result(stage, target, outcome),
        last_value=values[0] if len(values) == 1 else values or None,
        tasks=job.timeline() + staged.later_tasks,
    )


def _rejected_path(stage: Stage, target: Target, base: Base | None) -> str:
    if not target.single_file:
        return f"{stage.target}/_rejected-{base.next_number if base else 0:05d}.jsonl"
    parent, name = posixpath.split(stage.target)
    return posixpath.join(parent, f"_{name}.rejected.jsonl")


def _commit_file(
    stage: Stage, target: Target, replaced: Status | None, piece: str, *, rejects: str | None
) -> None:
    store, beside = stage.store, _rejected_path(stage, target, None)
    if replaced and replaced.is_dir:
        existing.check_replaceable(
            store, replaced.path, survey(store, replaced.path), single_file=True
        )
    if rejects:
        staged = stage.path(f"{PIECES}/{rejects}")
        if replaced:
            permissions.take_over(store, replaced, staged, is_dir=False)
        store.replace(staged, beside)
    commit.publish_file(stage, piece, replaced)
    if target.mode == "overwrite" and not rejects:
        store.delete(beside)


def _commit_folder(
    stage: Stage, replaced: Status | None, staged: Staged, names: dict[str, str], record: Manifest
) -> None:
    base = staged.base
    needed, present = (
        bookmarks.files(record.bookmarks),
        bookmarks.files(base.bookmarks if base else ()),
    )
    names = names | {name: f"{BOOKMARKS}/{name}" for name in needed - present}
    if base is None and not (replaced and replaced.is_dir):
        commit.publish_folder(stage, names, replaced)
        return
    # The folder is listed again, so that nothing is deleted which came while the job ran.
    found = survey(stage.store, stage.target, appending=base is not None)
    if base is None:
        removed = found.outdated((), names.values())
    elif staged.rewrites:
        existing.check_whole(base, found)
        kept = {*found.history, *(f"{BOOKMARKS}/{name}" for name in needed & present)}
        removed = found.outdated(kept, names.values())
    else:
        removed = found.outdated_by_append()
    commit.update_folder(stage, names, found, removed)


def result(stage: Stage, target: Target, outcome: Outcome) -> Result:
    """Describe what a job published."""
    url, path, files = stage.store.url, stage.target, outcome.files
    return Result(
        path=url(path),
        rows=sum(entry.rows or 0 for entry in files),
        bytes=sum(entry.bytes for entry in files),
        files=[url(path if target.single_file else f"{path}/{entry.path}") for entry in files],
        counters=outcome.counters,
        seconds=0.0,
        consistency=outcome.consistency,
        rejected=outcome.rejected and url(outcome.rejected),
    )
