"""Read staged rows again, and raise if the database or its driver has changed a value.

That covers what no catalogue tells: character sets, calendars, NaN, or an empty text as NULL.
"""

from collections.abc import Sequence
from contextlib import closing
from decimal import Decimal, InvalidOperation

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.databases.model import Column, Select
from etl.databases.target_table import TargetColumn
from etl.databases.transport import Reading
from etl.databases.writer import Writer
from etl.errors import EtlError
from etl.values.arrays import Vector, is_true, only, present
from etl.values.misfits import first_misfit

PADDED, FLOATING = "padded", "floating"
"""The `base` of text that comes back with spaces, and of text that stands for a number."""
SINGLE = "single"
"""That of doubles which may be kept in 32 bits, and come back with just the digits of those."""
UNKNOWN = "unknown"
"""The `base` of a column whose type cannot be written as SQL, and so not be staged."""


def require_unchanged(
    writer: Writer,
    table: str,
    columns: Sequence[TargetColumn],
    read_as: Sequence[Column],
    arrays: Sequence[pa.Array],
) -> None:
    """The last column holds ascending marks, between which the table has no other rows."""
    database, marker, marks = writer.database, writer.quote(columns[-1].name), arrays[-1]
    span = f"{marker} BETWEEN {marks[0].as_py()} AND {marks[-1].as_py()}"
    rows = Select(table, where=(span,), order=(marker,))
    done = 0
    with closing(database.read(Reading(writer.connection, database.sql, rows, read_as))) as batches:
        for batch in batches:
            for column, sent, found in zip(columns, arrays, batch, strict=True):
                if found.type != column.type:
                    found = database.flavour.parse(found, column.type)
                _require_same(writer, column, sent.slice(done, len(found)), found)
            done += len(batch[0])
    if done != len(marks):
        raise EtlError(
            f"{database.address} was sent {len(marks):,} rows for a staging table, and has "
            f"{done:,} of them. Nothing was changed."
        )


def _require_same(writer: Writer, column: TargetColumn, sent: pa.Array, found: pa.Array) -> None:
    if sent.equals(found) or (same := _same(column, sent, found.slice(0, len(sent)))).all():
        return
    row = int(same.argmin())
    given, stored = (_shown(each.slice(row, 1)) for each in (sent, found))
    raise EtlError(
        f'Cannot write to {writer.database.address}: the column "{column.name}" is '
        f"{column.sql_type}, and would not keep {given}, which comes back as {stored}. Nothing was "
        "changed. Convert the values first, or give the column another type."
    )


def _shown(value: pa.Array) -> str:
    return "NULL" if value.null_count else first_misfit(value, only(value, np.zeros(1, bool)))


def _same(column: TargetColumn, sent: pa.Array, found: pa.Array) -> Vector:
    if column.base == PADDED:
        sent, found = (pc.ascii_rtrim(each, " ") for each in (sent, found))
    same = is_true(pc.equal(sent, found)) | ~(present(sent) | present(found))
    if pa.types.is_floating(sent.type):
        same |= is_true(pc.and_(pc.is_nan(sent), pc.is_nan(found)))
    if column.base == SINGLE:
        same |= is_true(pc.equal(sent, found.cast(pa.float32()).cast(sent.type)))
    if column.base == FLOATING:  # Only those that are spelt differently are left.
        for row in np.flatnonzero(~same & present(sent) & present(found)).tolist():
            same[row] = _is_same_number(sent[row].as_py(), found[row].as_py())
    return same


def _is_same_number(one: str, other: str) -> bool:
    try:
        return Decimal(one) == Decimal(other)
    except InvalidOperation:
        return False
