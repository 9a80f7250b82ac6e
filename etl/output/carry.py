"""Replace an output by its own rewrite, and lose nothing that the rewrite did not read."""

import shutil
import uuid
from collections.abc import Iterable, Iterator

from etl.errors import EtlError
from etl.output.commit import SUCCESS
from etl.output.existing import Base, is_hidden, job_files
from etl.storage import manifest
from etl.storage.base import Store, WritableStore

# These describe the parts that are replaced: Parquet's summaries, and Hadoop's local checksums.
_OUTDATED = (SUCCESS, manifest.NAME, "_metadata", "_common_metadata")


def check_whole(store: Store, path: str, base: Base) -> None:
    """Raise unless the folder holds just the parts that the job began with."""
    found = {name: status.size for name, status in job_files(store, path).items()}
    known = {entry.path: entry.bytes for entry in base.files}
    for name, _ in sorted(found.items() ^ known.items()):
        fault = "is missing" if name not in found else "has changed" if name in known else "is new"
        raise EtlError(
            f"Will not rewrite {base.url}: {name} {fault} since its last job. Nothing was "
            f"changed. Undo that, or remove {manifest.NAME} to take the parts as they are."
        )


def side_files(store: Store, path: str) -> list[str]:
    """List the hidden files that outlive a rewrite, such as rejected records or a `_README`."""
    return [
        name
        for name in _files(store, path)
        if any(map(is_hidden, name.split("/")))
        and not (name in _OUTDATED or name.startswith(f"{manifest.BOOKMARKS}/"))
        and not (name.endswith(".crc") and name.rpartition("/")[2].startswith("."))
    ]


def _files(store: Store, folder: str, prefix: str = "") -> Iterator[str]:
    for status in store.listdir(folder):
        if status.is_dir:
            yield from _files(store, status.path, f"{prefix}{status.name}/")
        else:
            yield prefix + status.name


def copy(store: WritableStore, path: str, names: Iterable[str], folder: str) -> dict[str, str]:
    """Copy files of an output into `folder`, and map each copy's name to the original's."""
    copies = {f"carried-{uuid.uuid4().hex}": name for name in names}
    for piece, name in copies.items():
        with store.open(f"{path}/{name}") as source, store.create(f"{folder}/{piece}") as sink:
            shutil.copyfileobj(source, sink, 4 << 20)
    return copies
