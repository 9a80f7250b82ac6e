"""A progress bar for people, and silence for pipes."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TextIO

_QUIET_SECONDS = 1.0  # a short stage shows nothing
_TICK_SECONDS = 0.5
_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {unit} [{elapsed}, {remaining} left]"


@dataclass
class ProgressBar:
    """How far a stage has come. Work is measured in its partitions' weights."""

    total: float
    done: float = 0.0
    rows: int = 0

    def advance(self, weight: float, rows: int) -> None:
        self.done += weight
        self.rows += rows

    @contextlib.contextmanager
    def shown(self, name: str, rows_in_flight: Callable[[], int]) -> Iterator[None]:
        """Keep the bar up to date while the block runs, if anyone is there to see it."""
        screen = _screen()
        if screen is None:
            yield
            return
        ended = threading.Event()
        thread = threading.Thread(
            target=self._draw, args=(name, rows_in_flight, screen, ended), daemon=True
        )
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join(_QUIET_SECONDS)

    def _draw(
        self, name: str, rows_in_flight: Callable[[], int], screen: TextIO, ended: threading.Event
    ) -> None:
        started = time.time()
        if ended.wait(_QUIET_SECONDS):
            return
        from tqdm import tqdm

        width = None if screen.isatty() else 100
        with tqdm(None, name, self.total, False, screen, width, unit="", bar_format=_FORMAT) as bar:
            bar.start_t = started
            while not ended.is_set():
                rows = self.rows + rows_in_flight()
                # Running tasks count too, at the rate of work to rows that the finished ones had.
                done = self.done * rows / self.rows if self.rows else self.done
                bar.n = min(done, max(self.done, 0.99 * self.total))
                rate = tqdm.format_sizeof(rows / (time.time() - started))
                bar.unit = f"{rows:,} rows, {rate} rows/s"
                bar.refresh()
                ended.wait(_TICK_SECONDS)


def _screen() -> TextIO | None:
    if type(sys.stdout).__module__.startswith("ipykernel"):
        return sys.stdout  # a notebook paints stderr red
    attended = all(stream is not None and stream.isatty() for stream in (sys.stdout, sys.stderr))
    return sys.stderr if attended else None
