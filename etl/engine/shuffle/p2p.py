"""Carry runs by Dask's P2P shuffle, which sends, spills, and starts again if a worker is lost.

Its dataframe flavour would load a reducer's whole share into pandas. This one, like that for
arrays, only says how to cut and read its own kind of data. Dask has no public way to add a flavour,
so this is the one module that uses its private classes, and pyproject.toml caps its version.
"""

import itertools
import os
import struct
import weakref
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dask.task_spec import TaskRef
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

from etl.ops.run import Run, Share

# Before each share on disk: its place in source order, its length there, and its size once loaded.
_HEADER = struct.Struct("<qqq")
_BUFFER_BYTES = 16 << 20  # Dask lets 1 GiB wait for the disk, however little memory a worker has.
_MESSAGES_PER_SCATTER = 1 << 24

MESSAGE_BYTES = 4 << 20

_Message = list[tuple[int, Run]]
"""Runs, each with the number of its reducer."""


def barrier(token: str, count: int, *scatters: TaskRef) -> P2PBarrierTask:
    """Return the task that waits until every share has reached its reducer's worker."""
    name = ShuffleId(token)
    spec = _Spec(name, disk=True, count=count)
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
        (stream,) = get_worker_plugin().get_output_partition(name, run_id, reducer)
    places, total = [], 0
    while header := stream.read(_HEADER.size):
        place, length, nbytes = _HEADER.unpack(header)
        if scatters.start <= place // _MESSAGES_PER_SCATTER < scatters.stop:
            places.append((place, stream.tell(), length))
            total += nbytes
        stream.seek(length, os.SEEK_CUR)

    def load() -> Iterator[Run]:
        for _, start, length in sorted(places):
            stream.seek(start)
            yield Run.decode(stream.read(length))

    weakref.finalize(load, stream.close)
    return Share(load, total)


class _Shuffle(ShuffleRun[int, Any]):
    """One worker's side of one try."""

    def __init__(self, worker_for: dict[int, str], **plumbing: Any) -> None:
        super().__init__(**plumbing)
        self._worker_for = worker_for

    def _get_assigned_worker(self, i: int) -> str:
        return self._worker_for[i]

    def _shard_partition(self, data: _Message, partition_id: int) -> dict[str, tuple[int, Any]]:
        by_worker = defaultdict(list)
        for reducer, share in data:
            encoded = share.encode()
            record = b"".join([_HEADER.pack(partition_id, len(encoded), share.nbytes), encoded])
            by_worker[self._worker_for[reducer]].append((reducer, record))
        return {worker: (partition_id, records) for worker, records in by_worker.items()}

    async def _receive(self, data: list[tuple[int, Any]]) -> None:
        self.raise_if_closed()
        # A message may be sent again, and a task may run twice.
        news = {place: records for place, records in data if place not in self.received}
        self.received.update(news)
        try:
            for records in news.values():
                by_reducer = defaultdict(list)
                for reducer, record in records:
                    by_reducer[reducer,].append(record)
                await self._write_to_disk({key: b"".join(own) for key, own in by_reducer.items()})
        except Exception as error:
            self.fail(error)
            raise

    def _get_output_partition(self, partition_id: int, key: Any, **kwargs: Any) -> Any:
        return self._read_from_disk((partition_id,))

    def read(self, path: Path) -> tuple[Any, int]:
        return [path.open("rb")], path.stat().st_size

    def deserialize(self, buffer: Any) -> Any:
        raise NotImplementedError("Only a shuffle without a disk calls this.")


@dataclass(frozen=True)
class _Spec(ShuffleSpec[int]):
    count: int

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
            worker_for,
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
