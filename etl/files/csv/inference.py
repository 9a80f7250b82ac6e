"""Infer column types in a way that does not depend on how the rows are cut up.

Every trait below is one that all values of a column share, so the evidence of two batches merges
by intersection. A type that a sample gives, and that every later value fits, is therefore the type
that the whole input gives. The few columns for which fitting is not enough are called open.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from etl.files.csv import dates, numbers
from etl.files.csv.texts import all_match, cast, matches
from etl.files.csv.values import BOOLEANS, Reading, Style, number_text

_PRECISION = 38
THOUSANDS, DAY_OR_MONTH = "thousands", "day or month"


@dataclass(frozen=True)
class Evidence:
    """What all values of a column have in common. `traits` is None while there are no values."""

    traits: frozenset[str] | None = None
    whole_digits: int = 0
    scale: int = 0

    def __and__(self, other: "Evidence") -> "Evidence":
        if self.traits is None or other.traits is None:
            return other if self.traits is None else self
        whole, scale = (
            max(self.whole_digits, other.whole_digits),
            max(self.scale, other.scale),
        )
        return Evidence(self.traits & other.traits, whole, scale)

    @property
    def is_text(self) -> bool:
        """Whether no further value can make the column anything but text."""
        return self.traits == frozenset()

    def to_json(self) -> Any:
        return [
            None if self.traits is None else sorted(self.traits),
            self.whole_digits,
            self.scale,
        ]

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


def observe(values: pa.Array, style: Style) -> Evidence:
    """Find the traits of a batch of text."""
    if values.null_count == len(values):
        return Evidence()
    values = style.tidy(values).drop_null().unique()
    if not len(values):
        return Evidence()
    if (evidence := _observe_numbers(values, style)).traits:
        return evidence
    if all_match(values, BOOLEANS):
        return Evidence(frozenset(["bool"]))
    return _observe_dates(values, style)


def _observe_dates(values: pa.Array, style: Style) -> Evidence:
    traits: set[str] = set()
    if all_match(values, r".*\d{4}.*"):
        fixed = dates.iso(values, "fixed order")
        for order in style.orders:
            text = dates.iso(values, order) if fixed is None else fixed
            traits.update(f"{order}: {t}" for t in dates.TYPES if cast(text, t) is not None)
    return Evidence(frozenset(traits))


def _observe_numbers(values: pa.Array, style: Style) -> Evidence:
    # A file with commas between its fields may share a column with one that has decimal commas.
    notations = style.notations if style.options.decimal else numbers.UNNAMED
    texts = {n: text for n in notations if (text := number_text(values, n, style)) is not None}
    text = next(iter(texts.values()), None)
    if text is None or cast(text, pa.float64()) is None:
        return Evidence(frozenset())
    traits = set(texts)
    if numbers.to_integers(text) is not None:
        traits.add("int")
    if numbers.to_floats(text) is not None:
        traits.add("float")
    if "int" in traits or (
        len(style.notations) > 1 and all_match(values, rf"-?\d+|{numbers.MAYBE_THOUSANDS}")
    ):
        traits.add(THOUSANDS)
    if not numbers.fits_decimal(text):
        return Evidence(frozenset(traits))
    whole, scale = numbers.digits(text)
    return Evidence(frozenset({*traits, "decimal"}), int(whole.max()), int(scale.max()))


def decide(evidence: Mapping[str, Evidence], delimiter: bytes) -> dict[str, Reading]:
    """Choose how to read each column. 1,234 and 1.234 are read as the other columns suggest."""
    readings = {name: _decide(each) for name, each in evidence.items()}
    sure = {r.spelling for r in readings.values() if not r.doubt and r.type != pa.int64()}
    commas = "comma" in sure
    # Semicolons come from places where 12.000 is twelve thousand.
    points = not commas and (delimiter != b";" or "point" in sure)
    for name, each in readings.items():
        if each.doubt == THOUSANDS and not (commas if each.spelling == "comma" else points):
            readings[name] = Reading(pa.string(), doubt=THOUSANDS)
    return readings


def _decide(evidence: Evidence) -> Reading:
    traits = evidence.traits or frozenset()
    if "bool" in traits:
        return Reading(pa.bool_())
    if notation := next((each for each in numbers.NOTATIONS if each in traits), None):
        doubt = THOUSANDS if THOUSANDS in traits else None
        if "int" in traits:
            return Reading(pa.int64(), notation)
        if "float" in traits:
            return Reading(pa.float64(), notation, doubt=doubt)
        if "decimal" in traits and evidence.whole_digits + evidence.scale <= _PRECISION:
            return Reading(pa.decimal128(_PRECISION, evidence.scale), notation, doubt=doubt)
    for kind in dates.TYPES:
        orders = [order for order in dates.ORDERS if f"{order}: {kind}" in traits]
        if orders == ["day first", "month first"]:
            return Reading(pa.string(), doubt=DAY_OR_MONTH)
        if orders:
            return Reading(kind, orders[0])
    return Reading(pa.string())


def describe(name: str, reading: Reading) -> str | None:
    """Say what a reader of the plan should know about an inferred column."""
    column = f'Column "{name}"'
    if reading.doubt == DAY_OR_MONTH:
        return f"{column} stays text: day and month cannot be told apart. Pass dayfirst=."
    if reading.doubt and reading.spelling is None:
        return f"{column} stays text: 1,234 or 1.234 may be over a thousand. Pass decimal=."
    if reading.spelling in ("comma", "point or comma"):
        return f"{column} has decimal commas."
    if reading.spelling in ("day first", "month first"):
        return f"{column} has dates with the {reading.spelling}."
    return None


def odd_one(name: str, values: pa.Array, style: Style) -> str | None:
    """Name a value that keeps a column of mostly numbers from being numeric."""
    numeric = matches(values, numbers.NOTATIONS[style.notations[-1]])
    if not 0 < numeric.false_count <= numeric.true_count:
        return None
    example = values.filter(pc.invert(numeric))[0].as_py()[:40]
    options = "decimal= or schema=" if "," in example else "null= or schema="
    return f'Column "{name}" is text because of values such as "{example}". See {options}.'
