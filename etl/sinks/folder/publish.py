"""Turn a job's staged pieces into the output: name them, describe them, and commit."""

import posixpath
import uuid
from dataclasses import replace
from datetime import UTC, datetime

from etl.counters import BYTES_WRITTEN
from etl.incremental import files_of
from etl.result import Result
from etl.sinks.files import assemble, backfill
from etl.sinks.files.base import Base
from etl.sinks.files.staged import Staged
from etl.sinks.folder import commit, guards, history, permissions
from etl.sinks.folder.commit_note import CommitNote
from etl.sinks.folder.contents import SUCCESS
from etl.sinks.folder.existing import check_whole
from etl.sinks.folder.guards import Found
from etl.sinks.folder.rebase import rebased
from etl.sinks.folder.rejects import gather_rejects, rejects_path
from etl.sinks.folder.staging import Staging
from etl.sinks.folder.target import FolderTarget
from etl.sinks.folder.turns import Turn
from etl.storage import manifest
from etl.storage.manifest import BOOKMARKS, FileEntry, Manifest


def publish(staging: Staging, target: FolderTarget, staged: Staged, note: CommitNote) -> Result:
    """Wait for a turn, and commit on top of whatever other jobs have committed meanwhile."""

    def in_turn(turn: Turn) -> Result:
        # The folder is listed again, so that nothing is deleted which came while the job ran.
        found = guards.find(target)
        return _publish(staging, turn, target, rebased(staged, target, found), found, note)

    return staging.turns.take(in_turn, len(staged.pieces) + len(staged.removed))


def _publish(
    staging: Staging,
    turn: Turn,
    target: FolderTarget,
    staged: Staged,
    found: Found,
    note: CommitNote,
) -> Result:
    """Commit the rows and the bookmarks in one step, and with them a `note` for `resume`."""
    job, base, summary = staged.job, staged.base, staged.summary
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
        backfill.next_bookmarks(staged, target),
        staged.merge,
    )
    output = target.existing_folder(found.status)
    rejects = gather_rejects(staging, job.rejects(), output)
    rejected = rejects and rejects_path(target, base.next_number if base else 0)
    paths = [target.path] if target.single_file else [f"{target.path}/{e.path}" for e in files]
    result = replace(
        summary,
        rows=staged.rows,
        bytes=counters[BYTES_WRITTEN],
        files=list(map(target.store.url, paths)),
        rejected=rejected and target.store.url(rejected),
    )
    if target.single_file:
        _commit_file(turn, target, found, *names, rejects=rejects)
    else:
        if rejects and rejected:
            names[rejects] = posixpath.basename(rejected)
        if names or staged.removed or not extended or _remembers_more(record, extended):
            record = history.with_run(record, target, staged, result)
            small = {manifest.NAME: record.encode(), SUCCESS: b"", **note.as_file(result)}
            _commit_folder(turn, found, staged, names, record, small)
    return result


def _remembers_more(record: Manifest, base: Base) -> bool:
    """Whether a job that changes no part has still something to tell the next one."""
    earlier = base.record
    if earlier is None:
        return bool(record.bookmarks)
    merged_anew = record.merge is not None and record.merge != earlier.merge
    return record.bookmarks != earlier.bookmarks or record.schema != earlier.schema or merged_anew


def _commit_file(
    turn: Turn, target: FolderTarget, found: Found, piece: str, *, rejects: str | None
) -> None:
    store, beside, replaced = target.store, rejects_path(target), found.status
    if replaced and replaced.is_dir:
        guards.check_replaceable(target, found.contents)
    if rejects:
        if replaced:
            permissions.take_over(store, replaced, turn.piece(rejects), is_dir=False)
        store.replace(turn.piece(rejects), beside)
    commit.publish_file(turn, piece, replaced)
    if target.mode == "overwrite" and not rejects:
        store.delete(beside)


def _commit_folder(
    turn: Turn,
    found: Found,
    staged: Staged,
    names: dict[str, str],
    record: Manifest,
    small: dict[str, bytes],
) -> None:
    base, contents = staged.base, found.contents
    needed, present = files_of(record.bookmarks), files_of(base.bookmarks if base else ())
    unwritten = {uuid.uuid4().hex: name for name in small}
    small = {piece: small[name] for piece, name in unwritten.items()}
    names = names | unwritten | {name: f"{BOOKMARKS}/{name}" for name in needed - present}
    if not (found.status and found.status.is_dir):
        commit.publish_folder(turn, names, small, found.status)
        return
    # The same job may have run beside this one, and not have removed its note yet.
    renewed = set(contents.history).intersection(names.values())
    if base is None:
        removed = contents.outdated((), names.values())
    elif staged.removed or staged.merge:
        check_whole(base, contents)
        kept = {*contents.history, *(f"{BOOKMARKS}/{name}" for name in needed & present)}
        kept |= base.paths - staged.removed
        removed = contents.outdated(kept - renewed, names.values())
    else:
        unused = (f"{BOOKMARKS}/{name}" for name in present - needed)
        removed = [*contents.outdated_by_append(), *renewed, *unused]
    commit.update_folder(turn, names, small, contents, removed)
