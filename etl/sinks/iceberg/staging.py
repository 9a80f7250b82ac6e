"""Where a job keeps its files in a table's folder, and how those of a dead job are cleared.

A job writes into a folder of its own among the data files, which no reader lists, and nothing is
moved afterwards. An empty file in `_etl/jobs` marks it as running, and a second one says that it
has tried to commit, so that its files may be the table's.
"""

import itertools
import posixpath
import shutil
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from pyiceberg.manifest import read_manifest_list
from pyiceberg.table import Table

from etl.errors import EtlError
from etl.iceberg.file_io import make_folders
from etl.iceberg.io import Storage
from etl.sinks.iceberg.memory import KEPT_STATES, parse_state_name
from etl.sinks.owner import Owner
from etl.storage import resolve_output
from etl.storage.base import MissingPathError, OutputStore, WritableStore

REJECTED = "_rejected.jsonl"
"""In a job's folder, the records that `on_error="skip"` left out."""

_RUNNING = "running"  # In the second mark, the table's UUID stands here.


def _persistently(make: Callable[[], None]) -> None:
    """A rival that fails to create the table takes its empty folders away, at any moment."""
    for _ in range(3):
        with suppress(MissingPathError):
            return make()
    return make()


@dataclass(frozen=True)
class Folder:
    """A folder or a file, as the table's metadata spells it and as its store does."""

    location: str
    store: OutputStore
    path: str

    @classmethod
    def at(cls, storage: Storage, location: str) -> "Folder":
        location = location.rstrip("/")
        return cls(location, *resolve_output(storage.url(location), storage.options(location)))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.location}/{name}", self.store, posixpath.join(self.path, name))

    @property
    def url(self) -> str:
        return self.store.url(self.path)

    def make(self) -> None:
        _persistently(lambda: make_folders(self.store, self.path))

    def put(self, name: str, content: bytes = b"") -> None:
        def write() -> None:
            make_folders(self.store, self.path)
            with self.store.create(f"{self.path}/{name}") as stream:
                stream.write(content)

        _persistently(write)

    def get(self, name: str) -> bytes:
        with self.store.open(f"{self.path}/{name}") as stream:
            return stream.read()

    def join(self, names: Iterable[str], name: str) -> "Folder":
        """Concatenate some files, and return the place of the new one."""
        with self.store.create(f"{self.path}/{name}") as sink:
            for each in names:
                with self.store.open(f"{self.path}/{each}") as stream:
                    shutil.copyfileobj(stream, sink)
        return self / name

    def names(self) -> list[str]:
        with suppress(MissingPathError):
            return [status.name for status in self.store.listdir(self.path)]
        return []

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            self.store.delete(f"{self.path}/{name}")

    def keep_only(self, kept: Collection[str]) -> None:
        """Remove the other files, and the folder too if none is kept."""
        if not isinstance(self.store, WritableStore):
            from etl.storage.s3.store import S3Store

            assert isinstance(self.store, S3Store)
            for upload in self.store.uploads(f"{self.path}/"):
                self.store.abort(upload)
        if kept:
            self.delete(name for name in self.names() if name not in kept)
        else:
            self.store.delete(self.path)

    def delete_if_empty(self) -> None:
        if isinstance(self.store, WritableStore):
            self.store.delete_if_empty(self.path)


@dataclass(frozen=True)
class Places:
    """The folders of a table."""

    root: Folder
    data: Folder
    metadata: Folder
    uuid: str

    @classmethod
    def of(cls, table: Table) -> "Places":
        storage = Storage.of(table.io.properties)
        root = Folder.at(storage, table.location())

        def folder(name: str) -> Folder:
            own = table.properties.get(f"write.{name}.path")
            return Folder.at(storage, own) if own else root / name

        return cls(root, folder("data"), folder("metadata"), table.metadata.table_uuid.hex)

    @property
    def jobs(self) -> Folder:
        return self.root / "_etl" / "jobs"

    @property
    def states(self) -> Folder:
        """A table that was dropped or renamed may have had the same location."""
        return self.root / "_etl" / self.uuid


def _job_id(owner: Owner) -> str:
    return owner.id.partition("-")[2]


class Staging:
    """One job's files in a `table`, which `is_new` if the job is to create it.

    The names of its manifests hold its `id`.
    """

    def __init__(self, table: Table, *, is_new: bool) -> None:
        self.table, self.places, self._is_new = table, Places.of(table), is_new
        self._owner = Owner.begin(_RUNNING, [])
        self._marks: list[str] = []
        self.id = _job_id(self._owner)
        self.folder = self.places.data / self.id

    def open(self) -> None:
        self._mark(self._owner)
        self.folder.make()

    def _mark(self, owner: Owner) -> None:
        self._marks.append(owner.name)
        self.places.jobs.put(owner.name)

    def announce_commit(self) -> None:
        """Keep other jobs from clearing the files, and make sure that none has."""
        if len(self._marks) == 1:
            self._mark(replace(self._owner, job=self.places.uuid, started=int(time.time())))
        if self._owner.name not in self.places.jobs.names():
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
        self._owner.end()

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


def clear_dead_jobs(places: Places, committed: Table | None) -> None:
    """Remove what dead jobs have left.

    One that tried to commit is judged only by a table to which this job has just `committed`. A
    commit that was still on its way can then no longer succeed.
    """
    jobs: dict[str, list[Owner]] = defaultdict(list)
    for owner in filter(None, map(Owner.of, places.jobs.names())):
        jobs[_job_id(owner)].append(owner)
    for job, marks in jobs.items():
        if not all(each.is_dead or each.has_expired for each in marks):
            continue
        tried = {each.job for each in marks} - {_RUNNING}
        if not tried:
            (places.data / job).keep_only(())
        elif committed and (tried == {places.uuid} or not _is_shared(places, committed)):
            used = set(_names_in_use(committed, job))
            (places.data / job).keep_only(used and {*used, REJECTED})
            manifests = (name for name in places.metadata.names() if job in name)
            places.metadata.delete(name for name in manifests if name not in used)
        else:
            continue
        places.jobs.delete(each.name for each in marks)


def _is_shared(places: Places, table: Table) -> bool:
    """Whether another table may have its files here too, as one that was renamed would."""
    own = [table.metadata_location, *(each.metadata_file for each in table.metadata.metadata_log)]
    found = {name for name in places.metadata.names() if name.endswith(".metadata.json")}
    return not found <= set(map(posixpath.basename, own))


def _names_in_use(table: Table, job: str) -> Iterator[str]:
    """Name those of a job's manifests and data files that any snapshot has."""
    lists = [snapshot.manifest_list for snapshot in table.snapshots()]
    manifests = {
        manifest.manifest_path: manifest
        for each in lists
        for manifest in read_manifest_list(table.io.new_input(each))
    }
    entries = (
        entry for each in manifests.values() for entry in each.fetch_manifest_entry(table.io)
    )
    locations = itertools.chain(lists, manifests, (entry.data_file.file_path for entry in entries))
    return (posixpath.basename(location) for location in locations if job in location)


def drop_old_states(places: Places, latest: str) -> None:
    """A state that a rival has yet to commit has a number no lower than the `latest`."""
    oldest = parse_state_name(latest)[0] - KEPT_STATES + 1
    places.states.delete(n for n in places.states.names() if 0 < parse_state_name(n)[0] < oldest)
