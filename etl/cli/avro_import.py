"""The columns of an import with --as-avrodatafile."""

import re

import pyarrow as pa

from etl import Dataset
from etl.cli.common import note
from etl.formats.avro.writer import valid_name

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
    names = {name: field_name(name) for name in schema.names if field_name(name) != name}
    return dataset.rename(names) if names else dataset
