"""Convert a column of text to its type, or find the values that do not fit."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from etl.formats.csv import dates, numbers
from etl.formats.csv.options import CsvOptions
from etl.values.cells import Target
from etl.values.json_values import parse_any
from etl.values.parsing import parse_usual
from etl.values.spelling import is_moment, is_number, is_text
from etl.values.strings import all_match, null_if

BOOLEANS = "(?i:true|false)"
_CURRENCY = "[A-Z]{0,2}[$£¥€₹₩₽₺₪฿￥]|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|INR|kr|zł|Kč|元|円"
_AMOUNT = re.compile(rf"[-+(]?(?:({_CURRENCY})\s*[-+(]?[\d.,'\s]+|[\d.,'\s]+?\s*({_CURRENCY}))\)?")


@dataclass(frozen=True)
class Locale:
    """How one file may spell its values."""

    options: CsvOptions
    delimiter: bytes

    @property
    def notations(self) -> tuple[str, ...]:
        """The notations of numbers to try. Between commas, "1,2" is as likely to be a list."""
        if self.options.decimal:
            return (self.options.decimal,)
        return ("point",) if self.delimiter == b"," else numbers.UNNAMED

    @property
    def orders(self) -> tuple[str, ...]:
        """The orders of day and month to try."""
        if self.options.dayfirst is None:
            return dates.ORDERS
        return ("day first",) if self.options.dayfirst else ("month first",)

    def tidy(self, values: pa.Array) -> pa.Array:
        """Drop spaces and currency, and find the NULLs, in a column that is not text."""
        values = null_if(pc.ascii_trim(values, " \t"), ["", *self.options.null])
        symbol = self.options.currency
        return numbers.without_currency(values, symbol) if symbol else values


@dataclass(frozen=True)
class Conversion:
    """The type of a column, and the notation or order of its values if that was inferred.

    `doubt` says that the values alone could be read in two ways.
    """

    type: pa.DataType
    spelling: str | None = None
    given: bool = False
    doubt: str | None = None

    def target(self, locale: Locale) -> Target | None:
        """Say how to read the plainest values, or None if their decimal mark depends on others."""
        mark: str | None
        if self.given or not is_number(self.type) or pa.types.is_integer(self.type):
            mark = locale.options.decimal or "."
        else:
            mark = numbers.MARKS.get(self.spelling) if self.spelling in locale.notations else None
        return Target(self.type, mark, inferred=not self.given) if mark else None

    def convert(self, values: pa.Array, locale: Locale) -> pa.Array | None:
        """Return the typed values, or None if some value does not fit."""
        kind, types = self.type, pa.types
        if values.type == kind:
            return values
        if is_text(kind):
            return values.cast(kind)
        if not (is_number(kind) or types.is_temporal(kind) or types.is_boolean(kind)):
            return exactly(values, kind)
        convert = _as_given if self.given else _as_inferred
        untidy = locale.options.null == ("",) or locale.options.written
        if untidy and (done := convert(values, self, locale)) is not None:
            return done
        return convert(locale.tidy(values), self, locale)


def number_text(values: pa.Array, notation: str, locale: Locale) -> pa.Array | None:
    """Respell numbers in a notation, as far as this file may use it."""
    if numbers.GROUPED.get(notation, notation) in locale.notations:
        return numbers.normalised(values, notation)
    # What reads the same as with decimal points may share a column with another file's numbers.
    pointed = numbers.normalised(values, "point")
    text = None if pointed is None else numbers.normalised(values, notation)
    return text if text is not None and text.equals(pointed) else None


def _as_inferred(values: pa.Array, conversion: Conversion, locale: Locale) -> pa.Array | None:
    kind, spelling = conversion.type, conversion.spelling
    if spelling is None:
        return exactly(values, kind) if all_match(values, BOOLEANS) else None
    if pa.types.is_temporal(kind):
        if (done := parse_usual(values, kind)) is not None:
            return done
        text = dates.iso(values, spelling, locale.options.earliest_year)
        return None if text is None else parse_usual(text, kind)
    if (text := number_text(values, spelling, locale)) is None:
        return None
    if pa.types.is_integer(kind):
        return numbers.to_integers(text)
    if pa.types.is_floating(kind):
        return numbers.to_floats(text)
    if not numbers.fits_decimal(text) or (numbers.digits(text)[1] > kind.scale).any():
        return None
    return exactly(text, kind)


def _as_given(values: pa.Array, conversion: Conversion, locale: Locale) -> pa.Array | None:
    if is_moment(kind := conversion.type):
        if (done := (exactly if locale.options.written else parse_usual)(values, kind)) is not None:
            return done
        return exactly(dates.iso(values, locale.orders[0], locale.options.earliest_year), kind)
    if not is_number(kind):
        return exactly(values, kind)
    if locale.options.decimal != "," and (done := exactly(values, kind)) is not None:
        return done
    return exactly(numbers.normalised_if_clear(values, locale.notations[-1]), kind)


def exactly(values: pa.Array | None, kind: pa.DataType) -> pa.Array | None:
    """Read any type as the writers spell it, or return None if some value does not fit."""
    if values is None:
        return None
    try:
        return parse_any(values, kind)
    except ValueError:
        return None


def options_for(value: str, locale: Locale) -> dict[str, Any]:
    """Suggest an option that is not yet set, under which a value might be a number or a date."""
    options = locale.options
    if not options.earliest_year and re.fullmatch(dates.SHORT_YEAR, value):
        return {"earliest_year": 1950}
    if not options.currency and (amount := _AMOUNT.fullmatch(value)):
        return {"currency": amount[1] or amount[2]}
    if not options.decimal and re.fullmatch(numbers.SPACED, value):
        return {"decimal": "."}
    return {}


def spell_options(options: Mapping[str, Any]) -> str:
    """Write options as they are passed to `read_csv`."""
    return ", ".join(
        f"{name}={json.dumps(each, ensure_ascii=False)}" for name, each in options.items()
    )


def explain(value: str | None, field: pa.Field, locale: Locale) -> str:
    """Say why a value does not fit a column of a given type, and what to do."""
    if not value:
        return "the value is NULL, but schema= says that the column is not nullable."
    shown = value if len(value) <= 60 else value[:57] + "..."
    advice = f'null=["", "{shown}"]'
    if options := options_for(value.strip()[:100], locale):
        advice = spell_options(options)
    elif any(map(str.isdigit, value)):
        if getattr(field.type, "tz", None) and not re.search(r":.*(Z|[-+]\d[\d:]*)$", value):
            advice = "a timestamp type without a zone, since the value has no offset"
        elif pa.types.is_temporal(field.type):
            advice = "dayfirst=True or False if it is written like 31/01/2024 or 01/31/2024"
        elif "," in value:
            advice = 'decimal="," or "."'
    article = "an" if str(field.type).startswith("i") else "a"
    return (
        f'"{shown}" is not {article} {field.type}. '
        f'Pass {advice}, or schema={{"{field.name}": pa.string()}}.'
    )
