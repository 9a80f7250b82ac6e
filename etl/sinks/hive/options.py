"""The keyword arguments of `write_hive`, apart so that naming them imports nothing heavy."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from etl.hive.settings import Settings
from etl.incremental import Deletes
from etl.sinks.changes import SchemaChange
from etl.sinks.files.target import Mode


class HiveArguments(TypedDict, total=False):
    metastore: str | Settings | None
    mode: Mode
    partition_by: str | Sequence[str] | None
    key: str | Sequence[str] | None
    deletes: Deletes
    max_deletes: float | None
    schema_change: SchemaChange
    storage_options: Mapping[str, Any] | None
    location: str | os.PathLike[str] | None
    external: bool | None
    format: Literal["parquet", "orc", "text"] | None
    compression: str | None
    delimiter: str | None
    null: str | None
    escape: str | None
    column_types: Mapping[str, str] | None
    partition: Mapping[str, object] | None
    redefine: bool | None
    keep_location: bool | None
    keep_replaced: float
    allow_emptied: bool
