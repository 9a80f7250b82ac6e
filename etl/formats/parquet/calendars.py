"""Read the old dates of Spark 2 and Hive, which count days before October 1582 as Julian ones."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from etl.errors import EtlError
from etl.values.arrays import present
from etl.values.times import UTC, from_ticks, ticks_per_day, to_ticks

CALENDAR_KEYS = (b"org.apache.spark.", b"writer.date.")
"""How the keys begin by which a footer tells its calendar."""

_FIRST_GREGORIAN_DAY = -141_427  # 1582-10-15
_DAY_OF_1900 = -25_567
_JULIAN_MARCH_OF_YEAR_0 = -719_470
_UTC = (*UTC, "GMT", "Etc/GMT", "Z")
_WAY_OUT = (
    "Leave the column out with columns=, or have Spark write the file again with "
    "spark.sql.parquet.datetimeRebaseModeInWrite and int96RebaseModeInWrite set to CORRECTED."
)


@dataclass(frozen=True)
class Calendar:
    """Which of a file's columns are in the legacy calendar, and the zone of their writer."""

    dates: bool
    timestamps: bool
    int96: bool
    zone: str | None

    @classmethod
    def of(cls, footer: Mapping[bytes, bytes]) -> "Calendar":
        """Tell from the footer, by the marks that Spark and Hive leave there."""

        def spark(key: str) -> bytes | None:
            return footer.get(f"org.apache.spark.{key}".encode())

        flagged = spark("legacyDateTime") is not None
        # Spark has recorded its version since 2.4.6, and its schema from the start.
        before = flagged or spark("sql.parquet.row.metadata") is not None
        version = spark("version") or (b"2." if before else b"")
        timestamps = flagged or version.startswith((b"1.", b"2."))
        int96 = spark("legacyINT96") is not None or version.startswith((b"1.", b"2.", b"3.0."))
        dates = timestamps or footer.get(b"writer.date.proleptic") == b"false"
        return cls(dates, timestamps, int96, (spark("timeZone") or b"").decode() or None)

    def legacy_columns(self, kinds: Sequence[pa.DataType], int96: Container[int]) -> set[int]:
        """Pick the leaves that are in the legacy calendar, by position."""
        if not (self.dates or self.int96):
            return set()
        return {index for index, kind in enumerate(kinds) if self._is_legacy(kind, index in int96)}

    def _is_legacy(self, kind: pa.DataType, int96: bool) -> bool:
        # Spark's timestamps without a zone are newer than its change of calendar.
        if pa.types.is_timestamp(kind):
            return self.int96 if int96 else self.timestamps and kind.tz is not None
        return self.dates and pa.types.is_date32(kind)

    def rebase(self, name: str, values: pa.Array) -> pa.Array:
        """Return the dates or timestamps that are spelled as the writer spelled these."""
        is_date = pa.types.is_date32(values.type)
        per_day, valid = ticks_per_day(values.type), present(values)
        ticks = to_ticks(values).astype(np.int64) * valid
        earliest = int(ticks.min(initial=0))
        # Java's old and new classes also disagree on the zones' offsets before 1900.
        if not is_date and self.zone not in _UTC and earliest < _DAY_OF_1900 * per_day:
            zone = f"the time zone {self.zone}" if self.zone else "a time zone that is not recorded"
            raise EtlError(
                f'column "{name}" has timestamps before 1900 in Spark\'s legacy calendar, whose '
                f"meaning depends on Java's old rules for {zone}. {_WAY_OUT}"
            )
        if earliest >= _FIRST_GREGORIAN_DAY * per_day:
            return values
        days = ticks // per_day
        old = days < _FIRST_GREGORIAN_DAY
        ticks[old] += (_same_spelling(name, days[old]) - days[old]) * per_day
        return from_ticks(ticks, valid, values.type)


def _same_spelling(name: str, days: NDArray[np.int64]) -> NDArray[np.int64]:
    """Find the Gregorian days with the year, month and day of these Julian ones."""
    # In years that begin in March the leap day comes last, and all other days keep their number.
    since = days - _JULIAN_MARCH_OF_YEAR_0
    years = (4 * since + 3) // 1461
    day_of_year = since - 1461 * years // 4
    missing = (day_of_year == 365) & ((years + 1) % 100 == 0) & ((years + 1) % 400 != 0)
    if missing.any():
        raise EtlError(
            f'column "{name}" has 29 February {years[missing][0] + 1} of the legacy calendar, a '
            f"day that the Gregorian calendar lacks. {_WAY_OUT}"
        )
    return days + 2 - years // 100 + years // 400
