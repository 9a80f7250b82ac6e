"""Informix's types: their codes in the catalogue, and how each is read into Arrow."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.databases import reflection
from etl.databases.model import Column
from etl.values import strings
from etl.values.arrays import Vector, only, present, to_arrow, to_numpy

_NAMES = {
    0: "char",
    1: "smallint",
    2: "integer",
    3: "float",
    4: "smallfloat",
    5: "decimal",
    6: "serial",
    7: "date",
    8: "money",
    10: "datetime",
    11: "byte",
    12: "text",
    13: "varchar",
    14: "interval",
    15: "nchar",
    16: "nvarchar",
    17: "int8",
    18: "serial8",
    19: "set",
    20: "multiset",
    21: "list",
    22: "row",
    23: "collection",
    43: "lvarchar",
    45: "boolean",
    52: "bigint",
    53: "bigserial",
}
NOT_NULL = 0x100
DISTINCT = 0x800
_OVER_LVARCHAR, _OVER_BOOLEAN = 0x2000, 0x4000
_FLOATING = 255

_FIELDS = ("year", "month", "day", "hour", "minute", "second", "fraction")
_MICROSECONDS = {
    "day": 86_400_000_000,
    "hour": 3_600_000_000,
    "minute": 60_000_000,
    "second": 10**6,
}
_MONTHS = {"year": 12, "month": 1}
UNITS = _MONTHS | _MICROSECONDS | {"fraction": 1}
"""How many months or microseconds each field counts."""
_BEFORE = {"month": "-", "hour": " ", "minute": ":", "second": ":", "fraction": "."}
_QUALIFIER = re.compile(r"\w+ (?P<first>\w+)(?:\((?P<digits>\d)\))? to (?P<last>[a-z]+)")

_STRINGS = ("char", "nchar", "varchar", "nvarchar", "lvarchar")
_KEYS = {
    "smallint": pa.int16(),
    **dict.fromkeys(("int", "integer", "serial"), pa.int32()),
    **dict.fromkeys(("int8", "serial8", "bigint", "bigserial"), pa.int64()),
    "smallfloat": pa.float32(),
    "float": pa.float64(),
    "date": pa.date32(),
    **dict.fromkeys(_STRINGS, pa.string()),
}
_OTHERS = {
    "boolean": pa.bool_(),
    **dict.fromkeys(("text", "clob"), pa.string()),
    **dict.fromkeys(("byte", "blob"), pa.binary()),
}
# Drivers fill in the fields that such a value lacks, which turns "02-29" into 1 March.
_AS_TEXT = "CAST({0} AS VARCHAR(40))"
LARGE_OBJECTS = ("text", "clob", "byte", "blob")


@dataclass(frozen=True)
class InformixColumn(Column):
    """`declared` is the type as CREATE TABLE spells it, in lower case.

    `length` is a string's greatest size in bytes. An `opaque` column must be cast to text.
    """

    declared: str = ""
    length: int = 0
    opaque: bool = False

    @property
    def width(self) -> int:
        """At most how many bytes it takes in a row of a result, unless it is opaque."""
        if self.base in _STRINGS:
            return self.length + 4
        # A large object leaves a handle in the row. No number or time is wider than a decimal.
        return 76 if self.base in LARGE_OBJECTS else 44 if self.fetch == _AS_TEXT else 20

    @property
    def base(self) -> str:
        """The type's first word."""
        return re.split(r"[ (]", self.declared)[0]


def declaration(coltype: int, collength: int, extended: str | None) -> str:
    """Spell the type of a row of syscolumns. `extended` is its name in sysxtdtypes."""
    if coltype & (_OVER_LVARCHAR | _OVER_BOOLEAN):
        return "lvarchar" if coltype & _OVER_LVARCHAR else "boolean"
    name = _NAMES.get(coltype & 0xFF) or extended or "opaque"
    high, low = divmod(collength & 0xFFFF, 256)
    if name in ("decimal", "money"):
        return number(name, high, low)
    if name not in ("datetime", "interval"):
        return name
    start, end = divmod(low, 16)
    first = _FIELDS[start // 2]
    last = f"fraction({end - 10})" if end > 10 else _FIELDS[end // 2]
    if name == "interval" and first != "fraction":
        # The length counts the digits of all fields, and each but the first has a fixed number.
        first += f"({high - (end - start)})"
    return f"{name} {first} to {last}"


def number(name: str, precision: int, scale: int) -> str:
    """Spell a DECIMAL or MONEY."""
    return f"{name}({precision})" if scale == _FLOATING else f"{name}({precision},{scale})"


def column(name: str, declared: str, nullable: bool, length: int = 0) -> InformixColumn:
    """Describe a column of a declared type."""
    as_text = InformixColumn(name, pa.string(), nullable, declared=declared, length=length)
    base = as_text.base
    type_ = _KEYS.get(base)
    if base in ("decimal", "money"):
        # No fixed scale holds a floating decimal, so it becomes text.
        digits = [*map(int, re.findall(r"\d+", declared)), None, None]
        type_ = reflection.decimal(digits[0], digits[1])
        as_text = replace(as_text, numeric=True)
    if type_ is not None:
        comparable = reflection.is_exact_number(type_)
        return replace(as_text, type=type_, bound="{0}", comparable=comparable)
    if base in ("datetime", "interval") and (fields := _QUALIFIER.match(declared)):
        type_ = (_datetime if base == "datetime" else _interval)(fields)
        whole = pa.types.is_date(type_) or pa.types.is_timestamp(type_)
        fetch = "{0}" if whole else _AS_TEXT
        bound = fetch if whole or pa.types.is_time(type_) else None
        return replace(as_text, type=type_, fetch=fetch, bound=bound)
    if base in _OTHERS:
        return replace(as_text, type=_OTHERS[base])
    # Rows, collections and opaque types have a text form, which the server writes.
    return replace(as_text, fetch="CAST({0} AS JSON)" if base == "bson" else "{0}", opaque=True)


def _datetime(fields: re.Match[str]) -> pa.DataType:
    if fields["first"] == "hour":
        return pa.time64("us")
    if fields["first"] != "year" or fields["last"] in _MONTHS:
        return pa.string()
    return pa.date32() if fields["last"] == "day" else pa.timestamp("us")


def _interval(fields: re.Match[str]) -> pa.DataType:
    if fields["first"] in _MONTHS:
        return pa.int64()
    # A billion days are more microseconds than 64 bits hold.
    return pa.string() if (fields["first"], fields["digits"]) == ("day", "9") else pa.duration("us")


def finish(values: pa.Array, described: Column) -> pa.Array:
    """Take the padding off what a driver gave, and work out intervals."""
    if not isinstance(described, InformixColumn):
        return values
    if described.base in ("char", "nchar"):
        return pc.ascii_rtrim(values.view(pa.string()), " ").view(values.type)
    if described.declared == "datetime year to day" and pa.types.is_string(values.type):
        return pc.utf8_slice_codeunits(values, 0, len("2024-01-31"))  # Drivers add a midnight.
    if described.fetch != _AS_TEXT:
        return values
    values = pc.ascii_trim(values.view(pa.string()), " ")
    fields = _QUALIFIER.match(described.declared)
    if fields and described.base == "interval" and described.type != pa.string():
        return _span(values, fields["first"], fields["last"]).view(described.type)
    return values


def _span(text: pa.Array, first: str, last: str) -> pa.Array:
    """Count the months or microseconds in text such as "-3-04" or "3 04:05:06.7"."""
    names = _FIELDS[_FIELDS.index(first) : _FIELDS.index(last) + 1]
    whole = "[-: ]".join(rf"(?P<{name}>\d+)" for name in names if name != "fraction")
    fraction = r"[.,](?P<fraction>\d+)" if last == "fraction" else ""
    parts = pc.extract_regex(text, rf"^(?P<sign>-?) *{whole or '0?'}{fraction}$")
    if parts.null_count != text.null_count:
        raise ValueError(f"an INTERVAL {first} TO {last} came in an unknown form")
    sign, *digits = parts.flatten()
    if fraction:
        digits[-1] = pc.utf8_rpad(digits[-1], 6, "0")
    total = 0
    for name, each in zip(names, digits, strict=True):
        total = pc.add_checked(total, pc.multiply_checked(each.cast(pa.int64()), UNITS[name]))
    return pc.if_else(pc.equal(sign, "-"), pc.negate(total), total)


def step(declared: str) -> int:
    """Return the months or microseconds in the last digit of a DATETIME or an INTERVAL."""
    last = declared.rpartition(" to ")[2]
    return UNITS.get(last) or int(10 ** (6 - int(last.removeprefix("fraction").strip("()"))))


def counts(values: pa.Array) -> Vector:
    """Return the months or microseconds of times, timestamps or intervals."""
    return to_numpy(values.view(pa.int64()), np.int64)


def spell(values: pa.Array, declared: str) -> pa.Array:
    """Write times of day and intervals with just their fields. Drivers have no type for them."""
    fields = _QUALIFIER.match(declared)
    is_counted = pa.types.is_time(values.type) or declared.startswith("interval")
    if not (fields and is_counted) or values.type == pa.string():
        return values
    numbers = counts(values)
    rest = np.abs(numbers)
    parts = [strings.texts(["", "-"]).take(to_arrow((numbers < 0).view(np.int8)))]
    for name in _FIELDS[_FIELDS.index(fields["first"]) : _FIELDS.index(fields["last"]) + 1]:
        unit, width = UNITS[name], 1 + (name != fields["first"] or "interval" not in declared)
        if name == "fraction":
            unit = step(declared)
            width = 7 - len(str(unit))
        if name != fields["first"] or name == "fraction":
            parts.append(_BEFORE[name])
        count, rest = np.divmod(rest, unit)
        parts.append(pc.ascii_lpad(to_arrow(count).cast(pa.string()), width, "0"))
    return only(strings.concat(*parts), present(values))
