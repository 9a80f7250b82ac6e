"""Respell dates and timestamps as ISO 8601."""

from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from etl.values.strings import all_match

TYPES = (
    pa.date32(),
    pa.timestamp("us"),
    pa.timestamp("ns"),
    pa.timestamp("us", "UTC"),
    pa.timestamp("ns", "UTC"),
)
ORDERS = ("fixed order", "day first", "month first")
"""How 01/02/2024 is read. In a column of fixed order no date is written like that."""

_MONTHS = (
    "jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?", "july?",
    "aug(?:ust)?", "sep(?:t|tember)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?",
)  # fmt: skip
_N, _YEAR, _NAME = r"(\d\d?)", r"(\d{4})", f"((?i:{'|'.join(_MONTHS)}))"
_TIME = r"([ T]\d.*)?"

# Each spelling, and its groups in ISO order.
_FIXED = {
    f"{_YEAR}[-/]{_N}[-/]{_N}": r"\1-\2-\3",
    rf"{_YEAR}\.(\d\d)\.(\d\d)": r"\1-\2-\3",
    f"{_YEAR}年{_N}月{_N}日": r"\1-\2-\3",
    rf"{_N}\.{_N}\.{_YEAR}": r"\3-\2-\1",
    f"{_N}[- /]{_NAME}[- /]{_YEAR}": r"\3-\2-\1",
    f"{_NAME} {_N},? {_YEAR}": r"\3-\1-\2",
}
_EITHER = f"{_N}[-/]{_N}[-/]{_YEAR}"
_SPELLINGS = {
    "fixed order": _FIXED,
    "day first": {**_FIXED, _EITHER: r"\3-\2-\1"},
    "month first": {**_FIXED, _EITHER: r"\3-\1-\2"},
}
_BEFORE_SHORT_YEAR = r"\d\d?[-/]\d\d?[-/]|\d\d\.\d\d\.|\d\d?[- /][A-Za-z]{3,9}[- /]"
SHORT_YEAR = rf"(?:{_BEFORE_SHORT_YEAR})\d\d{_TIME}"
"""A date that ends in a two-digit year."""


def iso(values: pa.Array, order: str, earliest_year: int | None) -> pa.Array | None:
    """Respell dates, with any time after them. Return None if some value is not one."""
    if all_match(values, r"\d{4}-\d\d-\d\d(?:[ T]\d\d:[^APap]*)?"):
        return values
    spellings = _SPELLINGS[order]
    known = f"(?:{'|'.join(spellings)}){_TIME}"
    if not all_match(values, f"{known}|{SHORT_YEAR}" if earliest_year else known):
        return None
    # Dates repeat, and each rewrite is slow.
    encoded = values.dictionary_encode()
    text = encoded.dictionary
    if earliest_year and not all_match(text := _with_century(text, earliest_year), known):
        return None
    for pattern, parts in spellings.items():
        text = pc.replace_substring_regex(text, f"^{pattern}{_TIME}$", parts + r"\4")
    if pc.match_substring_regex(text, "-[A-Za-z]").true_count:
        for number, name in enumerate(_MONTHS, 1):
            text = pc.replace_substring_regex(text, f"(?i)-{name}-", f"-{number}-")
    text = pc.replace_substring_regex(text, r"^(\d+)-(\d)-", r"\1-0\2-")
    text = pc.replace_substring_regex(text, r"^(\d+-\d+)-(\d(?:\D|$))", r"\1-0\2")
    text = pc.replace_substring_regex(text, r"([ T])(\d:)", r"\10\2")
    return _to_24_hours(text).take(encoded.indices)


def _with_century(text: pa.Array, earliest_year: int) -> pa.Array:
    years = map(str, range(earliest_year, earliest_year + 100))
    for century, its_years in groupby(years, lambda year: year[:2]):
        endings = "|".join(year[2:] for year in its_years)
        pattern = f"^({_BEFORE_SHORT_YEAR})({endings}){_TIME}$"
        text = pc.replace_substring_regex(text, pattern, rf"\1{century}\2\3")
    return text


def _to_24_hours(text: pa.Array) -> pa.Array:
    if pc.ends_with(text, "M", ignore_case=True).true_count:
        for hour in range(1, 13):
            for half, new in (("AM", hour % 12), ("PM", hour % 12 + 12)):
                pattern = rf"(?i) {hour:02}(:[\d:.]+) ?{half}$"
                text = pc.replace_substring_regex(text, pattern, rf" {new:02}\1")
    return text
