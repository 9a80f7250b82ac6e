"""Carry runs by Dask's P2P shuffle, which sends them, and starts again if a worker is lost.

Its dataframe flavour would load a reducer's whole share into pandas. This one, like that for
arrays, only says how to cut and read its own kind of data. Dask has no public way to add a flavour,
so this is the one module that uses its private classes, and pyproject.toml caps its version.
"""

import contextvars
import itertools
import os
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from dask.task_spec import TaskRef
from distributed import Worker
from distributed.shuffle._core import (
    P2PBarrierTask,
    ShuffleId,
    ShuffleRun,
    ShuffleSpec,
    barrier_key,
    get_worker_plugin,
    handle_transfer_errors,
    handle_unpack_errors,
    p2p_barrier,
)
from distributed.shuffle._limiter import ResourceLimiter
from distributed.shuffle._worker_plugin import ShuffleWorkerPlugin
from distributed.worker import _worker_cvar

from etl.engine.shuffle.spool import Kept, OnDisk, Spool, share_of
from etl.ops.run import Run, Share
from etl.values.arrays import Vector

_BUFFER_BYTES = 16 << 20  # Dask lets 1 GiB wait to be sent, however little memory a worker has.
_MESSAGES_PER_SCATTER = 1 << 24

MESSAGE_BYTES = 4 << 20

_Message = list[tuple[int, Run]]
"""Runs, each with the number of its reducer."""


def barrier(token: str, count: int, spool: Spool, *scatters: TaskRef) -> P2PBarrierTask:
    """Return the task that waits until every share has reached its reducer's worker."""
    name = ShuffleId(token)
    spec = _Spec(name, disk=False, count=count, spool=spool)
    return P2PBarrierTask(barrier_key(name), p2p_barrier, name, *scatters, spec=spec)


def send(token: str, position: int, split_runs: Iterator[list[Run]]) -> int:
    """Send each share to its reducer's worker. Return which try of the shuffle took them."""
    name = ShuffleId(token)
    with handle_transfer_errors(name):
        shuffle = get_worker_plugin().get_or_create_shuffle(name)
    places = itertools.count(position * _MESSAGES_PER_SCATTER)
    for shares in split_runs:
        for message in _messages(shares):
            with handle_transfer_errors(name):
                shuffle.add_partition(message, next(places))
        del shares, message  # Or they would stay in memory while the next are made.
    return shuffle.run_id


def _messages(shares: Sequence[Run]) -> Iterator[_Message]:
    """Send a little at a time. Dask copies a message often, and holds on to the last ten."""
    message: _Message = []
    size = 0
    for reducer, share in enumerate(shares):
        for piece in share.pieces(MESSAGE_BYTES):
            message.append((reducer, piece))
            if (size := size + piece.nbytes) >= MESSAGE_BYTES:
                yield message
                message, size = [], 0
    if message:
        yield message


def receive(token: str, reducer: int, scatters: slice, run_id: int) -> Share:
    """Find a reducer's runs from some scatters."""
    name = ShuffleId(token)
    with handle_unpack_errors(name):
        arrived = get_worker_plugin().get_output_partition(name, run_id, reducer)
    wanted = range(scatters.start * _MESSAGES_PER_SCATTER, scatters.stop * _MESSAGES_PER_SCATTER)
    return share_of([kept for place, kept in sorted(arrived, key=itemgetter(0)) if place in wanted])


class _Shuffle(ShuffleRun[int, Any]):
    """One worker's side of one try. What arrives waits in a spool, and not in Dask's files."""

    def __init__(
        self, worker: Worker, worker_for: dict[int, str], spool: Spool, **plumbing: Any
    ) -> None:
        super().__init__(**plumbing)
        self._worker_for, self._spool = worker_for, spool
        # A spool asks for its worker's folder and limit, which Dask tells only to tasks.
        self._as_in_task = contextvars.Context()
        self._as_in_task.run(_worker_cvar.set, worker)
        self._arrived: defaultdict[int, list[tuple[int, Kept]]] = defaultdict(list)
        self._is_spilling = False

    def _get_assigned_worker(self, i: int) -> str:
        return self._worker_for[i]

    def _shard_partition(self, data: _Message, partition_id: int) -> dict[str, tuple[int, Any]]:
        by_worker = defaultdict(list)
        for reducer, share in data:
            worker = self._worker_for[reducer]
            # Any other slice is copied, or it would hold on to the shares of all other workers.
            stays = share.is_held and worker == self.local_address
            # Dask knows the size of an array, and sends it without a copy.
            rows = share if stays else np.frombuffer(share.encode(), np.uint8)
            by_worker[worker].append((reducer, share.nbytes, rows))
        return {worker: (partition_id, records) for worker, records in by_worker.items()}

    async def _write_to_comm(self, data: dict[str, tuple[int, Any]]) -> None:
        """Dask would send this worker's own shares through a socket too."""
        if own := data.pop(self.local_address, None):
            await self._receive([own])
        await super()._write_to_comm(data)

    async def _receive(self, data: list[tuple[int, Any]]) -> None:
        self.raise_if_closed()
        # A message may be sent again, and a task may run twice.
        news = {place: records for place, records in data if place not in self.received}
        self.received.update(news)
        try:
            for place, records in news.items():
                for reducer, nbytes, rows in records:
                    kept = self._as_in_task.run(self._keep, rows, nbytes)
                    self._arrived[reducer].append((place, kept))
        except Exception as error:
            self.fail(error)
            raise

    def _keep(self, rows: Run | Vector, nbytes: int) -> Kept:
        if isinstance(rows, Run):
            return self._spool.keep(rows)
        if self._is_spilling:
            return self._spool.spill(pa.py_buffer(rows), nbytes)
        kept = self._spool.keep(Run.decode(_aligned(rows)))
        self._is_spilling = isinstance(kept, OnDisk)
        return kept

    def _get_output_partition(self, partition_id: int, key: Any, **kwargs: Any) -> Any:
        if self._exception:  # A share was marked as received, and then lost.
            raise self._exception
        arrived = self._arrived[partition_id]
        self.raise_if_closed()  # Closing drops the shares, which must not pass for having none.
        return arrived

    async def close(self) -> None:
        await super().close()
        self._arrived = defaultdict(list)

    def read(self, path: Path) -> tuple[Any, int]:
        raise NotImplementedError("Nothing is written to Dask's buffer.")

    def deserialize(self, buffer: Any) -> Any:
        raise NotImplementedError("Nothing is written to Dask's buffer.")


def _aligned(encoded: Vector) -> pa.Buffer:
    """Copy a run out of its message, where it may begin at any byte."""
    if isinstance(encoded.base, pa.Buffer):  # It has not travelled.
        return encoded.base
    buffer = pa.allocate_buffer(len(encoded))
    np.frombuffer(buffer, np.uint8)[:] = encoded
    return buffer


@dataclass(frozen=True)
class _Spec(ShuffleSpec[int]):
    count: int
    spool: Spool

    @property
    def output_partitions(self) -> Generator[int]:
        yield from range(self.count)

    def pick_worker(self, partition: int, workers: Sequence[str]) -> str:
        return workers[partition % len(workers)]

    def create_run_on_worker(
        self,
        run_id: int,
        span_id: str | None,
        worker_for: dict[int, str],
        plugin: ShuffleWorkerPlugin,
    ) -> _Shuffle:
        worker = plugin.worker
        return _Shuffle(
            worker,
            worker_for,
            self.spool,
            id=self.id,
            run_id=run_id,
            span_id=span_id,
            local_address=worker.address,
            directory=os.path.join(worker.local_directory, f"shuffle-{self.id}-{run_id}"),
            executor=plugin._executor,
            rpc=worker.rpc,
            digest_metric=worker.digest_metric,
            scheduler=worker.scheduler,
            memory_limiter_disk=ResourceLimiter(_BUFFER_BYTES),
            memory_limiter_comms=ResourceLimiter(_BUFFER_BYTES),
            disk=self.disk,
            loop=worker.loop,
        )
