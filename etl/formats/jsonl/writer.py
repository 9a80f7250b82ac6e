"""JSON Lines: one object a line, with every key on every line."""

from dataclasses import dataclass

import pyarrow as pa

from etl.formats.base import ReadBack
from etl.formats.lines import Lines
from etl.values.rendering.fields import Field, joined
from etl.values.spelling import json_field, json_gaps


@dataclass(frozen=True)
class Jsonl(Lines):
    """Compact UTF-8 JSON."""

    name = "jsonl"
    ending = ".jsonl"

    compression: str | None = None

    def column(self, array: pa.Array, field: pa.Field, alone: bool) -> Field:
        return json_field(array)

    def records(self, columns: list[Field], names: list[str]) -> pa.Array:
        return joined(columns, json_gaps(names, end="\n"))

    def read_back(self, schema: pa.Schema, names: list[str]) -> ReadBack:
        from etl.formats.jsonl.reader import JsonlReader

        return ReadBack(JsonlReader, schema)
