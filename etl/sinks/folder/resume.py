"""One write's journal: what it takes over from a run that was cut off, and what it leaves."""

import posixpath
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa

from etl.errors import cannot_resume
from etl.incremental import Incremental
from etl.sinks.files import backfill
from etl.sinks.files.base import Base
from etl.sinks.folder.journal import Journal, Saved
from etl.sinks.folder.staging import Staging
from etl.sinks.folder.target import FolderTarget
from etl.source import digest, to_record
from etl.storage.staging import JOURNAL
from etl.write_job import Checkpoints, WriteJob


@dataclass(frozen=True)
class Footing:
    """Digests of those things in an output on which a task's pieces depend.

    They are the `schema` that its rows were given, if any, what told the `loads` which rows to
    read, and for a backfill, the parts in each of the `partitions`.
    """

    schema: str | None
    loads: str
    partitions: dict[str, str]

    @classmethod
    def of(
        cls, target: FolderTarget, base: Base | None, loads: Sequence[Incremental[Any]]
    ) -> "Footing":
        bookmarks = base.bookmarks if base else ()
        states = [each.state for each in bookmarks if any(load.likeness(each) for load in loads)]
        backfills = backfill.past(base.record) if base and loads else []
        parts = defaultdict(list)
        for entry in base.files if base and target.mode == "overwrite_partitions" else ():
            parts[posixpath.dirname(entry.path)].append([entry.path, entry.checksum])
        return cls(
            _digest_of(base.schema if base else None),
            digest([states, backfills]),
            {folder: digest(each)[:16] for folder, each in parts.items()},
        )

    def bears(self, then: "Footing", folders: set[str], own: pa.Schema | None) -> bool:
        """Whether the earlier pieces for these folders still serve a job with its `own` schema."""
        if "" in folders:  # A spill may have rows of any partition.
            folders = {*self.partitions, *then.partitions}
        same_parts = all(self.partitions.get(each) == then.partitions.get(each) for each in folders)
        same_schema = self.schema in (then.schema, then.schema or _digest_of(own))
        return same_parts and same_schema and self.loads == then.loads


def _digest_of(schema: pa.Schema | None) -> str | None:
    return None if schema is None else digest([str(field) for field in schema])


@dataclass
class Resume:
    """`saved` is the earlier run that is to be finished, until this one has taken it over."""

    target: FolderTarget
    saved: Saved | None = None
    _journal: Journal | None = None
    _footing: Footing | None = None

    def build_on(self, base: Base | None, job: WriteJob, loads: Sequence[Incremental[Any]]) -> None:
        """Note what the tasks rest on. Saved ones are done again if other jobs have changed it."""
        if not self.target.may_overlap:
            return
        self._footing = now = Footing.of(self.target, base, loads)
        if self.saved and (then := self.saved.header.get("footing")):
            folders = {piece.folder for task in self.saved.tasks for piece in task["receipt"]}
            self.saved = self.saved if now.bears(Footing(**then), folders, job.schema) else None

    def plan(self, job: Checkpoints) -> dict[str, Any]:
        """Plan the job, or give it the saved plan. Return the journal's header."""
        target, format = self.target, self.target.format.record()
        output = to_record([format, target.joined, target.partition_by, target.mode, target.key])
        output += target.change_options
        if self.saved:
            if output != self.saved.header["fingerprint"]["output"]:
                raise cannot_resume("the output options have")
            job.restore(self.saved.header, self.saved.tasks)
            return self.saved.header
        header = job.header()
        header["fingerprint"]["output"] = output
        return header | {"id": uuid.uuid4().hex, "leaves_note": True}

    def start_staging(self, staging: Staging) -> None:
        """Drop what other runs staged, and the receipts of a first try on a wrong guess."""
        if self._journal:
            staging.store.delete(staging.path(JOURNAL))
        staging.start(self.saved.folder if self.saved else None)

    def open_journal(self, job: Checkpoints, staging: Staging, header: dict[str, Any]) -> None:
        header = header | {"footing": self._footing and asdict(self._footing)}
        self._journal = Journal(staging.store, staging.folder, None if self.saved else header)
        self.saved = None
        job.on_task(self._journal.add)

    def close_journal(self) -> None:
        if self._journal:
            self._journal.close()

    def give_up(self) -> None:
        """Leave nothing to resume, since no later run could get further."""
        self._journal = None

    @property
    def is_possible(self) -> bool:
        """Whether a later run could use what is staged."""
        return bool(self._journal and self._journal.used)
