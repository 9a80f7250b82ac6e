"""Where a job stages its output, and what readers can tell from a staging folder.

Beside a target `out` lies the hidden `.out.etl-staging`, with one folder per run. A run's folder
holds `pieces` (what tasks wrote), `journal` (their receipts), `new` (the assembled output) and,
for a moment during the commit, the earlier output as `old` or `base`.
"""

import hashlib
import posixpath

from etl.errors import EtlError
from etl.storage.base import Store

PIECES = "pieces"
JOURNAL = "journal"
NEW = "new"
REPLACED = "old"
EXTENDED = "base"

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
    try:
        root = staging_root(store.identify(path)[1])
        runs = store.listdir(root) if store.stat(root) else []
    except EtlError:
        return None
    for run in runs:
        if store.stat(f"{run.path}/{REPLACED}") and store.stat(f"{run.path}/{NEW}"):
            return (
                "An overwrite of it was cut off, or is being published just now. The complete "
                f"earlier output is in {store.url(f'{run.path}/{REPLACED}')}, and the next write "
                "to this path puts it back."
            )
        if store.stat(f"{run.path}/{EXTENDED}"):
            return (
                "An append to it was cut off, or is being published just now. The complete "
                f"earlier output is in {store.url(f'{run.path}/{EXTENDED}')}, perhaps with some "
                "of the new parts. The next write to this path removes those and puts it back."
            )
    return None
