"""Tests and casts on arrays of text, none of which imports pandas."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from etl.formats.jsonl.convert import from_json_text
from etl.values.parsing import parse, parse_usual

_PROBE = 16
_FEW = 2000


def matches(values: pa.Array, pattern: str) -> pa.Array:
    """Test each whole value against a regular expression."""
    return pc.match_substring_regex(values, f"^(?:{pattern})$")


def all_match(values: pa.Array, pattern: str) -> bool:
    """Whether every value that is not NULL matches."""
    if len(values) > _FEW and matches(values[:_PROBE], pattern).false_count:
        return False
    return not matches(values, pattern).false_count


def cast(values: pa.Array | None, kind: pa.DataType) -> pa.Array | None:
    """Read numbers or dates in their usual spelling, or return None if some value has another."""
    return None if values is None else parse_usual(values, kind)


def exactly(values: pa.Array | None, kind: pa.DataType) -> pa.Array | None:
    """Read any type as the writers spell it, or return None if some value does not fit."""
    if values is None:
        return None
    nested = pa.types.is_nested(kind) and not pa.types.is_run_end_encoded(kind)
    try:
        return (from_json_text if nested else parse)(values, kind)
    except ValueError:
        return None


def layout(
    values: pa.Array,
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.uint8]]:
    """Return where each value starts, its length, and the bytes of all."""
    _, offsets, data = values.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(values) + 1, 4 * values.offset)
    text = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    return bounds[:-1] - bounds[0], np.diff(bounds), text


def as_floats(values: pa.Array) -> NDArray[Any]:
    """Copy numbers without NULLs into NumPy."""
    floats = values.cast(pa.float64())
    return np.frombuffer(floats.buffers()[1], np.float64, len(floats), 8 * floats.offset)
