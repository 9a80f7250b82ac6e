"""Read numbers as people write them, and tell which types would keep every digit."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from etl.values.arrays import byte_lengths, offsets_and_bytes, to_numpy
from etl.values.numbers import has_letters, significant_digits
from etl.values.parsing import parse_usual
from etl.values.strings import all_match, matches

_FLOAT_DIGITS = 15  # Any number this long comes back from a float64 unchanged.
_SPACES = " \u00a0\u202f'"
_IN_NUMBERS = f"0123456789+-.,e{_SPACES}"
_WHOLE = r"(?:0|[1-9]\d*)"
_EXPONENT = r"[eE][-+]?\d{1,3}"
_IDENTIFIER = r"-?\d{19,}"
_SPECIAL = r"[-+]?(?:NaN|nan|NAN|[Ii]nf(?:inity)?|INF)"


def _grouped(separators: str) -> str:
    return rf"[1-9]\d{{0,2}}(?:[{separators}{_SPACES}]\d{{3}})+"


def _fraction(mark: str, separators: str) -> str:
    return rf"[-+]?(?:{_WHOLE}?[{mark}]\d+(?:{_EXPONENT})?|{_grouped(separators)}[{mark}]\d+)"


# Leading zeros, a plus before bare digits and "2310009E13" mark codes, not quantities.
_UNMARKED = rf"-?{_WHOLE}|[-+]?\d{_EXPONENT}|{_SPECIAL}"
_POINT, _COMMA = _fraction(".", ","), _fraction(",", ".")

NOTATIONS = {
    "point": f"{_UNMARKED}|{_POINT}",
    "comma": f"{_UNMARKED}|{_COMMA}",
    "point or comma": f"{_UNMARKED}|{_POINT}|{_COMMA}",
    # Once the user has named the decimal mark, the other mark can only separate thousands.
    ".": f"{_UNMARKED}|{_POINT}|-?{_grouped(',')}",
    ",": f"{_UNMARKED}|{_COMMA}|-?{_grouped('.')}",
    # Without that, spaces may as well be those of a postcode, unless commas are decimal.
    "point, grouped": rf"{_UNMARKED}|{_POINT}|-?[1-9]\d{{0,2}}(?:[,{_SPACES[1:]}]\d{{3}})+",
    "comma, grouped": f"{_UNMARKED}|{_COMMA}|-?{_grouped('.')}",
}
UNNAMED = ("point", "comma", "point or comma")
GROUPED = {"point, grouped": "point", "comma, grouped": "comma"}
"""The notations in which whole numbers have marks too, and those that they extend."""
MARKS = {
    "point": ".",
    ".": ".",
    "point, grouped": ".",
    "comma": ",",
    ",": ",",
    "comma, grouped": ",",
}
MAYBE_THOUSANDS = r"-?[1-9]\d{0,2}[.,]\d{3}"
SPACED = f"-?{_grouped('')}"
ADDRESS = r"\d{1,3}(?:\.\d{3}){3}|\d{3}(?: \d{3}){2,}"
"""IP addresses and telephone numbers that could pass for large numbers."""


def without_currency(values: pa.Array, symbol: str) -> pa.Array:
    """Drop a symbol from before or after numbers. An amount in parentheses is negative."""
    if not pc.match_substring(values, symbol).true_count:
        return values
    symbol, gap = re.escape(symbol), f"[{_SPACES[:-1]}]*"
    number = rf"[.,]?\d(?:[\d.,{_SPACES}]*\d)?"
    for pattern, bare in (
        (rf"([-+]?){symbol}{gap}([-+]?{number})", r"\1\2"),
        (rf"([-+]?{number}){gap}{symbol}", r"\1"),
        (
            rf"\({symbol}{gap}({number})\)|{symbol}{gap}\(({number})\)|\(({number}){gap}{symbol}\)",
            r"-\1\2\3",
        ),
    ):
        values = pc.replace_substring_regex(values, f"^(?:{pattern})$", bare)
    return values


def normalised(values: pa.Array, notation: str) -> pa.Array | None:
    """Respell numbers as Arrow reads them. Return None unless all are in the notation.

    Text such as "1-2", which no cast accepts, may pass.
    """
    simple = _is_simple(values)
    if not (simple or _may_be_numbers(values)):
        return None
    if simple and (MARKS.get(notation) == "." or not _holds(values, ".")):
        return values
    if notation == "point or comma":
        if matches(values, MAYBE_THOUSANDS).true_count:
            return None
        if simple:
            return values
    if (simple and notation == "comma") or not all_match(values, NOTATIONS[notation]):
        return None
    return _respell(values, notation)


def normalised_if_clear(values: pa.Array, notation: str) -> pa.Array | None:
    """Respell the values that are beyond doubt in a notation, for a column of a given type."""
    known = matches(values, NOTATIONS[notation])
    if notation == "point or comma":
        known = pc.and_not(known, matches(values, MAYBE_THOUSANDS))
    if notation == ",":
        if pc.and_not(pc.match_substring(values, "."), known).true_count:
            return None
        others = pc.replace_substring(values, ",", ".")
    else:
        others = values
    return pc.utf8_ltrim(pc.if_else(known, _respell(values, notation), others), "+")


def _respell(values: pa.Array, notation: str) -> pa.Array:
    pointed = values
    if pc.match_substring_regex(values, f"[,{_SPACES}]").true_count:
        pointed = pc.replace_substring_regex(values, f"[,{_SPACES}]", "")
    if MARKS.get(notation) == ".":
        return pointed
    turned = pc.replace_substring(pc.replace_substring_regex(values, f"[.{_SPACES}]", ""), ",", ".")
    return (
        pc.if_else(matches(values, _COMMA), turned, pointed)
        if notation == "point or comma"
        else turned
    )


def is_bare(values: pa.Array) -> bool:
    """Whether the values hold only digits and signs, and so read the same in every notation."""
    return _is_simple(values) and not _holds(values, ".")


def _may_be_numbers(values: pa.Array) -> bool:
    """Rule out most text by its first value, which is quicker than compiling a notation."""
    first = values[0].as_py() if len(values) else None
    return first is None or first.lower().strip(_IN_NUMBERS) in ("", "nan", "inf", "infinity")


def _is_simple(values: pa.Array) -> bool:
    """Whether the values hold only digits, signs and points, and pass if Arrow can cast them."""
    offsets, text = offsets_and_bytes(values)
    if not len(text):
        return bool(values.null_count == len(values))
    lowest = text.min()
    if lowest < ord("-") or text.max() > ord("9"):
        return False
    leads, ends = offsets[:-1].astype(np.intp), offsets[1:]
    if lowest == ord("-"):
        leads += text.take(leads, mode="clip") == ord("-")
    zeros = np.flatnonzero(text.take(leads, mode="clip") == ord("0"))
    seconds = leads[zeros] + 1
    if (text.take(seconds[seconds < ends[zeros]]) != ord(".")).any():
        return False
    return bool(lowest > ord(".") or ord(".") not in text.take(ends - 1, mode="clip"))


def to_integers(text: pa.Array) -> pa.Array | None:
    """Convert plain numbers to int64, unless one is not whole, is too large, or is "-0"."""
    integers = parse_usual(text, pa.int64())
    if integers is None or (_holds(text, "-") and pc.starts_with(text, "-0").true_count):
        return None
    return integers


def to_floats(text: pa.Array) -> pa.Array | None:
    """Convert plain numbers to float64, unless one would not print as the same number again."""
    floats = parse_usual(text, pa.float64())
    if floats is None or _is_short(text):
        return floats
    if matches(text, _IDENTIFIER).true_count:
        return None
    printed = floats.cast(pa.string())
    differ = pc.not_equal(text, printed)
    text, printed = text.filter(differ), printed.filter(differ)
    changed = text.filter(pc.not_equal(significant_digits(text), significant_digits(printed)))
    if not all_match(changed, ".*[eE].*"):
        return None
    return floats if all(map(_is_printed_float, changed.to_pylist())) else None


def _is_printed_float(text: str) -> bool:
    """Whether the surplus digits are a float's own, as those of NumPy's "%.18e" are."""
    digits = text.lower().partition("e")[0].replace(".", "").lstrip("+-0")
    return f"{abs(float(text)):.{len(digits) - 1}e}".partition("e")[0].replace(".", "") == digits


def _is_short(text: pa.Array) -> bool:
    """Whether the numbers have no exponent, and no more digits than any float64 keeps."""
    return byte_lengths(text).max(initial=0) <= _FLOAT_DIGITS and not has_letters(text)


def _holds(text: pa.Array, character: str) -> bool:
    return ord(character) in offsets_and_bytes(text)[1]


def fits_decimal(text: pa.Array) -> bool:
    """Whether plain numbers are finite, and none is a digit string as long as an identifier."""
    return _is_short(text) or not matches(text, f"{_IDENTIFIER}|{_SPECIAL}").true_count


def digits(text: pa.Array) -> tuple[NDArray[Any], NDArray[Any]]:
    """Count the digits before and after the point in each plain number."""
    text = pc.ascii_ltrim(text.drop_null(), "+-0")
    shift: Any = 0
    if has_letters(text):
        exponents = pc.replace_substring_regex(text, r"^.*[eE]([-+]?\d+)$|^.*$", r"\1.0")
        shift = to_numpy(exponents.cast(pa.float64()), np.float64)
        text = pc.replace_substring_regex(text, "[eE].*", "")
    lengths, points = byte_lengths(text), to_numpy(pc.find_substring(text, "."), np.int32)
    whole = np.where(points < 0, lengths, points)
    return np.maximum(whole + shift, 0), np.maximum(np.maximum(lengths - whole - 1, 0) - shift, 0)
