"""Names that tell which run wrote an object, and where runs keep their records.

An object of an output has a mark in its name: the id of its run, and a digest of that id and of the
output's place. A copy of the object in another place is therefore just a file like any other.

Beside an output `out` lies the hidden `.out.etl-staging`. It has a record of each run in `runs`,
from before its first object until its last stray one is gone, and its scratch in `pieces/ID`.
"""

import functools
import hashlib
import posixpath
import re

from etl.storage.base import Store
from etl.storage.staging import PIECES, staging_root

MARK = "[0-9a-f]{22}"
_MARKED = re.compile(rf"-({MARK})(?![0-9a-f])")
_RUN_LENGTH = 16


@functools.lru_cache(maxsize=4096)
def mark(store: Store, output: str, run: str) -> str:
    place = "".join(store.identify(output))
    return run + hashlib.sha256(f"{place}/{run}".encode()).hexdigest()[:6]


def run_of(store: Store, output: str, path: str) -> str | None:
    """Return the run that wrote an object for this very output, if one did."""
    if found := _MARKED.search(posixpath.basename(path)):
        run = found[1][:_RUN_LENGTH]
        return run if found[1] == mark(store, output, run) else None
    return None


def possible_outputs(folder: str) -> list[str]:
    """List a folder and those above it of which it may be a partition, the nearest first."""
    folders = [folder]
    while "=" in posixpath.basename(folders[-1]):
        folders.append(posixpath.dirname(folders[-1]))
    return folders


def output_of(store: Store, path: str) -> str | None:
    """Return the output for which an object was written, if its name tells."""
    if not _MARKED.search(posixpath.basename(path)):
        return None
    folders = possible_outputs(posixpath.dirname(path))
    return next((each for each in folders if run_of(store, each, path)), None)


def one_scheme(url: str) -> str:
    """Spell Hadoop's s3a:// as s3://, which leads to the same place."""
    return f"s3{url[3:]}" if url.startswith("s3a://") else url


def records_folder(output: str) -> str:
    return f"{staging_root(output)}/runs"


def scratch_folder(output: str, run: str) -> str:
    return f"{staging_root(output)}/{PIECES}/{run}"
