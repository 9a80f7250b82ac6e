"""Column names that Spark cannot read in an Iceberg table, the flag of deleted rows among them."""

from collections import Counter

import pyarrow as pa

from etl.errors import UsageError
from etl.log import logger
from etl.ops.merge import DELETED
from etl.sinks.iceberg.field_ids import paths

FLAG_COLUMN = "dask-etl.flag-column"
"""The table property with the flag's name, if it has its own. A job knows it as `DELETED`."""

_RESERVED = {"_file", "_pos", "_spec_id", "_partition", "_row_id", "_last_updated_sequence_number"}


def known_name(column: pa.Field, flag: str | None) -> str:
    return DELETED if column.name == flag and column.type == pa.bool_() else str(column.name)


def as_known(schema: pa.Schema, flag: str) -> pa.Schema:
    """Give the flag its usual name, as rows that were read from the table need."""
    return pa.schema(each.with_name(known_name(each, flag)) for each in schema)


def as_stored(schema: pa.Schema, flag: str) -> pa.Schema:
    """Give the flag the name that it has in the table."""
    return pa.schema(each.with_name(flag) if each.name == DELETED else each for each in schema)


def check_names(numbered: pa.Schema, stored: pa.Schema | None, flag: str) -> None:
    """Raise for a name that a table is about to get, and with which Spark could not read it."""
    renamed = as_stored(numbered, flag)
    before, after = (
        Counter(".".join(path).lower() for path in paths(each).values())
        for each in (stored or (), renamed)
    )
    for name, count in (after - before).items():
        if before[name] + count > 1:
            raise UsageError(
                f'Several columns or fields are called "{name}", if case is ignored as most '
                "readers of Iceberg do. Give each its own name with rename."
            )
        if name in _RESERVED and name in renamed.names:
            raise UsageError(
                f'Iceberg reserves the column name "{name}", and Spark could not read it. Give the '
                "column another with rename."
            )


def warn_of_flag(table: str) -> None:
    logger.warning(
        'Spark cannot select the column "%s" of %s, as Iceberg reserves that name. If Spark is to '
        'read it, pass flag_column="_DELETED" to the next write.',
        DELETED,
        table,
    )
