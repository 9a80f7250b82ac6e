"""Let `resume` know a job that published its rows and died before it could say so.

A commit adds a hidden note to the output, named after all that makes the job what it is. Removing
that note is the job's very last step, so it is there for just as long as the job may be run again.
"""

import dataclasses
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from etl.counters import RESUMED_TASKS
from etl.engine.plan import identity
from etl.engine.plan.frames import Frame
from etl.engine.plan.query import Query, push_down
from etl.formats.base import Format
from etl.incremental import Incremental
from etl.sinks.folder.contents import UNREPORTED
from etl.sinks.folder.target import Target
from etl.source import to_record
from etl.storage.base import Store
from etl.storage.manifest import FileEntry


@dataclass(frozen=True)
class Outcome:
    """What a job published. `rejected` is the path of its rejected records."""

    files: Sequence[FileEntry]
    counters: Counter[str]
    consistency: str | None
    rejected: str | None
    tasks: int

    def encode(self) -> bytes:
        files = [dataclasses.asdict(entry) for entry in self.files]
        return json.dumps(vars(self) | {"files": files}).encode()


@dataclass(frozen=True)
class Recipe:
    """A job as its caller wrote it, before any source is opened or any guess is put right."""

    query: Query
    digest: str

    @classmethod
    def of(cls, query: Query, steps: str, target: Target, format: Format) -> "Recipe | None":
        """Describe a job, unless it is better run again than recognised."""
        if target.single_file or _repeatable(query, target):
            return None
        output = [format.record(), target.mode, target.parts, target.partition_by, target.key]
        return cls(query, identity.digest([identity.of_whole_job(query), steps, output]))

    def note_name(self, plans: Sequence[Sequence[Any]]) -> str:
        """Name the note of a run with these saved plans.

        Files that have changed make another job. A table does not, as it may change all the time.
        """
        fixed = [
            [each | {"hosts": None} if isinstance(each, dict) else each for each in plan]
            for source, plan in zip(self.query.sources, plans, strict=True)
            if source.consistency is None
        ]
        return UNREPORTED + identity.digest([self.digest, fixed])[:32]

    def present_note_name(self) -> str:
        """Name the note of a run that would start now."""
        sources = push_down(self.query).sources
        return self.note_name([[] if s.consistency else to_record(list(s.plan())) for s in sources])


def _repeatable(query: Query, target: Target) -> bool:
    """Whether a second run cannot double any row, and may well bring newer ones."""
    origins = [each.origin for each in query.walk() if not each.inputs]
    if target.mode == "append":
        return all(isinstance(origin, Incremental) for origin in origins)
    tables = any(source.consistency for source in query.sources)
    return target.mode != "error" and (tables or any(isinstance(o, Frame) for o in origins))


def any_note(store: Store, path: str) -> bool:
    """Whether some job that published this output has not reported yet."""
    status = store.stat(path)
    entries = store.listdir(path) if status and status.is_dir else ()
    return any(entry.name.startswith(UNREPORTED) for entry in entries)


def load(store: Store, note: str) -> Outcome | None:
    """Read a note, if it is there."""
    if store.stat(note) is None:
        return None
    with store.open(note) as stream:
        saved = json.load(stream)
    files = [FileEntry(**entry) for entry in saved["files"]]
    counters = Counter(saved["counters"] | {RESUMED_TASKS: saved["tasks"]})
    return Outcome(**saved | {"files": files, "counters": counters})
