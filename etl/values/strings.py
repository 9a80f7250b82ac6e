"""Build, search and join Arrow string arrays, without importing pandas."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.values.arrays import from_offsets, offsets_and_bytes

_PROBE = 16
_FEW = 2000


def texts(values: Sequence[str | None]) -> pa.Array:
    """Make an array of Python strings."""
    encoded = [value.encode() if value else b"" for value in values]
    valid = np.array([value is not None for value in values], bool)
    return from_offsets(pa.string(), np.cumsum([0, *map(len, encoded)]), b"".join(encoded), valid)


@lru_cache(maxsize=4096)
def literal(value: str) -> pa.Scalar:
    """Make a string constant."""
    return texts([value])[0]


def content(array: pa.Array) -> memoryview:
    """Return the bytes of all the values, end to end. A NULL may hide some bytes too."""
    return offsets_and_bytes(array)[1].data


def is_utf8(data: bytes | memoryview) -> bool:
    """Whether bytes are valid UTF-8. Arrow tells that sooner than decoding them would."""
    if isinstance(data, bytes) and data.isascii():
        return True
    try:
        from_offsets(pa.string(), np.array([0, len(data)]), data).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def occurring(array: pa.Array, characters: Iterable[str]) -> list[str]:
    """Return the characters that may occur. It is far quicker than asking value by value."""
    data = bytes(content(array))
    return [character for character in characters if character.encode() in data]


def concat(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    """Join columns and constants row by row. A NULL part makes the row NULL."""
    values = [literal(part) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*values, literal(separator))


def fill(array: pa.Array, marker: str) -> pa.Array:
    """Put `marker` in the place of NULL."""
    return pc.coalesce(array, literal(marker)) if array.null_count else array


def null_if(array: pa.Array, markers: Sequence[str]) -> pa.Array:
    """Put NULL in the place of any of the markers."""
    return pc.if_else(pc.is_in(array, texts(markers)), pa.nulls(1, array.type)[0], array)


def amend(array: pa.Array, mask: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Apply `change` to the marked values only."""
    if not mask.true_count:
        return array
    return pc.replace_with_mask(
        array, pc.and_kleene(mask, pc.is_valid(array)), change(array.filter(mask))
    )


def matches(array: pa.Array, pattern: str) -> pa.Array:
    """Test each whole value against a regular expression."""
    return pc.match_substring_regex(array, f"^(?:{pattern})$")


def all_match(array: pa.Array, pattern: str) -> bool:
    """Whether every value that is not NULL matches a regular expression as a whole."""
    if len(array) > _FEW and matches(array[:_PROBE], pattern).false_count:
        return False
    return not matches(array, pattern).false_count


def matching(array: pa.Array, pattern: str) -> pa.Array:
    """Replace the values that do not match a regular expression, as a whole, with NULL."""
    found = matches(array, pattern)
    return pc.if_else(found, array, pa.nulls(1, array.type)[0]) if found.false_count else array


def try_arrow(array: pa.Array, type_: pa.DataType) -> pa.Array | None:
    """Apply Arrow's own cast, or return None if it refuses a value."""
    try:
        # Arrow words an error for every bad value, so a hopeless cast is best found out early.
        if len(array) > _PROBE:
            array[:_PROBE].cast(type_)
        return array.cast(type_)
    except pa.ArrowInvalid:
        return None
