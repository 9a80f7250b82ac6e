"""Publish staged files. Whoever looks at the target sees all of a job's output, or none."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from etl.output.staging import EARLIER_MANIFEST, UNDO, Stage, folders_of
from etl.storage import manifest
from etl.storage.base import WritableStore
from etl.storage.manifest import Manifest
from etl.storage.staging import EXTENDED, NEW, PIECES, REPLACED

SUCCESS = "_SUCCESS"

_RENAMES_AT_ONCE = 8  # each waits for a NameNode's disk


def put(store: WritableStore, path: str, content: bytes) -> None:
    """Write a small new file."""
    with store.create(path) as stream:
        stream.write(content)


def publish_file(stage: Stage, piece: str, *, overwrite: bool) -> None:
    """Make one piece the target."""
    store = stage.store
    existing = store.stat(stage.target) if overwrite else None
    store.rename(stage.path(f"{PIECES}/{piece}"), stage.path(NEW))
    if existing and not existing.is_dir:
        store.replace(stage.path(NEW), stage.target)
    else:
        _swap(stage, existing is not None)


def publish_folder(
    stage: Stage, names: Mapping[str, str], record: Manifest, *, overwrite: bool
) -> None:
    """Make the target a folder of pieces. `names` maps each to its path in that folder."""
    store = stage.store
    store.mkdir(stage.path(NEW))
    _move_in(stage, names, stage.path(NEW))
    put(store, stage.path(f"{NEW}/{manifest.NAME}"), record.encode())
    put(store, stage.path(f"{NEW}/{SUCCESS}"), b"")
    _swap(stage, overwrite and store.stat(stage.target) is not None)


def extend_folder(stage: Stage, names: Mapping[str, str], record: Manifest) -> None:
    """Add pieces to the target.

    Several files cannot appear in one step, and most readers look at neither `_SUCCESS` nor a
    manifest. So the folder is set aside while they move in, and comes back in one rename.
    """
    store = stage.store
    base = stage.path(EXTENDED)
    added = list(names.values())
    if store.stat(f"{stage.target}/{manifest.NAME}"):
        with store.open(f"{stage.target}/{manifest.NAME}") as stream:
            put(store, stage.path(EARLIER_MANIFEST), stream.read())
    else:
        added.append(manifest.NAME)
    put(store, stage.path(UNDO), json.dumps({"files": added}).encode())
    put(store, stage.path(NEW), record.encode())
    marked = store.stat(f"{stage.target}/{SUCCESS}")

    store.rename(stage.target, base)
    _move_in(stage, names, base)
    store.replace(stage.path(NEW), f"{base}/{manifest.NAME}")
    if not marked:
        put(store, f"{base}/{SUCCESS}", b"")
    store.rename(base, stage.target)


def _move_in(stage: Stage, names: Mapping[str, str], folder: str) -> None:
    def move(piece: str) -> None:
        stage.store.rename(stage.path(f"{PIECES}/{piece}"), f"{folder}/{names[piece]}")

    for name in folders_of(names.values()):
        stage.store.mkdir(f"{folder}/{name}")
    pool = ThreadPoolExecutor(_RENAMES_AT_ONCE)
    try:
        list(pool.map(move, names))
    finally:
        pool.shutdown(cancel_futures=True)


def _swap(stage: Stage, set_aside: bool) -> None:
    if set_aside:
        stage.store.rename(stage.target, stage.path(REPLACED))
    stage.store.rename(stage.path(NEW), stage.target)
