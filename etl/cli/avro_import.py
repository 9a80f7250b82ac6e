"""The columns of an import with --as-avrodatafile."""

import re
from functools import partial

import pyarrow as pa

from etl import Dataset
from etl.cli.common import note
from etl.errors import EtlError
from etl.formats.avro.writer import valid_name
from etl.values.arrays import present
from etl.values.times import from_ticks, ticks_per_day, to_ticks

_JAVA_WORDS = """
    abstract assert boolean break byte case catch char class const continue default do double else
    enum extends false final finally float for goto if implements import instanceof int interface
    long native new null package private protected public return short static strictfp super switch
    synchronized this throw throws transient true try void volatile while"""


def field_name(column: str) -> str:
    """Name a column's field as Sqoop does, which first makes a Java name of it."""
    name = valid_name(re.sub(r"\s", "", column))
    return f"_{name}" if name in _JAVA_WORDS.split() or column.startswith("_") else name


def with_sqoops_names(dataset: Dataset) -> Dataset:
    """Rename the columns, and say which have another type than Sqoop would give them."""
    schema = dataset.schema
    tests = (pa.types.is_decimal, pa.types.is_temporal)
    if logical := [field.name for field in schema if any(test(field.type) for test in tests)]:
        note(
            f"Avro's logical types hold {', '.join(logical)}, where Sqoop writes decimals as text "
            "and times as milliseconds. A reader with Sqoop's schema needs that of the new files."
        )
    if spans := [field.name for field in schema if pa.types.is_duration(field.type)]:
        convert = partial(_as_times_of_day, names=spans)
        dataset = dataset.map_batches(convert, schema=convert(schema.empty_table()).schema)
    names = {name: field_name(name) for name in schema.names if field_name(name) != name}
    return dataset.rename(names) if names else dataset


def _as_times_of_day(batch: pa.Table, names: list[str]) -> pa.Table:
    """MySQL's TIME is read as a duration, which Avro lacks. Most such columns hold clock times."""
    for name in names:
        spans = batch[name].combine_chunks().cast(pa.duration("us"))
        ticks, valid = to_ticks(spans), present(spans)
        if (valid & ((ticks < 0) | (ticks >= ticks_per_day(spans.type)))).any():
            raise EtlError(
                f'Column "{name}" has a time that is negative or 24 hours or more, which Avro '
                f"cannot hold. Give --type {name}=string, or use --as-parquetfile."
            )
        times = from_ticks(ticks, valid, pa.time64("us"))
        batch = batch.set_column(batch.schema.get_field_index(name), name, times)
    return batch
