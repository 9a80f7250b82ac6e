"""Let one job at a time commit to an output, with no lock that could go stale.

A job takes its turn by renaming a folder to `commit`, which fails while another has it. In there is
a folder of a name that is never used again, and every step of a commit is a rename into or out of
that. Whoever tires of waiting renames it, and undoes what was begun. Whatever its holder tries next
then fails, however long it was paused, and it queues again.
"""

import contextlib
import math
import posixpath
import re
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from etl import log
from etl.errors import EtlError
from etl.sinks.folder import undo
from etl.sinks.owner import Owner
from etl.storage.access import Access
from etl.storage.base import MissingPathError, PathExistsError, WritableStore, temporary_path
from etl.storage.staging import COMMIT, PIECES, staging_root

T = TypeVar("T")

_SECONDS = 5.0  # for which others leave a turn to a holder that may be alive
_SECONDS_PER_FILE = 0.02
_LONGEST_PAUSE = 0.1
_HOLDER = re.compile(r"(?P<run>.+)\+(?P<seconds>\d+)\+[0-9a-f]+")


@dataclass(frozen=True)
class Turn:
    """The right of the staging folder `run` to change `target`, for as long as `folder` exists."""

    store: WritableStore
    target: str
    run: str
    folder: str

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def piece(self, name: str) -> str:
        return f"{self.run}/{PIECES}/{name}"

    def is_held(self) -> bool:
        return self.store.stat(self.folder) is not None

    def end(self) -> None:
        """Leave the turn's folder to be deleted with the run's, as that may take long."""
        self.store.rename(self.folder, temporary_path(self.run))
        self.store.delete_if_empty(posixpath.dirname(self.folder))

    def undo(self) -> None:
        undo.repair(self.store, self.target, self.folder)
        self.end()


@dataclass(frozen=True)
class Turns:
    """How the staging folder `run` gets at `target`. `access` is that folder's, if it was set."""

    store: WritableStore
    target: str
    run: str
    access: Access | None = None

    def take(self, action: Callable[[Turn], T], files: int = 0) -> T:
        """Do something to about so many `files` in a turn, and again if the turn is taken away."""
        seconds = _SECONDS + files * _SECONDS_PER_FILE
        while True:
            turn = self._wait(math.ceil(seconds))
            try:
                value = action(turn)
            except BaseException as error:
                if isinstance(error, EtlError) and not turn.is_held():
                    seconds *= 2  # Or two slow jobs could undo each other for ever.
                    continue
                with contextlib.suppress(EtlError):  # What cannot be done now, the next job does.
                    turn.undo()
                raise
            with contextlib.suppress(EtlError):
                turn.end()
            return value

    def look(self, read: Callable[[], T]) -> T:
        """Read the target while no commit has it set aside. `read` may be called again."""

        def in_turn(turn: Turn) -> T:
            for name, owner in owners(self.store, self.target).items():
                if not owner.machine:  # The first release committed from the run's own folder.
                    undo.put_back(self.store, self.target, f"{self._root}/{name}")
            value = read()
            if not turn.is_held():
                raise MissingPathError(f"{self.store.url(turn.folder)} is gone.")
            return value

        return undisturbed(read, self._is_alone, lambda: self.take(in_turn))

    @property
    def _root(self) -> str:
        return staging_root(self.target)

    def _is_alone(self) -> bool:
        me = Owner.of(posixpath.basename(self.run))
        return all(Owner.of(status.name) == me for status in self.store.listdir(self._root))

    def _turn(self, seconds: int) -> Turn:
        name = f"{posixpath.basename(self.run)}+{seconds}+{uuid.uuid4().hex[:16]}"
        return Turn(self.store, self.target, self.run, f"{self._root}/{COMMIT}/{name}")

    def _wait(self, seconds: int) -> Turn:
        store, turn, ready = self.store, self._turn(seconds), temporary_path(self.run)
        store.mkdir(ready)
        store.mkdir(inner := f"{ready}/{posixpath.basename(turn.folder)}")
        if self.access:  # It will hold parts. Those who share it must be able to take it away.
            for folder in (inner, ready) if self.access.is_shared else (inner,):
                store.set_access(folder, self.access)
        first_seen: dict[str, float] = {}
        while True:
            with contextlib.suppress(PathExistsError):
                store.rename(ready, f"{self._root}/{COMMIT}")
                return turn
            if holder := self._holder():
                waited = time.monotonic() - first_seen.setdefault(holder[0], time.monotonic())
                if waited >= int(holder["seconds"]) or self._is_dead(holder["run"]):
                    self._take_away(holder)
                else:
                    time.sleep(min(0.005 + waited / 4, _LONGEST_PAUSE))

    def _holder(self) -> re.Match[str] | None:
        """Return the name of the present turn. Without one, make way for the next."""
        folder = f"{self._root}/{COMMIT}"
        with contextlib.suppress(MissingPathError):
            for status in self.store.listdir(folder):
                if holder := _HOLDER.fullmatch(status.name):
                    return holder
                self.store.delete(status.path)  # A file manager's leavings, say.
            self.store.delete_if_empty(folder)
        return None

    def _is_dead(self, run: str) -> bool:
        owner = Owner.of(run)
        return not owner or owner.is_dead or self.store.stat(f"{self._root}/{run}") is None

    def _take_away(self, holder: re.Match[str]) -> None:
        turn = self._turn(int(holder["seconds"]) * 2)
        with contextlib.suppress(MissingPathError):  # It has ended, or another job was quicker.
            self.store.rename(f"{self._root}/{COMMIT}/{holder[0]}", turn.folder)
            url = self.store.url(self.target)
            log.event("take_turn", f"{url}: Taking over from a job that stopped", path=url)
        try:
            turn.undo()
        except EtlError:
            if turn.is_held():
                raise


def owners(store: WritableStore, target: str) -> dict[str, Owner]:
    """Map the name of each staging folder of a target to its owner, earliest first."""
    names = (status.name for status in store.listdir(staging_root(target)))
    return {name: owner for name in names if (owner := Owner.of(name))}


def undisturbed(read: Callable[[], T], is_alone: Callable[[], bool], slowly: Callable[[], T]) -> T:
    """Trust what `read` gives if no other job is there before or after it.

    A whole job may have come and gone in between, so a fault counts only if it is seen twice.
    """
    for is_last_try in (False, True):
        if not is_alone():
            break
        try:
            value = read()
        except EtlError:
            if is_last_try and is_alone():
                raise
        else:
            return value if is_alone() else slowly()
    return slowly()
