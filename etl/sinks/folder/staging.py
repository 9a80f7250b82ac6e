"""A run's hold on its target.

Every step of a commit is a rename into or out of the run's own staging folder. A new run renames
the folders of earlier runs to names of its own, so whatever an earlier run tries next fails,
whether it is dead or alive. There is no lock, and so none can go stale.
"""

import contextlib
import itertools
import json
import posixpath
import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field

from etl.errors import EtlError
from etl.storage import manifest
from etl.storage.base import MissingPathError, WritableStore
from etl.storage.staging import (
    EARLIER,
    JOURNAL,
    NEW,
    PIECES,
    REMOVED,
    REPLACED,
    set_aside,
    staging_root,
)

UNDO = "undo.json"
EARLIER_MANIFEST = "earlier-manifest.json"  # Left by an append of the first release.

_RUN = re.compile(r"(?P<owner>(?P<number>\d{12})-[0-9a-f]{16})(\.\d+)?")


@dataclass
class Staging:
    """The staging folder of the one run that may publish `target`."""

    store: WritableStore
    target: str
    folder: str
    earlier: list[str] = field(default_factory=list)
    made: list[str] = field(default_factory=list)

    @classmethod
    def claim(cls, store: WritableStore, target: str) -> "Staging":
        """Fence out earlier runs, and put back any output that one of them left set aside."""
        staging = cls(store, target, "")
        try:
            staging._make_folder()
            staging._take_over()
            for folder in staging.earlier:
                repair(store, target, folder)
        except EtlError:
            staging.check_held()
            raise
        return staging

    @classmethod
    def for_trial(cls, store: WritableStore, target: str) -> "Staging":
        """Make a folder that comes before every run's, and so fences out none."""
        staging = cls(store, target, f"{staging_root(target)}/{0:012d}-{uuid.uuid4().hex[:16]}")
        staging._make_parents(staging.folder)
        return staging

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def start(self, inherited: str | None = None) -> None:
        """Drop what earlier runs staged, but for the `inherited` folder, to be finished now."""
        if inherited:
            self.earlier[self.earlier.index(inherited)], self.folder = self.folder, inherited
            for leftover in (REPLACED, EARLIER, NEW, UNDO, EARLIER_MANIFEST):
                self.store.delete(self.path(leftover))
        while self.earlier:
            self.store.delete(self.earlier.pop())
        self.store.mkdir(self.path(PIECES))
        self.store.mkdir(self.path(JOURNAL))

    def check_held(self) -> None:
        """Raise if a later run has taken over."""
        if self.folder and self.store.stat(self.folder) is None:
            raise self._fenced() from None

    def release(self) -> None:
        """Remove this run's folder, and the folder of all runs if that is then empty."""
        if self.folder:
            self.store.delete(self.folder)
        self.store.delete_if_empty(staging_root(self.target))

    def remove_parents(self) -> None:
        """Remove the folders that were made for a target that never came, if they are empty."""
        for folder in reversed(self.made):
            self.store.delete_if_empty(folder)

    def _fenced(self) -> EtlError:
        return EtlError(
            f"A later job began to write {self.store.url(self.target)} and took over from this "
            "one, which published nothing. Run one job at a time for each output."
        )

    def _make_folder(self) -> None:
        root = staging_root(self.target)
        for last_try in (False, False, True):
            try:
                self._make_parents(root)
                numbers = [int(run["number"]) for run in self._runs()]
                folder = f"{root}/{max(numbers, default=0) + 1:012d}-{uuid.uuid4().hex[:16]}"
                self.store.mkdir(folder)
            except MissingPathError:  # a run that ended just now removed the empty root
                if last_try:
                    raise
            else:
                self.folder = folder
                return

    def _make_parents(self, folder: str) -> None:
        status = self.store.stat(folder)
        if status is None:
            self._make_parents(posixpath.dirname(folder))
            self.store.mkdir(folder)
            self.made.append(folder)
        elif not status.is_dir:
            raise EtlError(
                f"Cannot write {self.store.url(self.target)}: {self.store.url(folder)} is a file."
            )

    def _runs(self) -> list[re.Match[str]]:
        names = (status.name for status in self.store.listdir(staging_root(self.target)))
        return [run for name in names if (run := _RUN.fullmatch(name))]

    def _take_over(self) -> None:
        # Each run makes its folder before it looks, so of two that start at once, one sees both.
        root, me = posixpath.split(self.folder)
        numbers = itertools.count()
        while others := [run for run in self._runs() if run["owner"] != me]:
            if any(run["owner"] > me for run in others):
                self.store.delete(self.folder)
                raise self._fenced()
            for run in others:
                taken = f"{self.folder}.{next(numbers)}"
                with contextlib.suppress(MissingPathError):  # it ended, or another run took it
                    self.store.rename(f"{root}/{run[0]}", taken)
                    self.earlier.append(taken)


def repair(store: WritableStore, target: str, folder: str) -> None:
    """Undo a commit that stopped while the earlier output was set aside. It can be repeated."""
    if not (name := set_aside(store, folder)):
        return
    aside = f"{folder}/{name}"
    if name != REPLACED:
        _undo(store, folder, aside)
    if store.stat(target):
        raise EtlError(
            f"A commit was cut off, and the earlier output waits in {store.url(aside)}. It cannot "
            f"be put back, as something else has since made {store.url(target)}. Move one of the "
            "two away."
        )
    store.rename(aside, target)


def _undo(store: WritableStore, folder: str, aside: str) -> None:
    """Take the new files out of a folder that is set aside, and move the old ones back in."""
    with store.open(f"{folder}/{UNDO}") as stream:
        undo = json.load(stream)
    removed = undo.get("removed", ())
    moved_out = [name for name in removed if store.stat(f"{folder}/{REMOVED}/{name}")]
    # A new part of text has the name of an old one. Unless that has moved out, it is the old one.
    still_old = set(removed).difference(moved_out)
    for name in undo["files"]:
        if name not in still_old:
            store.delete(f"{aside}/{name}")
    for name in reversed(undo.get("folders", folders_of(undo["files"]))):
        store.delete_if_empty(f"{aside}/{name}")
    if store.stat(f"{folder}/{EARLIER_MANIFEST}"):
        store.replace(f"{folder}/{EARLIER_MANIFEST}", f"{aside}/{manifest.NAME}")
    for name in moved_out:
        store.rename(f"{folder}/{REMOVED}/{name}", f"{aside}/{name}")


def folders_of(files: Iterable[str]) -> list[str]:
    """List the folders that hold these relative paths, each after its parent."""
    parents = (posixpath.dirname(name).split("/") for name in files)
    return sorted({"/".join(each[: i + 1]) for each in parents for i in range(len(each))} - {""})
