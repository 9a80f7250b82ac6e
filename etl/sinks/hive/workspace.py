"""A run's staging in the table's home, and its turn to commit."""

import posixpath
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from etl.errors import EtlError, OvertakenError
from etl.hive.places import OWN, Place
from etl.sinks.owner import EXCLUSIVE, Owner
from etl.storage.base import MissingPathError, PathExistsError, WritableStore, temporary_path

_RUNS = f"{OWN}/runs"
_TURN = f"{OWN}/turn"
_PATIENCE = 900.0  # seconds; longer than one call to the metastore may take
_LONGEST_PAUSE = 0.2
_MKDIR_TRIES = 5


def writable(place: Place) -> WritableStore:
    if not isinstance(place.store, WritableStore):
        raise EtlError(
            f"Cannot write a Hive table in {place}: this kind of storage has no atomic rename. "
            "Use HDFS or a mounted disk, or write_iceberg."
        )
    return place.store


class Workspace:
    """One run's folder. That of a `trial` lies outside `_etl`, which it must not make."""

    def __init__(self, home: Place, *, trial: bool = False) -> None:
        self.home, self.store, self._trial = home, writable(home), trial
        self._owner = Owner.begin(EXCLUSIVE, [])
        self.id = self._owner.id.partition("-")[2]
        self.folder = self.path(f"{_RUNS}/{self._owner.name}")
        self._made: list[str] = []
        self._holder: str | None = None

    def path(self, name: str) -> str:
        return (self.home / name).path

    def open(self) -> None:
        store = self.store
        if self._trial:
            above = self.home.path
            while not store.stat(above):
                above = posixpath.dirname(above)
            self.folder = temporary_path(above)
        for tries_left in reversed(range(_MKDIR_TRIES)):
            try:
                self.make_folders(self.folder)
                break
            except MissingPathError:  # A run that failed has just removed the empty folders.
                if not tries_left:
                    raise
        # Its rows may be meant for a partition that fewer people can read.
        if not (access := store.access(self.folder)).is_shared:
            store.set_access(self.folder, replace(access, mode=access.mode & ~0o077))

    def close(self) -> None:
        """Remove the staging, and any folder that was made for it alone."""
        self._owner.end()
        with suppress(EtlError):  # The next run clears what is left.
            self.store.delete(self.folder)
            for folder in reversed(self._made):
                self.store.delete_if_empty(folder)

    def keep_folders(self) -> None:
        """Have `close` leave the folders, of which some may now be locations without a file."""
        self._made.clear()

    def make_folders(self, path: str) -> None:
        """Make a folder and those above it. Those in the home get the access of their parent.

        Else the umask could shut the table's readers, or its other writers, out of them.
        """
        if self.store.stat(path):
            return
        self.make_folders(posixpath.dirname(path))
        self.store.mkdir(path)
        self._made.append(path)
        if path.startswith(f"{self.home.path}/"):
            self._inherit_access(path)

    def _inherit_access(self, folder: str) -> None:
        access = self.store.access(posixpath.dirname(folder))
        with suppress(EtlError):  # Another user made it at the same moment.
            self.store.set_access(folder, access)

    def stage(self, content: bytes) -> str:
        """Write a file in the staging, and return its path."""
        with self.store.create(staged := f"{self.folder}/{uuid.uuid4().hex}") as stream:
            stream.write(content)
        return staged

    def move_in(self, staged: str, name: str) -> None:
        self.make_folders(posixpath.dirname(self.path(name)))
        self.store.replace(staged, self.path(name))

    def put(self, name: str, content: bytes) -> None:
        """Write a file of the home in one step."""
        self.move_in(self.stage(content), name)

    def read(self, name: str) -> bytes:
        """Read a file that a task has staged."""
        with self.store.open(f"{self.folder}/{name}") as stream:
            return stream.read()

    def clear_dead_runs(self) -> None:
        for each in (self.home / _RUNS).children():
            if (owner := Owner.of(each.name)) and (owner.is_dead or owner.has_expired):
                with suppress(EtlError):  # It may be another user's.
                    self.store.delete(each.path)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Be the only run that changes the table. A folder with its holder's name says so."""
        self.store.mkdir(ready := temporary_path(self.folder))
        self.store.mkdir(holder := f"{ready}/{self._owner.name}")
        for folder in (ready, holder):
            self._inherit_access(folder)
        self._wait(ready)
        self._holder = self.path(f"{_TURN}/{self._owner.name}")
        try:
            yield
        finally:
            with suppress(EtlError):  # Others take it once this run has ended.
                self._end_turn(self._holder)

    def check_turn(self) -> None:
        """Raise if another run has tired of waiting. Else show it that this one is at work."""
        try:
            self.store.mkdir(f"{self._holder}/{uuid.uuid4().hex}")
        except MissingPathError:
            raise OvertakenError(
                f"This job stalled while it changed {self.home}, and another has taken over. Run "
                "it again."
            ) from None

    def _wait(self, ready: str) -> None:
        first_seen, pause = dict[object, float](), 0.005
        while True:
            with suppress(PathExistsError):
                return self.store.rename(ready, self.path(_TURN))
            for holder in (self.home / _TURN).children():
                since = first_seen.setdefault((holder.name, holder.version), time.monotonic())
                owner = Owner.of(holder.name)
                if not owner or owner.is_dead or time.monotonic() - since > _PATIENCE:
                    # Without its staging, the holder can put no further file in the table.
                    with suppress(EtlError):
                        self.store.delete(self.path(f"{_RUNS}/{holder.name}"))
                    self._end_turn(holder.path)
            self.store.delete_if_empty(self.path(_TURN))
            time.sleep(pause := min(2 * pause, _LONGEST_PAUSE))

    def _end_turn(self, holder: str) -> None:
        self.store.delete(holder)
        self.store.delete_if_empty(self.path(_TURN))
