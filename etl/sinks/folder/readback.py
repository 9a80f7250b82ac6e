"""Read an output back as the rows that were written to it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError, UsageError
from etl.formats.base import Format
from etl.formats.csv.options import CsvOptions
from etl.formats.csv.source import CsvSource
from etl.formats.jsonl.source import JsonlSource
from etl.formats.options import FileArguments
from etl.formats.parquet.source import ParquetSource
from etl.sinks.folder.target import Target
from etl.sources.files.source import FileSource
from etl.values.casting import cast
from etl.values.json_values import from_json_text
from etl.values.misfits import require_all
from etl.values.octets import from_hex
from etl.values.parsing import parse
from etl.values.schema import conform
from etl.values.spelling import is_binary, is_text
from etl.values.strings import literal

Restore = Callable[[pa.Table], pa.Table]

# A lone column may hold its own delimiter, so it is read with one that text has no use for.
_NO_DELIMITER = "\x1f"


def check_readable(format: Format) -> None:
    """Raise unless `reader` can read what this format writes."""
    options = format.record()
    marks = ("delimiter", "escape", "fields_terminated_by", "escaped_by", "enclosed_by")
    odd = [n for n in (*marks, "optionally_enclosed_by") if not (options.get(n) or "").isascii()]
    if odd or options.get("lines_terminated_by", "\n") != "\n":
        raise UsageError(
            f"A merge reads its output back, and cannot with this {(odd or ['line terminator'])[0]}"
            ". Use ASCII separators and end lines with LF, or write Parquet."
        )


def reader(target: Target, format: Format, schema: pa.Schema) -> tuple[FileSource[Any], Restore]:
    """Return a source of an output's files, and what turns its tables into ones of `schema`."""
    options, path = format.record(), target.path
    arguments: FileArguments = {
        "storage_options": target.storage_options,
        "max_record_size": "1GiB",
    }
    same = partial(conform, schema=schema)
    if options["name"] == "parquet":
        return ParquetSource(path, arguments, None, None), same
    if options["name"] == "jsonl":
        return JsonlSource(path, arguments, columns=None, schema=schema, encoding="utf-8"), same

    names = [name for name in schema.names if name not in target.partition_by]
    if options["name"] == "csv":
        csv = _csv(options["header"] or names, options["delimiter"], '"', None, [options["null"]])
        return CsvSource(path, arguments, csv, None, schema), same
    if options.get("style") == "sqoop":
        quote = options["enclosed_by"] or options["optionally_enclosed_by"]
        csv = _csv(names, options["fields_terminated_by"], quote, options["escaped_by"], [])
        texts = pa.schema((f.name, pa.string()) if f.name in names else f for f in schema)
        restore = partial(_from_sqoop, options, schema, names)
        return CsvSource(path, arguments, csv, None, texts), restore
    delimiter = options["delimiter"] if len(names) > 1 or options["escape"] else _NO_DELIMITER
    csv = _csv(names, delimiter, None, options["escape"], [options["null"]])
    nullable = pa.schema(field.with_nullable(True) for field in schema)
    return CsvSource(path, arguments, csv, None, nullable), partial(_from_text, options, schema)


def _csv(
    header: bool | list[str], delimiter: str, quote: str | None, escape: str | None, null: list[str]
) -> CsvOptions:
    options = CsvOptions.of(
        delimiter=delimiter,
        header=header,
        skip_rows=0,
        empty_rows="keep",
        quote=quote,
        escape=escape,
        null=null,
        decimal=".",
        dayfirst=None,
        encoding="utf-8",
    )
    return replace(options, written=True)


def _from_text(options: Mapping[str, Any], schema: pa.Schema, table: pa.Table) -> pa.Table:
    """In a column that cannot be NULL, the marker for NULL is a value like any other."""
    columns = [
        column.fill_null(literal(options["null"]))
        if column.null_count and not f.nullable
        else column
        for f, column in zip(schema, table.select(schema.names).columns, strict=True)
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def _from_sqoop(
    options: Mapping[str, Any], schema: pa.Schema, names: list[str], table: pa.Table
) -> pa.Table:
    columns = [
        _sqoop_column(options, f, table[f.name].combine_chunks())
        if f.name in names
        else table[f.name]
        for f in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def _sqoop_column(options: Mapping[str, Any], field: pa.Field, text: pa.Array) -> pa.Array:
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if field.nullable:
        null = options["null_string" if is_text(kind) else "null_non_string"]
        text = pc.if_else(pc.equal(text, literal(null)), pa.nulls(1, pa.string())[0], text)
    try:
        if is_binary(kind):
            values = require_all(text, from_hex(text))
        elif pa.types.is_timestamp(kind):
            values = parse(text, pa.timestamp(kind.unit)).view(kind)  # Sqoop's text has no zone.
        else:
            values = (from_json_text if pa.types.is_nested(kind) else parse)(text, kind)
        return cast(values, field.type)
    except ValueError:
        raise EtlError(
            f'Column "{field.name}" holds text that is not {kind}. Use the columns, separators '
            'and null markers that it was written with, or import afresh with mode="overwrite".'
        ) from None
