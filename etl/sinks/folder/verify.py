"""Check an output against its manifest."""

import functools
import time
from collections import Counter
from collections.abc import Iterator

from etl.errors import EtlError
from etl.result import Result
from etl.sinks.files.parts import checksum
from etl.sinks.folder.contents import SUCCESS, is_hidden
from etl.source import ParallelMap
from etl.storage import as_committed, manifest
from etl.storage.base import Store
from etl.storage.manifest import FileEntry, Manifest

_SHOWN = 20


def verify_folder(store: Store, path: str, parallel_map: ParallelMap) -> Result:
    """Raise unless every part is as the manifest says, and there are no others."""
    started, view = time.time(), as_committed(store, path)
    record = manifest.require(view, path, "it cannot be verified")
    faults, unread = _compare_listing(view, path, record)
    faults += filter(None, parallel_map(functools.partial(_compare_bytes, store, path), unread))
    if faults:
        lines = faults[:_SHOWN] + [f"and {len(faults) - _SHOWN:,} more"] * (len(faults) > _SHOWN)
        listed = "".join(f"\n  {line}" for line in lines)
        raise EtlError(
            f"{store.url(path)} does not match its manifest:{listed}\n"
            "Restore those files, or write the output again."
        )
    return Result(
        path=store.url(path),
        rows=sum(entry.rows or 0 for entry in record.files),
        bytes=sum(entry.bytes for entry in record.files),
        files=[store.url(f"{path}/{entry.path}") for entry in record.files],
        counters=Counter(),
        seconds=time.time() - started,
        consistency=record.job["consistency"],
    )


def _compare_listing(
    store: Store, path: str, record: Manifest
) -> tuple[list[str], list[FileEntry]]:
    """Return the faults that a listing shows, and the parts whose bytes remain to be checked."""
    sizes = dict(_sizes(store, path))
    # On S3 the marker follows the commit, so the output is whole without it.
    faults = [] if record.commits or store.stat(f"{path}/{SUCCESS}") else [f"{SUCCESS} is missing"]
    unread = []
    for entry in record.files:
        size = sizes.pop(entry.path, None)
        if size is None:
            faults.append(f"{entry.path} is missing")
        elif size != entry.bytes:
            how = "cut" if size < entry.bytes else "altered"
            faults.append(f"{entry.path} is {how}: it has {size:,} bytes, not {entry.bytes:,}")
        elif entry.checksum:
            unread.append(entry)
    return faults + [f"{name} is extra: no job wrote it" for name in sizes], unread


def _sizes(store: Store, folder: str, prefix: str = "") -> Iterator[tuple[str, int]]:
    """Yield the relative path and size of each file that is not hidden."""
    for status in store.listdir(folder):
        if is_hidden(status.name):
            continue
        if status.is_dir:
            yield from _sizes(store, status.path, f"{prefix}{status.name}/")
        else:
            yield prefix + status.name, status.size


def _compare_bytes(store: Store, path: str, entry: FileEntry) -> str | None:
    """Read one part, and return its fault if it has one."""
    with store.open(f"{path}/{entry.path}") as stream:
        same = checksum(stream) == entry.checksum
    return None if same else f"{entry.path} is altered: its checksum differs"
