"""From the map tasks of one or more inputs to reducers.

The graph has a task for each map, one that scatters each batch of neighbouring maps, one barrier,
and a task for each reducer, so it grows with their sum and not with their product.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import pyarrow as pa
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List
from dask.task_spec import Task as DaskTask

from etl.engine.run.connect import current_executor
from etl.engine.run.executor import reference
from etl.engine.run.heap import reusing_memory
from etl.engine.run.partition import Partition
from etl.engine.run.runner import Runner
from etl.engine.shuffle.side import MapOutput, Side, kept_runs, samples_of
from etl.engine.shuffle.spool import Kept, Spool, share_of
from etl.ops.partitioner import Partitioner, Place
from etl.ops.run import Run, Share

DIRECT_BYTES = 128 << 20
"""The most data that a cluster brings together on one worker, without P2P."""

BATCH_BYTES = 32 << 20
"""Smaller runs are joined before they are split, so that the shares are not tiny."""

_BATCH_TASKS = 256
_SHARE_BYTES = 256 << 10  # Where reducers are many, batches grow to keep each share near this.

Reduce = Callable[..., Iterable[pa.Table]]
"""Takes, for each side, a reducer's `Share`. Yields at least one table."""


def shuffle(
    runner: Runner, sides: Sequence[Side], partitioner: Partitioner, reduce: Reduce, label: str
) -> list[Partition]:
    """Return a partition for each reducer. Rows that are given one number meet there."""
    client = current_executor().client if runner.lazy else runner.client
    count, total = partitioner.count, sum(sum(side.sizes) for side in sides)
    handles = [handle for side in sides for handle in side.handles]
    peer_to_peer = client is not None and total > DIRECT_BYTES

    def reducer(number: int, read: Callable[..., Any], needs: Sequence[Any]) -> Partition:
        name = f"reducer {number + 1} of {count} in {label}"
        return Partition("reduce", name, read, tuple(needs), reduces=True)

    if count == 1 and total <= 2 * BATCH_BYTES and not peer_to_peer:
        maps = _spans(len(side.handles) for side in sides)
        return [reducer(0, partial(_reduce, reduce, _take_all, maps), handles)]

    token = uuid.uuid4().hex
    send: Callable[..., Any]
    receive: Callable[..., Share]
    make_barrier: Callable[..., DaskTask]
    if peer_to_peer:
        from etl.engine.shuffle import p2p  # It imports distributed, which takes long.

        send, receive = partial(p2p.send, token), partial(p2p.receive, token)
        workers = max(1, min(count, len(client.nthreads())))
        make_barrier = partial(p2p.barrier, token, count, Spool(total / workers))
    else:
        send, receive = partial(_keep_shares, Spool()), _take_share
        make_barrier = partial(DaskTask, f"barrier-{token}", _all_shares)

    # Few reducers would merge for long while other cores idle, so the scatters merge more first.
    batch_bytes = min(max(BATCH_BYTES, total / (4 * count), count * _SHARE_BYTES), 4 * BATCH_BYTES)
    scatters: list[DaskTask] = []
    batches = [list(_batches(side.sizes, batch_bytes)) for side in sides]
    fitted, fitting = _fitted(partitioner, sides, runner.lazy, token)
    for side, own in zip(sides, batches, strict=True):
        lean = replace(side, handles=[], sizes=[], samples_by_task=[])
        scatter = partial(_scatter, lean, batch_bytes, send)
        for i, batch in enumerate(own, len(scatters)):
            outputs = map(reference, side.handles[batch])
            # Idle workers steal no task of this name, which would have them fetch its runs.
            key = (f"split-shuffle-{token}", i)
            scatters.append(DaskTask(key, scatter, fitted, i, batch.start, *outputs))
    barrier = make_barrier(*(task.ref() for task in scatters))
    graph = HighLevelGraph.from_collections(
        str(barrier.key),
        {task.key: task for task in [*fitting, *scatters, barrier]},
        dependencies=handles if runner.lazy else (),
    )
    needs, spans = [Delayed(barrier.key, graph)], _spans(map(len, batches))
    return [
        reducer(number, partial(_reduce, reduce, partial(receive, number), spans), needs)
        for number in range(count)
    ]


def _fitted(
    partitioner: Partitioner, sides: Sequence[Side], lazy: bool, token: str
) -> tuple[Any, list[DaskTask]]:
    """Return the fitted partitioner, or if lazy what stands for it and the tasks that make it."""
    if not (lazy and partitioner.needs_samples):
        return partitioner.fitted([own for side in sides for own in side.samples_by_task]), []
    handles = [reference(handle) for side in sides for handle in side.handles]
    # A task for each map picks out its samples, or all the rows would be brought to one worker.
    picks = [DaskTask((f"sample-{token}", i), samples_of, each) for i, each in enumerate(handles)]
    fit = DaskTask(f"fit-{token}", partitioner.fitted, List(*(task.ref() for task in picks)))
    return fit.ref(), [*picks, fit]


def _spans(counts: Iterable[int]) -> list[slice]:
    """Say where the tasks of each side stand among those of all."""
    return [slice(start, stop) for start, stop in pairwise(accumulate(counts, initial=0))]


def _batches(sizes: Sequence[float], enough: float) -> Iterator[slice]:
    """Join neighbours until they are enough. One that is enough by itself stays alone."""
    start, total = 0, 0.0
    for end, (size, following) in enumerate(pairwise([*sizes, enough]), 1):
        total += size
        if max(total, following) >= enough or end - start == _BATCH_TASKS:
            yield slice(start, end)
            start, total = end, 0


def _scatter(
    side: Side,
    batch_bytes: float,
    send: Callable[[int, Iterator[list[Run]]], Any],
    partitioner: Partitioner,
    position: int,
    first_map: int,
    *results: tuple[MapOutput, Any],
) -> Any:
    def split(runs: list[Kept]) -> Iterator[list[Run]]:
        row = 0
        for batch in _batches([run.nbytes for run in runs], batch_bytes):
            joined = side.join(run.load() for run in runs[batch])
            place = Place(first_map, row)
            row += 0 if joined.table is None else len(joined.table)
            shares = partitioner.split(joined, side.keys_of, place)
            del joined  # Or it would stay in memory beside its shares, and then the next batch.
            yield shares
            del shares

    with reusing_memory():
        return send(position, split(kept_runs(results)))


def _reduce(
    reduce: Reduce, receive: Callable[..., Share], sides: Sequence[slice], *needs: Any
) -> Iterable[pa.Table]:
    return reduce(*(receive(side, *needs) for side in sides))


# Without P2P, a reducer is given what the maps or the scatters returned.

_Scattered = list[Sequence[Kept]]
"""For each run that a scatter split, the share of every reducer."""


def _take_all(maps: slice, *results: tuple[MapOutput, Any]) -> Share:
    return share_of(kept_runs(results[maps]))


def _keep_shares(spool: Spool, _: int, split_runs: Iterator[list[Run]]) -> _Scattered:
    return list(map(spool.keep_together, split_runs))


def _all_shares(*scattered: _Scattered) -> Sequence[_Scattered]:
    return scattered


def _take_share(reducer: int, scatters: slice, scattered: Sequence[_Scattered]) -> Share:
    return share_of([shares[reducer] for each in scattered[scatters] for shares in each])
