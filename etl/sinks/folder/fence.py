"""When a write makes its staging folder, and how it lets go."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from etl.errors import EtlError
from etl.sinks.folder.staging import Staging
from etl.sinks.folder.target import FolderTarget, PathTarget
from etl.sinks.folder.waiting import between_commits
from etl.sinks.owner import EXCLUSIVE, VISITOR
from etl.source import digest
from etl.sources.files.incremental import IncrementalFiles
from etl.storage.staging import staging_root
from etl.write_job import WriteJob

T = TypeVar("T")


def job_name(target: PathTarget, job: WriteJob) -> str:
    """Return what `Owner.job` is for the runs of a job."""
    if target.trial or not target.may_overlap:
        return VISITOR if target.trial else EXCLUSIVE
    # The job's digest covers its columns, which a load of files takes from the new ones alone.
    loads_files = any(isinstance(each, IncrementalFiles) for each in job.sources)
    known_by = [s.describe() for s in job.sources] if loads_files else job.checkpoints.digest
    return digest([known_by, target.mode])[:16]


@dataclass
class Fence:
    """One write's `Staging`, claimed only when it is needed, as that may end another job."""

    target: FolderTarget
    job: str
    _staging: Staging | None = None

    @classmethod
    def of(cls, target: FolderTarget, job: WriteJob) -> "Fence":
        return cls(target, job_name(target, job))

    def claim(self) -> Staging:
        if self._staging is None:
            self._staging = Staging.make(self.target.store, self.target.path, self.job)
            self._staging.take_over(resuming=self.target.resume)
        return self._staging

    def claim_unless_refused(self, check: Callable[[], object]) -> Staging:
        """Check first, as a job that is refused should not fence out another."""
        if self._staging is None and self.target.store.stat(staging_root(self.target.path)):
            self.look(check)
        return self.claim()

    def look(self, read: Callable[[], T]) -> T:
        """Read the target between other jobs' commits, and after undoing one that was cut off."""
        if self._staging:
            return self._staging.turns.look(read)
        return between_commits(self.target.store, self.target.path, read)

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Blame a fault on the later job that took the staging away, if there is one."""
        try:
            yield
        except EtlError:
            if self._staging:
                self._staging.check_held()
            raise

    def release(self) -> None:
        """End a run that has committed."""
        staging, self._staging = self.claim(), None
        try:
            staging.release()
        finally:
            staging.owner.end()

    def abandon(self, *, keep_staging: bool) -> None:
        if self._staging:
            with contextlib.suppress(EtlError):  # What cannot be done now, the next write does.
                self._staging.abandon(keep=keep_staging)
