"""Hold a task back while too many others read the same database, or read it too fast."""

import sys
import threading
import weakref
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from etl import pacing
from etl.engine.run.partition import Cap

_lock = threading.Lock()
_semaphores: weakref.WeakValueDictionary[Cap, threading.Semaphore] = weakref.WeakValueDictionary()


def current_worker() -> Any:
    """Return the cluster worker that runs this task, or None on plain threads."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].get_worker()
    except ValueError:
        return None


def place_under(cap: Cap | None) -> AbstractContextManager[Any]:
    """Return a context that waits for a place under the cap, across the cluster if on one."""
    if cap is None:
        return nullcontext()
    if current_worker():
        from distributed import Semaphore

        shared: AbstractContextManager[Any] = Semaphore(max_leases=cap.size, name=cap.name)
        return shared
    with _lock:
        return _semaphores.setdefault(cap, threading.Semaphore(cap.size))


def reserve_for_task(name: str, seconds: float) -> float:
    """Book time under a rate limit: with the scheduler on a cluster, and else in this process."""
    if worker := current_worker():
        return float(worker.client.run_on_scheduler(pacing.reserve, name, seconds))
    return pacing.reserve(name, seconds)
