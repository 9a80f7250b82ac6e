"""Java's old calendar lacks 5 to 14 October 1582, and turns each into the day ten days later.

Many drivers use it, some even behind `java.time`. So a day from 15 to 24 October may be shifted.
"""

import datetime

import pyarrow as pa
import pyarrow.compute as pc

from etl.databases.jdbc.kinds import Field, Nanoseconds

_FIRST, _END = "1582-10-15", "1582-10-25"


def reaches_gap(text: pa.Array) -> bool:
    """Tell whether a column of a batch reaches into that month."""
    return bool(pc.starts_with(text, _FIRST[:-2]).true_count)


def may_be_shifted(value: object) -> bool:
    """Tell whether a value, as the database API gives it, may have been shifted."""
    if isinstance(value, Nanoseconds):
        return _FIRST <= value.text < _END
    return isinstance(value, datetime.date) and _FIRST <= value.isoformat() < _END


def first_day(field: Field) -> datetime.date:
    """Return the first day that may be a shifted one, as a value of the column's kind."""
    kind = datetime.date if field.kind == "date" else datetime.datetime
    return kind.fromisoformat(_FIRST)
