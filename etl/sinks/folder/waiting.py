"""Use an output that another job's commit may have set aside just now."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeVar, cast

from etl.sinks.folder.owner import VISITOR
from etl.sinks.folder.staging import Staging
from etl.sinks.folder.turns import Turns, undisturbed
from etl.storage.base import MissingPathError, Status, WritableStore
from etl.storage.staging import staging_root

T = TypeVar("T")


def between_commits(store: WritableStore, target: str, read: Callable[[], T]) -> T:
    """Do as `Turns.look` does, for a caller without a staging folder."""

    def as_visitor() -> T:
        visitor = Staging.make(store, target, VISITOR)
        try:
            return visitor.turns.look(read)
        finally:
            visitor.abandon(keep=False)

    return undisturbed(read, lambda: store.stat(staging_root(target)) is None, as_visitor)


def waiting_store(turns: Turns) -> WritableStore:
    """Return the target's store, made to wait for the output before it calls a path missing."""
    return cast(WritableStore, _Waiting(turns))


@dataclass(frozen=True)
class _Waiting:
    turns: Turns

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Pickle asks before there is a store.
            raise AttributeError(name)
        return getattr(self.turns.store, name)

    def open(self, path: str) -> BinaryIO:
        return self._again_in_turn(lambda: self.turns.store.open(path))

    def create(self, path: str, inherit_from: str | None = None) -> BinaryIO:
        return self._again_in_turn(lambda: self.turns.store.create(path, inherit_from))

    def stat(self, path: str) -> Status | None:
        store, output = self.turns.store, self.turns.target
        if (status := store.stat(path)) or not path.startswith(f"{output}/"):
            return status
        # Each new partition is missing, which is too often to take a turn.
        return store.stat(path) if store.stat(output) else self.turns.look(lambda: store.stat(path))

    def _again_in_turn(self, action: Callable[[], T]) -> T:
        try:
            return action()
        except MissingPathError:
            return self.turns.take(lambda _: action())
