"""Make and change the metastore's descriptions of tables and partitions."""

import copy
import time
from collections.abc import Mapping, Sequence

from etl.hive import spark
from etl.hive.journal import Definition
from etl.hive.layout import CLASSES, SETTINGS
from etl.hive.metastore import Struct, TableName, structs
from etl.hive.table import Table
from etl.hive.types import Columns
from etl.storage.hdfs.settings import current_user

# Hive answers count(*) from such numbers, and engines choose their joins by them.
_STATISTICS = (
    *("COLUMN_STATS_ACCURATE", "numRows", "rawDataSize", "numFiles", "totalSize"),
    *("spark.sql.statistics.", "impala_intermediate_stats", "transient_lastDdlTime"),
)


def new_table(name: TableName, keys: Columns, definition: Definition, *, external: bool) -> Table:
    types = structs()
    storage = types.StorageDescriptor(
        cols=[],
        numBuckets=-1,
        serdeInfo=types.SerDeInfo(parameters={}),
        bucketCols=[],
        sortCols=[],
        parameters={},
    )
    blank = types.Table(
        tableName=name.table,
        dbName=name.database,
        owner=current_user(),
        createTime=int(time.time()),
        sd=storage,
        partitionKeys=[types.FieldSchema(*each) for each in keys.items()],
        parameters={"EXTERNAL": "TRUE"} if external else {},
        tableType="EXTERNAL_TABLE" if external else "MANAGED_TABLE",
    )
    return redefined(Table(blank), definition)


def redefined(table: Table, definition: Definition) -> Table:
    """Return a table as a commit leaves it. An empty property is removed."""
    raw = copy.deepcopy(table.raw)
    properties = without_statistics(table.properties) | definition.properties
    if definition.columns is not None:
        comments = {field.name: field.comment for field in raw.sd.cols}
        columns = definition.columns.items()
        raw.sd.cols = [structs().FieldSchema(n, kind, comments.get(n)) for n, kind in columns]
        properties = spark.with_columns(properties, {**definition.columns, **table.keys})
    if definition.format:
        serde = raw.sd.serdeInfo
        serde.serializationLib, raw.sd.inputFormat, raw.sd.outputFormat = CLASSES[definition.format]
        serde.parameters = {"serialization.format": "1", **(definition.settings or {})}
        stale = (*SETTINGS, spark.PROVIDER)
        properties = {key: value for key, value in properties.items() if key not in stale}
    if definition.location:
        _move(raw.sd, definition.location)
    removed = {key for key, value in definition.properties.items() if not value}
    raw.parameters = {key: value for key, value in properties.items() if key not in removed}
    return Table(raw)


def new_partition(table: Table, values: Sequence[str], location: str) -> Struct:
    """Describe a partition that has the table's columns and format."""
    storage = copy.copy(table.raw.sd)
    _move(storage, location)
    return structs().Partition(list(values), *table.name, 0, 0, storage, {})


def renewed(partition: Struct, storage: Struct) -> Struct:
    """Return a partition with another storage descriptor, and without statistics."""
    changed = copy.copy(partition)
    changed.sd, changed.parameters = storage, without_statistics(partition.parameters or {})
    return changed


def without_statistics(properties: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in properties.items() if not key.startswith(_STATISTICS)}


def _move(storage: Struct, location: str) -> None:
    storage.location, storage.serdeInfo = location, copy.copy(storage.serdeInfo)
    if "path" in (settings := storage.serdeInfo.parameters or {}):  # Spark reads this one.
        storage.serdeInfo.parameters = settings | {"path": location}
