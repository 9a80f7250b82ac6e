"""Values at the edges of every type, and what each of them means, whatever type holds it."""

import math
import uuid
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa

from etl.values.spelling import is_list

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
DAY = 86_400 * 10**9
INTEGERS = [0, 1, -1, 2, 127, 128, 255, 2049, 2**24 + 1, 2**31, -(2**31), 2**53 + 1, 2**60]
INTEGERS += [2**63 - 1, -(2**63), 2**63, 2**64 - 1]
FLOATS = [0.0, -0.0, 1.0, 0.1, 1.5, -2.25, 255.0, 65520.0, 2.0**31, 2.0**63, 2.0**64, 4e20, 1e300]
FLOATS += [1e-9, 5e-324, math.inf, -math.inf, math.nan]
DECIMALS = ["0", "1", "-1.5", "0.35", "0.005", "128", "1e-18", "4294967297", "4e20", "1e37", "1e60"]
DECIMALS += ["18446744073709551617", "9" * 38, "-0." + "9" * 38, str(2**128 + 1), "9999999.99"]
TICKS = [0, 1, -1, 1000, 86_399, 86_400, 86_400_000, 1001, 19_000, 1_700_000_000, 10**12]
TICKS += [-719_163, 2_932_897, 2**31 - 1, 19_000 * DAY, 2**63 - 1, -(2**63)]
TEXTS = ["", " 1", "0", "-0", "+7", "007", "1.0", "1.50", "1e2", "1e-400", "1e400", "0x10", "0XFF"]
TEXTS += ["1_0", "nan(1)", "NaN", "-Infinity", "1e0x1", "1e+-2", "-", ".", "\u0661", "true", "é"]
TEXTS += ["400000000000000000000", str(2**128 + 1), "0." + "0" * 50 + "1", "1." + "0" * 40, "10"]
TEXTS += ["2024-02-29", "2023-02-29", "2024-00-00", "2024-02-29 10:00:00.000000001", "24:00:00"]
TEXTS += [
    "2024-02-29T10:00:00+02:00",
    "9999-12-31 23:59:59",
    "10:30",
    "2562047788015216:00:00",
    "9" * 20 + ":00:00",
    "0:00:00.0000000001",
]
TEXTS += ["10:30:00.5", "-838:59:59"]


def _fitting(values, type_):
    kept = []
    for value in values:
        try:
            pa.array([value], type_)
        except (pa.ArrowException, OverflowError):
            continue
        kept.append(value)
    return pa.array([*kept, None], type_)


def _ticks(type_):
    ticks = TICKS
    if pa.types.is_time(type_):
        ticks = [each for each in ticks if 0 <= each * NANOSECONDS[type_.unit] < DAY]
    elif type_ == pa.date64():
        ticks = [each for each in ticks if not each % 86_400_000]
    return _fitting(ticks, pa.type_for_alias(f"int{type_.bit_width}")).view(type_)


def _decimals(type_):
    def fits(text):
        stored = Fraction(text) * Fraction(10) ** type_.scale
        return stored.denominator == 1 and abs(stored) < 10**type_.precision

    stored = [int(Fraction(t) * Fraction(10) ** type_.scale) for t in DECIMALS if fits(t)]
    whole = getattr(pa, f"decimal{type_.bit_width}")(type_.precision, 0)
    return pa.array([*map(Decimal, stored), None], whole).view(type_)


def _leaves():
    yield pa.array([True, False, None])
    for name in ("int8", "uint8", "int32", "int64", "uint64"):
        yield _fitting(INTEGERS, pa.type_for_alias(name))
    for type_ in (pa.float16(), pa.float32(), pa.float64()):
        yield pa.array([*FLOATS, None]).cast(type_)
    narrow = [pa.decimal32(9, 2), pa.decimal64(18, 0), pa.decimal128(9, 2), pa.decimal128(5, -2)]
    wide = [pa.decimal128(38, scale) for scale in (0, 18, 38)]
    yield from map(_decimals, [*narrow, *wide, pa.decimal256(76, 0), pa.decimal256(76, 70)])
    stamps = [("s", None), ("us", None), ("ns", None), ("us", "UTC"), ("ns", "Asia/Tokyo")]
    yield from (_ticks(pa.timestamp(*each)) for each in stamps)
    yield from map(_ticks, [pa.date32(), pa.date64(), pa.duration("s"), pa.duration("ns")])
    yield from map(_ticks, [pa.time32("s"), pa.time64("us"), pa.time64("ns")])
    yield pa.array([*TEXTS, None])
    yield pa.array(["a", "", "1", "x" * 20, None], pa.string_view())
    yield pa.array([b"", b"1", b"ab", b"\xff\x00", b"\xed\xa0\x80", None])
    yield pa.array([b"ab", b"\xff\x00", None], pa.binary(2))
    yield pa.array([uuid.UUID(int=2**127 + 5), None], pa.uuid())


LEAVES = list(_leaves())


def listed(values):
    return pa.ListArray.from_arrays([0, 0, None, *range(len(values) + 1)], values)


def in_struct(values):
    mask = pa.array([row == 1 for row in range(len(values))])
    return pa.StructArray.from_arrays([values], ["a"], mask=mask)


def mapped(values):
    keys = pa.array(["k"] * len(values))
    return pa.MapArray.from_arrays([0, 0, None, *range(len(values) + 1)], keys, values)


def meanings(array):
    """List what the values stand for, so that those of any two types can be compared."""
    type_, types = array.type, pa.types
    if types.is_dictionary(type_):
        return meanings(array.dictionary_decode())
    if types.is_struct(type_):
        members = zip(*map(meanings, array.flatten()), strict=True)
        rows = [dict(zip(type_.names, row, strict=True)) for row in members]
        return [row if each.is_valid else None for row, each in zip(rows, array, strict=True)]
    if is_list(type_) or types.is_map(type_):
        return [meanings(each.values) if each.is_valid else None for each in array]
    if types.is_temporal(type_) and not types.is_interval(type_):
        ticks = array.view(pa.type_for_alias(f"int{type_.bit_width}")).to_pylist()
        unit = DAY if type_ == pa.date32() else NANOSECONDS[getattr(type_, "unit", "ms")]
        what = "span" if types.is_time(type_) or types.is_duration(type_) else "moment"
        return [None if each is None else (what, each * unit) for each in ticks]
    if types.is_decimal(type_):
        return [each and Fraction(each) for each in array.cast(pa.string()).to_pylist()]
    return [_plain(each) for each in array.to_pylist()]


def _plain(value):
    if isinstance(value, float) and math.isnan(value):
        return "nan"
    return value.bytes if isinstance(value, uuid.UUID) else value
