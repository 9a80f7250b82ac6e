"""Hold runs between stages where no worker is there to spill them: in memory, then on disk."""

import tempfile
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask.config

from etl.errors import EtlError
from etl.ops.run import Run, Share

MEMORY_BYTES = 128 << 20
"""How much of a stage's output stays in memory."""


@dataclass(frozen=True)
class InMemory:
    """A run that is at hand."""

    run: Run
    nbytes: int

    def load(self) -> Run:
        return self.run


class _File:
    """A file without a name: it goes with its last run, or with the process however that ends."""

    def __init__(self) -> None:
        self._stream = tempfile.TemporaryFile(dir=_folder())  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._stream.raw.close)

    def append(self, run: Run) -> "OnDisk":
        data = run.encode()
        with self._lock:
            start = self._stream.seek(0, 2)
            self._stream.write(data)
            self._stream.flush()
        return OnDisk(self, start, len(data))

    def read(self, start: int, length: int) -> bytes:
        with self._lock:
            self._stream.seek(start)
            return self._stream.read(length)


@dataclass(frozen=True, slots=True)
class OnDisk:
    """A run that was spilled."""

    file: _File
    start: int
    nbytes: int

    def load(self) -> Run:
        return Run.decode(self.file.read(self.start, self.nbytes))


Kept = InMemory | OnDisk


def share_of(runs: Sequence[Kept]) -> Share:
    return Share(lambda: (run.load() for run in runs), sum(run.nbytes for run in runs))


class Spool:
    """Keeps a stage's runs. A copy in another process keeps all in memory, for Dask to manage."""

    def __init__(self, spills: bool = True) -> None:
        self._spills = spills
        self._held = 0
        self._file: weakref.ref[_File] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (False,)

    def keep(self, run: Run) -> Kept:
        return self.keep_together([run])[0]

    def keep_together(self, runs: Sequence[Run]) -> Sequence[Kept]:
        """Keep all in memory or none, because one slice of a table holds on to the whole."""
        sizes = [run.nbytes for run in runs]
        try:
            with self._lock:
                self._held += sum(sizes)
                if not self._spills or self._held <= MEMORY_BYTES:
                    return list(map(InMemory, runs, sizes))
                file = (self._file and self._file()) or _File()
                self._file = weakref.ref(file)
            return [file.append(run) for run in runs]
        except OSError as error:
            raise EtlError(
                f"The shuffle cannot spill to {_folder()}: {error.strerror}. "
                "Set DASK_TEMPORARY_DIRECTORY to a folder with more room."
            ) from None


def _folder() -> str:
    return str(dask.config.get("temporary-directory", None) or tempfile.gettempdir())
