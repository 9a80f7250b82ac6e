"""What runs on a worker: read one partition, apply its steps, hand the rows on, and retry."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from etl.attempt import Attempt
from etl.counters import DATA_LOCAL_MAPS, REMOTE_MAPS, TASK_RETRIES
from etl.engine.job_log import JobLog, reason_of
from etl.engine.run import stopping
from etl.engine.run.caps import current_worker, place_under, reserve_for_task
from etl.engine.run.heap import reusing_memory
from etl.engine.run.locality import is_local
from etl.engine.run.partition import Partition, Receipt
from etl.engine.run.rejects import RejectFile
from etl.engine.run.tracebacks import cut_on_worker
from etl.errors import EtlError, TransientError, WrongGuessError
from etl.ops.steps.chain import SchemaWidenedError, TaskStep, run_steps
from etl.ops.steps.functions import FunctionStep
from etl.ops.steps.inference import Inference
from etl.ops.steps.step import BroadcastStep
from etl.write_job import CreateFile

BACKOFF = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
"""Seconds to wait before each further try after a transient fault."""

Consumer = Callable[[Iterator[pa.Table]], tuple[Any, Any]]
"""Takes a partition's rows. Returns a payload that stays with Dask, and a value for the receipt."""


@dataclass(frozen=True, repr=False)
class Task:
    """A partition and its consumer, ready to be called with the values of the partition's `needs`.

    One that `may_defer` returns a `deferred` receipt, where another would raise. If the partition
    has `asides`, the payload is a pair of the consumer's and a dict of those.
    """

    job: str
    partition: Partition
    consume: Consumer
    known: Inference
    create_rejects: CreateFile | None = None
    may_defer: bool = False
    log: JobLog = field(default_factory=JobLog)
    number: int = 0

    def __repr__(self) -> str:
        return f"<{self.partition.name}: {self.partition.label}>"

    def __call__(self, *needs: Any) -> tuple[Any, Receipt]:
        with place_under(self.partition.cap), reusing_memory():
            start = time.time()
            try:
                payload, receipt = self._with_retries(needs)
            except Exception as error:
                error.add_note(f"While reading {self.partition.label}.")
                if current_worker():
                    cut_on_worker(error)
                raise
        worker = current_worker()
        receipt.worker = worker.address if worker else _thread_name()
        receipt.start, receipt.stop = start, time.time()
        if worker and self.partition.hosts:
            local = is_local(worker.address, self.partition.hosts)
            receipt.counters.update({DATA_LOCAL_MAPS: int(local), REMOTE_MAPS: int(not local)})
        return payload, receipt

    def _with_retries(self, needs: Sequence[Any]) -> tuple[Any, Receipt]:
        inference = Inference(dict(self.known.seen))
        retries, faults = 0, []
        while True:
            try:
                payload, receipt = self._attempt(needs, inference)
            except SchemaWidenedError:
                continue
            except TransientError as error:
                if retries == len(BACKOFF):
                    raise EtlError(
                        f"{str(error).rstrip('.')}. Gave up after {retries + 1} tries."
                    ) from None
                stopping.check(self.job)  # The fault may be the cancelling of a query.
                if current_worker():
                    faults.append(reason_of(error))
                else:
                    self.log.retried(self.partition.label, retries + 1, reason_of(error))
                stopping.check(self.job, wait=BACKOFF[retries])
                retries += 1
            else:
                if retries:
                    receipt.counters[TASK_RETRIES] += retries
                receipt.faults = faults
                return payload, receipt

    def _attempt(self, needs: Sequence[Any], inference: Inference) -> tuple[Any, Receipt]:
        inference.guessed.clear()
        receipt = Receipt(inference=inference)
        rejects = RejectFile(self.create_rejects)
        attempt = Attempt(receipt.counters, receipt.findings, receipt.attachments, rejects.add)
        attempt.reserve, attempt.tallies = reserve_for_task, receipt.tallies
        attempt.task_number = self.number
        try:
            with (
                closing(rejects),
                self._rows(attempt, self.partition.steps, needs, inference) as rows,
            ):
                payload, receipt.value = self.consume(_tallied(rows, receipt))
        except (SchemaWidenedError, TransientError, WrongGuessError, stopping.StoppedError):
            raise
        except Exception:
            steps = self._up_to_untyped_step(inference)
            if not steps:
                raise
        else:
            receipt.rejects = rejects.name
            return self._with_asides(payload, attempt), receipt
        # The fault may come from a column that has been all NULL so far. Read on to its type.
        with self._rows(Attempt(reserve=reserve_for_task), steps, needs, inference) as tables:
            for _ in tables:
                pass
        return self._with_asides(None, attempt), Receipt(inference=inference, deferred=True)

    def _with_asides(self, payload: Any, attempt: Attempt) -> Any:
        return (payload, attempt.asides) if self.partition.asides else payload

    def _up_to_untyped_step(self, inference: Inference) -> Sequence[TaskStep]:
        for i, step in enumerate(self.partition.steps if self.may_defer else ()):
            if isinstance(step, FunctionStep) and inference.is_unsure_of(step):
                return self.partition.steps[: i + 1]
        return ()

    @contextmanager
    def _rows(
        self,
        attempt: Attempt,
        steps: Sequence[TaskStep],
        needs: Sequence[Any],
        inference: Inference,
    ) -> Iterator[Iterator[pa.Table]]:
        own = len(needs) - sum(isinstance(step, BroadcastStep) for step in self.partition.steps)
        values = (payload for payload, _ in needs[own:])
        steps = [s.given(next(values)) if isinstance(s, BroadcastStep) else s for s in steps]
        with stopping.running(self.job, attempt), attempt.active():
            source = self.partition.read(*needs[:own])
            try:
                yield run_steps(steps, self._until_stopped(source), inference)
            finally:  # a traceback keeps the reader alive, and with it a connection
                getattr(source, "close", lambda: None)()

    def _until_stopped(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for table in tables:
            stopping.check(self.job)
            yield table


def _tallied(tables: Iterable[pa.Table], receipt: Receipt) -> Iterator[pa.Table]:
    for table in tables:
        receipt.rows += table.num_rows
        receipt.schema = table.schema
        yield table


def _thread_name() -> str:
    return f"thread {threading.current_thread().name.rpartition('_')[2]}"
