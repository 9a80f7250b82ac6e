"""Use an output that another job's commit may have set aside just now."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeVar, cast

from etl.sinks.folder.staging import Staging
from etl.sinks.folder.turns import undisturbed
from etl.sinks.owner import VISITOR
from etl.storage import manifest
from etl.storage.base import Block, MissingPathError, Status, Store, WritableStore
from etl.storage.staging import staging_root

T = TypeVar("T")


def between_commits(store: WritableStore, target: str, read: Callable[[], T]) -> T:
    """Do as `Turns.look` does, for a caller without a staging folder."""

    def as_visitor() -> T:
        visitor = Staging.make(store, target, VISITOR)
        try:
            # Other users who write here must be able to take its turn away.
            if (access := store.access(staging_root(target))).is_shared:
                visitor.access = access
            return visitor.turns.look(read)
        finally:
            visitor.abandon(keep=False)

    return undisturbed(read, lambda: store.stat(staging_root(target)) is None, as_visitor)


def waiting_store(store: WritableStore, target: str) -> WritableStore:
    """Return a store that waits for `target` to be back before it calls a path missing."""
    return cast(WritableStore, _Waiting(store, target))


@dataclass(frozen=True)
class _Waiting(Store):
    store: WritableStore
    target: str

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Pickle asks before there is a store.
            raise AttributeError(name)
        return getattr(self.store, name)

    def url(self, path: str) -> str:
        return self.store.url(path)

    def identify(self, path: str) -> tuple[str, str]:
        return self.store.identify(path)

    def blocks(self, status: Status) -> list[Block]:
        return self.store.blocks(status)

    def listdir(self, path: str) -> list[Status]:
        return self._patiently(lambda: self.store.listdir(path))

    def open(self, path: str) -> BinaryIO:
        return self._patiently(lambda: self.store.open(path))

    def create(self, path: str, inherit_from: str | None = None) -> BinaryIO:
        def create() -> BinaryIO:
            return self.store.create(path, inherit_from)

        def afresh() -> BinaryIO:
            self.store.delete(path)  # If a turn was lost, this is called once more.
            return create()

        return self._patiently(create, afresh)

    def stat(self, path: str) -> Status | None:
        stat = self.store.stat
        if (status := stat(path)) or not f"{path}/".startswith(f"{self.target}/"):
            return status
        # Each new partition is missing, which is too often to take a turn. Any commit shows here.
        record = f"{self.target}/{manifest.NAME}"
        before, status, after = stat(record), stat(path), stat(record)
        if status or (before and before == after):
            return status
        return between_commits(self.store, self.target, lambda: stat(path))

    def _patiently(self, action: Callable[[], T], again: Callable[[], T] | None = None) -> T:
        try:
            return action()
        except MissingPathError:
            return between_commits(self.store, self.target, again or action)
