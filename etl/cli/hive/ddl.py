"""The CREATE EXTERNAL TABLE that reads an import, or the reason why none would."""

import re
import shlex

import pyarrow as pa
import pyarrow.compute as pc

from etl import Dataset, SqoopText
from etl.errors import UsageError
from etl.hive.types import arrow_type, hive_type, required_type
from etl.values.spelling import is_text

_NEVER_A_VALUE = ("null", "NULL", "\\N", "")


def with_hive_types(dataset: Dataset) -> Dataset:
    """Widen unsigned columns, whose upper half Hive would read as negative."""
    casts = {
        field.name: pc.field(field.name).cast(arrow_type(required_type(field)))
        for field in dataset.schema
        if pa.types.is_unsigned_integer(field.type)
    }
    return dataset.with_columns(**casts) if casts else dataset


def create_table(name: list[str], schema: pa.Schema, style: SqoopText | None, location: str) -> str:
    """Return the statement for text in `style`, or for Parquet if there is none."""
    folded = [column.lower() for column in schema.names]
    for column in schema.names:
        if folded.count(column.lower()) > 1 or re.search(r"[,:;.]", column):
            raise _misread(f'the column name "{column}"', "Rename the column in a --query")
    columns = ",\n".join(f"  {_name(field.name)} {_column_type(field, style)}" for field in schema)
    lines = [f"CREATE EXTERNAL TABLE {'.'.join(map(_name, name))} (\n{columns}\n)"]
    place = f"LOCATION {_string(location)}"
    lines += _text_clauses(style, place) if style else ["STORED AS PARQUET", place]
    return "\n".join(lines) + ";"


def _text_clauses(style: SqoopText, place: str) -> list[str]:
    if style.enclosed_by or style.optionally_enclosed_by:
        raise _misread("enclosed fields", "Use --escaped-by '\\\\' instead, or --as-parquetfile")
    if style.lines_terminated_by != "\n":
        raise _misread("rows that do not end in a line feed", "Leave out --lines-terminated-by")
    delimiter, escape, null = style.fields_terminated_by, style.escaped_by, style.null_string
    for special in delimiter + (escape or ""):
        if not special.isascii() or special.isdigit():  # Hive takes a digit for a byte's number.
            raise _misread(f"the delimiter {special!r}", "Use '\\001', a tab or punctuation")
    fields = f"ROW FORMAT DELIMITED FIELDS TERMINATED BY {_string(delimiter)}"
    if escape:
        fields += f" ESCAPED BY {_string(escape)}"
        null = null.replace(escape, escape * 2)  # Hive compares the marker before unescaping.
    # Spark accepts Hive's shorter NULL DEFINED AS, but ignores it.
    marker = f"TBLPROPERTIES ('serialization.null.format' = {_string(null)})"
    return [fields, "STORED AS TEXTFILE", place, marker]


def _column_type(field: pa.Field, style: SqoopText | None) -> str:
    declared = _hive_type(field.type)
    if style is None:
        if declared is None:
            raise _misread(
                f'column "{field.name}", of type {field.type}, in Parquet',
                f"Give --type {shlex.quote(field.name + '=string')}",
            )
        return declared
    if declared == "BINARY":
        raise _misread(f'the hex digits of binary column "{field.name}"', "Use --as-parquetfile")
    if declared is None or "<" in declared:
        declared = "STRING"
    # Hive has one marker, but also reads as NULL whatever does not parse as the column's type.
    marked = is_text(field.type) or style.null_non_string == style.null_string
    if not marked and (declared == "STRING" or style.null_non_string not in _NEVER_A_VALUE):
        raise _misread(
            f'NULL in column "{field.name}"', "Give --null-string and --null-non-string one value"
        )
    return declared


def _hive_type(kind: pa.DataType) -> str | None:
    """Name the Hive type of values that are written as they are, where `write_hive` converts."""
    name = hive_type(kind)
    return name.upper() if name and _is_stored_as(kind, arrow_type(name)) else None


def _is_stored_as(kind: pa.DataType, hives: pa.DataType) -> bool:
    if pa.types.is_list(kind):
        return _is_stored_as(kind.value_type, hives.value_type)
    if pa.types.is_timestamp(kind):
        return bool(kind.unit != "ns")
    if pa.types.is_decimal(kind):
        return (kind.precision, kind.scale) == (hives.precision, hives.scale)
    return kind in (hives, pa.large_string(), pa.large_binary())


def _misread(what: str, remedy: str) -> UsageError:
    return UsageError(f"--hive-ddl: Hive would misread {what}. {remedy}.")


def _name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _string(text: str) -> str:
    """Quote a literal. Hive's shell would end the statement at ";", and expand "${name}"."""
    escaped = re.sub(r"[\0-\x1f;$']", lambda m: f"\\{ord(m[0]):03o}", text.replace("\\", "\\\\"))
    return f"'{escaped}'"
