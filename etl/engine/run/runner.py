"""Run the stages of one job, and keep their receipts."""

import functools
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from dask.delayed import Delayed, delayed

from etl.attempt import interruptible
from etl.counters import MAP_INPUT_RECORDS
from etl.engine.job_log import JobLog
from etl.engine.run.executor import Call, Executor
from etl.engine.run.partition import Partition, Receipt, label_of
from etl.engine.run.progress_bar import ProgressBar
from etl.engine.run.task import Consumer, Task
from etl.engine.run.termination import clean_up_on_sigterm
from etl.ops.steps.chain import function_steps
from etl.ops.steps.functions import FunctionStep
from etl.ops.steps.inference import Inference
from etl.write_job import CreateFile

Consume = Callable[[Iterator[pa.Table]], Any]
"""Takes a partition's rows, and returns the value for its receipt."""
OnReceipt = Callable[[int, Receipt], None]


@dataclass(frozen=True)
class _Stage:
    """With `keep`, Dask holds each task's payload. It is not `whole` if more will follow."""

    name: str
    partitions: Sequence[Partition]
    keep: bool = False
    whole: bool = True


class Runner:
    """Runs stages, each a list of partitions and a consumer that is fused into their tasks.

    Without an executor it is `lazy`: it only builds delayed objects, which outlive it.

    Attributes
    ----------
    finished
        Each partition that has run, with its stage's name and the one receipt that counts.
    checks
        What is to be confirmed once the partitions that have been made so far have all run.
    asides
        By name, a handle for each value that a partition has set aside.
    create_rejects
        Makes the files in which tasks save skipped records.
    """

    def __init__(self, executor: Executor | None, log: JobLog | None = None) -> None:
        self.log = log or JobLog()
        self.executor = executor
        self.job = uuid.uuid4().hex[:16]
        self.finished: list[tuple[str, Partition, Receipt]] = []
        self.checks: list[Callable[[Runner], object]] = []
        self.asides: dict[str, Any] = {}
        self.create_rejects: CreateFile | None = None
        self._known = Inference()
        self._keys = 0
        self._tallies = 0

    @property
    def lazy(self) -> bool:
        return self.executor is None

    @property
    def client(self) -> Any:
        """The `distributed.Client` that runs the job; None on threads, and when lazy."""
        return self.executor and self.executor.client

    def run(
        self,
        name: str,
        partitions: Sequence[Partition],
        consume: Consume,
        *,
        done: Mapping[int, Receipt] | None = None,
        on_receipt: OnReceipt | None = None,
        whole: bool = True,
    ) -> list[Receipt]:
        """Run each partition that is not `done`. What `consume` returns is the receipt's `value`.

        Unless the partitions are the `whole` stage, a receipt may be left `deferred`.
        """
        consumer = functools.partial(_without_payload, consume)
        stage = _Stage(name, partitions, whole=whole)
        return self._run(stage, consumer, dict(done or {}), on_receipt)[1]

    def keep(
        self,
        name: str,
        partitions: Sequence[Partition],
        consume: Consumer,
        *,
        done: Mapping[int, Receipt] | None = None,
        whole: bool = True,
    ) -> tuple[list[Any], list[Receipt]]:
        """Run the partitions, leave their payloads with Dask, and return handles and receipts.

        `consume` returns a payload and a small value for the receipt. In the `needs` of another,
        a handle stands for the pair (payload, receipt). On a cluster it names a future, on threads
        it is the pair itself, and when lazy a delayed object, and there are no receipts yet.
        `done` and `whole` are as for `run`, and a partition that is done has None for a handle.
        """
        if self.lazy:
            return [self.delay(name, each, consume, keep=True) for each in partitions], []
        return self._run(
            _Stage(name, partitions, keep=True, whole=whole), consume, dict(done or {}), None
        )

    def delay(
        self, name: str, partition: Partition, consume: Consume, *, keep: bool = False
    ) -> Delayed:
        """Return a partition's task as a delayed value, or with `keep` as a handle."""
        consumer = consume if keep else functools.partial(_without_payload, consume)
        task = Task(self.job, replace(partition, needs=()), consumer, Inference())
        function = task if keep else functools.partial(_value_of, task)
        key = self._key(partition, name)
        result: Delayed = delayed(function, name=key, traverse=False)(
            *partition.needs, dask_key_name=key
        )
        return result

    def map(self, name: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Call a function on each item, in parallel and with retries. Nothing is counted."""
        partitions = [Partition(name, label_of(item), tuple) for item in items]
        tasks = {
            i: Task(self.job, partitions[i], call, Inference(), log=self.log, number=i)
            for i, call in enumerate(functools.partial(_call, function, item) for item in items)
        }
        receipts: dict[int, Receipt] = {}
        self._execute(_Stage(name, partitions), tasks, receipts.__setitem__)
        return [receipts[i].value for i in range(len(partitions))]

    def confirm(self) -> None:
        """Call the `checks`, by which each source sees that it was read whole and once."""
        checks, self.checks = self.checks, []
        for check in () if self.lazy else checks:
            check(self)

    @contextmanager
    def confirming(self) -> Iterator[None]:
        """Confirm, after a block that makes partitions and runs them all, what they ask for."""
        others, self.checks = self.checks, []
        yield
        self.confirm()
        self.checks = others

    def tally_names(self, count: int) -> list[str]:
        """Give out new names for tallies. A run that resumes the job is given the same ones."""
        self._tallies += count
        return list(map(str, range(self._tallies - count, self._tallies)))

    def tallied(self, names: Sequence[str]) -> dict[str, Receipt]:
        """Find the one receipt that counts for each tally, leaving out those that have none."""
        found = {name: receipt for _, _, receipt in self.finished for name in receipt.tallies}
        return {name: found[name] for name in names if name in found}

    def schema_after(self, step: FunctionStep) -> pa.Schema | None:
        """Return what a step has given in the stages so far."""
        return self._known.seen.get(step.token)

    def _run(
        self,
        stage: _Stage,
        consume: Consumer,
        receipts: dict[int, Receipt],
        on_receipt: OnReceipt | None,
    ) -> tuple[list[Any], list[Receipt]]:
        """Run the tasks that lack a receipt, and again those that saw too narrow a schema."""

        def note(index: int, receipt: Receipt) -> None:
            receipts[index] = receipt
            if on_receipt and not receipt.deferred:
                on_receipt(index, receipt)

        wanted = stage.keep
        stage = replace(stage, keep=wanted or any(each.asides for each in stage.partitions))
        indexes = range(len(stage.partitions))
        handles: dict[int, Any] = {}
        pending, may_defer = [i for i in indexes if i not in receipts], True
        while True:
            tasks = {i: self._task(stage, i, consume, may_defer) for i in pending}
            handles |= self._execute(stage, tasks, note)
            pending = self._outdated(stage, receipts)
            if stage.whole and not pending:  # A task that still defers has failed, so let it raise.
                pending, may_defer = [i for i in indexes if receipts[i].deferred], False
            if not pending:
                break
        self.finished += [
            (stage.name, replace(stage.partitions[i], needs=()), receipts[i]) for i in indexes
        ]
        for i, handle in handles.items():
            if names := stage.partitions[i].asides:
                assert self.executor
                derive = functools.partial(self.executor.derive, handle)
                self.asides |= {name: derive(functools.partial(_aside, name)) for name in names}
                handles[i] = derive(_without_asides) if wanted else None
        return [handles.get(i) for i in indexes], [receipts[i] for i in indexes]

    def _task(self, stage: _Stage, index: int, consume: Consumer, may_defer: bool) -> Task:
        partition = stage.partitions[index]
        # A cluster's executor holds the cap itself, unless the task is part of a user's graph.
        in_graph = any(isinstance(need, Delayed) for need in partition.needs)
        cap = None if self.client and not in_graph else partition.cap
        known = self._known.about(function_steps(partition.steps))
        lean = replace(partition, needs=(), cap=cap)
        return Task(self.job, lean, consume, known, self.create_rejects, may_defer, self.log, index)

    def _outdated(self, stage: _Stage, receipts: Mapping[int, Receipt]) -> list[int]:
        """List the tasks whose functions gave a narrower schema than the whole job's."""
        seen = {i: receipts[i].inference for i in sorted(receipts)}
        for i, inference in seen.items():
            self._known.absorb(function_steps(stage.partitions[i].steps), inference)
        if stage.whole and all(each.agrees_with(self._known) for each in seen.values()):
            for inference in seen.values():
                self._known.adopt_guesses(inference)
        return [i for i, inference in seen.items() if not inference.agrees_with(self._known)]

    @clean_up_on_sigterm()
    def _execute(self, stage: _Stage, tasks: Mapping[int, Task], note: OnReceipt) -> dict[int, Any]:
        assert self.executor
        order = sorted(tasks, key=lambda i: -stage.partitions[i].weight)
        partitions = [stage.partitions[i] for i in order]
        calls = [
            Call(self._key(each, stage.name), tasks[i], each.needs, each.hosts, each.cap)
            for i, each in zip(order, partitions, strict=True)
        ]
        bar = ProgressBar(sum(each.weight or 1 for each in partitions))

        def on_done(position: int, receipt: Receipt) -> None:
            note(order[position], receipt)
            self.log.task_done(stage.name, partitions[position].label, receipt)
            rows = receipt.counters.get(MAP_INPUT_RECORDS, receipt.rows)
            bar.advance(partitions[position].weight or 1, rows)

        in_flight = functools.partial(self.executor.rows_in_flight, self.job)
        with self.log.stage(stage.name, len(calls)), bar.shown(stage.name, in_flight):
            stop = functools.partial(self.executor.stop, self.job)
            try:
                with interruptible(stop):  # No signal reaches a job that runs in a thread.
                    handles = self.executor.run(self.job, calls, on_done, keep=stage.keep)
            except BaseException:
                stop()
                raise
        return dict(zip(order, handles, strict=True)) if stage.keep else {}

    def _key(self, partition: Partition, stage: str) -> str:
        self._keys += 1
        name = stage if partition.name == stage else f"{partition.name}-{stage}"
        return f"{name}-{self._keys}-{self.job}"


def _without_payload(consume: Consume, tables: Iterator[pa.Table]) -> tuple[None, Any]:
    return None, consume(tables)


def _aside(name: str, result: tuple[Any, Receipt]) -> tuple[Any, None]:
    (_, asides), _ = result
    return asides.get(name), None


def _without_asides(result: tuple[Any, Receipt]) -> tuple[Any, Receipt]:
    (payload, _), receipt = result
    return payload, receipt


def _value_of(task: Task, *needs: Any) -> Any:
    return task(*needs)[1].value


def _call(function: Callable[[Any], Any], item: Any, _: Iterator[pa.Table]) -> tuple[None, Any]:
    return None, function(item)
