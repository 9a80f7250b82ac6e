"""Spell dates and timestamps of the years 1 to 9999."""

import numpy as np
import pyarrow as pa

from etl.kernels import kernel
from etl.kernels.instructions import store8, store16, store32, store64
from etl.values.arrays import Vector, to_numpy
from etl.values.rendering.digits import POINT, POWERS, put_digits, spelt

FRACTION_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}

_NO_TIME = -1
_DAY = 86_400
# Days are counted from 1 March of the year 0, so that a leap day is the last of its year.
_EPOCH, _FIRST_DAY, _LAST_DAY = 719_468, 306, 3_652_364
_DASHES, _COLONS = (int.from_bytes(each, "little") for each in (b"-\0\0-", b"\0\0:\0\0:"))
_PAIRS = np.array([int.from_bytes(b"%02d" % number, "little") for number in range(100)])
_SPACE, _ZULU = b" Z"


def spell_moments(array: pa.Array) -> pa.Array | None:
    """Decline other years, and dates in milliseconds. With a zone, give the time in UTC."""
    kind = array.type
    if pa.types.is_date64(kind):
        return None
    if pa.types.is_date32(kind):
        return spelt(array, 10, _spell, to_numpy(array, np.int32).astype(np.int64), _NO_TIME, 0)
    ticks = to_numpy(array, np.int64)
    return spelt(array, 30, _spell, ticks, FRACTION_DIGITS[kind.unit], bool(kind.tz))


@kernel
def _spell(text: Vector, offsets: Vector, ticks: Vector, digits: int, zoned: int) -> int:
    """Ticks are days if there is no time, and else seconds with so many `digits` of a fraction."""
    at, per_second = 0, int(np.int64(POWERS[max(digits, 0)]))
    for row in range(len(ticks)):
        whole, fraction = divmod(ticks[row], per_second)
        per_day = 1 if digits == _NO_TIME else _DAY
        if not (_FIRST_DAY - _EPOCH) * per_day <= whole < (_LAST_DAY + 1 - _EPOCH) * per_day:
            return row
        since = whole + _EPOCH * per_day
        days, seconds = (since, 0) if digits == _NO_TIME else _divide(since, _DAY)
        _put_date(text, at, days)
        at += 10
        if digits != _NO_TIME:
            store8(text, at, _SPACE)
            _put_time(text, at + 1, seconds)
            at += 9
        if digits > 0:
            store8(text, at, POINT)
            at = put_digits(text, at + 1, np.uint64(fraction), digits)
        store8(text, at, _ZULU)
        at += zoned
        offsets[row + 1] = at
    return len(ticks)


def _put_date(text: Vector, at: int, days: int) -> None:
    # Counted in quarters of a day, all centuries are equally long, and so are their years.
    century, quarters = _divide(4 * days + 3, 146_097)
    year, quarters = _divide(quarters | 3, 1461)
    # From March on, every five months have 153 days.
    month, fifths = _divide(5 * (quarters >> 2) + 2, 153)
    next_year = month >= 10
    century, year = _divide(100 * century + year + next_year, 100)
    store32(text, at, _PAIRS[century] | _PAIRS[year] << 16)
    store32(text, at + 4, _DASHES | _PAIRS[month + 3 - 12 * next_year] << 8)
    store16(text, at + 8, _PAIRS[_divide(fifths, 5)[0] + 1])


def _put_time(text: Vector, at: int, seconds: int) -> None:
    hours, seconds = _divide(seconds, 3600)
    minutes, seconds = _divide(seconds, 60)
    store64(text, at, _COLONS | _PAIRS[hours] | _PAIRS[minutes] << 24 | _PAIRS[seconds] << 48)


def _divide(number: int, divisor: int) -> tuple[int, int]:
    """Like `divmod` for a number that is not negative, which saves several steps."""
    quotient = int(np.int64(np.uint64(number) // np.uint64(divisor)))
    return quotient, number - quotient * divisor
