"""Publish staged files. Whoever looks at the target sees all of a job's output, or none."""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from etl.errors import EtlError, TransientError
from etl.sinks.files.access import take_over
from etl.sinks.folder import undo
from etl.sinks.folder.contents import Contents
from etl.sinks.folder.staging import Staging
from etl.sinks.folder.turns import Turn
from etl.sinks.folder.undo import UNDO, folders_of
from etl.storage.base import MissingPathError, OutputStore, Status, WritableStore, temporary_path
from etl.storage.staging import EARLIER, FOLDER, NEW, PIECES, REMOVED, REPLACED

_RENAMES_AT_ONCE = 8  # each waits for a NameNode's disk


def put(store: OutputStore, path: str, content: bytes, inherit_from: str | None = None) -> None:
    """Write a small new file."""
    with store.create(path, inherit_from) as stream:
        stream.write(content)


def _write_ahead(
    turn: Turn, plan: bytes, small: Mapping[str, bytes], inherit_from: str | None = None
) -> None:
    """Save the `plan` that an undo needs, and at the same time write the `small` pieces."""

    def write(piece: str) -> None:
        if piece == UNDO:
            put(turn.store, turn.path(UNDO), plan)
        else:
            put(turn.store, turn.piece(piece), small[piece], inherit_from)

    _for_each(write, [UNDO, *small])


def rehearse(
    staging: Staging, existing: Status, folders: Sequence[str], *, single_file: bool
) -> None:
    """Raise now, before any row is written, if the commit could not keep the target as it is.

    `folders` are those within the target that the commit will change.
    """
    store = staging.store
    if existing.is_dir:
        check_movable(staging, ["", *folders])
    if single_file or not existing.is_dir:
        store.mkdir(trial := temporary_path(staging.path(PIECES)))
        take_over(store, existing, trial, is_dir=True)
        store.delete_if_empty(trial)


def check_movable(staging: Staging, folders: Sequence[str]) -> None:
    """Raise unless files can move out of these folders of the target."""
    paths = [f"{staging.target}/{name}".rstrip("/") for name in folders]
    _for_each(lambda path: _check_movable(staging, path), paths)


def _check_movable(staging: Staging, folder: str) -> None:
    store, trial = staging.store, temporary_path(folder)

    def refuse(reason: str) -> EtlError:
        return EtlError(f"Will not change {store.url(folder)}: {reason}")

    if store.identify(folder)[1] != folder:
        raise refuse("it is a link to a folder elsewhere. Remove the link, or choose another path.")
    if reason := store.why_unmovable(folder):
        raise refuse(reason)
    store.mkdir(trial)
    try:
        store.rename(trial, temporary_path(staging.path(PIECES)))
    except EtlError as error:
        store.delete(trial)
        if isinstance(error, TransientError | MissingPathError):
            raise
        raise refuse(
            "files cannot move between it and the staging folder, as at a mount point or the root "
            "of an encryption zone. Write to a folder inside it, such as "
            f"{store.url(folder)}/data. {error}"
        ) from None


def publish_file(turn: Turn, piece: str, existing: Status | None) -> None:
    """Make one piece the target, in place of what is there."""
    store, new = turn.store, turn.path(NEW)
    put(store, turn.path(UNDO), undo.describe(turn.run, {piece: ""}))
    store.rename(turn.piece(piece), new)
    if existing and not existing.is_dir:
        store.copy_attributes(existing.path, new)
        take_over(store, existing, new, is_dir=False)
        store.replace(new, turn.target)
    else:
        _swap(turn, existing, is_dir=False)


def publish_folder(
    turn: Turn, names: Mapping[str, str], small: Mapping[str, bytes], existing: Status | None
) -> None:
    """Make the target a new folder of pieces, of which the `small` are yet to be written.

    `names` maps each piece to its path in that folder.
    """
    _write_ahead(turn, undo.describe(turn.run, names), small)
    turn.store.mkdir(turn.path(NEW))
    _move_in(turn, names, turn.path(NEW), folders_of(names.values()))
    _swap(turn, existing, is_dir=True)


def update_folder(
    turn: Turn,
    names: Mapping[str, str],
    small: Mapping[str, bytes],
    found: Contents,
    removed: Sequence[str],
) -> None:
    """Take `removed` out of the target, and add pieces to it.

    Several files cannot change in one step, and most readers look at neither `_SUCCESS` nor a
    manifest. So the folder is set aside meanwhile, and comes back in one rename. As it is the
    same folder, it keeps its owner, ACLs, policies, quotas and whatever else belongs to it.
    """
    store, aside = turn.store, turn.path(FOLDER)
    present = set(found.folders)
    new_folders = [name for name in folders_of(names.values()) if name not in present]
    _write_ahead(turn, undo.describe(turn.run, names, new_folders, removed), small, turn.target)
    sources = [f"{REMOVED}/{name}" for name in folders_of(removed)]
    _make_folders(store, turn.folder, [EARLIER, REMOVED, *sources])

    def move_out(name: str) -> None:
        with contextlib.suppress(MissingPathError):  # Another job may have taken its own file away.
            store.rename(f"{aside}/{name}", turn.path(f"{REMOVED}/{name}"))

    store.rename(turn.target, aside)
    try:
        _for_each(move_out, removed)
        _move_in(turn, names, aside, new_folders)
    except EtlError as error:  # A full quota, say. The user knows the folder by its own name.
        raise type(error)(str(error).replace(aside, turn.target)) from None
    store.rename(aside, turn.target)


def _move_in(turn: Turn, names: Mapping[str, str], folder: str, new: Iterable[str]) -> None:
    def move(piece: str) -> None:
        turn.store.rename(turn.piece(piece), f"{folder}/{names[piece]}")

    _make_folders(turn.store, folder, new)
    _for_each(move, names)


def _make_folders(store: WritableStore, parent: str, names: Iterable[str]) -> None:
    def depth(name: str) -> int:
        return name.count("/")

    for _, level in itertools.groupby(sorted(names, key=depth), depth):
        _for_each(store.mkdir, [f"{parent}/{name}" for name in level])


def _for_each(action: Callable[[str], None], names: Iterable[str]) -> None:
    """A few threads share the names, as a future for each would cost more than a local rename."""
    waiting = deque(names)

    def work() -> None:
        try:
            while True:
                try:
                    name = waiting.popleft()
                except IndexError:
                    return
                action(name)
        finally:  # After a fault, the other threads stop too.
            waiting.clear()

    with ThreadPoolExecutor(_RENAMES_AT_ONCE) as pool:
        try:
            for each in [pool.submit(work) for _ in range(min(len(waiting), _RENAMES_AT_ONCE))]:
                each.result()
        finally:
            waiting.clear()


def _swap(turn: Turn, existing: Status | None, *, is_dir: bool) -> None:
    if existing:
        take_over(turn.store, existing, turn.path(NEW), is_dir=is_dir)
        turn.store.rename(turn.target, turn.path(REPLACED))
    turn.store.rename(turn.path(NEW), turn.target)
