"""Hold a read to its rate limits. While the reader waits, the server cannot send much more."""

import math
import numbers
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from etl import attempt
from etl.errors import EtlError, UsageError
from etl.pacing import RateLimit
from etl.values.batches import BATCH_BYTES

_BYTES_PER_ROW, _SECONDS_PER_BATCH, _FEWEST_BYTES = 100, 0.1, 8 << 10


def rate_limits(rate: float | None) -> tuple[RateLimit, ...]:
    """Check `max_rows_per_second`, and make its limit."""
    if rate is None:
        return ()
    if isinstance(rate, bool) or not isinstance(rate, numbers.Real) or not 0 < rate < math.inf:
        raise UsageError(f"max_rows_per_second must be a number above 0, not {rate!r}.")
    return (RateLimit(float(rate)),)


def batch_bytes(limits: Sequence[RateLimit]) -> int:
    """Size the batches so that the rows come evenly, and not in bursts between long waits."""
    sizes = (int(each.rows_per_second * _SECONDS_PER_BATCH * _BYTES_PER_ROW) for each in limits)
    return max(_FEWEST_BYTES, min([BATCH_BYTES, *sizes]))


@contextmanager
def throttled(limits: Sequence[RateLimit]) -> Iterator[Callable[[int], None]]:
    """Yield a function that waits as long as some rows should take, unless the job stops."""
    stopped, reserve = threading.Event(), attempt.current().reserve

    def wait(rows: int) -> None:
        delays = [reserve(each.name, rows / each.rows_per_second) for each in limits]
        if delays and stopped.wait(max(delays)):
            raise EtlError("The job was stopped.")

    with attempt.interruptible(stopped.set):
        yield wait
