"""Wait for a server's bytes, with few wake-ups, and no longer than the job goes on."""

import selectors
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from etl import attempt
from etl.errors import EtlError

# A server sends 8 or 16 kB at a time, and waking a reader for each costs both more than the rows
# do. The socket's buffers hold what comes in this time.
_PAUSE_SECONDS = 0.0005
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Incoming:
    """Watches a socket that a driver reads."""

    def __init__(self, descriptor: int) -> None:
        self._selector = _Selector()
        self._selector.register(descriptor, selectors.EVENT_READ)

    def has_bytes(self, timeout: float = 0) -> bool:
        """Tell whether bytes have come, or do so in time. TLS may hold more than it shows."""
        return bool(self._selector.select(timeout))

    def let_gather(self) -> None:
        """Give the server a head start, unless it has one."""
        if not self.has_bytes():
            time.sleep(_PAUSE_SECONDS)


@contextmanager
def noticing_stops() -> Iterator[Callable[[], None]]:
    """Yield a function that raises once the job has stopped.

    The server is told too, but it ignores a cancel that comes between two statements.
    """
    stopped = threading.Event()

    def check() -> None:
        if stopped.is_set():
            raise EtlError("The statement was cancelled, since the job has stopped.")

    with attempt.interruptible(stopped.set):
        yield check
