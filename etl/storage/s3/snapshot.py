"""An output on S3 as its last commit left it, whatever else lies there."""

import io
import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import BinaryIO

from etl.errors import EtlError
from etl.incremental import files_of
from etl.storage import manifest
from etl.storage.base import Status, Store
from etl.storage.local import BLOCK_SIZE
from etl.storage.s3.names import records_folder, run_of
from etl.storage.s3.store import ABSENT, S3Store, folder_status

_BOOKMARK = re.compile(rf"{manifest.BOOKMARKS}/[0-9a-f]{{32}}\.[\w.]+")


class Snapshot(Store):
    """One listing of an output, without the objects that are not yet or no longer in it.

    Objects that another tool has put there stay in view, so that nobody passes over them unawares.

    Attributes
    ----------
    version
        That of the manifest, or `ABSENT`.
    record
        The manifest, unless it is absent or damaged.
    objects, strays
        What is in view and what is not, by path within the output.
    """

    def __init__(self, store: S3Store, path: str) -> None:
        self.store, self.path = store, path
        self.version, self._text = ABSENT, b""
        self.record: manifest.Manifest | None = None
        self.objects: dict[str, Status] = {}
        self.strays: dict[str, Status] = {}
        self._tree: dict[str, dict[str, Status]] = {}
        self._written: dict[Status, datetime] = {}
        status = store.stat(path)
        self._file = status if status and not status.is_dir else None
        if status and status.is_dir:
            while not self._look():
                pass  # Each time, some job has committed or cleared up.
            self._add(self.objects.values())

    def _look(self) -> bool:
        """Read the manifest and then list. Return whether the two belong together."""
        store, manifest_path = self.store, f"{self.path}/{manifest.NAME}"
        self._text, self.version = store.get(manifest_path)
        self.record = None
        with suppress(EtlError):  # Whoever needs it gets the error from `manifest.load`.
            self.record = manifest.decode(self._text, "")
        listed = self._list()
        if self.record:
            strays = self._strays_by(self.record, listed)
            is_sure = all(entry.path in listed for entry in self.record.files)
        else:
            strays, adopted = self._strays_by_records(listed)
            # A run that fails removes its objects and then its record.
            if adopted and not adopted <= self._list().keys():
                return False
            is_sure = False
        self.strays = {name: listed.pop(name) for name in strays}
        self.objects = listed
        return is_sure or store.get(manifest_path)[1] == self.version

    def _list(self) -> dict[str, Status]:
        start = len(self.path.rstrip("/")) + 1
        self._written |= (listed := self.store.walk(self.path))
        return {status.path[start:]: status for status in listed}

    def stamp(self, status: Status) -> str:
        """Tell a listed object from any other of its name, even one with the same bytes."""
        return f"{status.version} {self._written[status].timestamp():.0f}"

    def _strays_by(self, record: manifest.Manifest, listed: dict[str, Status]) -> list[str]:
        known = {entry.path for entry in record.files}
        known |= {f"{manifest.BOOKMARKS}/{name}" for name in files_of(record.bookmarks)}
        commits = set(record.commits)

        def is_stray(name: str) -> bool:
            was_replaced = record.replaced.get(name) == self.stamp(listed[name])
            if was_replaced or _BOOKMARK.fullmatch(name):
                return True
            run = self.run_of(name)
            return bool(run) and not (is_beside_parts(name) and run in commits)

        return [name for name in listed if name not in known and is_stray(name)]

    def _strays_by_records(self, listed: dict[str, Status]) -> tuple[list[str], set[str]]:
        """Tell the parts of a first write from those whose manifest somebody has removed."""
        runs = {name: run for name in listed if (run := self.run_of(name))}
        records = self.store.walk(records_folder(self.path)) if runs else {}
        recorded = " ".join(status.name for status in records)
        strays = [name for name, run in runs.items() if run in recorded]
        return [*strays, *filter(_BOOKMARK.fullmatch, listed)], runs.keys() - set(strays)

    def run_of(self, name: str) -> str | None:
        return run_of(self.store, self.path, f"{self.path}/{name}")

    def show_missing_parts(self) -> dict[str, Status]:
        """Also show the parts that only the manifest still has, and return them by path."""
        entries = self.record.files if self.record else ()
        sizes = {f"{self.path}/{e.path}": e.bytes for e in entries if e.path not in self.objects}
        missing = {path: Status(path, False, size, "", BLOCK_SIZE) for path, size in sizes.items()}
        self._add(missing.values())
        return missing

    def _add(self, objects: Iterable[Status]) -> None:
        for status in objects:
            if status.path.endswith("/"):  # It is a marker, which stands for its folder.
                status = folder_status(status.path[:-1])
                self._tree.setdefault(status.path, {})
            while len(status.path) > len(self.path):
                folder = status.path.rpartition("/")[0] or "/"
                children = self._tree.setdefault(folder, {})
                if status.path in children:
                    break
                children[status.path], status = status, folder_status(folder)

    def url(self, path: str) -> str:
        return self.store.url(path)

    def identify(self, path: str) -> tuple[str, str]:
        return self.store.identify(path)

    def stat(self, path: str) -> Status | None:
        if path == self.path:
            return self._file or (folder_status(path) if path in self._tree else None)
        return self._tree.get(posixpath.dirname(path), {}).get(path)

    def listdir(self, path: str) -> list[Status]:
        return [status for _, status in sorted(self._tree.get(path, {}).items())]

    def open(self, path: str) -> BinaryIO:
        text = self.read(path) if path == f"{self.path}/{manifest.NAME}" else None
        return self.store.open(path) if text is None else io.BytesIO(text)

    def read(self, path: str) -> bytes | None:
        if path != f"{self.path}/{manifest.NAME}":
            return super().read(path)
        return None if self.version == ABSENT else self._text


def is_beside_parts(name: str) -> bool:
    """Whether an object is a hidden one that no manifest lists, such as the rejected records."""
    return "/" not in name and name.startswith(("_", "."))
