"""Let SIGTERM stop a job as Ctrl-C does, so that its queries and tasks do not outlive it."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

TERMINATED = 128 + signal.SIGTERM
_GRACE = 20.0  # seconds to clean up; Kubernetes, for one, sends SIGKILL after 30


class Terminated(KeyboardInterrupt):
    """SIGTERM has arrived."""


@contextlib.contextmanager
def clean_up_on_sigterm() -> Iterator[None]:
    """Unwind the block on SIGTERM, and then let the signal end the process as it would have."""
    with sigterm_as_interrupt() as received:
        try:
            yield
        finally:
            if received.is_set():
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                signal.raise_signal(signal.SIGTERM)


@contextlib.contextmanager
def sigterm_as_interrupt(
    last_words: Callable[[], object] | None = None,
) -> Iterator[threading.Event]:
    """Raise `Terminated` in the block on SIGTERM. The event says whether that has happened.

    A program that handles or ignores the signal itself is left alone, as is an inner block.
    `last_words` is called, from another thread, if the process must end before the block has.
    """
    received = threading.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield received
        return

    with _deadline(last_words):
        handler = _Handler(received)
        signal.signal(signal.SIGTERM, handler)
        try:
            yield received
        finally:
            if signal.getsignal(signal.SIGTERM) is handler:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)


class _Handler:
    def __init__(self, received: threading.Event) -> None:
        self.received = received

    def __call__(self, number: int, frame: FrameType | None) -> None:
        # `timeout` sends the signal twice, and the second must not cut the clean-up short.
        if not self.received.is_set():
            self.received.set()
            raise Terminated


@contextlib.contextmanager
def _deadline(last_words: Callable[[], object] | None) -> Iterator[None]:
    """End the process if the block outlasts SIGTERM for too long.

    Python runs no handler while a driver waits in C, but it writes the signal's number to the
    wakeup file at once.
    """
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    ended = threading.Event()

    def watch() -> None:
        with open(reader, "rb", buffering=0) as numbers:
            while number := numbers.read(1):
                if number[0] == signal.SIGTERM and not ended.wait(_GRACE):
                    if last_words:  # A full pipe may block them, so they get only a moment.
                        speaker = threading.Thread(target=last_words, daemon=True)
                        speaker.start()
                        speaker.join(1)
                    os._exit(TERMINATED)

    threading.Thread(target=watch, name="etl-sigterm", daemon=True).start()
    earlier = signal.set_wakeup_fd(writer)
    if earlier != -1:  # An event loop needs it.
        signal.set_wakeup_fd(earlier)
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        ended.set()
        os.close(writer)


def _reset_in_child() -> None:
    """A process pool ends its workers with SIGTERM, which is not meant for the job."""
    if isinstance(signal.getsignal(signal.SIGTERM), _Handler):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)


os.register_at_fork(after_in_child=_reset_in_child)
