"""Put ORC's timestamps together from their seconds, their nanoseconds and their writer's zone.

Arrow would give nanoseconds, and so fail outside the years 1677 to 2262, where warehouses keep
their 0001-01-01 and 9999-12-31. It also lacks Java's offsets for the time before 1900.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError
from etl.formats.orc.runs import Runs
from etl.kernels import kernel
from etl.values.arrays import Vector, present, to_arrow, to_numpy
from etl.values.times import DAY, TICKS_PER_SECOND

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEAR_1900, _YEAR_2037 = -2_208_988_800, 2_114_380_800
_CALENDAR_CYCLE = 146_097 * DAY  # After 400 years, dates fall on the same weekdays again.
_MOST_TICKS = 2**63 - 1
_FINER, _OUT_OF_RANGE, _DAMAGED = 1, 2, 3


@dataclass(frozen=True)
class Clock:
    """The time zone in which a stripe was written, and whether by Java's rules."""

    zone: tzinfo
    by_java: bool = False

    @classmethod
    def named(cls, name: str, by_java: bool) -> "Clock":
        """Find a zone by Java's name for it. A stripe that names none is taken to be in UTC."""
        if name in ("", "UTC", "GMT", "Etc/UTC"):
            return cls(UTC)
        if re.fullmatch(r"GMT[+-]([01]\d|2[0-3]):[0-5]\d", name):
            offset = timedelta(hours=int(name[4:6]), minutes=int(name[7:]))
            return cls(timezone(-offset if "-" in name else offset))
        try:
            return cls(ZoneInfo(name), by_java)
        except (ZoneInfoNotFoundError, ValueError):
            raise EtlError(
                f'its timestamps are in the time zone "{name}", which this machine does not know. '
                "Install the system's full tzdata, or leave them out with columns=."
            ) from None

    @property
    def epoch(self) -> int:
        """The moment from which ORC counts seconds."""
        return int(datetime(2015, 1, 1, tzinfo=self.zone).timestamp())

    def offsets(self, seconds: Vector) -> Vector | int:
        """Return by how many seconds the writer's clock was ahead of UTC at some moments."""
        if not isinstance(self.zone, ZoneInfo):
            return self._offset(0)
        # Arrow knows only the changes that are listed, and not the rule for those after 2037.
        usual = seconds.clip(_YEAR_1900, _YEAR_2037)
        local = pc.local_timestamp(to_arrow(usual).view(pa.timestamp("s", self.zone.key)))
        offsets: Vector = to_numpy(local, np.int64) - usual
        if (late := seconds > _YEAR_2037).any():
            # Clocks change on the quarter of an hour, so each is looked up once.
            moments = (seconds[late] - _YEAR_2037) % _CALENDAR_CYCLE // 900 * 900 + _YEAR_2037
            offsets[late] = self._looked_up(moments)
        if (early := seconds < _YEAR_1900).any():
            offsets[early] = (
                self._standard_offset()  # Java's old classes know no history before 1900.
                if self.by_java
                else self._looked_up(seconds[early].clip(_YEAR_1900 - _CALENDAR_CYCLE))
            )
        return offsets

    def _looked_up(self, seconds: Vector) -> Vector:
        distinct, places = np.unique(seconds, return_inverse=True)
        return np.array(list(map(self._offset, distinct.tolist())))[places]

    def _standard_offset(self) -> int:
        return min(self._offset(_YEAR_2037), self._offset(_YEAR_2037 + 182 * DAY))

    def _offset(self, second: int) -> int:
        offset = (_UNIX_EPOCH + timedelta(seconds=second)).astimezone(self.zone).utcoffset()
        return int((offset or timedelta()).total_seconds())


def timestamps(
    name: str, seconds: pa.Array, fractions: Runs, clock: Clock, kind: pa.DataType
) -> pa.Array:
    """Return what the writer's clock showed, for a column that Arrow has read as integers."""
    valid, per_second = present(seconds), TICKS_PER_SECOND[kind.unit]
    stored = fractions.take(len(seconds) - seconds.null_count)
    ticks = np.empty(len(seconds), np.int64)
    whole = to_numpy(seconds, np.int64)
    fault = _count_ticks(whole, valid.view(np.uint8), stored, clock.epoch, per_second, ticks)
    if fault == _DAMAGED:
        raise OSError(f'column "{name}" has a fraction of over a second')
    if fault == _FINER:
        zone = ', tz="UTC"' if kind.tz else ""
        raise EtlError(
            f'column "{name}" has nanoseconds, which microseconds would lose. '
            f'Pass schema={{"{name}": pa.timestamp("ns"{zone})}}.'
        )
    if not fault and clock.zone is not UTC:
        instants, ticks = ticks, ticks + clock.offsets(ticks // per_second) * per_second
        fault = int(((instants ^ ticks < 0) & (np.abs(instants) > _MOST_TICKS // 2)).any())
    if fault:
        raise EtlError(f'column "{name}" has a value outside the range of {kind}.')
    return to_arrow(ticks, valid).view(kind)


@kernel
def _count_ticks(
    seconds: Vector, valid: Vector, stored: Vector, epoch: int, per_second: int, ticks: Vector
) -> int:
    """Fill in microseconds or nanoseconds since 1970. Return the first fault, or 0."""
    most, most_fraction, taken = _MOST_TICKS // per_second, _MOST_TICKS % per_second, 0
    for row in range(len(seconds)):
        ticks[row] = 0
        if valid[row]:
            # The low three bits tell how many zeros were cut off the end.
            fraction, zeros = stored[taken] >> 3, stored[taken] & 7
            taken += 1
            for _ in range(zeros + 1 if zeros else 0):
                fraction *= 10
            if not -1_000_000_000 < fraction < 1_000_000_000:
                return _DAMAGED
            second = seconds[row] + epoch
            if second < 0 and fraction > 999_999:  # Writers round milliseconds towards zero.
                second -= 1
            if per_second == 1_000_000:
                if fraction % 1000:
                    return _FINER
                fraction //= 1000
            beyond = fraction > most_fraction if second > 0 else fraction < -most_fraction
            if not -most <= second <= most or (abs(second) == most and beyond):
                return _OUT_OF_RANGE
            ticks[row] = second * per_second + fraction
    return 0
