"""Turn a job's staged pieces into the output: name them, describe them, and commit."""

import posixpath
from dataclasses import replace
from datetime import UTC, datetime

from etl.counters import BYTES_WRITTEN
from etl.incremental import advanced, files_of
from etl.result import Result
from etl.sinks.folder import assemble, commit, history, permissions
from etl.sinks.folder.commit_note import CommitNote
from etl.sinks.folder.contents import SUCCESS, survey
from etl.sinks.folder.existing import Base, check_whole
from etl.sinks.folder.guards import check_mode, check_replaceable
from etl.sinks.folder.rejects import gather_rejects, rejects_path
from etl.sinks.folder.staged import Staged
from etl.sinks.folder.staging import Staging
from etl.sinks.folder.target import Target
from etl.storage import manifest
from etl.storage.base import Status
from etl.storage.manifest import BOOKMARKS, FileEntry, Manifest
from etl.storage.staging import PIECES


def publish(staging: Staging, target: Target, staged: Staged, note: CommitNote) -> Result:
    """Commit the rows and the bookmarks in one step, and with them a `note` for `resume`."""
    job, base, summary = staged.job, staged.base, staged.summary
    before = base.bookmarks if base else ()
    kept = tuple(each for each in base.files if each.path not in staged.removed) if base else ()
    extended = base if kept or not staged.removed else None
    pieces = [piece for piece in staged.pieces if piece.rows or extended is None]
    first = extended.next_number if extended else 0
    names = assemble.part_names(pieces, staged.letter, first, target.format, staged.header["id"])
    files = tuple(FileEntry(names[p.name], p.rows, p.bytes, p.checksum) for p in pieces)
    counters = summary.counters
    counters[BYTES_WRITTEN] = sum(piece.bytes for piece in pieces)
    about = {
        "id": staged.header["id"],
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "sources": [source.describe() for source in job.sources],
        "plans": staged.header["plans"],
        "consistency": summary.consistency,
        "counters": counters,
        "files": len(files),
    }
    record = Manifest(
        target.format.record(),
        staged.schema,
        target.partition_by,
        kept + files,
        about,
        advanced(before, staged.watermarks, target.merge),
        staged.merge,
    )
    status = check_mode(target)
    replaced = status if target.mode == "overwrite" else None
    output = target.existing_folder(status)
    rejects = gather_rejects(staging, job.rejects(), output)
    rejected = rejects and rejects_path(target, base.next_number if base else 0)
    paths = [target.path] if target.single_file else [f"{target.path}/{e.path}" for e in files]
    result = replace(
        summary,
        rows=sum(piece.rows for piece in pieces),
        bytes=counters[BYTES_WRITTEN],
        files=list(map(target.store.url, paths)),
        rejected=rejected and target.store.url(rejected),
    )
    if target.single_file:
        _commit_file(staging, target, replaced, *names, rejects=rejects)
    else:
        if rejects and rejected:
            names[rejects] = posixpath.basename(rejected)
        if names or staged.removed or not extended or _remembers_more(record, extended):
            record = history.with_run(record, target, staged, result)
            small = {manifest.NAME: record.encode(), SUCCESS: b"", **note.as_file(result)}
            names |= commit.stage_files(staging, small, output)
            _commit_folder(staging, replaced, staged, names, record)
    return result


def _remembers_more(record: Manifest, base: Base) -> bool:
    """Whether a job that changes no part has still something to tell the next one."""
    earlier = base.record
    if earlier is None:
        return bool(record.bookmarks)
    merged_anew = record.merge is not None and record.merge != earlier.merge
    return record.bookmarks != earlier.bookmarks or record.schema != earlier.schema or merged_anew


def _commit_file(
    staging: Staging, target: Target, replaced: Status | None, piece: str, *, rejects: str | None
) -> None:
    store, beside = target.store, rejects_path(target)
    if replaced and replaced.is_dir:
        check_replaceable(target, survey(store, target.path))
    if rejects:
        staged = staging.path(f"{PIECES}/{rejects}")
        if replaced:
            permissions.take_over(store, replaced, staged, is_dir=False)
        store.replace(staged, beside)
    commit.publish_file(staging, piece, replaced)
    if target.mode == "overwrite" and not rejects:
        store.delete(beside)


def _commit_folder(
    staging: Staging,
    replaced: Status | None,
    staged: Staged,
    names: dict[str, str],
    record: Manifest,
) -> None:
    base = staged.base
    needed, present = files_of(record.bookmarks), files_of(base.bookmarks if base else ())
    names = names | {name: f"{BOOKMARKS}/{name}" for name in needed - present}
    if base is None and not (replaced and replaced.is_dir):
        commit.publish_folder(staging, names, replaced)
        return
    # The folder is listed again, so that nothing is deleted which came while the job ran.
    found = survey(staging.store, staging.target, appending=base is not None)
    if base is None:
        removed = found.outdated((), names.values())
    elif staged.removed or staged.merge:
        check_whole(base, found)
        kept = {*found.history, *(f"{BOOKMARKS}/{name}" for name in needed & present)}
        kept |= base.paths - staged.removed
        removed = found.outdated(kept, names.values())
    else:
        removed = found.outdated_by_append()
    commit.update_folder(staging, names, found, removed)
