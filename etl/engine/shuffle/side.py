"""One input of a shuffle: its map tasks turn rows into runs, which stay where they were made."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from etl.engine.run.partition import Partition, Receipt
from etl.engine.run.runner import Runner
from etl.engine.shuffle.spool import Kept, Spool
from etl.ops import rows
from etl.ops.partitioner import KeysOf
from etl.ops.run import Run

ToRuns = Callable[[Iterator[pa.Table]], Iterable[Run]]
Sample = Callable[[Run], Any]

_UNKNOWN_BYTES = 4 << 20
_EXPANSION = 1.5  # from a plan's bytes to those in memory, on the low side


@dataclass(frozen=True)
class MapOutput:
    """The runs of one map task."""

    runs: tuple[Kept, ...]

    def __sizeof__(self) -> int:
        """Tell a worker how much there is to spill."""
        return sum(run.__sizeof__() for run in self.runs)


@dataclass(frozen=True)
class Side:
    """An input whose map tasks have run, unless the runner is lazy.

    Attributes
    ----------
    handles, sizes
        For each map task, what stands for its `MapOutput` in a graph, and the bytes of that.
    samples_by_task
        What each map task noted of its runs. There is nothing if lazy.
    join
        Makes one run of several neighbours.
    """

    handles: list[Any]
    sizes: list[float]
    samples_by_task: list[Any]
    join: Callable[[Iterable[Run]], Run]
    keys_of: KeysOf

    @property
    def samples(self) -> list[Any]:
        """What was noted of each run, from which to choose a partitioner."""
        return [each for own in self.samples_by_task for each in own]


def map_side(
    runner: Runner,
    partitions: Sequence[Partition],
    *,
    keys_of: KeysOf,
    to_runs: ToRuns = rows.to_runs,
    sample: Sample | None = None,
    join: Callable[[Iterable[Run]], Run] = rows.join_runs,
    planned_bytes: float = math.inf,
) -> Side:
    """Run an input's map tasks. `to_runs` must give at least one run, if only for its schema.

    Given the input's `planned_bytes`, the runs stay in memory if there is ample room for them.
    """
    spool = Spool(planned_bytes * _EXPANSION)
    handles, receipts = runner.keep("combine", partitions, partial(_map, to_runs, sample, spool))
    sizes = [receipt.value[0] for receipt in receipts]
    if runner.lazy:
        sizes = [each.weight / 4 or _UNKNOWN_BYTES for each in partitions]
    samples = [receipt.value[1] for receipt in receipts]
    return Side(handles, sizes, samples, join, keys_of)


def _map(
    to_runs: ToRuns, sample: Sample | None, spool: Spool, tables: Iterator[pa.Table]
) -> tuple[MapOutput, tuple[int, list[Any]]]:
    runs, samples = [], []
    for run in to_runs(tables):
        samples += [sample(run)] if sample else []
        runs.append(spool.keep(run))
    return MapOutput(tuple(runs)), (sum(run.nbytes for run in runs), samples)


def kept_runs(results: Iterable[tuple[MapOutput, Any]]) -> list[Kept]:
    return [run for output, _ in results for run in output.runs]


def kept_rows(*results: tuple[MapOutput, Any]) -> Iterator[pa.Table]:
    """Read again the whole rows that some map tasks have kept."""
    return (rows.restored(run.load()) for run in kept_runs(results))


def samples_of(result: tuple[MapOutput, Receipt]) -> list[Any]:
    """Return what one map task noted of its runs, in a graph that was built before it ran."""
    samples: list[Any] = result[1].value[1]
    return samples
