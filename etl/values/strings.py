"""Small tools for Arrow string arrays.

Constants are made from buffers, because `pa.array` and `pa.scalar` import pandas, which takes
longer than a small job.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_PROBE = 16


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """Wrap numbers as an Arrow array."""
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def from_parts(ends: NDArray[Any], content: Any) -> pa.Array:
    """Make strings from their offsets, which begin with 0, and their bytes."""
    buffers = [None, pa.py_buffer(ends.astype(np.int32)), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.string(), len(ends) - 1, buffers)


def texts(values: Iterable[str]) -> pa.Array:
    """Make an array of a few strings."""
    encoded = [value.encode() for value in values]
    return from_parts(np.cumsum([0, *map(len, encoded)]), b"".join(encoded))


@lru_cache(maxsize=4096)
def literal(value: str) -> pa.Scalar:
    """Make a string constant."""
    return texts([value])[0]


def number(value: int) -> pa.Scalar:
    """Make an int64 constant."""
    return from_numpy(np.array([value], np.int64))[0]


def offsets(array: pa.Array) -> NDArray[np.int32]:
    """Return where each value of a string or binary array starts, and where the last ends."""
    return np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)


def content(array: pa.Array) -> memoryview:
    """Return the bytes of all the values, end to end. A NULL may hide some bytes too."""
    bounds = offsets(array)
    return memoryview(array.buffers()[2] or b"").cast("B")[bounds[0] : bounds[-1]]


def present(array: pa.Array, characters: Iterable[str]) -> list[str]:
    """Return the characters that may occur. It is far quicker than asking value by value."""
    data = bytes(content(array))
    return [character for character in characters if character.encode() in data]


def contains(array: pa.Array, characters: Iterable[str]) -> pa.Array | None:
    """Mark the values that hold any of the characters, or return None if none does."""
    found = present(array, characters)
    if not found:
        return None
    mask = pc.match_substring_regex(array, "|".join(f"\\x{{{ord(c):x}}}" for c in found))
    return mask if mask.true_count else None


def replace(array: pa.Array, replacements: dict[str, str]) -> pa.Array:
    """Replace characters, one kind after another."""
    for character in present(array, replacements):
        array = pc.replace_substring(array, character, replacements[character])
    return array


def concat(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    """Join columns and constants row by row. A NULL part makes the row NULL."""
    values = [literal(part) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*values, literal(separator))


def fill(array: pa.Array, marker: str) -> pa.Array:
    """Put `marker` in the place of NULL."""
    return pc.coalesce(array, literal(marker)) if array.null_count else array


def amend(array: pa.Array, mask: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Apply `change` to the marked values only."""
    if not mask.true_count:
        return array
    return pc.replace_with_mask(
        array, pc.and_kleene(mask, pc.is_valid(array)), change(array.filter(mask))
    )


def nulls_of(original: pa.Array, array: pa.Array) -> pa.Array:
    """Make `array` NULL wherever `original` is."""
    if not original.null_count:
        return array
    return pc.if_else(pc.is_valid(original), array, pa.nulls(1, array.type)[0])


def records(columns: list[pa.Array], delimiter: str, terminator: str) -> memoryview:
    """Lay out columns without NULLs as delimited records."""
    last = concat(columns[-1], "", separator=terminator)
    return content(concat(*columns[:-1], last, separator=delimiter) if columns[:-1] else last)


def matching(array: pa.Array, pattern: str) -> pa.Array:
    """Replace the values that do not match a regular expression, as a whole, with NULL."""
    matches = pc.match_substring_regex(array, f"^(?:{pattern})$")
    return pc.if_else(matches, array, pa.nulls(1, array.type)[0]) if matches.false_count else array


def try_arrow(array: pa.Array, type_: pa.DataType) -> pa.Array | None:
    """Apply Arrow's own cast, or return None if it refuses a value."""
    try:
        # Arrow words an error for every bad value, so a hopeless cast is best found out early.
        if len(array) > _PROBE:
            array[:_PROBE].cast(type_)
        return array.cast(type_)
    except pa.ArrowInvalid:
        return None
