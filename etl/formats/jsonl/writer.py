"""JSON Lines: one object a line, with every key on every line."""

from dataclasses import dataclass

import pyarrow as pa

from etl.formats.base import ReadBack
from etl.formats.lines import Lines
from etl.values import strings
from etl.values.spelling import json_objects, to_json


@dataclass(frozen=True)
class Jsonl(Lines):
    """Compact UTF-8 JSON."""

    name = "jsonl"
    ending = ".jsonl"

    compression: str | None = None

    def column(self, array: pa.Array, field: pa.Field, alone: bool) -> pa.Array:
        return to_json(array)

    def records(self, columns: list[pa.Array], names: list[str]) -> memoryview:
        return strings.content(json_objects(names, columns, end="\n"))

    def read_back(self, schema: pa.Schema, names: list[str]) -> ReadBack:
        from etl.formats.jsonl.reader import JsonlReader

        return ReadBack(JsonlReader, schema)
