"""Turn a job's staged pieces into the output: name them, describe them, and commit."""

import posixpath
import uuid
from collections.abc import Sequence

from etl.result import Result
from etl.sinks.files import assemble
from etl.sinks.files.access import take_over
from etl.sinks.files.parts import Piece
from etl.sinks.files.scratch import join_rejects
from etl.sinks.files.staged import Staged
from etl.sinks.folder import commit, guards
from etl.sinks.folder.commit_note import CommitNote
from etl.sinks.folder.contents import SUCCESS
from etl.sinks.folder.guards import Found
from etl.sinks.folder.publication import Publication
from etl.sinks.folder.rebase import rebased
from etl.sinks.folder.rejects import rejects_path
from etl.sinks.folder.staging import Staging
from etl.sinks.folder.target import FolderTarget
from etl.sinks.folder.turns import Turn
from etl.storage import manifest
from etl.storage.staging import PIECES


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
    base, id, names = staged.base, staged.header["id"], staged.job.rejects()
    rejects = f"rejected-{uuid.uuid4().hex}" if names else None
    rejected = rejects and rejects_path(target, base.next_number if base else 0)
    if rejects:
        folder, output = staging.path(PIECES), target.existing_folder(found.status)
        join_rejects(staging.store, folder, names, f"{folder}/{rejects}", output)

    def name_parts(pieces: Sequence[Piece], first: int) -> dict[str, str]:
        return assemble.part_names(pieces, staged.letter, first, target.format, id)

    planned = Publication.of(target, staged, name_parts, rejected)
    if target.single_file:
        _commit_file(turn, target, found, *planned.names, rejects=rejects)
    elif planned.record:
        beside = {rejects: posixpath.basename(rejected)} if rejects and rejected else {}
        small = {manifest.NAME: planned.record.encode(), SUCCESS: b""}
        _commit_folder(turn, found, planned, beside, small | note.as_file(planned.result))
    return planned.result


def _commit_file(
    turn: Turn, target: FolderTarget, found: Found, piece: str, *, rejects: str | None
) -> None:
    store, beside, replaced = target.store, rejects_path(target), found.status
    if replaced and replaced.is_dir:
        guards.check_replaceable(target, found.contents)
    if rejects:
        if replaced:
            take_over(store, replaced, turn.piece(rejects), is_dir=False)
        store.replace(turn.piece(rejects), beside)
    commit.publish_file(turn, piece, replaced)
    if target.mode == "overwrite" and not rejects:
        store.delete(beside)


def _commit_folder(
    turn: Turn, found: Found, planned: Publication, beside: dict[str, str], small: dict[str, bytes]
) -> None:
    unwritten = {uuid.uuid4().hex: name for name in small}
    small = {piece: small[name] for piece, name in unwritten.items()}
    names = planned.names | beside | unwritten | planned.new_bookmarks
    if found.status and found.status.is_dir:
        removed = planned.outdated(found.contents, names.values())
        commit.update_folder(turn, names, small, found.contents, removed)
    else:
        commit.publish_folder(turn, names, small, found.status)
