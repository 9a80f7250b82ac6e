"""From map tasks to reducers: combine, deal the runs out by key, and reduce.

The graph has a task for each map, one for each batch of neighbouring maps, one barrier, and a task
for each reducer, so it grows with their sum and not with their product.
"""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, TaskRef
from dask.task_spec import Task as Node

from etl.engine.run.connect import current_executor
from etl.engine.run.heap import reusing_memory
from etl.engine.run.part import Part
from etl.engine.run.runner import Runner
from etl.engine.shuffle.spool import Kept, Spool
from etl.ops.aggregate import Grouping, Run
from etl.ops.aggregate.hashing import estimate
from etl.values.arrays import Vector

REDUCER_BYTES = 48 << 20
"""By default, there is a reducer for each so many bytes of combined data."""

DIRECT_BYTES = 128 << 20
"""The most combined data that a cluster brings together on one worker, without P2P."""

BATCH_BYTES = 32 << 20
"""Smaller runs are joined before they are dealt out, so that the shares are not tiny."""

_BATCH_TASKS = 256
_REPEATED_BYTES = 1 << 30  # for a reducer whose keys recur so often that it only holds a few


@dataclass(frozen=True)
class Output:
    """The runs of one map task."""

    runs: tuple[Kept, ...]

    def __sizeof__(self) -> int:
        """Tell a worker how much there is to spill."""
        return sum(run.nbytes for run in self.runs)


@dataclass(frozen=True)
class Summary:
    """What the client learns of a map task's runs."""

    nbytes: int
    rows: int
    sketches: tuple[Vector, ...]


def exchange(grouping: Grouping, parts: Sequence[Part], runner: Runner) -> list[Part]:
    """Run the map parts, unless the runner is lazy, and return the reducers' parts."""
    client = current_executor().client if runner.lazy else runner.client
    handles, receipts = runner.keep("combine", parts, partial(_combine, grouping, Spool()))
    sizes = [each.value.nbytes for each in receipts] or list(map(_guess_size, parts))
    count = grouping.partitions or _reducer_count(sum(sizes), [each.value for each in receipts])
    peer_to_peer = client is not None and sum(sizes) > DIRECT_BYTES

    def reducer(number: int, runs: Callable[..., Iterable[Run]], needs: Sequence[Any]) -> Part:
        label = f"reducer {number + 1} of {count} in {grouping.describe()}"
        return Part("reduce", label, partial(_reduce, grouping, runs), tuple(needs))

    # Few reducers would merge for long while other cores idle, so the scatters merge more first.
    batch_bytes = min(max(BATCH_BYTES, sum(sizes) / (4 * count)), 4 * BATCH_BYTES)
    if count == 1 and sum(sizes) <= 2 * BATCH_BYTES and not peer_to_peer:
        return [reducer(0, _runs, handles)]

    token = uuid.uuid4().hex
    deal = partial(_deal, grouping, count, batch_bytes)
    send: Callable[..., Any]
    receive: Callable[..., Iterator[Run]]
    make_barrier: Callable[..., Node]
    if peer_to_peer:
        from etl.engine.shuffle import p2p as exchange_p2p  # imports distributed

        send, receive = partial(exchange_p2p.send, token), partial(exchange_p2p.receive, token)
        make_barrier = partial(exchange_p2p.barrier, token, count)
    else:
        send, receive = partial(_keep_shares, Spool()), _take_share
        make_barrier = partial(Node, f"barrier-{token}", _all_shares)
    scatters = [
        Node((f"scatter-{token}", i), _scatter, deal, send, i, *map(_reference, handles[batch]))
        for i, batch in enumerate(_batches(sizes, batch_bytes))
    ]
    barrier = make_barrier(*(node.ref() for node in scatters))
    graph = HighLevelGraph.from_collections(
        str(barrier.key),
        {node.key: node for node in [*scatters, barrier]},
        dependencies=handles if runner.lazy else (),
    )
    needs = [Delayed(barrier.key, graph)]
    return [reducer(number, partial(receive, number), needs) for number in range(count)]


def _reducer_count(nbytes: float, summaries: Sequence[Summary]) -> int:
    share = REDUCER_BYTES
    if sketches := [sketch for each in summaries for sketch in each.sketches]:
        merged = nbytes * estimate(sketches) / sum(each.rows for each in summaries)
        share = _REPEATED_BYTES if merged <= REDUCER_BYTES else share
    return max(1, math.ceil(nbytes / share))


def _guess_size(part: Part) -> float:
    """Stand in for the bytes of a map's combined output, in a graph that has not run."""
    return part.weight / 4 or 4 << 20


def _batches(sizes: Sequence[float], enough: float) -> Iterator[slice]:
    start, total = 0, 0.0
    for end, size in enumerate(sizes, 1):
        total += size
        if total >= enough or end - start == _BATCH_TASKS or end == len(sizes):
            yield slice(start, end)
            start, total = end, 0


def _reference(handle: Any) -> Any:
    """Name a map's result in a graph. A future is such a name already."""
    if isinstance(handle, Delayed):
        return TaskRef(handle.key)
    return handle if isinstance(handle, TaskRef) else DataNode(None, handle)


def _combine(
    grouping: Grouping, spool: Spool, tables: Iterator[pa.Table]
) -> tuple[Output, Summary]:
    runs, sketches, rows = [], [], 0
    for run in grouping.combine(tables):
        if not grouping.partitions and (sketch := grouping.sketch(run)) is not None:
            sketches.append(sketch)
        rows += len(run.table or ())
        runs.append(spool.keep(run))
    return Output(tuple(runs)), Summary(sum(run.nbytes for run in runs), rows, tuple(sketches))


def _kept(results: Iterable[tuple[Output, Any]]) -> list[Kept]:
    return [run for output, _ in results for run in output.runs]


def _runs(*results: tuple[Output, Any]) -> Iterator[Run]:
    return (run.load() for run in _kept(results))


def _deal(
    grouping: Grouping, count: int, batch_bytes: float, runs: Sequence[Kept]
) -> Iterator[list[Run]]:
    for batch in _batches([run.nbytes for run in runs], batch_bytes):
        yield grouping.scatter(grouping.join(run.load() for run in runs[batch]), count)


def _scatter(
    deal: Callable[[Sequence[Kept]], Iterator[list[Run]]],
    send: Callable[[int, Iterator[list[Run]]], Any],
    position: int,
    *results: tuple[Output, Any],
) -> Any:
    with reusing_memory():
        return send(position, deal(_kept(results)))


def _keep_shares(spool: Spool, _: int, deals: Iterator[list[Run]]) -> list[Sequence[Kept]]:
    return [spool.keep_together(shares) for shares in deals]


def _all_shares(*scattered: list[Sequence[Kept]]) -> list[Sequence[Kept]]:
    return [shares for deals in scattered for shares in deals]


def _take_share(number: int, deals: list[Sequence[Kept]]) -> Iterator[Run]:
    return (shares[number].load() for shares in deals)


def _reduce(
    grouping: Grouping, runs: Callable[..., Iterable[Run]], *needs: Any
) -> Iterator[pa.Table]:
    return grouping.reduce(runs(*needs))
