"""The keyword arguments of `write_iceberg`. They stand apart, so that naming them is cheap."""

import os
from collections.abc import Mapping, Sequence
from typing import TypedDict

from etl.iceberg.catalog import CatalogLike, Warehouse
from etl.incremental import Deletes
from etl.sinks.changes import SchemaChange
from etl.sinks.files.target import Mode


class IcebergArguments(TypedDict, total=False):
    catalog: CatalogLike
    warehouse: Warehouse
    mode: Mode
    key: str | Sequence[str] | None
    partition_by: str | Sequence[str] | None
    deletes: Deletes
    max_deletes: float | None
    flag_column: str | None
    schema_change: SchemaChange
    location: str | os.PathLike[str] | None
    properties: Mapping[str, object] | None
    allow_replaced: bool
