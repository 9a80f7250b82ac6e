"""Spell columns as the cells of a sheet, so that Excel changes no value.

What a number or a date in Excel cannot hold exactly is written as text. No cell is a formula.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.formats.excel.number_formats import DAY_MS, DAYS_TO_1970, FIRST_TRUE_DAY
from etl.values.arrays import Vector, byte_lengths, is_true, present, to_arrow, to_numpy
from etl.values.numbers import significant_digits
from etl.values.rendering.characters import replace
from etl.values.spelling import UnwritableError, is_number, plain, to_text
from etl.values.strings import amend, concat, literal, occurring
from etl.values.times import has_ticks, ticks_per_day, to_ticks

_DIGITS = 15
_LONGEST_TEXT = 32_767
_LAST_DAY = 2_932_896  # 9999-12-31
_MOST_DECIMALS = 30
_LARGEST, _SMALLEST = 9.99999999999999e307, 2.2251e-308
_ESCAPES = {
    **{chr(code): f"_x{code:04X}_" for code in (*range(32), 0xFFFE, 0xFFFF) if code not in (9, 10)},
    **{"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"},
}

TEXT_STYLE, HEADER_STYLE = 1, 2
FORMATS = (
    "0",
    "yyyy\\-mm\\-dd",
    "yyyy\\-mm\\-dd\\ hh:mm:ss",
    "hh:mm:ss",
    "[h]:mm:ss",
    "yyyy\\-mm\\-dd\\ hh:mm:ss.000",
    "hh:mm:ss.000",
    "[h]:mm:ss.000",
    *("0." + "0" * decimals for decimals in range(1, _MOST_DECIMALS + 1)),
)
"""The number formats of the styles that follow the general one and those two."""
_INTEGER, _DATE, _TIMESTAMP, _TIME, _DURATION = range(3, 8)
_TO_MILLISECONDS = 3
_BEFORE_DECIMALS = 10


@dataclass(frozen=True)
class _Values:
    """What stands in `<v>` for the values that are `exact` so, and their cells' attribute."""

    text: pa.Array
    exact: Vector
    attribute: pa.Array | str


def cell_ends(array: pa.Array) -> pa.Array:
    """Spell what follows the place in each `<c r="A1"`. NULL stays NULL."""
    array = plain(array)
    if (values := _values(array)) is None:
        return text_ends(to_text(array), TEXT_STYLE)
    ends = concat(values.attribute, "><v>", values.text, "</v></c>")
    if not (inexact := ~values.exact & present(array)).any():
        return ends
    mask = to_arrow(inexact)
    return pc.replace_with_mask(ends, mask, text_ends(to_text(array.filter(mask)), TEXT_STYLE))


def text_ends(text: pa.Array, style: int) -> pa.Array:
    """Like `cell_ends`, for text."""
    # Excel counts UTF-16, which is never longer than UTF-8.
    for value in text.filter(to_arrow(byte_lengths(text) > _LONGEST_TEXT)).drop_null().to_pylist():
        if (length := len(value.encode("utf-16-le")) // 2) > _LONGEST_TEXT:
            raise UnwritableError(
                f"a value has {length:,} characters, and a cell holds {_LONGEST_TEXT:,}"
            )
    if occurring(text, "_"):
        # Text that looks like one of Excel's escapes gets its underscore escaped.
        like_escape = pc.match_substring_regex(text, "_x[[:xdigit:]]{4}")
        text = amend(text, like_escape, _without_escapes)
    opening = f' s="{style}" t="inlineStr"><is><t xml:space="preserve">'
    return concat(opening, replace(text, _ESCAPES), "</t></is></c>")


def _without_escapes(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, "_(x[[:xdigit:]]{4})", r"_x005F_\1")


def _values(array: pa.Array) -> _Values | None:
    kind = array.type
    if pa.types.is_boolean(kind):
        digits = pc.if_else(array, literal("1"), literal("0"))
        return _Values(digits, np.ones(len(array), bool), ' t="b"')
    if is_number(kind):
        return _numbers(array)
    # Excel has no time zones.
    return _serials(array) if has_ticks(kind) and not getattr(kind, "tz", None) else None


def _numbers(array: pa.Array) -> _Values:
    kind, text = array.type, to_text(array)
    if pa.types.is_floating(kind):
        size = abs(to_numpy(array.cast(pa.float64()), np.float64))
        return _Values(text, (size == 0) | ((size >= _SMALLEST) & (size <= _LARGEST)), "")
    scale = max(getattr(kind, "scale", 0), 0)
    # Excel takes a number of many digits for a float, even if most of them are zeros.
    whole = byte_lengths(text) - is_true(pc.starts_with(text, "-")) - (scale and scale + 1)
    exact = whole <= _DIGITS
    if scale and len(long := np.flatnonzero(whole + scale > _DIGITS)):
        exact[long] &= byte_lengths(significant_digits(text.take(to_arrow(long)))) <= _DIGITS
    style = _BEFORE_DECIMALS + scale if scale else _INTEGER
    return _Values(text, exact & (scale <= _MOST_DECIMALS), f' s="{style}"')


def _serials(array: pa.Array) -> _Values:
    """Count days as Excel does, which keeps milliseconds and begins with the year 1900."""
    kind, per_day = array.type, ticks_per_day(array.type)
    days, ticks = np.divmod(to_ticks(array).astype(np.int64), per_day)
    milliseconds, finer = np.divmod(ticks * max(DAY_MS // per_day, 1), max(per_day // DAY_MS, 1))
    exact = (finer == 0) & (days <= _LAST_DAY)
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        style, days = _DATE if pa.types.is_date(kind) else _TIMESTAMP, days + DAYS_TO_1970
        exact &= days >= FIRST_TRUE_DAY
    else:
        style = _TIME if pa.types.is_time(kind) else _DURATION
        exact &= days >= 0
    valid = present(array)
    if style == _DATE:
        return _Values(to_text(to_arrow(days, valid)), exact, f' s="{style}"')
    text = to_text(to_arrow(days + milliseconds / DAY_MS, valid))
    styles = style + _TO_MILLISECONDS * (milliseconds % 1000 != 0)
    return _Values(text, exact, concat(' s="', to_text(to_arrow(styles)), '"'))
