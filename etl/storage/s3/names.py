"""Names that tell which run wrote an object, and where runs keep their records.

An object of an output has a mark in its name: the id of its run, and a digest of that id and of the
object's path. A copy in another folder or under another name is therefore a file like any other.

Beside an output `out` lies the hidden `.out.etl-staging`. It has a record of each run in `runs`,
from before its first object until its last stray one is gone, and its scratch in `pieces/ID`.
"""

import hashlib
import posixpath
import re

from etl.storage.base import Store
from etl.storage.staging import PIECES, staging_root

MARK = "[0-9a-f]{22}"
_MARKED = re.compile(
    rf"(?P<start>.*)-(?P<mark>{MARK})(?P<place>(?:-[0-9a-f]+)*)(?P<ending>(?:\.[^/]*)?)", re.DOTALL
)
_RUN_LENGTH = 16


def marked(store: Store, output: str, run: str, start: str, place: str, ending: str) -> str:
    """Name an object within an output. The digest leaves out its `place`, by which parts sort."""
    covered = "\0".join([*store.identify(output), run, start, ending])
    digest = hashlib.sha256(covered.encode(errors="surrogateescape")).hexdigest()
    return f"{start}-{run}{digest[:6]}{place}{ending}"


def run_of(store: Store, output: str, path: str) -> str | None:
    """Return the run that wrote an object for this very output and path, if one did."""
    if found := _MARKED.fullmatch(path.removeprefix(f"{output}/")):
        run = found["mark"][:_RUN_LENGTH]
        name = marked(store, output, run, found["start"], found["place"], found["ending"])
        return run if path == f"{output}/{name}" else None
    return None


def possible_outputs(folder: str) -> list[str]:
    """List a folder and those above it of which it may be a partition, the nearest first."""
    folders = [folder]
    while "=" in posixpath.basename(folders[-1]):
        folders.append(posixpath.dirname(folders[-1]))
    return folders


def output_of(store: Store, path: str) -> str | None:
    """Return the output for which an object was written, if its name tells."""
    if not _MARKED.fullmatch(posixpath.basename(path)):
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


def upload_note(upload_id: str) -> str:
    """Name the file in a run's scratch which says that an upload is that run's."""
    return f"upload-{hashlib.sha256(upload_id.encode()).hexdigest()}"
