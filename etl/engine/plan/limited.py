"""The node that keeps the first rows of its input, and runs only the tasks that those take."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from etl.engine.plan.checked import before_limit
from etl.engine.plan.query import Node, Query, with_steps
from etl.engine.plan.scan import Scan
from etl.engine.plan.sorted import for_first
from etl.engine.run.partition import Partition, Receipt
from etl.engine.run.runner import Runner
from etl.engine.run.task import Task
from etl.engine.shuffle.side import MapOutput, kept_rows
from etl.engine.shuffle.spool import Spool
from etl.errors import UsageError
from etl.ops import rows
from etl.ops.steps.inference import Inference
from etl.ops.steps.step import Demand
from etl.ops.steps.take import Take

_STAGE = "limit"


def limited(query: Query, count: int) -> "Limited":
    """Return the node of a limit. A sort before it does less, and a check still sees every row."""
    return Limited(count, inputs=(before_limit(for_first(query, count), count),))


@dataclass(frozen=True, eq=False)
class Limited(Node):
    """The first `count` rows of its one input."""

    map_only = False

    count: int

    def outline(self) -> list[str]:
        return [*self.inputs[0].outline(), f".limit({self.count})"]

    def schema(self) -> pa.Schema | None:
        return self.inputs[0].schema()

    def fingerprint(self) -> Any:
        return ["limit", self.count]

    def pushed_down(self, demand: Demand | None) -> Node:
        # A row that a later condition drops still counts toward the limit.
        return self.with_inputs(lambda query: query.pushed_down(demand and demand.of_all_rows()))

    def check_incremental(self, mode: str) -> None:
        if any(scan.is_incremental for scan in self.scans):
            raise UsageError(
                "Cannot write a limit of an incremental read: the output would record a position "
                "past the rows that were left out, and no later run would bring them. For a "
                "sample, leave out incremental=. To load a part at a time, use where= or a filter "
                "on a read without incremental=."
            )

    def partitions(self, runner: Runner) -> list[Partition]:
        if runner.lazy:
            return [self._in_one_task(runner)]
        query = self.inputs[0].with_scans(lambda s: _PartlyRead(s.source, s.splits, s.id))
        with runner.confirming():
            partitions, keep = query.partitions(runner), partial(_keep, Spool())
            handles, receipts = run_first(runner, _STAGE, partitions, self.count, keep, keep=True)
        kept, lacking = [], self.count
        for origin, handle, receipt in zip(partitions, handles, receipts, strict=False):
            if lacking > 0 and receipt.rows:
                kept.append(_reading(origin, handle, lacking))
            lacking -= receipt.rows
        return kept or [_reading(partitions[0], handles[0], 0)]

    def _in_one_task(self, runner: Runner) -> Partition:
        """A graph is fixed before any row is counted, so one task has to do the counting."""
        partitions = self.inputs[0].partitions(runner)
        lean = [(replace(each, needs=()), len(each.needs)) for each in partitions]
        needs = tuple(need for each in partitions for need in each.needs)
        read = partial(_in_turn, runner.job, lean, self.count)
        return Partition(_STAGE, f"limit({self.count})", read, needs)


def run_first(
    runner: Runner,
    name: str,
    partitions: Sequence[Partition],
    count: int,
    consume: Callable[[Iterator[pa.Table]], Any],
    *,
    keep: bool = False,
) -> tuple[list[Any], list[Receipt]]:
    """Run the first partitions, a few at a time, until they have given `count` rows or more.

    Return a receipt for each that ran, and with `keep` a handle. `consume` is as for
    `Runner.keep` then, and else as for `Runner.run`.
    """
    earlier, begun = len(runner.finished), with_steps([partitions[0]], Take(count))
    handles: dict[int, Any] = {}
    receipts: list[Receipt] = []
    while True:
        last = len(begun) == len(partitions)
        del runner.finished[earlier:]  # The stage lists again the tasks that are done.
        done = dict(enumerate(receipts))
        if keep:
            new, receipts = runner.keep(name, begun, consume, done=done, whole=last)
            handles |= {i: handle for i, handle in enumerate(new) if handle is not None}
        else:
            receipts = runner.run(name, begun, consume, done=done, whole=last)
        sizes = [receipt.rows for receipt in receipts]
        lacking = max(count - sum(sizes), 0)
        if last or not (lacking or any(receipt.deferred for receipt in receipts)):
            return [handles.get(i) for i in range(len(begun))], receipts
        # The largest task so far tells how many more it takes at least. One that was filtered
        # tells little, so their number does no more than double.
        needed = math.ceil(lacking / max(sizes)) if lacking and any(sizes) else len(partitions)
        more = partitions[len(begun) : len(begun) + min(needed, len(begun) + 1)]
        begun = [*begun, *with_steps(list(more), Take(lacking or count))]


class _PartlyRead(Scan):
    """A scan that a limit may leave unfinished. Its source then confirms only what was read."""

    def partitions(self, runner: Runner) -> list[Partition]:
        partitions = super().partitions(runner)
        runner.checks[-1] = partial(self._check, len(partitions))
        return partitions

    def _check(self, tasks: int, runner: Runner) -> None:
        own = [(each, receipt) for _, each, receipt in runner.finished if each.scan_id == self.id]
        cut = next((i for i, each in enumerate(own, 1) if _was_cut(*each)), None)
        # Tasks after the first one that was cut short give no row to the result.
        findings = [finding for _, receipt in own[:cut] for finding in receipt.findings]
        if len(own) == tasks and cut is None:
            self.source.check(self.splits, findings)
        elif own:
            self.source.check_first(self.splits, findings)


def _was_cut(partition: Partition, receipt: Receipt) -> bool:
    return any(isinstance(step, Take) and receipt.rows >= step.count for step in partition.steps)


def _keep(spool: Spool, tables: Iterator[pa.Table]) -> tuple[MapOutput, None]:
    return MapOutput(tuple(map(spool.keep, rows.to_runs(tables)))), None


def _reading(origin: Partition, handle: Any, count: int) -> Partition:
    """Return the partition of the first rows that a task has kept."""
    return Partition(
        _STAGE, origin.label, kept_rows, (handle,), (Take(count),), reduces=origin.reduces
    )


def _in_turn(
    job: str, partitions: Sequence[tuple[Partition, int]], count: int, *needs: Any
) -> Iterator[pa.Table]:
    """Run partitions, each with so many of the `needs`, until they have given `count` rows."""
    for partition, own in partitions:
        [first] = with_steps([partition], Take(count))
        task = Task(job, first, lambda tables: (list(tables), None), Inference())
        tables, receipt = task(*needs[:own])
        yield from tables
        needs, count = needs[own:], count - receipt.rows
        if not count:
            return
