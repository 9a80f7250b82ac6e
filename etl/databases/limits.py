"""The values that a column would round, cut or replace, although its Arrow type holds them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.values import strings, times
from etl.values.arrays import Vector, byte_lengths, is_true, to_integers, to_numpy
from etl.values.casting import cast_or_null


@dataclass(frozen=True)
class Limit:
    """`keeps(values, *arguments)` flags the values that are stored unchanged. NULLs get any flag.

    The `reason` ends the sentence "The column would not keep this value, since ...". A limit of
    `size` is lifted by a wider type.
    """

    reason: str
    keeps: Callable[..., Vector]
    arguments: tuple[Any, ...] = ()
    size: bool = False

    def __call__(self, values: pa.Array) -> Vector:
        return self.keeps(values, *self.arguments)


def most_characters(most: int) -> Limit:
    return Limit(f"it takes at most {most:,} characters", _has_few_characters, (most,), size=True)


def most_bytes(most: int) -> Limit:
    return Limit(f"it takes at most {most:,} bytes", _has_bytes, (0, most), size=True)


def exact_bytes(count: int) -> Limit:
    return Limit(f"it pads or cuts values to {count} bytes", _has_bytes, (count, count), size=True)


def padded(width: int) -> Limit:
    """A CHAR cannot tell its padding from a value's own spaces, unless they fill it."""
    return Limit("it loses spaces at the end", _is_unpadded_or_full, (width,), size=True)


def fraction_digits(digits: int) -> Limit:
    """For a time or a duration that is counted in microseconds."""
    reason = f"it rounds to {digits} digits of a second" if digits else "it rounds to the second"
    return Limit(reason, _is_multiple, (10 ** (6 - digits),), size=True)


def within(least: int, most: int, reason: str) -> Limit:
    """For times, as the ticks of their type."""
    return Limit(reason, _is_within, (least, most))


def calendar(type_: pa.DataType, first: str = "0001-01-01", end: str = "10000-01-01") -> Limit:
    least, beyond = (int(np.datetime64(day).astype(int)) for day in (first, end))
    day = times.ticks_per_day(type_)
    return within(least * day, beyond * day - 1, f"its days run from {first} until {end}")


def one_of(members: tuple[str, ...]) -> Limit:
    return Limit("that is not one of its members, letter for letter", _is_one_of, (members,))


def one_of_numbers(members: tuple[int, ...], reason: str) -> Limit:
    return Limit(reason, _is_one_of_numbers, (members,))


def matching(pattern: str, reason: str) -> Limit:
    """For text that has to match a regular expression as a whole."""
    return Limit(reason, _matches, (pattern, True))


def without(pattern: str, reason: str) -> Limit:
    """For text in which a regular expression must not be found."""
    return Limit(reason, _matches, (f"(?s:.*)(?:{pattern})(?s:.*)", False))


def surviving(type_: pa.DataType, reason: str) -> Limit:
    """For values that are stored as another type, and have to come back from it."""
    return Limit(reason, survives, (type_,), size=True)


def survives(values: pa.Array, type_: pa.DataType) -> Vector:
    return is_true(pc.equal(cast_or_null(cast_or_null(values, type_), values.type), values))


def is_other_than(numbers: pa.Array, number: int) -> Vector:
    return np.asarray(to_integers(numbers) != number)


def _has_bytes(values: pa.Array, least: int, most: int) -> Vector:
    lengths = byte_lengths(values)
    return (lengths >= least) & (lengths <= most)


def _characters(texts: pa.Array) -> Vector:
    return to_numpy(pc.utf8_length(texts), np.int32)


def _has_few_characters(texts: pa.Array, most: int) -> Vector:
    short = _has_bytes(texts, 0, most)
    return short if short.all() else _characters(texts) <= most


def _is_unpadded_or_full(texts: pa.Array, width: int) -> Vector:
    bare = ~is_true(pc.ends_with(texts, " "))
    return bare if bare.all() else bare | (_characters(texts) == width)


def _is_multiple(values: pa.Array, step: int) -> Vector:
    return np.asarray(times.to_ticks(values) % step == 0)


def _is_within(values: pa.Array, least: int, most: int) -> Vector:
    ticks = times.to_ticks(values)
    return (ticks >= least) & (ticks <= most)


def _is_one_of(texts: pa.Array, members: tuple[str, ...]) -> Vector:
    return is_true(pc.is_in(texts, strings.texts(members)))


def _is_one_of_numbers(numbers: pa.Array, members: tuple[int, ...]) -> Vector:
    return np.isin(to_integers(numbers), members)


def _matches(texts: pa.Array, pattern: str, wanted: bool) -> Vector:
    return np.asarray(is_true(strings.matches(texts, pattern)) == wanted)


def _has_no_nul(texts: pa.Array) -> Vector:
    if not strings.occurring(texts, "\0"):
        return np.ones(len(texts), bool)
    return ~is_true(pc.match_substring(texts, "\0"))


def _is_finite(floats: pa.Array) -> Vector:
    return is_true(pc.is_finite(floats))


def _is_number(floats: pa.Array) -> Vector:
    return ~is_true(pc.is_nan(floats))


NO_NUL = Limit("its text cannot hold the character NUL", _has_no_nul)
FINITE = Limit("it holds neither NaN nor infinity", _is_finite)
NO_NAN = Limit("it would store NaN as NULL", _is_number)
