"""Spread one task's work over idle cores, with the outcome that a single thread would give.

Values, counters, findings, rejects and errors all reach the task's thread in their order. While
the attempt has no core to spare, the work is done in place and no thread is started.
"""

import contextvars
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from queue import Empty, Queue
from typing import Any, TypeVar

from etl.attempt import Attempt, Rejected, current

T = TypeVar("T")
R = TypeVar("R")

_END: Any = object()


def ahead(values: Generator[T, None, None], most: int) -> Generator[T, None, None]:
    """Run a generator on another thread, at most so many values before their use."""
    attempt = current()
    with closing(values):
        for value in values:
            yield value
            del value  # It must not stay while the next is made.
            if attempt.cores() > 1:
                yield from _in_lanes(lambda _: values, iter([None]), lambda: 1, most)


def spread(work: Callable[[T], Iterable[R]], items: Iterable[T]) -> Generator[R, None, None]:
    """Yield what `work` yields for each item, working on as many items as there are cores."""
    attempt, rest = current(), iter(items)
    for item in rest:
        values = work(item)
        del item
        yield from values
        del values
        if attempt.cores() > 1:
            yield from _in_lanes(work, rest, attempt.cores, 2)


def _in_lanes(
    work: Callable[[T], Iterable[R]], items: Iterator[T], width: Callable[[], int], depth: int
) -> Iterator[R]:
    attempt = current()
    lanes: deque[_Lane] = deque()
    failure = None
    # The lanes limit the threads, since the pool starts one only when none is idle.
    pool = ThreadPoolExecutor(1024, "etl-lane")

    def stop() -> None:
        for lane in lanes:
            lane.cancel()
        pool.shutdown()

    # A traceback keeps this generator from being closed, and a waiting thread would never end.
    attempt.cleanups.callback(stop)
    try:
        while True:
            try:
                for item in islice(items, 0 if failure else max(width() - len(lanes), 0)):
                    lanes.append(lane := _Lane(attempt, Queue(depth)))
                    pool.submit(contextvars.copy_context().run, lane.run, work, item)
                    del item
            except Exception as error:  # The items before it may hold an earlier one.
                failure = error
            if not lanes:
                break
            yield from lanes[0].values()
            lanes.popleft()
    finally:
        stop()
    if failure:
        raise failure


@dataclass(frozen=True)
class _Parcel:
    """A value, or the end with any error, and what was noted on the side since the last one."""

    value: Any
    error: BaseException | None
    counters: Counter[str]
    findings: list[Any]
    rejects: list[Rejected]


@dataclass
class _Lane:
    """The way from the thread that works on one item to that of its `owner`."""

    owner: Attempt
    parcels: Queue[_Parcel]
    rejects: list[Rejected] = field(default_factory=list)
    cancelled: bool = False

    def run(self, work: Callable[[T], Iterable[Any]], item: T) -> None:
        own = replace(
            self.owner,
            counters=Counter(),
            findings=[],
            on_reject=self.rejects.append,
            cleanups=ExitStack(),
        )
        try:
            with own.active():
                for value in work(item):
                    self._send(own, value)
                    del value
                    if self.cancelled:
                        return
        except BaseException as error:
            self._send(own, _END, error)
        else:
            self._send(own, _END)

    def _send(self, own: Attempt, value: Any, error: BaseException | None = None) -> None:
        parcel = _Parcel(value, error, own.counters.copy(), [*own.findings], [*self.rejects])
        for notes in (own.counters, own.findings, self.rejects):
            notes.clear()
        if not self.cancelled:
            self.parcels.put(parcel)

    def values(self) -> Iterator[Any]:
        while True:
            parcel = self.parcels.get()
            self.owner.counters.update(parcel.counters)
            self.owner.findings += parcel.findings
            if on_reject := self.owner.on_reject:
                for rejected in parcel.rejects:
                    on_reject(rejected)
            if parcel.error:
                raise parcel.error
            if parcel.value is _END:
                return
            yield parcel.value
            del parcel

    def cancel(self) -> None:
        """Make room for the one parcel that the thread may still send."""
        self.cancelled = True
        with suppress(Empty):
            self.parcels.get_nowait()
