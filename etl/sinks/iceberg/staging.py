"""Where a job keeps its files in a table's folder, and how it shows that it is running.

A job writes into a folder of its own among the data files, which no reader lists, and nothing is
moved afterwards. An empty file in `_etl/jobs` marks it as running, and a second one says that it
has tried to commit, so that its files may be the table's.
"""

import posixpath
import time
import uuid
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from pyiceberg.table import Table

from etl.errors import EtlError
from etl.sinks.iceberg.places import Folder, Places
from etl.sinks.owner import Owner
from etl.storage.base import WritableStore

REJECTED = "_rejected.jsonl"
"""In a job's folder, the records that `on_error="skip"` left out."""

RUNNING = "running"  # In the second mark, the table's UUID stands here.


def job_id(owner: Owner) -> str:
    return owner.id.partition("-")[2]


class Staging:
    """One job's files in a `table`, which `is_new` if the job is to create it.

    The names of its manifests hold its `id`.
    """

    def __init__(self, table: Table, *, is_new: bool) -> None:
        self.table, self.places, self._is_new = table, Places.of(table), is_new
        self.owner = Owner.begin(RUNNING, [])
        self._marks: list[str] = []
        self.id = job_id(self.owner)
        self.folder = self.places.data / self.id

    def open(self) -> None:
        self._mark(self.owner)
        self.folder.make()

    def _mark(self, owner: Owner) -> None:
        self._marks.append(owner.name)
        self.places.jobs.put(owner.name)

    def announce_commit(self) -> None:
        """Keep other jobs from clearing the files, and make sure that none has."""
        if len(self._marks) == 1:
            self._mark(replace(self.owner, job=self.places.uuid, started=int(time.time())))
        if self.owner.name not in self.places.jobs.names():
            raise EtlError(
                f"The files that this job wrote to {self.folder.location} have been cleared. "
                "Nothing was committed. Run the job again."
            )

    def close(self, kept: Collection[str] = ()) -> None:
        """Remove all but the `kept` data files. What cannot be removed is left to the next job."""
        try:
            with suppress(EtlError):
                self.folder.keep_only(kept)
                self.places.jobs.delete(self._marks)
                if self._is_new and not kept:
                    self._remove_empty_folders()
        finally:
            self.leave()

    def leave(self) -> None:
        """Be a dead job from now on."""
        self.owner.end()

    def _remove_empty_folders(self) -> None:
        """Leave nothing of a table that was never made."""
        places = self.places
        own = (places.jobs, places.states, places.root / "_etl", places.data, places.metadata)
        for folder in (*own, places.root):
            folder.delete_if_empty()


class TrialStaging:
    """A hidden folder in the nearest one that exists, so that a trial leaves nothing behind."""

    def __init__(self, near: Folder) -> None:
        while isinstance(near.store, WritableStore) and near.store.stat(near.path) is None:
            near = Folder(
                posixpath.dirname(near.location), near.store, posixpath.dirname(near.path)
            )
        self.folder = near / f".etl-trial-{uuid.uuid4().hex}"

    def open(self) -> None:
        self.folder.make()

    def close(self) -> None:
        self.folder.keep_only(())
