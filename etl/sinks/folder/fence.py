"""When a write takes its hold on a folder, and how it lets go."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from etl.errors import EtlError
from etl.sinks.folder.staging import Staging, repair
from etl.storage.base import MissingPathError, WritableStore
from etl.storage.staging import staging_root


@dataclass
class Fence:
    """One write's `Staging`, claimed only when it is needed, as that ends any other job."""

    store: WritableStore
    path: str
    trial: bool = False
    _staging: Staging | None = None

    def claim(self) -> Staging:
        make = Staging.for_trial if self.trial else Staging.claim
        self._staging = self._staging or make(self.store, self.path)
        return self._staging

    def claim_unless_refused(self, check: Callable[[], object]) -> Staging:
        """Check first, as a job that is refused should not fence out another.

        That other job may be committing just now, so a refusal counts only if it is seen twice.
        """
        if self._staging is None and self.store.stat(staging_root(self.path)):
            with contextlib.suppress(MissingPathError):
                try:
                    check()
                except EtlError:
                    check()
        return self.claim()

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Blame a fault on the later job that took the staging away, if there is one."""
        try:
            yield
        except EtlError:
            if self._staging:
                self._staging.check_held()
            raise

    def abandon(self, *, keep_staging: bool) -> None:
        """Put back what a commit set aside."""
        if self._staging is None:
            return
        with contextlib.suppress(EtlError):  # What cannot be done now, the next write does.
            repair(self.store, self.path, self._staging.folder)
            if not keep_staging:
                self._staging.release()
                self._staging.remove_parents()
