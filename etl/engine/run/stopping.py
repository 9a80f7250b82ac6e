"""Watch and stop the running tasks of a job. Dask can only drop those that have not started."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterator

from etl.attempt import Attempt
from etl.counters import MAP_INPUT_RECORDS
from etl.errors import EtlError

_PATIENCE = 5.0  # seconds to wait for a task that is busy inside a user's function

_changed = threading.Condition()
_stopped: set[str] = set()
_running: defaultdict[str, set[Attempt]] = defaultdict(set)


class StoppedError(EtlError):
    """The job that this task belongs to has failed or was interrupted."""


def check(job: str, wait: float = 0.0) -> None:
    """Raise if the job is stopped now, or within `wait` seconds."""
    if wait:
        with _changed:
            _changed.wait_for(lambda: job in _stopped, wait)
    if job in _stopped:
        raise StoppedError("The job was stopped.")


@contextlib.contextmanager
def running(job: str, attempt: Attempt) -> Iterator[None]:
    """Let `stop` find this attempt."""
    with _changed:
        check(job)
        _running[job].add(attempt)
    try:
        yield
    finally:
        with _changed:
            _running[job].remove(attempt)
            if not _running[job]:
                del _running[job]
            _changed.notify_all()


def rows_in_flight(job: str) -> int:
    """Count the rows that the job's running tasks in this process have read."""
    with _changed:
        return sum(attempt.counters[MAP_INPUT_RECORDS] for attempt in _running.get(job, ()))


def stop(job: str) -> None:
    """Interrupt the job's tasks in this process, and give them a moment to let go."""
    with _changed:
        _stopped.add(job)
        attempts = list(_running.get(job, ()))
        _changed.notify_all()
    for attempt in attempts:
        attempt.interrupt()
    with _changed:
        _changed.wait_for(lambda: job not in _running, _PATIENCE)
