"""Parse dates, timestamps, times and durations, and count their ticks without overflow.

As in `numbers`, a `usual_` function may give None, and the others give NULL for a misfit.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.values.arrays import Vector, byte_lengths, is_true, only, present, to_arrow, to_numpy
from etl.values.strings import try_arrow

DAY = 86_400
UTC = ("UTC", "Etc/UTC", "+00:00")
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # 0001-01-01 and 9999-12-31
_DATE = r"(?P<year>-?\d{4,5})-(?P<month>0[1-9]|1[0-2])-(?P<day>\d\d)"
_HOUR = r"(?P<hour>[01]\d|2[0-3])"
_MINUTE = r":(?P<minute>[0-5]\d)"
_SECOND = r":(?P<second>[0-5]\d)(?:\.(?P<fraction>\d+))?"
_CLOCK = f"{_HOUR}(?:{_MINUTE}(?:{_SECOND})?)?"
_ZONE = (
    r"(?:Z|(?:\+|(?P<sign>-))(?P<zone_hour>[01]\d|2[0-3])"
    r"(?::?(?P<zone_minute>[0-5]\d)(?::(?P<zone_second>[0-5]\d))?)?)"
)
_SPAN = rf"(?P<sign>-?)(?P<hour>\d+){_MINUTE}{_SECOND}"


def ticks_per_day(type_: pa.DataType) -> int:
    """Return how many of a temporal type's stored units make a day."""
    if pa.types.is_date(type_):
        return 1 if type_ == pa.date32() else 1000 * DAY
    return DAY * TICKS_PER_SECOND[type_.unit]


def has_ticks(kind: pa.DataType) -> bool:
    """Tell whether a type is a date, time or duration, each of which is one signed integer."""
    return bool(pa.types.is_temporal(kind) and not pa.types.is_interval(kind))


def to_ticks(values: pa.Array) -> Vector:
    """View temporal values as the integers that store them. NULLs hold junk."""
    return to_numpy(values, f"i{values.type.byte_width}")


def from_ticks(ticks: Vector, valid: Vector, type_: pa.DataType) -> pa.Array:
    """Undo `to_ticks`, with NULL for a value outside the type's range."""
    stored = ticks.astype(f"i{type_.byte_width}", copy=False)
    valid = valid & (stored == ticks)
    if pa.types.is_time(type_):
        valid &= (ticks >= 0) & (ticks < ticks_per_day(type_))
    return to_arrow(stored, valid).view(type_)


def within_calendar(values: pa.Array) -> pa.Array:
    """Keep the dates and timestamps of the years 1 to 9999, beyond which most readers fail."""
    day, ticks = ticks_per_day(values.type), to_ticks(values)
    first, end = _FIRST_DAY * day, (_LAST_DAY + 1) * day
    if first <= int(ticks.min(initial=0)) and int(ticks.max(initial=0)) < end:
        return values
    days = ticks // day
    return only(values, (days >= _FIRST_DAY) & (days <= _LAST_DAY))


def usual_moments(text: pa.Array, type_: pa.DataType) -> pa.Array | None:
    parsed = try_arrow(text, type_)
    # The year 0 is exact, but it is MySQL's mark for an unknown year and so no sign of a date.
    if parsed is None or within_calendar(parsed).null_count == parsed.null_count:
        return parsed
    return None if pc.starts_with(text, "0000").true_count else parsed


def moments(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Parse ISO 8601 dates or timestamps. These have an offset exactly if the type has a zone."""
    if pa.types.is_date(type_):
        pattern = _DATE
    else:
        pattern = f"{_DATE}[ T]{_CLOCK}{_ZONE}" if type_.tz else f"{_DATE}(?:[ T]{_CLOCK})?"
    fields = _Fields(text, pattern)
    month = (fields["year"] - 1970) * 12 + fields["month"] - 1
    days = _first_day(month) + fields["day"] - 1
    valid = fields.matched & (fields["day"] > 0) & (days < _first_day(month + 1))
    if pa.types.is_date(type_):
        return from_ticks(days * ticks_per_day(type_), valid, type_)
    seconds = days * DAY + fields.seconds()
    if type_.tz:
        seconds -= fields.sign() * fields.seconds("zone_")
    return _count(seconds, fields["fraction"], valid, type_)


def _first_day(months: Vector) -> Vector:
    return months.astype("M8[M]").astype("M8[D]").view(np.int64)


def usual_times(text: pa.Array, type_: pa.DataType) -> pa.Array | None:
    """Parse times of day, or durations that are as short."""
    shortest = "00:00" if pa.types.is_time(type_) else "00:00:00"
    if (pc.min(pc.binary_length(text)).as_py() or 0) < len(shortest):
        return None
    stamps = try_arrow(pc.binary_replace_slice(text, 0, 0, "1970-01-01 "), pa.timestamp(type_.unit))
    return None if stamps is None else from_ticks(to_ticks(stamps), present(stamps), type_)


def times(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Parse times of day such as 23:59 and 23:59:59.5."""
    fields = _Fields(text, f"{_HOUR}{_MINUTE}(?:{_SECOND})?")
    return _count(fields.seconds(), fields["fraction"], fields.matched, type_)


def durations(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Parse signed spans of any number of hours, such as -838:59:59.5."""
    fields = _Fields(text, _SPAN)
    sign = fields.sign()
    seconds = sign * fields.seconds()
    # A count of seconds that has wrapped around has the wrong sign or the wrong hours.
    valid = fields.matched & ((seconds == 0) | (np.sign(seconds) == sign))
    valid &= np.abs(seconds).view(np.uint64) // 3600 == fields["hour"].view(np.uint64)
    return _count(seconds, sign * fields["fraction"], valid, type_)


def _count(seconds: Vector, nanoseconds: Vector, valid: Vector, type_: pa.DataType) -> pa.Array:
    """Add up seconds and nanoseconds in a type's unit, where that is exact."""
    per_second = TICKS_PER_SECOND[type_.unit]
    fraction, rest = np.divmod(nanoseconds, 10**9 // per_second)
    ticks = seconds * per_second + fraction
    # The product alone may wrap around, as for the lowest timestamp. Only the sum must not.
    unwrapped = ticks // per_second == seconds + fraction // per_second
    return from_ticks(ticks, valid & (rest == 0) & unwrapped, type_)


class _Fields:
    """The numbers that a pattern's named groups capture. A group that is left out counts as 0."""

    def __init__(self, text: pa.Array, pattern: str) -> None:
        groups = pc.extract_regex(text, f"^{pattern}$")
        self.matched = present(groups)
        self._texts = dict(zip(groups.type.names, groups.flatten(), strict=True))
        self._numbers = {name: self._number(name) for name in self._texts if name != "sign"}

    def _number(self, name: str) -> Vector:
        text, longest = self._texts[name], 16
        if name == "fraction":  # as nanoseconds
            text, longest = pc.ascii_rpad(pc.ascii_rtrim(text, "0"), 9, "0"), 9
        lengths = byte_lengths(text)
        self.matched = self.matched & (lengths <= longest)
        given = self.matched & (lengths > 0)
        return np.where(given, to_numpy(only(text, given).cast(pa.int64()), np.int64), 0)

    def __getitem__(self, name: str) -> Vector:
        return self._numbers[name]

    def seconds(self, prefix: str = "") -> Vector:
        minutes = self[f"{prefix}hour"] * 60 + self[f"{prefix}minute"]
        seconds: Vector = minutes * 60 + self[f"{prefix}second"]
        return seconds

    def sign(self) -> Vector:
        return np.where(is_true(pc.starts_with(self._texts["sign"], "-")), -1, 1)
