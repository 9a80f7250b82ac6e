"""Give a column's values the type that it has in a Hive table, where Sqoop may have chosen that.

Sqoop declares a decimal as DOUBLE and a date as STRING, or in Parquet as BIGINT.
"""

import shlex
import time
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError, UsageError
from etl.formats.orc.timestamps import Clock
from etl.formats.text.sqoop import java_text
from etl.values.arrays import Vector, present, to_arrow
from etl.values.casting import cast_or_null
from etl.values.misfits import MisfitError, count_misfits, first_misfit
from etl.values.spelling import is_number, is_text, plain
from etl.values.times import TICKS_PER_SECOND, from_ticks, has_ticks, ticks_per_day, to_ticks

_ANY_NUMBER = pa.decimal256(76, 38)
_DAY = 86_400_000  # In milliseconds
_FIRST_GREGORIAN_DAY = -141_427  # Java's calendar lacks the ten days before it.


@dataclass(frozen=True)
class Conversion:
    """How the column `source` becomes the table's `field`, whose type Hive calls `declared`.

    Attributes
    ----------
    rounds
        Whether the user has named that type, and so accepts that it drops digits.
    zone
        The zone of the Sqoop that made the table, where that shows in the values.
    """

    source: str
    field: pa.Field
    declared: str
    rounds: bool = False
    zone: str = "UTC"

    def __call__(self, values: pa.Array) -> pa.Array:
        values = plain(values)
        try:
            converted = self._converted(values)
        except MisfitError as error:
            raise EtlError(f"{self._subject}, and {error}. {self._remedy}") from None
        if count_misfits(values, converted):
            raise EtlError(
                f"{self._subject}, which would change {first_misfit(values, converted)}. "
                + self._remedy
            )
        return converted

    def _converted(self, values: pa.Array) -> pa.Array:
        own, wanted = values.type, self.field.type
        if pa.types.is_floating(wanted):
            return _floats(values, wanted, self.rounds)
        if wanted == pa.int64():
            return _milliseconds(values, self.zone, self.rounds)
        if getattr(own, "tz", None):
            values = _wall_clock(values, self.zone)
        return java_text(values).cast(wanted) if is_text(wanted) else cast_or_null(values, wanted)

    @property
    def _subject(self) -> str:
        return f'Column "{self.field.name}" is {self.declared.upper()} in Hive'

    @property
    def _remedy(self) -> str:
        if self.rounds or not is_number(self.field.type):
            return "Give it another type, or convert it in a --query."
        mapping = shlex.quote(f"{self.source}={self.declared.upper()}")
        return (
            "Change its type in Hive, or accept the rounding as Sqoop did, with "
            f"--map-column-hive {mapping}."
        )


def is_sqoops_choice(own: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether `wanted` holds such values by a rule of Sqoop's, and not by a plain cast."""
    if own == wanted or pa.types.is_null(own):
        return False
    if pa.types.is_floating(wanted):
        return bool(pa.types.is_floating(own) or pa.types.is_decimal(own) or is_text(own))
    return is_text(wanted) or (wanted == pa.int64() and has_ticks(own))


def shows_zone(own: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether Sqoop's values depend on the zone of its JVM."""
    if getattr(own, "tz", None):
        return is_text(wanted) or pa.types.is_timestamp(wanted)
    return wanted == pa.int64() and has_ticks(own)


def sqoops_zone(given: str | None, column: str) -> str:
    """Return the zone in which earlier rows were written. Sqoop would take this machine's."""
    if not given and (time.timezone or time.daylight):
        raise UsageError(
            f'Sqoop wrote the column "{column}" in the zone of its machine, and this one is not in '
            "UTC. Name the zone of the table's rows, as in --time-zone Europe/Berlin."
        )
    return given or "UTC"


def _floats(values: pa.Array, kind: pa.DataType, rounds: bool) -> pa.Array:
    """Return the floats that print as the values do, and NULL where there is none."""
    text = values.cast(pa.string())
    floats = cast_or_null(text, kind)
    if rounds or (pa.types.is_floating(values.type) and values.type.bit_width <= kind.bit_width):
        return floats
    exact = _ANY_NUMBER if is_text(values.type) else values.type
    before, after = cast_or_null(values, exact), cast_or_null(floats.cast(pa.string()), exact)
    same = pc.or_kleene(pc.equal(before, after), pc.invert(pc.is_finite(floats)))
    return pc.if_else(same, floats, None)


def _wall_clock(instants: pa.Array, zone: str) -> pa.Array:
    unit, valid = instants.type.unit, present(instants)
    ticks, per_second = to_ticks(instants) * valid, TICKS_PER_SECOND[unit]
    offsets = Clock.named(zone, by_java=False).offsets(ticks // per_second)
    return from_ticks(ticks + offsets * per_second, valid, pa.timestamp(unit))


def _milliseconds(values: pa.Array, zone: str, rounds: bool) -> pa.Array:
    """Count from 1970 as Java does. To Java, a time of day is a moment of that first day."""
    valid, per_day = present(values), ticks_per_day(values.type)
    ticks = to_ticks(values).astype(np.int64) * valid
    if per_day <= _DAY:
        moments = ticks * (_DAY // per_day)
    else:
        moments, finer = np.divmod(ticks, per_day // _DAY)
        valid = valid & ((finer == 0) | rounds)
    days = moments // _DAY
    valid = valid & ((days < _FIRST_GREGORIAN_DAY - 10) | (days >= _FIRST_GREGORIAN_DAY))
    moments = moments + _julian_lag(days) * _DAY
    if getattr(values.type, "tz", None):
        return to_arrow(moments, valid)
    clock, seconds = Clock.named(zone, by_java=True), moments // 1000
    offsets = clock.offsets(seconds - clock.offsets(seconds))
    exists = clock.offsets(seconds - offsets) == offsets  # Clocks skip an hour in spring.
    return to_arrow(moments - offsets * 1000, valid & exists)


def _julian_lag(days: Vector) -> Vector:
    """Count the days by which Java, whose calendar is Julian until 1582, puts a date later."""
    months = days.astype("M8[D]").astype("M8[M]").astype(np.int64)
    years = 1970 + (months - 2) // 12  # These begin in March, so that the leap day comes last.
    return np.where(days < _FIRST_GREGORIAN_DAY, years // 100 - years // 400 - 2, 0)
