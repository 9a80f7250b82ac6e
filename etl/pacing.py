"""A cap on rows per second that many readers share, by booking time on one calendar."""

import threading
import time
import uuid
from dataclasses import dataclass, field

# The time that a batch took to fetch counts towards its share, but a long pause earns no burst.
_MOST_CREDIT = 0.25

_lock = threading.Lock()
_booked_until: dict[str, float] = {}


@dataclass(frozen=True)
class RateLimit:
    """All readers that hold this limit, or a pickled copy of it, share its rows per second."""

    rows_per_second: float
    name: str = field(default_factory=lambda: uuid.uuid4().hex)


def reserve(name: str, seconds: float) -> float:
    """Book the next free seconds of a limit, and return how long it is until they have passed."""
    with _lock:
        now = time.monotonic()
        for idle in [each for each, end in _booked_until.items() if end < now - _MOST_CREDIT]:
            del _booked_until[idle]
        _booked_until[name] = _booked_until.get(name, now) + seconds
        return _booked_until[name] - now
