"""Checks and conversions of Arrow schemas that every layer shares."""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from etl.errors import UsageError, unknown

SchemaLike = pa.Schema | Mapping[str, pa.DataType | str]
"""What `schema=` takes: a schema, or the types of some columns."""


def require_columns(names: Iterable[str], known: Iterable[str]) -> None:
    """Raise for the first name that is not a known column."""
    columns = dict.fromkeys(known)
    for name in names:
        if name not in columns:
            raise UsageError(unknown("column", name, columns))


def as_schema(schema: SchemaLike) -> pa.Schema:
    """Turn a `schema=` argument into a schema of the columns that it names."""
    try:
        return pa.schema(schema)
    except (TypeError, ValueError) as error:
        raise UsageError(
            f'schema= takes a pyarrow.Schema or a dict such as {{"qty": pa.int64()}}: {error}'
        ) from None
