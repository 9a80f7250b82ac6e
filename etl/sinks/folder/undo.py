"""Take back a commit that did not finish. Any job may do that, and may repeat it."""

import contextlib
import json
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from etl.errors import EtlError
from etl.storage import manifest
from etl.storage.base import WritableStore
from etl.storage.staging import NEW, PIECES, REMOVED, REPLACED, set_aside, staging_root

UNDO = "undo.json"
EARLIER_MANIFEST = "earlier-manifest.json"  # Left by an append of the first release.


def describe(
    run: str, names: Mapping[str, str], folders: Sequence[str] = (), removed: Sequence[str] = ()
) -> bytes:
    """Say what a commit is about to do: which pieces of a run get which names, and what goes."""
    about = {"run": posixpath.basename(run), "pieces": list(names), "files": list(names.values())}
    return json.dumps(about | {"folders": folders, "removed": removed}).encode()


def repair(store: WritableStore, target: str, turn: str) -> None:
    """Put the earlier output back, and hand the new files back to their job."""
    put_back(store, target, turn)
    if store.stat(new := f"{turn}/{NEW}"):
        undo = _load(store, turn)
        _hand_back(store, target, undo, new, undo["files"])


def put_back(store: WritableStore, target: str, turn: str) -> None:
    """Undo a commit that stopped while the earlier output was set aside."""
    if not (name := set_aside(store, turn)):
        return
    aside = f"{turn}/{name}"
    if name != REPLACED:
        _restore(store, target, turn, aside)
    if store.stat(target):
        raise EtlError(
            f"A commit was cut off, and the earlier output waits in {store.url(aside)}. It cannot "
            f"be put back, as something else has since made {store.url(target)}. Move one of the "
            "two away."
        )
    store.rename(aside, target)


def _load(store: WritableStore, turn: str) -> Any:
    with store.open(f"{turn}/{UNDO}") as stream:
        return json.load(stream)


def _restore(store: WritableStore, target: str, turn: str, aside: str) -> None:
    """Take the new files out of a folder that is set aside, and move the old ones back in."""
    undo = _load(store, turn)
    removed = undo.get("removed", ())
    moved_out = [name for name in removed if store.stat(f"{turn}/{REMOVED}/{name}")]
    # A new part of text has the name of an old one. Unless that has moved out, it is the old one.
    still_old = set(removed).difference(moved_out)
    _hand_back(store, target, undo, aside, (n for n in undo["files"] if n not in still_old))
    for name in reversed(undo.get("folders", folders_of(undo["files"]))):
        store.delete_if_empty(f"{aside}/{name}")
    if store.stat(f"{turn}/{EARLIER_MANIFEST}"):
        store.replace(f"{turn}/{EARLIER_MANIFEST}", f"{aside}/{manifest.NAME}")
    for name in moved_out:
        store.rename(f"{turn}/{REMOVED}/{name}", f"{aside}/{name}")


def _hand_back(
    store: WritableStore, target: str, undo: Any, folder: str, names: Iterable[str]
) -> None:
    """Make files pieces again, so that their job can try again. If it is gone, delete them."""
    pieces = dict(zip(undo["files"], undo.get("pieces", ()), strict=False))
    for name in names:
        path = f"{folder}/{name}".rstrip("/")  # A single file has the name "".
        if name in pieces:
            with contextlib.suppress(EtlError):  # It may not have moved yet.
                store.rename(path, f"{staging_root(target)}/{undo['run']}/{PIECES}/{pieces[name]}")
        store.delete(path)


def folders_of(files: Iterable[str]) -> list[str]:
    """List the folders that hold these relative paths, each after its parent."""
    parents = (posixpath.dirname(name).split("/") for name in files)
    return sorted({"/".join(each[: i + 1]) for each in parents for i in range(len(each))} - {""})
