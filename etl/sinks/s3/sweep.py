"""Clear what runs that are over have left: open uploads, scratch, and objects that do not count.

No clock decides what is published, and a run that is taken for dead by mistake only fails. A run
reads the manifest, checks that its record is live, and puts its own manifest if that one is still
there. A sweep ends the record, and then changes the manifest before it deletes the run's objects.
So the run has either committed before, and the manifest lists its parts, or it never will.
"""

import posixpath
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace

from etl.sinks.folder.contents import SUCCESS
from etl.sinks.folder.rejects import rejects_beside
from etl.sinks.owner import Owner
from etl.sinks.s3.run import Run, Runs
from etl.sinks.s3.target import S3Target
from etl.storage import manifest
from etl.storage.base import MissingPathError
from etl.storage.s3 import names
from etl.storage.s3.client import ConditionError, side_by_side
from etl.storage.s3.snapshot import Snapshot
from etl.storage.s3.store import S3Store
from etl.storage.s3.upload import OpenUpload
from etl.storage.staging import staging_root

_TRIES = 5


@dataclass(frozen=True)
class Sweep:
    """A sweep by one `run`. If that `is_ending`, what it has left goes too."""

    target: S3Target
    run: Run
    is_ending: bool

    @property
    def _store(self) -> S3Store:
        return self.target.store

    def clear(self, is_rival: Callable[[Owner], bool]) -> None:
        """End the runs that are dead, and the earlier ones that are rivals. Then clear up."""
        run, path = self.run, self.target.path
        uploads, runs = self._uploads(), Runs.of(self._store, path)
        if ending := [
            owner
            for other, owner in runs.live.items()
            if other != run.id and not self.target.trial
            if runs.is_dead(other) or (other in run.earlier and is_rival(owner))
        ]:
            side_by_side(run.end, ending)
            uploads, runs = self._uploads(), Runs.of(self._store, path)
        over = [other for other in runs.ended if self._is_over(other, runs)]
        side_by_side(self._store.abort, [each for each in uploads if self._is_waste(each, runs)])
        self._store.delete_objects(
            each
            for other, paths in runs.scratch.items()
            for each in paths
            if self._is_over(other, runs)
        )
        left: set[str] = set()
        if not self.target.trial and (over or run.has_written):
            left = self._clear_strays({posixpath.basename(each) for each in runs.scratch[run.id]})
        records = [runs.ended[other] for other in over if other not in left]
        if self.is_ending and run.id in left:
            run.end(run.owner)
        elif self.is_ending:
            records.append(run.record)
        self._store.delete_objects(records)

    def _is_over(self, other: str, runs: Runs) -> bool:
        if other == self.run.id:
            return self.is_ending
        return other not in runs.live and not self.target.trial

    def _uploads(self) -> list[OpenUpload]:
        """List them before the runs, since a run makes its record before its first upload."""
        path = self.target.path
        starts = [f"{staging_root(path)}/", path, rejects_beside(path)]
        return [each for some in side_by_side(self._store.uploads, starts) for each in some]

    def _is_waste(self, upload: OpenUpload, runs: Runs) -> bool:
        path, folder = self.target.path, posixpath.dirname(upload.path)
        if folder == names.scratch_folder(path, other := posixpath.basename(folder)):
            return self._is_over(other, runs)
        if writer := names.run_of(self._store, path, upload.path):
            return self._is_over(writer, runs)
        note = names.upload_note(upload.id)
        return any(
            f"{names.scratch_folder(path, other)}/{note}" in paths and self._is_over(other, runs)
            for other, paths in runs.scratch.items()
        )

    def _clear_strays(self, own_scratch: set[str]) -> set[str]:
        """Delete the objects that will never count. Return the runs of any that have to wait."""
        for _ in range(_TRIES):
            snapshot = Snapshot(self._store, self.target.path)
            safe, doubtful = self._sort(snapshot, own_scratch)
            if doubtful and snapshot.record and self._change_manifest(snapshot, snapshot.record):
                safe, doubtful = safe + list(doubtful), {}
            self._store.delete_objects(snapshot.strays[name].path for name in safe)
            if not (doubtful and snapshot.record):
                break
        is_due = (self.is_ending and self.run.has_committed) or SUCCESS not in snapshot.objects
        if is_due and snapshot.record and snapshot.record.commits:
            self._store.put(f"{self.target.path}/{SUCCESS}", b"")
        return set(filter(None, doubtful.values()))

    def _sort(
        self, snapshot: Snapshot, own_scratch: set[str]
    ) -> tuple[list[str], dict[str, str | None]]:
        """Name the strays that can go now, and map those that might yet count to their runs."""
        run, record = self.run, snapshot.record
        safe, doubtful = list[str](), dict[str, str | None]()
        if not snapshot.strays:
            return safe, doubtful
        runs = Runs.of(self._store, self.target.path)
        # A bookmark's file has no mark, but it is a copy of one in its run's scratch.
        staged_by = dict.fromkeys(own_scratch, run.id) | {
            posixpath.basename(each): other for other, some in runs.scratch.items() for each in some
        }
        settled = {
            *(record.commits if record else ()),
            *[run.id] * (run.bid_on != snapshot.version),
        }
        for name in snapshot.strays:
            writer = snapshot.run_of(name) or staged_by.get(posixpath.basename(name))
            if record and (name in record.replaced or writer in record.commits):
                safe.append(name)
            elif writer is None or self._is_over(writer, runs):
                if writer in settled:
                    safe.append(name)
                else:
                    doubtful[name] = writer
        return safe, doubtful

    def _change_manifest(self, snapshot: Snapshot, record: manifest.Manifest) -> bool:
        """Give the manifest a new version, and the same meaning. Return whether that worked."""
        content = replace(record, commits=(secrets.token_hex(8), *record.commits)).encode()
        try:
            self._store.put(f"{self.target.path}/{manifest.NAME}", content, snapshot.version)
        except (ConditionError, MissingPathError):  # AWS says 404 if it has been removed.
            return False
        return True
