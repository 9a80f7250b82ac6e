"""Threads for calls that cannot be interrupted, and that must not hold up the exit for long.

They are used again. Starting one costs about as much as a call, and on Python 3.11 a thread
that starts or ends just as Dask's profiler looks can deadlock its worker.
"""

import atexit
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any, TypeVar

from etl.storage.hdfs.faults import PanicError

T = TypeVar("T")

EXIT_SECONDS = 1.0

_Inbox = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]
_idle: list[_Inbox] = []
_running: set[Future[Any]] = set()


def in_background(action: Callable[[], T]) -> Future[T]:
    """Start a call at once. Those of a `ThreadPoolExecutor` would be waited for without end."""
    future: Future[T] = Future()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name=__name__, daemon=True).start()
    _running.add(future)
    inbox.put((action, future))
    return future


def _serve(inbox: _Inbox) -> None:
    while True:
        _call(*inbox.get())
        _idle.append(inbox)


def _call(action: Callable[[], T], future: Future[T]) -> None:
    try:
        future.set_result(action())
    except Exception as error:
        future.set_exception(error)
    except BaseException as panic:
        future.set_exception(PanicError(str(panic)))
    finally:
        _running.discard(future)


@atexit.register
def _wait_for_calls() -> None:
    """A call that returns from Rust while Python is shutting down would abort the process."""
    wait(list(_running), EXIT_SECONDS)


def _after_fork() -> None:
    _idle.clear()
    _running.clear()


os.register_at_fork(after_in_child=_after_fork)
