"""A bucket as a reader should see it: each output in it as its manifest says."""

import posixpath
from collections.abc import Iterable
from typing import BinaryIO

from etl.errors import EtlError, TransientError
from etl.storage import manifest
from etl.storage.base import Status, Store
from etl.storage.s3.client import side_by_side
from etl.storage.s3.names import output_of, possible_outputs
from etl.storage.s3.snapshot import Snapshot
from etl.storage.s3.store import S3Store


class CommittedView(Store):
    """It serves one search for files, and takes one snapshot of each output that this meets.

    An output may show itself only when some of it has been listed, so ask `must_list_again`.
    """

    def __init__(self, store: S3Store) -> None:
        self._store = store
        self._outputs: dict[str, Snapshot] = {}
        self._missing: set[str] = set()
        self._asked: set[str] = set()
        self._taken_as_plain: set[str] = set()

    def url(self, path: str) -> str:
        return self._store.url(path)

    def identify(self, path: str) -> tuple[str, str]:
        return self._store.identify(path)

    def open(self, path: str) -> BinaryIO:
        return self._store.open(path)

    def stat(self, path: str) -> Status | None:
        folder = posixpath.dirname(path)
        if not (snapshot := self._outputs.get(path) or self._around(folder)):
            status = self._store.stat(path)
            if not (status and status.is_dir) or "=" in posixpath.basename(path):
                self._look_for_manifests(possible_outputs(folder))
            self._take(output_of(self._store, path))
            snapshot = self._around(folder)
        return snapshot.stat(path) if snapshot else status

    def listdir(self, path: str) -> list[Status]:
        folders = possible_outputs(path)
        if not self._around(path):
            self._look_for_manifests(folders[1:])
        entries = (self._around(path) or self._store).listdir(path)
        for output in {output_of(self._store, each.path) for each in entries}:
            self._take(output)
        if any(each.name == manifest.NAME for each in entries):
            self._look_for_manifests([path])
        if snapshot := self._around(path):
            return snapshot.listdir(path)
        self._asked.add(path)
        self._taken_as_plain.update(folders)
        return entries

    def must_list_again(self) -> bool:
        """Whether what was listed as plain files has turned out to be an output, or become one."""
        tops = [each for each in self._taken_as_plain if "=" not in posixpath.basename(each)]
        self._asked.difference_update(tops)
        self._look_for_manifests(tops)
        plain, self._taken_as_plain = self._taken_as_plain, set()
        return not plain.isdisjoint(self._outputs)

    def hides_all_of(self, folder: str) -> bool:
        """Whether a folder in which no file was found is there only for uncommitted objects."""
        if snapshot := self._around(folder):
            return snapshot.stat(folder) is None
        below = (each for each in self._outputs if f"{each}/".startswith(f"{folder}/"))
        return any(self._outputs[each].stat(each) is None for each in below)

    def require_present(self, paths: Iterable[str]) -> None:
        """Raise if one of the files that were found is only in its output's manifest."""
        if gone := sorted(self._missing.intersection(paths)):
            raise EtlError(
                f"{self.url(gone[0])} is missing, though its output's manifest lists it. Restore "
                f"it, or remove {manifest.NAME} to read the parts that are left."
            )

    def _around(self, folder: str) -> Snapshot | None:
        return next(filter(None, map(self._outputs.get, possible_outputs(folder))), None)

    def _look_for_manifests(self, folders: list[str]) -> None:
        new = [each for each in folders if each not in self._asked and each not in self._outputs]
        self._asked.update(new)
        for folder, is_output in zip(new, side_by_side(self._was_committed, new), strict=True):
            self._take(folder if is_output else None)

    def _was_committed(self, folder: str) -> bool:
        """Whether a job wrote here. A folder that was copied from a disk is read as it is."""
        try:
            record = manifest.load(self._store, folder) if folder != "/" else None
        except TransientError:
            raise
        except EtlError:  # The manifest may be another tool's, or closed to this user.
            return False
        return bool(record and record.commits)

    def _take(self, output: str | None) -> None:
        if output and output not in self._outputs:
            self._outputs[output] = snapshot = Snapshot(self._store, output)
            if not snapshot.record:
                manifest.load(snapshot, output)  # If it is damaged, nothing says which parts count.
            self._missing.update(snapshot.show_missing_parts())
