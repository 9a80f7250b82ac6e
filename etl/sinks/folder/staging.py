"""A run's own staging folder, and what it does with those of other runs.

Appends and backfills stage side by side. Of any other two runs the later wins: it renames the
earlier's folder to a name of its own, so whatever that run tries next fails, dead or alive.
"""

import contextlib
import itertools
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field

from etl.errors import EtlError
from etl.sinks.folder.turns import Turns, owners
from etl.sinks.owner import EXCLUSIVE, VISITOR, Owner
from etl.storage.access import Access
from etl.storage.base import MissingPathError, PathExistsError, WritableStore
from etl.storage.staging import JOURNAL, PIECES, staging_root

_TRIES = 50


@dataclass
class Staging:
    """The staging folder of one run that writes `target`.

    `earlier` are the folders that it has taken from others, and `made` the parents that it made.
    """

    store: WritableStore
    target: str
    owner: Owner
    folder: str
    made: list[str]
    earlier: list[str] = field(default_factory=list)
    access: Access | None = None
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    @classmethod
    def make(cls, store: WritableStore, target: str, job: str) -> "Staging":
        """Make a folder for a run of `job`, which is as in `Owner`."""
        root, made = staging_root(target), list[str]()
        for tries_left in reversed(range(_TRIES)):
            try:
                _make_parents(store, target, root, made)
                owner = Owner.begin(job, list(owners(store, target).values()))
                store.mkdir(folder := f"{root}/{owner.name}")
                break
            except (MissingPathError, PathExistsError):  # A run that ended removed the empty root.
                if not tries_left:
                    raise
        return cls(store, target, owner, folder, made)

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    @property
    def turns(self) -> Turns:
        return Turns(self.store, self.target, self.folder, self.access)

    def take_over(self, *, resuming: bool) -> None:
        """Fence out the runs that cannot go on beside this one. A resume ends its own job's."""

        def is_rival(other: Owner) -> bool:
            jobs = {self.owner.job, other.job}
            return VISITOR not in jobs and (EXCLUSIVE in jobs or (resuming and len(jobs) == 1))

        # Each run makes its folder before it looks, so of two that start at once, one sees both.
        while rivals := {name: each for name, each in self._others().items() if is_rival(each)}:
            if any(each.id > self.owner.id for each in rivals.values()):
                self.store.delete(self.folder)
                raise self._fenced()
            self.earlier += filter(None, map(self._take, rivals))

    def start(self, inherited: str | None = None) -> None:
        """Drop what earlier runs staged, but for the `inherited` folder, to be finished now."""
        if inherited:
            self.earlier[self.earlier.index(inherited)], self.folder = self.folder, inherited
        while self.earlier:
            self.store.delete(self.earlier.pop())
        for name, other in self._others().items() if self.owner.job != VISITOR else ():
            with contextlib.suppress(EtlError):  # Another user's may be closed to us.
                if self._is_waste(name, other) and (taken := self._take(name)):
                    self.store.delete(taken)
        self.store.mkdir(self.path(PIECES))
        self.store.mkdir(self.path(JOURNAL))

    def check_held(self) -> None:
        """Raise if a later run has taken over."""
        if self.store.stat(self.folder) is None:
            raise self._fenced() from None

    def release(self) -> None:
        """Remove this run's folder, and the folder of all runs if that is then empty."""
        self.store.delete(self.folder)
        self.store.delete_if_empty(staging_root(self.target))

    def abandon(self, *, keep: bool) -> None:
        """End a run that has not committed. What stays is marked as a dead job's."""
        ended = self.owner.end()
        for folder in [*self.earlier, *[self.folder] * keep]:
            self.store.rename(folder, folder.replace(self.owner.name, ended.name))
        if not keep:
            self.release()
            for folder in reversed(self.made):
                self.store.delete_if_empty(folder)

    def _fenced(self) -> EtlError:
        return EtlError(
            f"A later job began to write {self.store.url(self.target)} and took over from this "
            "one, which published nothing. Only appends and overwrites of different partitions "
            "can overlap, and resume=True ends an earlier run of the same job."
        )

    def _others(self) -> dict[str, Owner]:
        found = owners(self.store, self.target)
        return {name: each for name, each in found.items() if each != self.owner}

    def _take(self, name: str) -> str | None:
        root = staging_root(self.target)
        taken = f"{root}/{self.owner.name}.{next(self._numbers)}"
        with contextlib.suppress(MissingPathError):  # It has ended, or another run took it.
            self.store.rename(f"{root}/{name}", taken)
            return taken
        return None

    def _is_waste(self, name: str, other: Owner) -> bool:
        """Whether a run is dead, and has saved nothing that its job may yet come back for."""
        if other.has_expired or not other.is_dead:
            return other.has_expired

        def has_files(folder: str) -> bool:
            path = f"{staging_root(self.target)}/{name}/{folder}"
            entries = self.store.listdir(path) if self.store.stat(path) else ()
            return any(not each.is_dir for each in entries)

        return other.job == self.owner.job or not (has_files(JOURNAL) and has_files(PIECES))


def _make_parents(store: WritableStore, target: str, folder: str, made: list[str]) -> None:
    status = store.stat(folder)
    if status is None:
        _make_parents(store, target, posixpath.dirname(folder), made)
        store.mkdir(folder)
        made.append(folder)
    elif not status.is_dir:
        raise EtlError(f"Cannot write {store.url(target)}: {store.url(folder)} is a file.")
