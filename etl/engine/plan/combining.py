"""Give the map tasks of an aggregation several splits each.

Every task puts out each key that it has met, so fewer tasks leave less to shuffle and to merge.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, groupby

import dask.config
import dask.system
import pyarrow as pa

from etl.engine.plan.query import Query
from etl.engine.plan.scan import Scan
from etl.engine.run.partition import Partition
from etl.engine.run.runner import Runner
from etl.ops.steps.chain import function_steps

TASK_BYTES = 512 << 20
"""About the most that a task is given to read."""

SMALL_SPLIT_BYTES = 16 << 20
"""Splits that are no larger were asked for, and stay tasks of their own."""


def combining_partitions(query: Query, runner: Runner) -> list[Partition]:
    """Return a query's partitions, with neighbours joined where they are ranges of files.

    A user's function may be slow, and then small tasks spread better and lose less when they fail.
    A filter may rule out whole splits, which would leave the work to a few tasks.
    """
    partitions, scan = query.partitions(runner), query.node
    weights = [each.weight for each in partitions]
    if (
        runner.lazy
        or not isinstance(scan, Scan)
        or scan.offered is not None
        or function_steps(query.steps)
        or max(weights) <= SMALL_SPLIT_BYTES
        or not all(hasattr(split, "length") for split in scan.splits)
        or (runner.client and any(each.hosts for each in partitions))
    ):
        return partitions
    threads, total = _threads(runner), sum(weights)
    count = threads * math.ceil(total / TASK_BYTES / threads)
    middles = (end - weight / 2 for end, weight in zip(accumulate(weights), weights, strict=True))
    tasks = groupby(zip(middles, partitions, strict=True), lambda pair: pair[0] * count // total)
    return [_joined([each for _, each in own]) for _, own in tasks]


def _threads(runner: Runner) -> int:
    if runner.client:
        return max(1, sum(runner.client.nthreads().values()))
    return int(dask.config.get("num_workers", None) or dask.system.CPU_COUNT)


def _joined(partitions: Sequence[Partition]) -> Partition:
    first, last = partitions[0], partitions[-1]
    if first is last:
        return first
    return replace(
        first,
        label=f"{first.label}, and on to {last.label}",
        read=partial(_read_each, [each.read for each in partitions]),
        weight=sum(each.weight for each in partitions),
    )


def _read_each(reads: Sequence[Callable[[], Iterable[pa.Table]]]) -> Iterator[pa.Table]:
    for read in reads:
        yield from read()
