"""What a job tells the log: its course at INFO, and each task at DEBUG."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from etl import log
from etl.counters import changes_in_words, changes_of
from etl.engine.run.partition import Receipt
from etl.errors import CheckError, EtlError, plural
from etl.redaction import without_statements
from etl.result import Result
from etl.source import Source


def reason_of(error: BaseException) -> str:
    """Say what went wrong. Another's message is left out, as there is no telling what it holds."""
    if isinstance(error, CheckError):  # Its message holds values, and its rule may.
        return f"The check {error.rule.partition('=')[0]}= failed."
    return without_statements(str(error)) if isinstance(error, EtlError) else type(error).__name__


@dataclass(frozen=True)
class JobLog:
    """Each record names the job's `path`, if it writes, since jobs may run side by side."""

    path: str | None = None

    def _event(self, name: str, message: str, **facts: Any) -> None:
        if self.path:
            message, facts = f"{self.path}: {message}", {"path": self.path} | facts
        log.event(name, message, **facts)

    def started(self, sources: Sequence[Source[Any]]) -> None:
        if log.logger.isEnabledFor(logging.INFO):
            names = [source.describe() for source in sources]
            self._event("start", f"Writing {', '.join(names) or 'a DataFrame'}", sources=names)

    def planned(self, source: Source[Any], splits: Sequence[Any]) -> None:
        if log.logger.isEnabledFor(logging.INFO):
            name, notes = source.describe(), list(getattr(splits, "notes", ()))
            message = " ".join([f"Planned {plural(len(splits), 'split')} of {name}.", *notes])
            self._event("plan", message, source=name, splits=len(splits), notes=notes)

    def guessed_wrong(self, error: Exception) -> None:
        reason = reason_of(error)
        message = f"Inspecting all of the input, as its sample may have misled. {reason}"
        self._event("wrong_guess", message, reason=reason)

    def resumed(self, tasks: int) -> None:
        self._event("resume", f"Resuming, with {plural(tasks, 'task')} done", tasks=tasks)

    @contextmanager
    def stage(self, stage: str, tasks: int) -> Iterator[None]:
        started = time.time()
        self._event(
            "stage", f"Stage {stage} begins, with {plural(tasks, 'task')}", stage=stage, tasks=tasks
        )
        yield
        seconds = round(time.time() - started, 3)
        self._event(
            "stage_done", f"Stage {stage} took {seconds:.2f} s", stage=stage, seconds=seconds
        )

    def retried(self, task: str, attempt: int, reason: str) -> None:
        message = f"Try {attempt} of {task} failed, and another follows. {reason}"
        self._event("retry", message, task=task, attempt=attempt, reason=reason)

    def task_done(self, stage: str, task: str, receipt: Receipt) -> None:
        for attempt, reason in enumerate(receipt.faults, 1):
            self.retried(task, attempt, reason)
        if log.logger.isEnabledFor(logging.DEBUG):
            rows, worker, seconds = receipt.rows, receipt.worker, receipt.stop - receipt.start
            message = f"{plural(rows, 'row')} in {seconds:.2f} s on {worker} from {task}"
            facts = {"stage": stage, "task": task, "rows": rows, "worker": worker}
            self._event("task", message, level=logging.DEBUG, seconds=round(seconds, 3), **facts)

    def found_published(self) -> None:
        self._event("resume", "An earlier run of this job has published its rows")

    def committed(self, result: Result) -> None:
        message = f"Committed {plural(result.rows, 'row')} in {result.seconds:.2f} s"
        changes = changes_of(result.counters)
        self._event(
            "commit",
            ", ".join([message, *changes_in_words(changes)]),
            rows=result.rows,
            bytes=result.bytes,
            changes=changes,
            last_value=None if result.last_value is None else str(result.last_value),
            counters=result.counters,
            seconds=round(result.seconds, 3),
        )

    @contextmanager
    def on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            reason, kind = reason_of(error), type(error).__name__
            self._event("failure", f"Failed. {reason}", kind=kind, reason=reason)
            raise
