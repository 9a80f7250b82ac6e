"""Spell floats with the fewest digits that read back equal, by Giulietti's Schubfach method."""

import functools

import numpy as np
import pyarrow as pa

from etl.kernels import kernel
from etl.kernels.instructions import multiply_high, store64
from etl.values.arrays import Vector, to_numpy
from etl.values.rendering.digits import (
    MINUS,
    POWERS,
    count_digits,
    put_digits,
    put_scaled,
    spelt,
)

_LOWEST_POWER, _HIGHEST_POWER = -292, 324
# Arrow's cast turns to an exponent outside these powers of ten.
_LOWEST_PLAIN, _HIGHEST_PLAIN = -6, 9
_NAN, _INFINITY, _E_PLUS, _E_MINUS = (
    int.from_bytes(word, "little") for word in (b"NaN", b"Infinity", b"e+", b"e-")
)


def spell_floats(array: pa.Array) -> pa.Array | None:
    """Decline half floats."""
    if (size := array.type.byte_width) < 4:
        return None
    layout = np.finfo(np.dtype(f"f{size}"))
    bits = to_numpy(array, f"i{size}").astype(np.int64, copy=False)
    return spelt(array, 25, _spell, bits, layout.nmant, layout.nexp, _powers_of_ten())


@functools.cache
def _powers_of_ten() -> Vector:
    """Return the first 128 bits of each power, rounded up, as a low and a high word."""

    def leading_bits(power: int) -> bytes:
        shift = 127 - _log2_of_power(power)
        above = 10 ** max(power, 0) << max(shift, 0)
        below = 10 ** max(-power, 0) << max(-shift, 0)
        return int(-(-above // below)).to_bytes(16, "little")

    table = b"".join(map(leading_bits, range(_LOWEST_POWER, _HIGHEST_POWER + 1)))
    return np.frombuffer(table, np.uint64).reshape(-1, 2)


def _log2_of_power(power: int) -> int:
    """Return log2(10**power), rounded down."""
    return power * 1_741_647 >> 19


@kernel
def _spell(
    text: Vector,
    offsets: Vector,
    bits: Vector,
    fraction_bits: int,
    exponent_bits: int,
    tens: Vector,
) -> int:
    at, highest = 0, (1 << exponent_bits) - 1
    for row in range(len(bits)):
        fraction = bits[row] & (1 << fraction_bits) - 1
        exponent = bits[row] >> fraction_bits & highest
        if exponent == highest and fraction:
            store64(text, at, _NAN)
            at += 3
        else:
            text[at] = MINUS
            at += bits[row] < 0
            if exponent == highest:
                store64(text, at, _INFINITY)
                at += 8
            else:
                significand = fraction | (exponent > 0) << fraction_bits
                twos = max(exponent, 1) - (highest >> 1) - fraction_bits
                digits, power = _shortest(significand, twos, fraction == 0 and exponent > 1, tens)
                at = _put_float(text, at, np.uint64(digits), power)
        offsets[row + 1] = at
    return len(bits)


def _shortest(significand: int, twos: int, lopsided: bool, tens: Vector) -> tuple[int, int]:
    """Find digits and a power of ten that round to `significand * 2**twos`. Zeros may end them.

    A power of two is `lopsided`: the float below it is half as far away as the one above.
    """
    if significand == 0:
        return 0, 0
    # In units of this power of ten, the numbers that round to the float span from 1 to under 10.
    # The constants are log10(2) and log10(4/3), times 2**22.
    power = twos * 1_262_611 - lopsided * 524_031 >> 22
    shift, ten = twos + _log2_of_power(-power) + 1, tens[-power - _LOWEST_POWER]
    # These three count quarters of a unit. A tie rounds to an even significand, never an odd one.
    exact = _product(ten, 4 * significand << shift)
    lowest = _product(ten, 4 * significand - 2 + lopsided << shift) + (significand & 1)
    highest = _product(ten, 4 * significand + 2 << shift) - (significand & 1)
    below = exact >> 2
    # At most one multiple of ten fits, and it is shorter than any other number that does.
    round_below = below // 10 * 10
    shorter_below, shorter_above = lowest <= 4 * round_below, 4 * round_below + 40 <= highest
    fits_below, fits_above = lowest <= 4 * below, 4 * below + 4 <= highest
    nearer_above = exact + (below & 1) > 4 * below + 2
    nearest = below + (fits_above & (nearer_above | (not fits_below)))
    shorter = (below >= 10) & (shorter_below != shorter_above)
    return (round_below + 10 * shorter_above if shorter else nearest), power


def _product(ten: Vector, factor: int) -> int:
    """Return the top word of 128 bits times 64, made odd if the product is not a whole number."""
    carried = multiply_high(ten[0], factor)
    middle = ten[1] * np.uint64(factor) + carried
    top = np.int64(multiply_high(ten[1], factor)) + (middle < carried)
    return top | (middle > np.uint64(1))  # type: ignore[no-any-return]


def _put_float(text: Vector, at: int, digits: np.uint64, power: int) -> int:
    if digits:
        digits, power = _without_zeros(digits, power)
    count = count_digits(digits)
    exponent = count - 1 + power
    plain = _LOWEST_PLAIN <= exponent <= _HIGHEST_PLAIN
    if plain and power >= 0:  # It must not look like an integer.
        digits, power = digits * POWERS[power + 1], -1
    at = put_scaled(text, at, digits, -power if plain else count - 1)
    if plain:
        return at
    store64(text, at, _E_MINUS if exponent < 0 else _E_PLUS)
    magnitude = np.uint64(abs(exponent))
    return put_digits(text, at + 2, magnitude, count_digits(magnitude))


def _without_zeros(digits: np.uint64, power: int) -> tuple[np.uint64, int]:
    while digits % POWERS[8] == 0:
        digits, power = digits // POWERS[8], power + 8
    for zeros in (4, 2, 1):
        fewer = digits // POWERS[zeros]
        if fewer * POWERS[zeros] == digits:
            digits, power = fewer, power + zeros
    return digits, power
