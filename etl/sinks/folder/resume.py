"""One write's journal: what it takes over from a run that was cut off, and what it leaves."""

import uuid
from dataclasses import dataclass
from typing import Any

from etl.errors import cannot_resume
from etl.sinks.folder.journal import Journal, Saved
from etl.sinks.folder.staging import Staging
from etl.sinks.folder.target import Target
from etl.source import to_record
from etl.storage.staging import JOURNAL
from etl.write_job import Checkpoints


@dataclass
class Resume:
    """`saved` is the earlier run that is to be finished, until this one has taken it over."""

    target: Target
    saved: Saved | None = None
    _journal: Journal | None = None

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
        if self.target.trial:
            return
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
