"""Send rows by COPY: in binary if every column has that form here, and else as text."""

import io
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from etl.databases.postgres import copy_binary
from etl.databases.postgres.syntax import text
from etl.databases.postgres.targets import COMPOSITE, ROUNDED_BY_MODIFIER
from etl.databases.target_table import TargetColumn
from etl.databases.transport import raw
from etl.databases.writer import Writer
from etl.errors import EtlError
from etl.values import strings
from etl.values.rendering.characters import replace
from etl.values.rendering.fields import Field, delimited
from etl.values.spelling import enclosed, hex_digits, to_text

_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_SENT_AT_ONCE = 1 << 16  # libpq moves what is unsent to the front of its buffer again and again.


def load(
    writer: Writer, table: str, columns: Sequence[TargetColumn], arrays: Sequence[pa.Array]
) -> None:
    statement = f"COPY {table} ({writer.listed(each.name for each in columns)}) FROM STDIN"
    if all(map(copy_binary.applies, columns)):
        _copy(writer, f"{statement} (FORMAT binary)", copy_binary.encode(arrays).data)
        return
    texts = list(map(_spell, arrays, (each.base.removesuffix("[]") for each in columns)))
    for column, spelt in zip(columns, texts, strict=True):
        if column.base.startswith((ROUNDED_BY_MODIFIER, COMPOSITE)):
            _require_unrounded(writer, column, spelt)
    if any(each.base.startswith("money") for each in columns):
        writer.run("SET LOCAL lc_monetary = 'C'")
    fields = [Field(replace(each, _ESCAPES), "\\N") for each in texts]
    _copy(writer, statement, strings.content(delimited(fields, "\t", "\n")))


def _spell(values: pa.Array, base: str) -> pa.Array:
    if pa.types.is_list(values.type):
        items = replace(_spell(values.flatten(), base), {"\\": "\\\\", '"': '\\"'})
        return enclosed(values, strings.fill(strings.concat('"', items, '"'), "NULL"), "{", "}")
    if values.type == pa.binary():
        return strings.concat("\\x", hex_digits(values))
    if base == "money":  # It counts the smallest coins, of which the locale C has a hundred.
        values = values.view(pa.decimal128(values.type.precision, 2))
    return to_text(values)


def _require_unrounded(writer: Writer, column: TargetColumn, texts: pa.Array) -> None:
    """Have the server compare each value as the declared type and as the type without a limit."""
    roomy = column.base.removeprefix(ROUNDED_BY_MODIFIER).strip()
    roomy = "varbit" + roomy[3:] if roomy.startswith("bit") else roomy
    distinct = pc.unique(texts).drop_null()
    listed = _spell(pa.ListArray.from_arrays([0, len(distinct)], distinct), "")[0].as_py()
    changed = f"v::{roomy} <> v::{roomy}::{column.sql_type}"
    remedy = "Change the value first, or the column's type."
    if column.base == COMPOSITE:
        roomy = "text[]" if pa.types.is_list(column.type) else "text"
        changed = f"v::{roomy} <> v::{column.sql_type}::{roomy}"
        remedy = "A row has to be spelt as the server writes it."
    if found := writer.first("v", f"unnest({text(listed)}::text[]) v WHERE {changed}"):
        raise EtlError(
            f'Column "{column.name}" is {column.sql_type}, which would change "{found[0]}". '
            + remedy
        )


def _copy(writer: Writer, statement: str, data: memoryview) -> None:
    link: Any = raw(writer.connection)
    driver = writer.connection.dialect.driver
    if driver == "jdbc":
        with link.errors():
            copy = link.java.getCopyAPI().copyIn(statement)
            copy.writeToCopy(bytes(data), 0, len(data))
            copy.endCopy()
    elif driver == "psycopg":
        with link.cursor() as cursor, cursor.copy(statement) as copy:
            copy.write(data)
    elif driver == "psycopg2":
        link.cursor().copy_expert(statement, pa.BufferReader(data), _SENT_AT_ONCE)
    else:
        link.cursor().execute(statement, stream=io.BytesIO(data))
