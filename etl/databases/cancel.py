"""Wait for long statements in a way that Ctrl-C can end, which a driver's own wait is not."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

import sqlalchemy as sa

from etl import attempt
from etl.attempt import Attempt
from etl.databases.database import Database

S = TypeVar("S")
T = TypeVar("T")


def cancellable(database: Database, connection: sa.Connection, ask: Callable[[], T]) -> T:
    """Return `ask()`, and stop its statement on `connection` if this thread is interrupted."""

    def call(link: sa.Connection) -> T:
        with database.interruptible(link):
            return ask()

    with database.errors():
        return in_threads(call, [connection])[0]


def in_threads(function: Callable[[S], T], items: Sequence[S], threads: int = 1) -> list[T]:
    """Call a function on each item, and stop its statements if this thread is interrupted."""
    outer = attempt.current()
    if len(items) == 1 and threading.current_thread() is not threading.main_thread():
        # No signal comes to this thread, and whoever runs it can reach its statements.
        with Attempt(interrupts=outer.interrupts, reserve=outer.reserve).active():
            return [function(items[0])]
    shared = Attempt(reserve=outer.reserve)
    # They are made first, as Ctrl-C may come while a thread starts.
    answers: list[Future[T]] = [Future() for _ in items]

    def work(answer: Future[T], item: S) -> None:
        if answer.set_running_or_notify_cancel():
            try:
                with shared.active():
                    answer.set_result(function(item))
            except BaseException as error:
                answer.set_exception(error)

    with attempt.interruptible(shared.interrupt), ThreadPoolExecutor(threads, "etl-plan") as pool:
        try:
            for pair in zip(answers, items, strict=True):
                pool.submit(work, *pair)
            return [each.result() for each in answers]
        finally:
            while running := [each for each in answers if not (each.cancel() or each.done())]:
                shared.interrupt()
                wait(running, timeout=0.1)
