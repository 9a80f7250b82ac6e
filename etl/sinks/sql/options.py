"""The keyword arguments of `write_sql`. They stand apart, so that naming them imports no driver."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from etl.incremental import Deletes
from etl.sinks.changes import SchemaChange

SqlMode = Literal["error", "append", "overwrite", "merge", "update"]


class SqlArguments(TypedDict, total=False):
    mode: SqlMode
    key: str | Sequence[str] | None
    deletes: Deletes
    max_deletes: float | None
    schema_change: SchemaChange
    column_types: Mapping[str, str] | None
    staging_schema: str | None
    allow_emptied: bool
    max_connections: int | None
    user: str | None
    password: str | None
    jars: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
    driver: str | None
