"""What one run of one task notes on the side. Only the attempt that wins is kept."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from etl import pacing


@dataclass(frozen=True)
class Rejected:
    """A record that a reader skipped: where it began, why, and its bytes."""

    path: str
    offset: int
    reason: str
    record: bytes


@dataclass(eq=False)
class Attempt:
    """The counters and findings of a running task, and the means to interrupt it.

    `attachments` are files, by name, that travel to the client with the task's receipt.
    `tallies` are what checks have counted, and `asides` what they leave with Dask for later.
    `reserve` is `pacing.reserve`, in the one process that all of a job's tasks ask.
    `share_of_cores` tells how many it may use now. One that `stops_early` keeps to one, or it would
    count and call for rows that nobody wants. `cleanups` are called when it ends.
    `task_number` is the task's place in its stage, which is in source order.
    """

    counters: Counter[str] = field(default_factory=Counter)
    findings: list[Any] = field(default_factory=list)
    attachments: dict[str, bytes] = field(default_factory=dict)
    on_reject: Callable[[Rejected], None] | None = None
    interrupts: list[Callable[[], object]] = field(default_factory=list)
    reserve: Callable[[str, float], float] = pacing.reserve
    tallies: dict[str, int] = field(default_factory=dict)
    asides: dict[str, Any] = field(default_factory=dict)
    share_of_cores: Callable[[], int] | None = None
    stops_early: bool = False
    spreads_functions: bool = True
    cleanups: ExitStack = field(default_factory=ExitStack)
    task_number: int = 0

    def cores(self) -> int:
        """Count the cores over which the work may be spread now."""
        return 1 if self.stops_early or not self.share_of_cores else self.share_of_cores()

    def interrupt(self) -> None:
        """End the blocking calls that are under way. It is called from another thread."""
        for interrupt in list(self.interrupts):
            with suppress(Exception):  # What it would interrupt may just have ended.
                interrupt()

    @contextmanager
    def active(self) -> Iterator["Attempt"]:
        """Make this the attempt that the current thread reports to."""
        token = _current.set(self)
        try:
            with self.cleanups:
                yield self
        finally:
            _current.reset(token)


_current: ContextVar[Attempt | None] = ContextVar("attempt", default=None)

on_cluster: ContextVar[bool] = ContextVar("on_cluster", default=False)
"""Tells a source that opens its session whether the tasks will run in other processes."""


def current() -> Attempt:
    """Return this thread's attempt. Outside a task it is one that nobody reads."""
    return _current.get() or Attempt()


def report(finding: Any) -> None:
    """Pass a small JSON value from `Source.read` to `Source.check`."""
    current().findings.append(finding)


def reject(rejected: Rejected) -> None:
    """Count a skipped record, and save it beside the output if the job writes one."""
    attempt = current()
    attempt.counters["REJECTED_RECORDS"] += 1
    if attempt.on_reject:
        attempt.on_reject(rejected)


@contextmanager
def interruptible(interrupt: Callable[[], object]) -> Iterator[None]:
    """Have `interrupt` called, from another thread, if the job stops during a blocking call."""
    interrupts = current().interrupts
    interrupts.append(interrupt)
    try:
        yield
    finally:
        interrupts.remove(interrupt)
