"""Hold runs between stages: a stage's first in memory, and the others compressed on disk.

All stay in memory if they fit there with ease. A worker does the same. Dask could spill a task's
result only once the task had made all of it.
"""

import math
import pickle
import tempfile
import threading
import uuid
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.config
import pyarrow as pa

from etl.engine.run.caps import current_worker
from etl.engine.shuffle import memory
from etl.errors import EtlError
from etl.ops.run import Run, Share

MEMORY_BYTES = 128 << 20
"""How much of any stage's output stays in memory: on threads, or for each 4 GiB of a worker's."""

_lock = threading.Lock()
_spools: "weakref.WeakValueDictionary[str, Spool]" = weakref.WeakValueDictionary()


@dataclass(frozen=True, slots=True)
class InMemory:
    """A run that is at hand. It holds on to its spool, which counts the bytes."""

    spool: "Spool"
    run: Run
    nbytes: int

    def load(self) -> Run:
        return self.run

    def __sizeof__(self) -> int:
        return self.nbytes


class _File:
    """A file without a name: it goes with its last run, or with the process however that ends."""

    def __init__(self) -> None:
        self._stream = tempfile.TemporaryFile(dir=temporary_folder())  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._stream.raw.close)

    def append(self, data: pa.Buffer) -> int:
        with self._lock:
            start = self._stream.seek(0, 2)
            self._stream.write(data)
            self._stream.flush()
        return start

    def read(self, start: int, length: int) -> bytes:
        with self._lock:
            self._stream.seek(start)
            return self._stream.read(length)


@dataclass(frozen=True, slots=True)
class OnDisk:
    """A run that was spilled. `nbytes` is its size once loaded."""

    spool: "Spool"
    file: _File
    start: int
    length: int
    nbytes: int

    def load(self) -> Run:
        return Run.decode(self.file.read(self.start, self.length))

    def __sizeof__(self) -> int:
        """Weigh enough for Dask to run a task where its runs are, too little to be spilled."""
        return self.nbytes // 1000

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """Go to the disk of another process. A buffer spares the copy that a pickle would be."""
        data = self.file.read(self.start, self.length)
        return self.spool.spill, (pickle.PickleBuffer(data) if protocol >= 5 else data, self.nbytes)


Kept = InMemory | OnDisk


def share_of(runs: Sequence[Kept]) -> Share:
    return Share(lambda: (run.load() for run in runs), sum(run.nbytes for run in runs))


class Spool:
    """Keeps a stage's runs. All its copies in another process are one spool there.

    `expected` is about how many bytes the runs will take, where that is known.
    """

    def __init__(self, expected: float = math.inf) -> None:
        self._token, self._memory = uuid.uuid4().hex, MEMORY_BYTES
        self._free_needed = expected / memory.SHARE if memory.SHARE else math.inf
        self._held = 0
        self._file: weakref.ref[_File] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _copy_of, (self._token, self._memory, self._free_needed)

    def keep(self, run: Run) -> Kept:
        return self.keep_together([run])[0]

    def keep_together(self, runs: Sequence[Run]) -> Sequence[Kept]:
        """Keep all in memory or none, because one slice of a table holds on to the whole."""
        sizes = [run.nbytes for run in runs]
        fits = all(run.is_held for run in runs) or self._admits(sum(sizes))
        return [
            InMemory(self, replace(run, is_held=True), size)
            if fits
            else self.spill(run.encode(), size)
            for run, size in zip(runs, sizes, strict=True)
        ]

    def _admits(self, nbytes: int) -> bool:
        """Count some bytes, and tell whether they may stay in memory.

        Free memory is measured each time, as other jobs take some too, and a plan may be far out.
        """
        limit = memory.worker_limit()
        with self._lock:
            self._held = held = self._held + nbytes
        if held <= self._memory * (limit / (4 << 30) if limit else 1):
            return True
        if self._free_needed < math.inf:
            needed = max(self._free_needed, held / memory.SHARE)
            if needed > held + memory.free_bytes():
                self._free_needed = math.inf
        return self._free_needed < math.inf

    def spill(self, encoded: pa.Buffer, nbytes: int) -> OnDisk:
        try:
            with self._lock:
                file = (self._file and self._file()) or _File()
                self._file = weakref.ref(file)
            return OnDisk(self, file, file.append(encoded), memoryview(encoded).nbytes, nbytes)
        except OSError as error:
            raise EtlError(
                f"The shuffle cannot spill to {temporary_folder()}: {error.strerror}. "
                "Set DASK_TEMPORARY_DIRECTORY to a folder with more room."
            ) from None


def _copy_of(token: str, allowance: int, free_needed: float) -> Spool:
    with _lock:
        if (spool := _spools.get(token)) is None:
            _spools[token] = spool = Spool()
            spool._token, spool._memory, spool._free_needed = token, allowance, free_needed
    return spool


def temporary_folder() -> str:
    if worker := current_worker():
        return str(worker.local_directory)
    return str(dask.config.get("temporary-directory", None) or tempfile.gettempdir())
