"""Convert JSON values of any kind to any Arrow type exactly, by way of Python objects."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from etl.values import parsing
from etl.values.arrays import bitmap
from etl.values.casting import build_lists
from etl.values.strings import texts


class Number(str):
    """A JSON number as it was written, so that no digit is lost."""

    __slots__ = ()


class DuplicateKey:
    """Stands for the value of a key that one object holds twice, with different values."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        value.update((key, DuplicateKey()) for key, each in pairs if value[key] != each)
    return value


parse = json.JSONDecoder(
    parse_float=Number, parse_int=Number, parse_constant=Number, object_pairs_hook=_object
).decode

_quote = json.JSONEncoder(ensure_ascii=False).encode


def spell(value: Any) -> str:
    """Write a parsed value as compact JSON."""
    if isinstance(value, Number):
        return value
    if isinstance(value, dict):
        return "{" + ",".join(f"{_quote(key)}:{spell(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(spell, value)) + "]"
    if isinstance(value, DuplicateKey):
        raise ValueError("a key appears twice in one object")
    return _quote(value)


def parse_any(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """Undo `spelling.to_text`, where nested values are JSON. Raise `ValueError` for a misfit."""
    if not pa.types.is_nested(kind) or pa.types.is_run_end_encoded(kind):
        return parsing.parse(column, kind)
    try:
        return build([None if text is None else parse(text) for text in column.to_pylist()], kind)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def build(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Convert parsed values. Raise `ValueError` if one does not fit."""
    if not pa.types.is_nested(kind) or pa.types.is_run_end_encoded(kind):
        if isinstance(kind, pa.BaseExtensionType) and kind != pa.uuid():
            return kind.wrap_array(build(values, kind.storage_type))
        spelled = [v if v is None or isinstance(v, str) else spell(v) for v in values]
        return parsing.parse(texts(spelled), kind)
    container = dict if pa.types.is_struct(kind) or pa.types.is_map(kind) else list
    if not set(map(type, values)) <= {container, type(None)}:
        raise ValueError(f"{kind} needs a JSON {'object' if container is dict else 'array'}")
    valid = np.array([value is not None for value in values], bool)
    if pa.types.is_struct(kind):
        children = [build([v.get(f.name) if v else None for v in values], f.type) for f in kind]
        for field, child in zip(kind, children, strict=True):
            if not field.nullable and child.null_count > values.count(None):
                raise ValueError(f'"{field.name}" cannot be null')
        return pa.Array.from_buffers(kind, len(values), [bitmap(valid)], children=children)
    if pa.types.is_fixed_size_list(kind):
        values = [[None] * kind.list_size if value is None else value for value in values]
        if any(len(value) != kind.list_size for value in values):
            raise ValueError(f"{kind} needs {kind.list_size} items")
    filled = [value for value in values if value]
    members = list(chain.from_iterable(filled))
    if pa.types.is_map(kind):
        mapped = [item for value in filled for item in value.values()]
        pairs = [build(members, kind.key_type), build(mapped, kind.item_type)]
        items = pa.StructArray.from_arrays(pairs, fields=list(kind.field(0).type))
    else:
        items = build(members, kind.value_type)
    return build_lists(kind, np.cumsum([0, *(len(value or ()) for value in values)]), items, valid)
