"""Sqoop's Parquet and Avro hold dates and times as milliseconds since 1970, in its JVM's zone."""

from collections.abc import Mapping
from functools import partial
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pyarrow as pa
import pyarrow.compute as pc

from etl.databases.target_table import TargetTable
from etl.dataset import Dataset
from etl.errors import UsageError
from etl.values.times import has_ticks


def check_zone(zone: str | None) -> str | None:
    try:
        return zone and ZoneInfo(zone).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError("--time-zone takes a name such as UTC or Europe/Berlin.") from None


def as_moments(rows: Dataset, table: TargetTable, zone: str | None) -> Dataset:
    """Convert each column of long integers whose column in the table is a date or a time."""
    longs = (table.column(field.name) for field in rows.schema if field.type == pa.int64())
    kinds = {each.name: each.type for each in longs if has_ticks(each.type)}
    if not kinds:
        return rows
    if zone is None:
        raise UsageError(
            f'The files hold numbers in "{next(iter(kinds))}", where the table has dates or times. '
            "If these are Sqoop's milliseconds since 1970, name the zone of the machine that "
            "imported them, as in --time-zone UTC."
        )
    convert = partial(_converted, kinds=kinds, zone=zone)
    return rows.map_batches(convert, schema=convert(rows.schema.empty_table()).schema)


def _converted(batch: pa.Table, kinds: Mapping[str, pa.DataType], zone: str) -> pa.Table:
    """The sink casts the results to their columns' own types, exactly."""
    for name, kind in kinds.items():
        values = batch[name].cast(pa.timestamp("ms", zone))
        if not (pa.types.is_timestamp(kind) and kind.tz):
            values = pc.local_timestamp(values)
        if pa.types.is_time(kind) or pa.types.is_duration(kind):  # It is a moment of 1970-01-01.
            values = values.cast(pa.int64()).cast(pa.duration("ms"))
        batch = batch.set_column(batch.schema.get_field_index(name), name, values)
    return batch
