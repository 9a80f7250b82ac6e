"""Where a job stages its output, and what readers can tell from a staging folder.

Beside a target `out` lies the hidden `.out.etl-staging`, with one folder per run. A run's folder
holds `pieces` (what tasks wrote) and `journal` (their receipts). While a run commits, it also has a
folder in `commit`. An output that does not exist yet is assembled there as `new`. For a moment that
folder holds the earlier output: in `earlier` if a folder's parts are changed, or as `old` if a file
and a folder change places.
"""

import hashlib
import posixpath
from contextlib import suppress

from etl.errors import EtlError
from etl.storage.base import Store

PIECES = "pieces"
JOURNAL = "journal"
COMMIT = "commit"
NEW = "new"
REPLACED = "old"
EARLIER = "earlier"
FOLDER = f"{EARLIER}/folder"  # The output's own folder, while it is set aside.
REMOVED = f"{EARLIER}/removed"  # What has been taken out of that folder.
EXTENDED = "base"  # Where the first release set the folder aside for an append.

_LONGEST_NAME = 200  # bytes; filesystems allow 255


def staging_root(target: str) -> str:
    """Return the folder that holds the runs which write `target`."""
    parent, name = posixpath.split(target)
    encoded = name.encode(errors="surrogateescape")
    if len(encoded) > _LONGEST_NAME:
        name = hashlib.sha256(encoded).hexdigest()
    return posixpath.join(parent, f".{name}.etl-staging")


def explain_missing(store: Store, path: str) -> str | None:
    """Say where the data of a missing output is, if a commit was cut off. Changes nothing."""
    with suppress(EtlError):  # Another user's staging is closed to us.
        root = staging_root(store.identify(path)[1])
        # The first release committed from the run's own folder.
        folders = filter(store.stat, (f"{root}/{COMMIT}", root))
        for run in (each for folder in folders for each in store.listdir(folder)):
            if aside := set_aside(store, run.path):
                where = store.url(f"{run.path}/{aside.partition('/')[0]}")
                return (
                    "A write to it was cut off, or is being published just now. The complete "
                    f"earlier output is in {where}, perhaps with some of the new parts. The next "
                    "write to this path removes those and puts it back."
                )
    return None


def set_aside(store: Store, run: str) -> str | None:
    """Return where in a commit's folder the earlier output waits to be put back, if it does."""
    if store.stat(f"{run}/{REPLACED}") and store.stat(f"{run}/{NEW}"):
        return REPLACED
    return next((name for name in (FOLDER, EXTENDED) if store.stat(f"{run}/{name}")), None)
