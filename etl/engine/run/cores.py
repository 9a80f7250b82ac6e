"""Tell a task how many cores it may use: its own, and its share of those that have no task."""

import math
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakSet

import dask.config
from dask.system import CPU_COUNT

from etl.attempt import Attempt
from etl.engine.run.caps import current_worker

_FIRST_PAUSE = 0.025  # seconds; a shorter task never asks
_LONGEST_PAUSE = 2.0

_reading: WeakSet[Attempt] = WeakSet()


def take_core(attempt: Attempt) -> None:
    """Count an attempt as busy until it ends."""
    _reading.add(attempt)
    attempt.cleanups.callback(_reading.discard, attempt)


def lend_idle_cores(attempt: Attempt) -> None:
    """Let an attempt spread its work, whenever Dask has fewer tasks than threads."""
    if worker := current_worker():
        attempt.share_of_cores = _Share(partial(_share_on_cluster, worker))
        # One who starts a worker with one thread may count on that, or on `get_worker`.
        attempt.spreads_functions = False
    elif dask.config.get("scheduler", None) not in ("sync", "synchronous", "single-threaded"):
        attempt.share_of_cores = _Share(_share_on_threads)


class _Share:
    """Believes only what two answers in a row say, and asks ever less often while they agree.

    One answer may fall between the end of a task and the start of the next.
    """

    def __init__(self, ask: Callable[[], int]) -> None:
        self._ask, self._lock = ask, threading.Lock()
        self._answers = (1, 1)
        self._began = time.monotonic()
        self._due = self._began + _FIRST_PAUSE

    def __call__(self) -> int:
        with self._lock:
            if (now := time.monotonic()) >= self._due:
                self._answers = (self._answers[1], self._ask())
                pause = (now - self._began) / 4 if len(set(self._answers)) == 1 else 0
                self._due = now + min(max(pause, _FIRST_PAUSE), _LONGEST_PAUSE)
            return min(self._answers)


def _share_on_threads() -> int:
    return _share(dask.config.get("num_workers", None) or CPU_COUNT, len(_reading))


def _share_on_cluster(worker: Any) -> int:
    try:
        threads, tasks = worker.client.run_on_scheduler(_load_beside, worker.address)
    except Exception:  # The task can finish without an answer, as when its client has closed.
        return 1
    return _share(min(threads, CPU_COUNT), tasks)


def _share(threads: int, tasks: int) -> int:
    return math.ceil(threads / max(tasks, 1))


def _load_beside(address: str, dask_scheduler: Any) -> tuple[int, int]:
    """Count the threads and the tasks of the workers on one worker's machine."""
    workers = dask_scheduler.workers
    own = workers.get(address)
    beside = (
        [workers[each] for each in dask_scheduler.host_info[own.host]["addresses"]] if own else []
    )
    return sum(each.nthreads for each in beside), sum(len(each.processing) for each in beside)
