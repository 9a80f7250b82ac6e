"""Sqoop's Parquet and Avro hold dates and times as milliseconds since 1970, in its JVM's zone."""

from collections.abc import Mapping
from functools import partial
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pyarrow as pa

from etl.databases.target_table import TargetTable
from etl.dataset import Dataset
from etl.errors import UsageError
from etl.formats.old_dates import rebased
from etl.values.arrays import present
from etl.values.times import from_ticks, has_ticks, to_ticks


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
    """Return what the JVM's clock and calendar showed. The sink casts that exactly, or fails."""
    from etl.formats.orc.timestamps import Clock

    clock = Clock.named(zone, by_java=True)
    for name, kind in kinds.items():
        numbers = batch[name].combine_chunks()
        valid = present(numbers)
        moments = to_ticks(numbers.view(pa.timestamp("ms"))) * valid
        offsets = clock.offsets(moments // 1000) * 1000
        values = rebased(name, from_ticks(moments + offsets, valid, pa.timestamp("ms")))
        if pa.types.is_timestamp(kind) and kind.tz:
            values = from_ticks(to_ticks(values) - offsets, valid, pa.timestamp("ms", "UTC"))
        if pa.types.is_time(kind) or pa.types.is_duration(kind):  # It is a moment of 1970-01-01.
            values = values.cast(pa.int64()).cast(pa.duration("ms"))
        batch = batch.set_column(batch.schema.get_field_index(name), name, values)
    return batch
