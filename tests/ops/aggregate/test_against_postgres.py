"""Aggregates give what PostgreSQL gives, however the rows are cut into tasks."""

import math
from datetime import timedelta
from decimal import Decimal

import psycopg
import pyarrow as pa
import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from etl.ops.aggregate import combiner
from etl.values.arrays import is_bytes
from tests.ops.aggregate.support import aggregate

SQL = {
    "sum": "sum(v)",
    "count": "count(v)",
    "size": "count(*)",
    "min": "min(v)",
    "max": "max(v)",
    "mean": "avg(v)",
    "var": "var_samp(v)",
    "std": "stddev_samp(v)",
    "first": "(array_agg(v order by position))[1]",
    "last": "(array_agg(v order by position desc))[1]",
    "any": "bool_or(v <> 0)",
    "all": "bool_and(v <> 0)",
    "list": "coalesce(array_agg(v order by position), '{}')",
    "nunique": "count(distinct v)",
}
ANY_TYPE = ["count", "size", "min", "max", "first", "last", "list", "nunique"]
NUMBERS = [*ANY_TYPE, "sum", "mean", "var", "std"]

TEXT = st.text("ab\0é", max_size=10)
ODD_FLOATS = st.sampled_from([0.0, -0.0, math.nan, -math.nan, math.inf, -math.inf, 1.5])


def decimals(digits, scale):
    return st.integers(1 - 10**digits, 10**digits - 1).map(lambda n: Decimal(f"{n}e-{scale}"))


VALUES = [
    (pa.int8(), st.integers(-128, 127), [*NUMBERS, "any", "all"]),
    (pa.int64(), st.integers(-(2**40), 2**40), NUMBERS),
    (pa.int64(), st.integers(-(2**57), 2**57), NUMBERS),
    (pa.uint64(), st.integers(0, 2**64 - 1), [*ANY_TYPE, "mean", "var"]),
    (pa.float32(), st.floats(-1024, 1024, width=32), NUMBERS),
    (pa.float64(), st.floats(-1e3, 1e3), NUMBERS),
    (pa.float64(), ODD_FLOATS, [*ANY_TYPE, "sum", "mean"]),
    (pa.decimal128(12, 2), decimals(12, 2), NUMBERS),
    (pa.decimal128(38, 18), decimals(36, 18), NUMBERS),
    (pa.decimal256(76, 3), decimals(70, 3), NUMBERS),
    (pa.bool_(), st.booleans(), [*ANY_TYPE, "any", "all", "sum"]),
    (pa.string(), TEXT, ANY_TYPE),
    (pa.binary(), st.binary(max_size=3), ANY_TYPE),
    (pa.date32(), st.dates(), ANY_TYPE),
    (pa.timestamp("us"), st.datetimes(), ANY_TYPE),
    (pa.duration("us"), st.timedeltas(timedelta(0), timedelta(9)), ANY_TYPE),
]
KEYS = [
    (pa.int8(), st.integers(-128, 127)),
    (pa.int64(), st.integers(-3, 3)),
    (pa.int64(), st.integers(-(2**63), 2**63 - 1)),
    (pa.uint64(), st.integers(0, 2**64 - 1)),
    (pa.float64(), ODD_FLOATS),
    (pa.decimal128(38, 2), decimals(38, 2)),
    (pa.decimal256(76, 2), decimals(76, 2)),
    (pa.bool_(), st.booleans()),
    (pa.string(), TEXT),
    (pa.large_string(), TEXT),
    (pa.binary(), st.binary(max_size=10)),
    (pa.date32(), st.dates()),
    (pa.timestamp("us"), st.datetimes()),
]


@pytest.fixture(scope="module")
def database(postgres_url):
    url = sa.make_url(postgres_url).set(drivername="postgresql")
    with psycopg.connect(url.render_as_string(hide_password=False), autocommit=True) as connection:
        yield connection


def sql_type(kind):
    if pa.types.is_floating(kind):
        return "float8"
    if pa.types.is_temporal(kind):
        return {"date32": "date", "timestamp": "timestamp", "duration": "interval"}[
            str(kind).partition("[")[0]
        ]
    return 'text collate "C"' if is_bytes(kind) else "numeric"


def to_sql(value):
    """Text there cannot hold a zero byte. In hexadecimal it keeps its order and its equality."""
    if isinstance(value, list):
        return list(map(to_sql, value))
    if isinstance(value, str | bytes):
        return (value.encode() if isinstance(value, str) else value).hex()
    return int(value) if isinstance(value, bool) else value


def ask(database, table, selected, rest):
    kinds = [sql_type(kind).partition(" ") for kind in table.schema.types]
    arrays = ", ".join(f"%s::{name}[] {collation}" for name, _, collation in kinds)
    rows = f"unnest({arrays}) with ordinality as t({', '.join(table.column_names)}, position)"
    values = [to_sql(each.to_pylist()) for each in table.columns]
    return database.execute(f"select {selected} from {rows} {rest}", values).fetchall()


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(combiner, "WINDOW_BYTES", 3000)
    monkeypatch.setattr(combiner, "RUN_BYTES", 4200)


def column(data, kind, values, length):
    """Draw from a few values, so that they repeat."""
    few = data.draw(st.lists(st.none() | values, min_size=1, max_size=6))
    return pa.array(
        data.draw(st.lists(st.sampled_from(few), min_size=length, max_size=length)), kind
    )


def same(ours, theirs, slack):
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(map(same, ours, theirs, [0] * len(ours)))
    if isinstance(ours, float) and theirs is not None:
        return ours == pytest.approx(float(theirs), rel=1e-9, abs=slack, nan_ok=True)
    return ours == theirs


def check(database, data, key_kinds, kind, values, functions):
    length = data.draw(st.integers(0, 30))
    keys = {f"k{i}": column(data, *each, length) for i, each in enumerate(key_kinds)}
    v = column(data, kind, values, length)
    table = pa.table({**keys, "v": v})
    partitions = data.draw(st.sampled_from([1, 3]))
    ours = aggregate(
        table,
        list(keys),
        rows=data.draw(st.integers(1, 30)),
        partitions=partitions,
        **{name: ("v", name) for name in functions},
    )
    if keys and partitions > 1:
        ours = ours.sort_by([(key, "ascending") for key in keys])
    selected = ", ".join([*keys, *(SQL[name] for name in functions)])
    by = f"group by {', '.join(keys)} order by {', '.join(keys)}" if keys else ""
    theirs = ask(database, table, selected, by)

    sizes = [abs(float(x)) for x in v.drop_null().to_pylist()] if "mean" in functions else []
    slack = 1e-12 * max(filter(math.isfinite, sizes), default=0)
    assert len(ours) == len(theirs)
    for row, expected in zip(ours.to_pylist(), theirs, strict=True):
        for (name, value), other in zip(row.items(), expected, strict=True):
            assert same(to_sql(value), other, slack), (name, value, other)


@pytest.mark.parametrize(("kind", "values", "functions"), VALUES, ids=[str(v[0]) for v in VALUES])
@settings(max_examples=30)
@given(data=st.data())
def test_aggregations_agree_with_sql(database, kind, values, functions, data):
    key_kinds = data.draw(st.lists(st.sampled_from(KEYS), max_size=3))
    check(database, data, key_kinds, kind, values, functions)


@pytest.mark.parametrize("key", KEYS, ids=[str(key[0]) for key in KEYS])
@settings(max_examples=30)
@given(data=st.data())
def test_one_key_of_each_type_agrees_with_sql(database, key, data):
    functions = data.draw(st.sampled_from([[], ["size"], ["sum", "list"]]))
    check(database, data, [key], pa.int64(), st.integers(0, 9), functions)
