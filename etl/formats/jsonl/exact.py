"""Read a batch of lines one by one, naming or skipping those that are bad."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from etl.formats.decoding import decode
from etl.formats.records import Records
from etl.values.batches import in_halves, no_columns
from etl.values.json_values import build, parse, spell

_SHOWN = 60


class Line(NamedTuple):
    """A line, and the object on it."""

    offset: int
    record: bytes
    value: Any


OnBad = Callable[[Line, str], None]


def parse_lines(records: Records, on_bad: OnBad, noun: str = "line") -> list[Line]:
    """Parse the lines that hold an object. Blank lines are no records."""
    lines = []
    for offset, record in records.each():
        # Each line may begin a file, if files were joined end to end.
        if text := decode(record)[0].strip():
            try:
                lines.append(Line(offset, record, _parse_object(text, noun)))
            except ValueError as error:
                on_bad(Line(offset, record, None), str(error))
    return lines


def _parse_object(text: str, noun: str) -> dict[str, Any]:
    try:
        value = parse(text)
        if isinstance(value, dict):
            if "\\ud" in text or "\\uD" in text:
                json.dumps(value, ensure_ascii=False, default=repr).encode()
            return value
        problem = "is not a JSON object"
    except json.JSONDecodeError as error:
        problem = f"is not valid JSON ({error.msg}, at character {error.pos + 1})"
    except RecursionError:
        problem = "is nested too deeply"
    except UnicodeEncodeError:
        problem = "escapes half of a surrogate pair, which is no character"
    advice = ""
    if noun == "line" and (text.startswith("[") or text == "{"):
        advice = (
            " JSON Lines has one object on each line. For an array, use etl.read_json. "
            "`jq -c` converts other JSON."
        )
    raise ValueError(f"the {noun} {text[:_SHOWN]!r} {problem}.{advice}")


def convert_lines(lines: Sequence[Line], schema: pa.Schema, on_bad: OnBad) -> Iterator[pa.Table]:
    """Convert lines, halving a batch that fails until the bad lines stand alone."""

    def convert(some: Sequence[Line]) -> pa.Table | None:
        columns = []
        for field in schema:
            values = [line.value.get(field.name) for line in some]
            try:
                columns.append(_column(values, field))
            except (ValueError, RecursionError) as error:
                if len(some) == 1:
                    on_bad(some[0], _misfit(values[0], field, error))
                return None
        return pa.Table.from_arrays(columns, schema=schema) if columns else no_columns(len(some))

    return (table for _, table in in_halves(lines, convert) if table is not None)


def _column(values: list[Any], field: pa.Field) -> pa.Array:
    if not field.nullable and None in values:
        raise ValueError("it cannot be null")
    return build(values, field.type)


def _misfit(value: Any, field: pa.Field, error: Exception) -> str:
    try:
        shown = spell(value)[:_SHOWN]
    except (ValueError, RecursionError):
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        return f'column "{field.name}": {cause}.'
    return (
        f'column "{field.name}": {shown} is not {field.type}. '
        f'Pass schema={{"{field.name}": pa.string()}}, or another type that holds it.'
    )
