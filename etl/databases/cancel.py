"""Wait for long statements in a way that Ctrl-C can end, which a driver's own wait is not."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

import sqlalchemy as sa

from etl.databases.dialect import Dialect

T = TypeVar("T")


def cancellable(dialect: Dialect, connection: sa.Connection, ask: Callable[[], T]) -> T:
    """Return `ask()`, and stop its statement on `connection` if this thread is interrupted."""
    answer: Future[T] = Future()  # Made first, as Ctrl-C may come while the thread starts.

    def work() -> None:
        if answer.set_running_or_notify_cancel():
            try:
                answer.set_result(ask())
            except BaseException as error:
                answer.set_exception(error)

    try:
        threading.Thread(target=work, name="etl-plan").start()
        with dialect.errors():
            return answer.result()
    finally:
        while not (answer.cancel() or answer.done()):
            with suppress(Exception):
                dialect.cancel(connection)
            wait([answer], timeout=0.1)
