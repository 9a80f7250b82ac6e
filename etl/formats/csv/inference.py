"""Infer column types in a way that does not depend on how the rows are cut up.

Every trait below is one that all values of a column share, so the evidence of two batches merges
by intersection. A type that a sample gives, and that every later value fits, is therefore the type
that the whole input gives. Fitting is not enough only for a column that is in doubt or has
no value yet, so reads go on gathering evidence on those.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from etl.formats.csv import dates, numbers
from etl.formats.csv.conversion import BOOLEANS, Conversion, Locale, number_text
from etl.values.parsing import parse_usual
from etl.values.strings import all_match

_PRECISION = 38
THOUSANDS, DAY_OR_MONTH = "thousands", "day or month"
_DOTTED, _ADDRESS = "dotted", "address"
_INTEGERS = (pa.int64(), "point")
_BY_PROGRAMS = (b",", b"\x01")  # The delimiters between which a point is taken to be decimal.


@dataclass(frozen=True)
class Evidence:
    """What all values of a column have in common. `traits` is None while there are no values."""

    traits: frozenset[str] | None = None
    whole_digits: int = 0
    scale: int = 0

    def __and__(self, other: "Evidence") -> "Evidence":
        if self.traits is None or other.traits is None:
            return other if self.traits is None else self
        whole = max(self.whole_digits, other.whole_digits)
        return Evidence(self.traits & other.traits, whole, max(self.scale, other.scale))

    @property
    def is_text(self) -> bool:
        """Whether no further value can make the column anything but text."""
        return self.traits == frozenset()

    def to_json(self) -> Any:
        return [None if self.traits is None else sorted(self.traits), self.whole_digits, self.scale]

    @classmethod
    def from_json(cls, saved: Any) -> "Evidence":
        traits, whole_digits, scale = saved
        return cls(None if traits is None else frozenset(traits), whole_digits, scale)


def merge(parts: Iterable[Mapping[str, Evidence]]) -> dict[str, Evidence]:
    """Join the evidence on each column."""
    merged: dict[str, Evidence] = {}
    for part in parts:
        for name, evidence in part.items():
            merged[name] = merged.get(name, Evidence()) & evidence
    return merged


def observe(values: pa.Array, locale: Locale) -> Evidence:
    """Find the traits of a batch of text."""
    if values.null_count == len(values):
        return Evidence()
    values = locale.tidy(values).drop_null().unique()
    if not len(values):
        return Evidence()
    if (evidence := _observe_numbers(values, locale)).traits:
        return evidence
    if all_match(values, BOOLEANS):
        return Evidence(frozenset(["bool"]))
    return _observe_dates(values, locale)


def _observe_dates(values: pa.Array, locale: Locale) -> Evidence:
    traits: set[str] = set()
    earliest_year = locale.options.earliest_year
    if earliest_year or all_match(values, r".*\d{4}.*"):
        fixed = dates.iso(values, "fixed order", earliest_year)
        for order in locale.orders:
            text = dates.iso(values, order, earliest_year) if fixed is None else fixed
            for kind in dates.TYPES if text is not None else ():
                if parse_usual(text, kind) is not None:
                    traits.add(f"{order}: {kind}")
    return Evidence(frozenset(traits))


def _observe_numbers(values: pa.Array, locale: Locale) -> Evidence:
    # A file with commas between its fields may share a column with one that has decimal commas.
    notations = locale.notations if locale.options.decimal else (*numbers.UNNAMED, *numbers.GROUPED)
    if numbers.is_bare(values):
        texts = dict.fromkeys(notations, values)
    else:
        texts = {n: text for n in notations if (text := number_text(values, n, locale)) is not None}
    if texts and parse_usual(values, pa.float64()) is None:
        texts = {
            n: text for n, text in texts.items() if parse_usual(text, pa.float64()) is not None
        }
    if (text := next(iter(texts.values()), None)) is None:
        return Evidence(frozenset())
    kinds = _number_kinds(text)
    traits = {*texts, *kinds}
    for notation in texts.keys() & numbers.GROUPED:
        own = kinds if texts[notation] is text else _number_kinds(texts[notation])
        traits.update(f"{notation}: {kind}" for kind in own)
    if not locale.options.decimal:
        traits |= _doubts(values, "int" in kinds and "point" in texts, "point" in texts, locale)
    if not numbers.fits_decimal(text):
        return Evidence(frozenset(traits))
    whole, scale = numbers.digits(text)
    return Evidence(frozenset({*traits, "decimal"}), int(whole.max()), int(scale.max()))


def _number_kinds(text: pa.Array) -> list[str]:
    converters = {"int": numbers.to_integers, "float": numbers.to_floats}
    return [kind for kind, convert in converters.items() if convert(text) is not None]


def _doubts(values: pa.Array, integers: bool, pointed: bool, locale: Locale) -> set[str]:
    """Find the traits of numbers whose marks might mean something else."""
    if integers:
        return {THOUSANDS}
    if pointed and locale.delimiter == b",":
        return set()
    patterns = {
        THOUSANDS: rf"-?\d+|{numbers.MAYBE_THOUSANDS}|{numbers.SPACED}",
        _DOTTED: r"\d+(?:\.\d+){2,}",  # as versions and account codes are
        _ADDRESS: numbers.ADDRESS,
    }
    return {trait for trait, pattern in patterns.items() if all_match(values, pattern)}


def decide(evidence: Mapping[str, Evidence], delimiter: bytes) -> dict[str, Conversion]:
    """Choose how to read each column. 1,234 and 1.234 are read as the other columns suggest."""
    conversions = {name: _decide(each, numbers.NOTATIONS) for name, each in evidence.items()}
    sure = [r for r in conversions.values() if not r.doubt and (r.type, r.spelling) != _INTEGERS]
    marks = {numbers.MARKS[r.spelling] for r in sure if r.spelling in numbers.MARKS}
    if marks == {","}:
        notations = ["comma", "comma, grouped"]
    elif marks == {"."}:
        # Semicolons come from places where 1,234 is a fraction.
        notations = ["point"] if delimiter == b";" else ["point", "point, grouped"]
    else:
        notations = ["point"] if not marks and delimiter in _BY_PROGRAMS else []
    for name, each in conversions.items():
        if each.doubt == THOUSANDS:
            address = _ADDRESS in (evidence[name].traits or ())
            conversion = _decide(evidence[name], () if address else notations)
            conversions[name] = replace(conversion, doubt=THOUSANDS)
    return conversions


def _decide(evidence: Evidence, notations: Iterable[str]) -> Conversion:
    traits = evidence.traits or frozenset()
    if "bool" in traits:
        return Conversion(pa.bool_())
    if notation := next((each for each in notations if each in traits), None):
        doubt = THOUSANDS if traits & {THOUSANDS, _DOTTED, _ADDRESS} else None
        if notation in numbers.GROUPED:
            for kind, name in ((pa.int64(), "int"), (pa.float64(), "float")):
                if f"{notation}: {name}" in traits:
                    return Conversion(kind, notation, doubt=doubt)
        elif "int" in traits:
            return Conversion(pa.int64(), notation)
        elif "float" in traits:
            return Conversion(pa.float64(), notation, doubt=doubt)
        elif "decimal" in traits and evidence.whole_digits + evidence.scale <= _PRECISION:
            return Conversion(pa.decimal128(_PRECISION, evidence.scale), notation, doubt=doubt)
    for kind in dates.TYPES:
        orders = [order for order in dates.ORDERS if f"{order}: {kind}" in traits]
        if orders == ["day first", "month first"]:
            return Conversion(pa.string(), doubt=DAY_OR_MONTH)
        if orders:
            return Conversion(kind, orders[0])
    return Conversion(pa.string())
