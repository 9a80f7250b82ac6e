"""Functions for kernels that parse the bytes `data[at:stop]` in a value's plainest spelling.

Each returns whether it took the bytes, and then the value, which is the one that `parsing` gives.
Nothing here is an error: what is declined is left to `parsing`. They read whole words, so `data`
must go on for `PADDING` bytes after `stop`. What those bytes hold makes no difference.
"""

# In a kernel, NumPy's integers and booleans are the same as Python's.
# mypy: disable-error-code="arg-type, assignment, return-value"

import numpy as np
from numpy.typing import NDArray

from etl.kernels.instructions import (
    float_from_bits,
    leading_zeros,
    load8,
    load16,
    load32,
    load64,
    multiply_high,
    trailing_zeros,
)

Bytes = NDArray[np.uint8]
PADDING = 64

_MINUS, _PLUS, _POINT, _COLON, _ZERO, _SPACE, _E, _T, _Z = b"-+.:0 eTZ"
_LOWER_CASE = 0x20202020
_TRUE, _FALS = (int.from_bytes(word, "little") for word in (b"true", b"fals"))
_EACH_BYTE = 0x0101010101010101
_ZEROS, _OVER_NINE, _TOP_BITS = (np.uint64(_EACH_BYTE * each) for each in (_ZERO, 0x76, 0x80))

_MOST_DIGITS = 19  # So many always fit an unsigned word.
_TENS = np.array([10**power for power in range(_MOST_DIGITS + 1)], np.uint64)
_EXACT_TENS = np.array([float(10**power) for power in range(23)])
_FLOAT_DIGITS = 15  # Any number this long comes back from a float64 unchanged.
_LARGEST_POWER = 280  # With 19 digits more or less, a float is still normal and finite.
_MARGIN = 1e-9  # Far more than the rounding errors in `_is_shortest`.
_DAYS_BEFORE_MONTH = np.cumsum(
    [[0, 31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31] for february in (28, 29)], axis=1
)
_DAYS_BEFORE_1970 = 719_162
_NANOSECOND_RANGE = 9_223_372_035  # seconds, either side of 1970


def _leading_bits(power: int) -> tuple[int, int, int]:
    """Return the first two words of a power of ten in binary, and the place of its first bit."""
    room = 1100
    scaled = (10 ** max(power, 0) << room) // 10 ** max(-power, 0)
    high, low = divmod(scaled >> (scaled.bit_length() - 128), 2**64)
    return high, low, (scaled.bit_length() - 1 - room) % 2**64


_POWERS = np.array(list(map(_leading_bits, range(-_LARGEST_POWER, _LARGEST_POWER + 1))), np.uint64)


def byte_at(data: Bytes, at: int) -> int:
    """Return a byte as a signed integer, without the test for a negative index."""
    return np.int64(load8(data, at))


def parse_boolean(data: Bytes, at: int, stop: int) -> tuple[bool, bool]:
    """Parse true or false, in any case."""
    word = np.int64(load32(data, at)) | _LOWER_CASE
    true = (stop - at == 4) & (word == _TRUE)
    false = (stop - at == 5) & (word == _FALS) & (byte_at(data, at + 4) | 0x20 == _E)
    return true | false, true


def parse_integer(data: Bytes, at: int, stop: int) -> tuple[bool, np.int64]:
    """Parse 0, 12 or -12, but not 012, +12, -0 or 1.0. The size must be under 2 ** 63."""
    plain, negative, size, _, end = _whole_part(data, at, stop)
    value = np.int64(size)
    return plain & (end == stop) & (value >= np.int64(negative)), -value if negative else value


def parse_decimal(
    data: Bytes, at: int, stop: int, mark: int, precision: int, scale: int
) -> tuple[bool, np.uint64, np.uint64]:
    """Parse 12 or -12.5 into the low and the high word of a decimal128.

    `mark` is the byte of the decimal mark. There may be 19 digits on either side of it, and no
    more than the type has room for, even if they are zeros.
    """
    plain, negative, whole, digits, end = _whole_part(data, at, stop)
    fraction, places, end = _fraction(data, end, stop, mark)
    fits = (digits <= precision - scale) | (whole == np.uint64(0))
    if not (plain & fits & (end == stop) & (places <= scale) & (scale <= _MOST_DIGITS)):
        return False, np.uint64(0), np.uint64(0)
    fraction *= _TENS[scale - places]
    low = whole * _TENS[scale] + fraction
    high = multiply_high(whole, _TENS[scale]) + np.uint64(low < fraction)
    if negative:
        low, high = np.uint64(0) - low, ~high + np.uint64(low == np.uint64(0))
    return True, low, high


def parse_float(data: Bytes, at: int, stop: int, mark: int, lossless: bool) -> tuple[bool, float]:
    """Round 12, -12.5, 1e-07 or 12.5E3, of up to 19 significant digits, to the nearest float64.

    If `lossless`, take only a number that the float prints as again, and no integer over 2 ** 53.
    """
    plain, negative, whole, digits, end = _whole_part(data, at, stop)
    fraction, places, end = _fraction(data, end, stop, mark)
    power, significand = -places, fraction
    if whole:
        plain &= digits + places <= _MOST_DIGITS
        significand += whole * _TENS[min(places, _MOST_DIGITS)]
    if end < stop:
        has_exponent, exponent = _exponent(data, end, stop)
        plain &= has_exponent & ((places > 0) | (digits == 1))  # 2310009E13 may be a code.
        power += exponent
    elif lossless and not places:
        plain &= whole <= np.uint64(2**53)
    if not plain or abs(power) > _LARGEST_POWER:
        return False, 0.0
    if significand < _TENS[_FLOAT_DIGITS] and 0 <= -power < len(_EXACT_TENS):
        # Both are exact as floats, so the quotient is rounded once.
        value = np.int64(significand) / _EXACT_TENS[-power]
    elif significand:
        plain, value = _nearest_float(significand, power, lossless)
    else:
        value = 0.0
    return plain, -value if negative else value


def parse_date(data: Bytes, at: int, stop: int) -> tuple[bool, int]:
    """Parse 2024-02-29, from the year 1 on, into days since 1970."""
    dashes = (byte_at(data, at + 4) == _MINUS) & (byte_at(data, at + 7) == _MINUS)
    word = load32(data, at) | load16(data, at + 5) << 32 | load16(data, at + 8) << 48
    plain, century, rest, month, day = _pairs(word)
    past = 100 * century + rest - 1
    if not (plain & dashes & (stop - at == 10) & (past >= 0) & (month >= 1) & (month <= 12)):
        return False, 0
    leap = np.int64((rest if rest else century) & 3 == 0)
    day_of_year = _DAYS_BEFORE_MONTH[leap, month - 1] + day - 1
    days = 365 * past + past // 4 - past // 100 + past // 400 + day_of_year
    return (day >= 1) & (day_of_year < _DAYS_BEFORE_MONTH[leap, month]), days - _DAYS_BEFORE_1970


def parse_timestamp(data: Bytes, at: int, stop: int, scale: int, zoned: bool) -> tuple[bool, int]:
    """Parse 2024-02-29 23:59:59.5, also with a T, into ticks of `10 ** -scale` seconds.

    It ends in Z, +01 or +01:30 exactly if it is `zoned`. `scale` is 0, 3, 6 or 9.
    """
    if stop - at < 19:
        return False, 0
    is_date, days = parse_date(data, at, at + 10)
    colons = (byte_at(data, at + 13) == _COLON) & (byte_at(data, at + 16) == _COLON)
    word = load16(data, at + 11) | load16(data, at + 14) << 16 | load16(data, at + 17) << 32
    plain, hour, minute, second, _ = _pairs(word | _ZEROS << 48)
    plain &= is_date & colons & (hour < 24) & (minute < 60) & (second < 60)
    plain &= (byte_at(data, at + 10) == _SPACE) | (byte_at(data, at + 10) == _T)
    seconds = ((days * 24 + hour) * 60 + minute) * 60 + second
    fraction, places, end = _fraction(data, at + 19, stop, _POINT)
    if zoned:
        has_zone, offset = _zone(data, end, stop)
        plain, seconds, end = plain & has_zone, seconds - offset, stop
    if (
        not plain
        or end < stop
        or places > scale
        or (scale > 6 and abs(seconds) > _NANOSECOND_RANGE)
    ):
        return False, 0
    return True, seconds * np.int64(_TENS[scale]) + np.int64(fraction * _TENS[scale - places])


def _not_digits(values: np.uint64) -> np.uint64:
    """Set the top bit of the first byte that is over 9, and perhaps of later ones."""
    return (values | values + _OVER_NINE) & _TOP_BITS


def _pairs(word: np.uint64) -> tuple[bool, int, int, int, int]:
    """Read eight bytes as four numbers of two digits."""
    values = word ^ _ZEROS
    pairs = np.int64(values * np.uint64(10) + (values >> 8))
    a, b, c, d = pairs & 255, pairs >> 16 & 255, pairs >> 32 & 255, pairs >> 48 & 255
    return not _not_digits(values), a, b, c, d


def _digits(data: Bytes, at: int, stop: int) -> tuple[np.uint64, int]:
    """Read digits, eight at a time. Return their value and end, which is early on overflow."""
    number = np.uint64(0)
    while True:
        values = load64(data, at) ^ _ZEROS
        count = min(trailing_zeros(_not_digits(values)) >> 3, stop - at)
        if count <= 0 or number >= _TENS[np.uint64(_MOST_DIGITS - count)]:
            return number, at
        # Each step joins neighbours: digits into pairs, pairs into fours, and those into one.
        values <<= 64 - 8 * count
        values = (values * np.uint64(10) + (values >> 8)) & np.uint64(0x00FF00FF00FF00FF)
        values = (values * np.uint64(100) + (values >> 16)) & np.uint64(0x0000FFFF0000FFFF)
        values = (values * np.uint64(10_000) + (values >> 32)) & np.uint64(0xFFFFFFFF)
        number, at = number * _TENS[np.uint64(count)] + values, at + count
        if count < 8:
            return number, at


def _whole_part(data: Bytes, at: int, stop: int) -> tuple[bool, bool, np.uint64, int, int]:
    """Return whether a sign and digits are plain, the sign, their value, count and end."""
    negative = byte_at(data, at) == _MINUS
    at += negative
    whole, end = _digits(data, at, stop)
    plain = (end - at == 1) | ((end > at) & (byte_at(data, at) != _ZERO))
    return plain, negative, whole, end - at, end


def _fraction(data: Bytes, at: int, stop: int, mark: int) -> tuple[np.uint64, int, int]:
    """Read a mark and digits, if they come next. Return their value, count and end."""
    if at >= stop or byte_at(data, at) != mark:
        return np.uint64(0), 0, at
    fraction, end = _digits(data, at + 1, stop)
    return fraction, end - at - 1, end if end > at + 1 else at


def _exponent(data: Bytes, at: int, stop: int) -> tuple[bool, int]:
    sign = byte_at(data, at + 1)
    first = at + 1 + ((sign == _MINUS) | (sign == _PLUS))
    size, end = _digits(data, first, min(stop, first + 3))
    plain = (byte_at(data, at) | 0x20 == _E) & (end == stop) & (end > first)
    return plain, -np.int64(size) if sign == _MINUS else np.int64(size)


def _zone(data: Bytes, at: int, stop: int) -> tuple[bool, int]:
    """Read Z, +01 or -01:30 as seconds."""
    sign = byte_at(data, at)
    if stop - at == 1:
        return sign == _Z, 0
    has_minutes = (stop - at == 6) & (byte_at(data, at + 3) == _COLON)
    rest = load16(data, at + 4) | _ZEROS << 16 if has_minutes else _ZEROS
    plain, hours, minutes, _, _ = _pairs(load16(data, at + 1) | rest << 16)
    plain &= (has_minutes | (stop - at == 3)) & (hours < 24) & (minutes < 60)
    seconds = (hours * 60 + minutes) * 60
    return plain & ((sign == _PLUS) | (sign == _MINUS)), -seconds if sign == _MINUS else seconds


def _nearest_float(significand: np.uint64, power: int, lossless: bool) -> tuple[bool, float]:
    """Round `significand * 10 ** power` by the product's first 128 bits, as Eisel and Lemire do.

    Those are at most two units short, so only a number all but halfway between floats is declined.
    """
    row, shift = power + _LARGEST_POWER, leading_zeros(significand)
    factor = significand << shift
    carried = multiply_high(factor, _POWERS[row, 1])
    low = factor * _POWERS[row, 0] + carried
    high = multiply_high(factor, _POWERS[row, 0]) + np.uint64(low < carried)
    spare = 10 + np.int64(high >> 63)  # The bits of `high` after the float's 53.
    # With a sign, the bits that follow say how far the number is from the nearest float.
    error = np.int64(high << (64 - spare) | low >> spare)
    mantissa = np.int64(high >> spare) + (error < 0)
    exponent = np.int64(_POWERS[row, 2]) + 1 + spare - shift
    sure = -(2**63) + 2 < error < 2**63 - 3
    if lossless:
        sure &= _is_shortest(significand, power, mantissa, exponent, error * 2.0**-64)
    # The mantissa's leading bit adds one to the exponent, or two if rounding carried into it.
    return sure, float_from_bits(((exponent + 1074) << 52) + mantissa)


def _is_shortest(digits: np.uint64, power: int, mantissa: int, exponent: int, error: float) -> bool:
    """Whether a float prints as this number: no shorter one rounds to it, and none is nearer.

    The float is `mantissa * 2 ** exponent`. Distances are in steps from one float to the next, and
    `error` is the number's distance from the float.
    """
    while not digits % np.uint64(10):
        digits, power = digits // np.uint64(10), power + 1
    unit, last = mantissa / np.float64(digits), np.int64(digits % np.uint64(10))
    reach = 1.0 if mantissa == 2**53 else 0.5  # Above a power of two, steps are twice as long.
    none_shorter = min(last * unit - error, (10 - last) * unit + error) > reach + _MARGIN
    # Of two numbers that are exactly as near, the even one is printed.
    wins_tie = (power < 0) & (trailing_zeros(mantissa) + exponent + 1 == power) & (last & 1 == 0)
    nearest = abs(error) < unit / 2 + (_MARGIN if wins_tie else -_MARGIN)
    return none_shorter & nearest
