"""Let `resume` know a job that published its rows and died before it could say so.

A commit adds a hidden note to the output, named after all that makes the job what it is. Removing
that note is the job's very last step, so it is there for just as long as the job may be run again.
"""

import json
from collections import Counter
from dataclasses import replace

from etl.counters import RESUMED_TASKS
from etl.errors import EtlError
from etl.result import Result
from etl.sinks.folder.contents import UNREPORTED
from etl.sinks.folder.target import PathTarget
from etl.source import digest
from etl.write_job import Checkpoints


class CommitNote:
    """The note of one job. It has no `name` if the job is better run again than recognised."""

    def __init__(self, target: PathTarget, job: Checkpoints) -> None:
        self._store, self._view = target.store, target.view
        self._path, self._job = target.path, job
        self.name: str | None = None
        self.is_published = False
        output = [
            target.mode,
            target.parts,
            target.partition_by,
            target.key,
            *target.change_options,
        ]
        needless = target.single_file or _is_repeatable(job, target)
        self._recipe = None if needless else [job.digest, target.format.record(), output]

    def name_after_plans(self) -> None:
        """Files that have changed make another job. A table does not, as it always changes."""
        if self._recipe:
            self.name = UNREPORTED + digest([self._recipe, self._job.fixed_plans()])[:32]

    def any_is_there(self) -> bool:
        """Whether some job that published this output has not reported yet."""
        return bool(self._starting_with(UNREPORTED))

    def _stored(self) -> list[str]:
        """Return the path of this job's note, if the output has it."""
        return self._starting_with(self.name) if self.name else []

    def _starting_with(self, start: str) -> list[str]:
        status = self._view.stat(self._path)
        entries = self._view.listdir(self._path) if status and status.is_dir else ()
        return [entry.path for entry in entries if entry.name.startswith(start)]

    def as_file(self, result: Result) -> dict[str, bytes]:
        """Return the note by its name, if there is to be one: the result for a resume."""
        counters = result.counters.copy()
        counters[RESUMED_TASKS] += len(result.tasks)
        saved = vars(replace(result, counters=counters, tasks=[], last_value=None))
        self.is_published = bool(self.name)
        return {self.name: json.dumps(saved).encode()} if self.name else {}

    def load(self) -> Result | None:
        """Return what this very job published, if it then died before it could say so."""
        if self._recipe is None or not self.any_is_there():
            return None
        self.name_after_plans()
        if not (notes := self._stored()):
            return None
        with self._store.open(notes[0]) as stream:
            saved = json.load(stream)
        self.is_published = True
        return Result(**saved | {"counters": Counter(saved["counters"])})

    def remove(self) -> bool:
        """Return whether the note was there. It is not while a commit has the output set aside."""
        return self._store.delete(f"{self._path}/{self.name}")


def could_not_end(error: EtlError) -> EtlError:
    """A scheduled job always resumes, so with its note left, its next run would seem done."""
    return EtlError(
        f"The rows are published, but the job could not end. {error} Run it again with "
        "resume=True, which will not write them twice."
    )


def _is_repeatable(job: Checkpoints, target: PathTarget) -> bool:
    """Whether a second run cannot double any row, and may well bring newer ones."""
    if target.mode == "append":
        return job.second_run == "only new rows"
    return target.mode != "error" and job.second_run != "the same rows"
