"""Tables to write, and an exact way to compare them."""

import datetime as dt
import uuid
from decimal import Decimal

import pyarrow as pa
from hypothesis import strategies as st

import etl

AWKWARD = ["", " ", " a ", "null", "NULL", "\\N", "\\", '"', '"a"', "a,b", "a\tb", "a\nb", "a\r\nb"]
TEXT = st.sampled_from([*AWKWARD, "\r", "007", "中文", "\ufeffa", "#"]) | st.text(max_size=6)


def _decimals(precision, scale):
    digits = st.integers(-(10**precision) + 1, 10**precision - 1)
    return digits.map(lambda n: Decimal(f"{n}e{-scale}"))


VALUES = {
    pa.bool_(): st.booleans(),
    pa.int16(): st.integers(-(2**15), 2**15 - 1),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float32(): st.floats(width=32),
    pa.float64(): st.floats(),
    pa.decimal128(4, 0): _decimals(4, 0),
    pa.decimal128(15, 2): _decimals(15, 2),
    pa.decimal128(38, 18): _decimals(38, 18),
    pa.decimal256(65, 30): _decimals(65, 30),
    pa.string(): TEXT,
    pa.binary(): st.binary(max_size=8),
    pa.uuid(): st.uuids(),
    pa.date32(): st.dates(),
    pa.time64("us"): st.times(),
    pa.timestamp("us"): st.datetimes(),
    pa.timestamp("us", "UTC"): st.datetimes(timezones=st.just(dt.UTC)),
    pa.duration("us"): st.timedeltas(dt.timedelta(days=-40), dt.timedelta(days=40)),
    pa.list_(pa.string()): st.lists(st.none() | TEXT, max_size=3),
    pa.list_(pa.decimal128(38, 18)): st.lists(st.none() | _decimals(38, 18), max_size=3),
    pa.struct({"a": pa.int64(), "b c": pa.list_(pa.float64())}): st.fixed_dictionaries(
        {"a": st.none() | st.integers(0, 9), "b c": st.none() | st.lists(st.floats(), max_size=2)}
    ),
    pa.map_(pa.string(), pa.date32()): st.dictionaries(TEXT, st.none() | st.dates(), max_size=2),
}


@st.composite
def tables(draw, types=tuple(VALUES)):
    rows = draw(st.integers(0, 6))
    columns = {}
    for number, kind in enumerate(draw(st.lists(st.sampled_from(types), min_size=1, max_size=4))):
        values = draw(st.lists(st.none() | VALUES[kind], min_size=rows + 1, max_size=rows + 1))
        columns[f"c{number}"] = pa.array(values, kind)[1:]  # Arrays are often slices of others.
    return pa.table(columns)


SAMPLE = pa.table(
    {
        "id": [1, 2, 3, 4, 5, 6],
        "big": [1, None, 9007199254740993, -(2**63) + 1, 0, 7],
        "flag": [True, None, False, True, False, True],
        "ratio": [1.0, None, 0.1, 1e21, -2.5e-9, 123456789012.0],
        "money": pa.array(
            [Decimal("1.123456789012345678"), None, 0, Decimal("-1e-18"), 10**19, 2],
            pa.decimal128(38, 18),
        ),
        "price": pa.array([Decimal("1.50"), None, 0, -3, 10**12, 2], pa.decimal128(15, 2)),
        "text": ['a,"b"', None, "", "null", "\\N", " 中\n文 "],
        "day": [dt.date(2024, 2, 29), None, *[dt.date(1969, 12, 31)] * 3, dt.date(9999, 12, 31)],
        "at": [dt.datetime(2024, 3, 10, 2, 30, 0, 1), None, *[dt.datetime(1969, 12, 31)] * 4],
        "utc": [dt.datetime(2024, 3, 10, 2, 30, tzinfo=dt.UTC), None] * 3,
    }
)
UUID = uuid.UUID("00112233-4455-6677-8899-aabbccddeeff")


class _Tables(etl.Source):
    def __init__(self, tables):
        self.tables = tables

    @property
    def schema(self):
        return self.tables[0].schema

    def plan(self):
        return list(range(len(self.tables)))

    def read(self, split):
        yield self.tables[split]


def dataset(table, splits=1):
    """A dataset of `table`, cut into that many splits."""
    cuts = [n * table.num_rows // splits for n in range(splits + 1)]
    return etl.read(_Tables([table[cuts[n] : cuts[n + 1]] for n in range(splits)]))


def exact(table):
    """Rows in a form in which NaN equals NaN, and -0.0 differs from 0.0."""
    return [repr(row) for row in table.to_pylist()]
