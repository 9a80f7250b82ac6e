"""Run the stages of one job, and keep their receipts."""

import contextlib
import functools
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from dask.delayed import Delayed, delayed

from etl.counters import MAP_INPUT_RECORDS
from etl.engine.run.executor import Call, Executor
from etl.engine.run.partition import Partition, Receipt, label_of
from etl.engine.run.progress_bar import ProgressBar
from etl.engine.run.task import Consumer, Task
from etl.engine.run.termination import clean_up_on_sigterm
from etl.ops.steps.chain import function_steps
from etl.ops.steps.functions import FunctionStep
from etl.ops.steps.inference import Inference
from etl.write_job import CreateFile

OnReceipt = Callable[[int, Receipt], None]


class Runner:
    """Runs stages, each a list of partitions and a consumer that is fused into their tasks.

    Without an executor it is `lazy`: it only builds delayed objects, which outlive it.

    Attributes
    ----------
    cleanup
        Unwound when the job ends, however it ends.
    finished
        Each partition that has run, with its stage's name and the one receipt that counts.
    checks
        What the stages ask to have confirmed once the whole job has run.
    create_rejects
        Makes the files in which tasks save skipped records.
    """

    def __init__(self, executor: Executor | None) -> None:
        self.executor = executor
        self.job = uuid.uuid4().hex[:16]
        self.cleanup = contextlib.ExitStack()
        self.finished: list[tuple[str, Partition, Receipt]] = []
        self.checks: list[Callable[[Runner], object]] = []
        self.create_rejects: CreateFile | None = None
        self._known = Inference()
        self._keys = 0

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
        consume: Callable[[Iterator[pa.Table]], Any],
        *,
        done: Mapping[int, Receipt] | None = None,
        on_receipt: OnReceipt | None = None,
        whole: bool = True,
    ) -> list[Receipt]:
        """Run each partition that is not `done`. What `consume` returns is the receipt's `value`.

        Unless the partitions are the `whole` stage, a receipt may be left `deferred`.
        """
        consumer = functools.partial(_without_payload, consume)
        return self._stage(name, partitions, consumer, False, dict(done or {}), on_receipt, whole)[
            1
        ]

    def keep(
        self, name: str, partitions: Sequence[Partition], consume: Consumer
    ) -> tuple[list[Any], list[Receipt]]:
        """Run the partitions, leave their payloads with Dask, and return handles and receipts.

        `consume` returns a payload and a small value for the receipt. In the `needs` of another,
        a handle stands for the pair (payload, receipt). It is a future on a cluster, the pair
        itself on threads, and a delayed object when lazy, where there are no receipts yet.
        """
        if self.lazy:
            return [self.delay(name, partition, consume) for partition in partitions], []
        return self._stage(name, partitions, consume, True, {}, None, True)

    def delay(
        self, name: str, partition: Partition, consume: Consumer, *, payload_only: bool = False
    ) -> Delayed:
        """Return a partition's task as a delayed (payload, receipt), or as the payload alone."""
        task = Task(self.job, replace(partition, needs=()), consume, Inference())
        function = functools.partial(_payload_of, task) if payload_only else task
        key = self._key(f"{partition.name}-{name}")
        result: Delayed = delayed(function, name=key, traverse=False)(
            *partition.needs, dask_key_name=key
        )
        return result

    def map(self, name: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Call a function on each item, in parallel and with retries. Nothing is counted."""
        partitions = [Partition(name, label_of(item), tuple) for item in items]
        tasks = {
            i: Task(self.job, partitions[i], functools.partial(_call, function, item), Inference())
            for i, item in enumerate(items)
        }
        receipts: dict[int, Receipt] = {}
        self._execute(name, partitions, tasks, False, receipts.__setitem__)
        return [receipts[i].value for i in range(len(partitions))]

    def schema_after(self, step: FunctionStep) -> pa.Schema | None:
        """Return what a step has given in the stages so far."""
        return self._known.seen.get(step.token)

    def check_workers(self, probe: Callable[[], object]) -> None:
        """Raise one error now if `probe` raises `EtlError` on any worker."""
        if self.executor:
            self.executor.check_workers(probe)

    def _stage(
        self,
        name: str,
        partitions: Sequence[Partition],
        consume: Consumer,
        keep: bool,
        receipts: dict[int, Receipt],
        on_receipt: OnReceipt | None,
        whole: bool,
    ) -> tuple[list[Any], list[Receipt]]:
        def note(index: int, receipt: Receipt) -> None:
            receipts[index] = receipt
            if on_receipt and not receipt.deferred:
                on_receipt(index, receipt)

        handles: dict[int, Any] = {}
        pending = [i for i in range(len(partitions)) if i not in receipts]
        may_defer = True
        while True:
            tasks = {i: self._task(partitions[i], consume, keep, may_defer) for i in pending}
            handles |= self._execute(name, partitions, tasks, keep, note)
            pending = self._outdated(partitions, receipts, whole)
            if whole and not pending:  # A task that still defers has failed, so let it raise.
                pending, may_defer = [i for i in sorted(receipts) if receipts[i].deferred], False
            if not pending:
                break
        ordered = [receipts[i] for i in range(len(partitions))]
        self.finished += [
            (name, replace(partition, needs=()), receipt)
            for partition, receipt in zip(partitions, ordered, strict=True)
        ]
        return [handles.get(i) for i in range(len(partitions))], ordered

    def _task(self, partition: Partition, consume: Consumer, keep: bool, may_defer: bool) -> Task:
        # A cluster's executor holds the cap itself, but for kept results that Dask recomputes.
        cap = None if self.client and not keep else partition.cap
        known = self._known.about(function_steps(partition.steps))
        lean = replace(partition, needs=(), cap=cap)
        return Task(self.job, lean, consume, known, self.create_rejects, may_defer)

    def _outdated(
        self, partitions: Sequence[Partition], receipts: Mapping[int, Receipt], whole: bool
    ) -> list[int]:
        """List the tasks whose functions gave a narrower schema than the whole job's."""
        order = sorted(receipts)
        for i in order:
            self._known.absorb(function_steps(partitions[i].steps), receipts[i].inference)
        if whole and all(
            receipt.inference.agrees_with(self._known) for receipt in receipts.values()
        ):
            for i in order:
                self._known.adopt_guesses(receipts[i].inference)
        return [i for i in order if not receipts[i].inference.agrees_with(self._known)]

    @clean_up_on_sigterm()
    def _execute(
        self,
        name: str,
        partitions: Sequence[Partition],
        tasks: Mapping[int, Task],
        keep: bool,
        note: OnReceipt,
    ) -> dict[int, Any]:
        assert self.executor
        order = sorted(tasks, key=lambda i: -partitions[i].weight)
        calls = []
        for i in order:
            partition = partitions[i]
            key = self._key(
                partition.name if partition.name == name else f"{partition.name}-{name}"
            )
            calls.append(Call(key, tasks[i], partition.needs, partition.hosts, partition.cap))
        bar = ProgressBar(sum(partitions[i].weight or 1 for i in order))

        def on_done(position: int, receipt: Receipt) -> None:
            note(order[position], receipt)
            rows = receipt.counters.get(MAP_INPUT_RECORDS, receipt.rows)
            bar.advance(partitions[order[position]].weight or 1, rows)

        with bar.shown(name, functools.partial(self.executor.rows_in_flight, self.job)):
            try:
                handles = self.executor.run(calls, on_done, keep=keep)
            except BaseException:
                self.executor.stop(self.job)
                raise
        return dict(zip(order, handles, strict=True)) if keep else {}

    def _key(self, name: str) -> str:
        self._keys += 1
        return f"{name}-{self._keys}-{self.job}"


def _without_payload(
    consume: Callable[[Iterator[pa.Table]], Any], tables: Iterator[pa.Table]
) -> tuple[None, Any]:
    return None, consume(tables)


def _payload_of(task: Task, *needs: Any) -> Any:
    return task(*needs)[0]


def _call(function: Callable[[Any], Any], item: Any, _: Iterator[pa.Table]) -> tuple[None, Any]:
    return None, function(item)
