"""The text parser: values of a stated type from `string` arrays. NULL stays NULL.

It reads all that `spelling` writes, but for nested values (see `json_values`). Only a float rounds.
"""

from collections.abc import Callable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from etl.values import numbers, octets, times
from etl.values.arrays import is_true, to_arrow
from etl.values.misfits import MisfitError, require_all
from etl.values.spelling import is_binary, is_moment, is_text
from etl.values.strings import texts
from etl.values.wrappers import is_wrapper, wrap

_TRUE = texts(["true", "t", "yes", "y", "1"])
_FALSE = texts(["false", "f", "no", "n", "0"])


def parse(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Parse text, or raise `MisfitError` for the first value that the type cannot hold."""
    return require_all(text, parse_or_null(text, type_))


def parse_or_null(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Parse text, with NULL for each value that the type cannot hold."""
    if is_wrapper(type_):
        return wrap(partial(parse_or_null, text), type_)
    if text.null_count == len(text) or pa.types.is_null(type_):
        return pa.nulls(len(text), type_)
    if (parsed := parse_usual(text, type_)) is not None:
        return parsed
    for applies, _, read in _PARSERS:
        if applies(type_):
            return read(text, type_)
    raise MisfitError(f"text cannot be read as {type_}")


def parse_usual(text: pa.Array, type_: pa.DataType) -> pa.Array | None:
    """Parse numbers or times if all are spelled as is usual for the type, or else return None.

    This is quick to fail, and strict enough to guess a type by: "1.0" is no integer here.
    """
    read = next((usual for applies, usual, _ in _PARSERS if applies(type_)), None)
    return read(text, type_) if read else None


def _booleans(text: pa.Array, _: pa.DataType) -> pa.Array:
    lower = pc.ascii_lower(text)
    true, false = (is_true(pc.is_in(lower, words)) for words in (_TRUE, _FALSE))
    return to_arrow(true, true | false)


_Parse = Callable[[pa.Array, pa.DataType], pa.Array | None]
# The types, the parser of their usual spelling, and that of any spelling.
_PARSERS: list[tuple[Callable[[pa.DataType], bool], _Parse | None, _Parse]] = [
    (pa.types.is_integer, numbers.usual_integers, numbers.integers),
    (pa.types.is_floating, numbers.usual_floats, numbers.floats),
    (pa.types.is_decimal, numbers.usual_decimals, numbers.decimals),
    (is_moment, times.usual_moments, times.moments),
    (pa.types.is_time, times.usual_times, times.times),
    (pa.types.is_duration, times.usual_times, times.durations),
    (is_text, None, lambda text, type_: text.cast(type_)),
    (pa.types.is_boolean, None, _booleans),
    (is_binary, None, lambda text, type_: octets.sized(octets.from_base64(text), type_)),
    (pa.uuid().equals, None, lambda text, _: octets.uuids(text)),
]
