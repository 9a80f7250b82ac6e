"""Parse numbers.

The `usual_` functions let Arrow parse where it is sure to be right, and else give None. The others
take every spelling, and give NULL for a value that does not fit.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.values.arrays import (
    Vector,
    byte_lengths,
    is_true,
    offsets_and_bytes,
    only,
    present,
    to_arrow,
    to_numpy,
)
from etl.values.strings import concat, literal, matches, matching, try_arrow

_NUMBER = (
    r"^(?:\+|(?P<sign>-))?(?P<whole>\d*)(?:\.(?P<fraction>\d*))?"
    r"(?:[eE](?P<exponent>[-+]?\d{1,9}))?$"
)
_FINITE = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_SPECIAL = r"[-+]?(?i:nan|inf|infinity)"
_ZERO = r"[-+]?[0.]+(?:[eE][-+]?\d+)?"
_FLOAT32_DIGITS = 38  # Without an exponent, no shorter number is out of a float32's range.

ANY_INTEGER = pa.decimal128(20, 0)
"""The decimal type that holds every int64 and uint64."""


def has_letters(text: pa.Array) -> bool:
    """Whether some value holds a byte that sorts after the digits."""
    found = offsets_and_bytes(text)[1].max(initial=0) > ord("9")
    # A NULL may hide the bytes of its marker, such as "n/a".
    return bool(found and (not text.null_count or has_letters(text.drop_null())))


def significant_digits(text: pa.Array) -> pa.Array:
    """Keep the digits from the first that is not 0 to the last. NaN and infinity have none."""
    digits = pc.replace_substring(pc.replace_substring_regex(text, "[eE].*", ""), ".", "")
    return pc.ascii_trim(digits, "0+-NAIFnaifty")


def usual_integers(text: pa.Array, type_: pa.DataType) -> pa.Array | None:
    # Arrow would read "0x10" as 16, and "0xFF" as an int8 of -1.
    return None if has_letters(text) else try_arrow(text, type_)


def integers(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Parse whole numbers, also if they are written as 1.0 or 1e3."""
    return to_integers(decimals(text, ANY_INTEGER), type_)


def to_integers(numbers: pa.Array, type_: pa.DataType) -> pa.Array:
    """Narrow `ANY_INTEGER` values to an integer type."""
    low, high = to_numpy(numbers, np.int64).reshape(-1, 2).T
    if type_ == pa.uint64():
        fits = high == 0
    else:
        limits = np.iinfo(str(type_))
        fits = (high == low >> 63) & (low >= limits.min) & (low <= limits.max)
    return to_arrow(low.astype(str(type_)), fits & present(numbers))


def usual_decimals(text: pa.Array, type_: pa.DataType) -> pa.Array | None:
    """Arrow wraps around if a number, padded to the type's scale, is longer than its storage."""
    if has_letters(text) or type_.bit_width < 128 or not 0 <= type_.scale <= type_.precision:
        return None
    room = 38 if type_.bit_width == 128 else 76
    lengths = byte_lengths(text)
    longest = lengths.max(initial=0)
    if longest + type_.scale > room:
        points = to_numpy(pc.find_substring(text, "."), np.int32)
        whole = np.where(points < 0, lengths, points)[present(text)]
        if longest > room + 1 or whole.max(initial=0) + type_.scale > room:
            return None
    return try_arrow(text, type_)


def decimals(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Parse decimals by writing each as the integer that the type stores."""
    sign, whole, fraction, exponent = pc.extract_regex(text, _NUMBER).flatten()
    written = concat(whole, fraction)
    digits = pc.ascii_ltrim(written, "0")
    significant = pc.ascii_rtrim(digits, "0")
    power = to_numpy(pc.ascii_lpad(pc.ascii_ltrim(exponent, "+"), 1, "0").cast("int64"), np.int64)
    size = byte_lengths(significant)
    zeros = power + type_.scale - byte_lengths(fraction) + byte_lengths(digits) - size
    zeros[size == 0] = 1
    fits = (size == 0) | ((zeros >= 0) & (size + zeros <= type_.precision))
    fits &= present(written) & (byte_lengths(written) > 0)
    unscaled = concat(
        sign, significant, pc.binary_repeat(literal("0"), to_arrow(zeros * fits, fits))
    )
    integers = unscaled.cast(decimal_type(max(type_.bit_width, 128), type_.precision, 0))
    return integers.cast(decimal_type(type_.bit_width, type_.precision, 0)).view(type_)


def decimal_type(bits: int, precision: int, scale: int) -> pa.DataType:
    """Return the decimal type of a width."""
    return getattr(pa, f"decimal{bits}")(precision, scale)


def usual_floats(text: pa.Array, type_: pa.DataType) -> pa.Array | None:
    if (parsed := try_arrow(text, type_)) is None:
        return None
    short = byte_lengths(text).max(initial=0) <= _FLOAT32_DIGITS
    if short and type_ != pa.float16() and not has_letters(text):
        return parsed
    return None if _out_of_range(text, parsed).any() else parsed


def floats(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Round numbers to the nearest float, unless that would make them infinite or zero."""
    parsed = matching(text, f"{_FINITE}|{_SPECIAL}").cast(type_)
    return only(parsed, ~_out_of_range(text, parsed))


def _out_of_range(text: pa.Array, parsed: pa.Array) -> Vector:
    numbers = to_numpy(parsed, f"f{parsed.type.byte_width}")
    odd: Vector = (~np.isfinite(numbers) | (numbers == 0)) & present(parsed)
    meant = matches(text.filter(to_arrow(odd)), f"{_ZERO}|{_SPECIAL}")
    odd[odd] = ~is_true(meant)
    return odd
