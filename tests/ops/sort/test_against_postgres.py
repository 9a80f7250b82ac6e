"""A sort gives PostgreSQL's order, whatever the splits, the reducers and the scheduler."""

import datetime
import math
from decimal import Decimal

import dask
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etl.engine.plan import sorted as plan
from etl.ops.sort import order
from tests.support import from_table

TEXTS = ["", "a", "A", "a ", "a\1", "é", "z", "\uffee", "\U0001f600", "x" * 40, "x" * 40 + "a"]
WIDE = [0, -1, 2**64, -(2**64), 2**64 - 1, 2**128 + 1, -(2**192), 10**76 - 1, 1 - 10**76]
TYPES = {
    pa.int64(): ("bigint", [0, 1, -1, 2**53 + 1, 2**63 - 1, -(2**63)]),
    pa.uint64(): ("numeric", [0, 1, 2**63, 2**64 - 1]),
    pa.bool_(): ("boolean", [False, True]),
    pa.float64(): ("float8", [0.0, -0.0, 1.5, -1.5, 5e-324, math.nan, math.inf, -math.inf]),
    pa.decimal128(9, 2): ("numeric", [*map(Decimal, ["0", "-0.01", "1.5", "-9999999.99"])]),
    pa.decimal128(38, 18): (
        "numeric",
        [*map(Decimal, ["0", "1e-18", "-1e-18", "19", "-19", "10"])],
    ),
    pa.decimal256(76, 0): ("numeric", [*map(Decimal, WIDE)]),
    pa.date32(): ("date", [datetime.date(year, 1, 1) for year in (1, 1969, 1970, 9999)]),
    pa.string(): ('text COLLATE "C"', TEXTS),
    pa.dictionary(pa.int8(), pa.string()): ('text COLLATE "C"', TEXTS),
}


@st.composite
def sorts(draw):
    """Draw a table of keys, a direction for each, and the rows in a split."""
    kinds = draw(st.lists(st.sampled_from(list(TYPES)), min_size=1, max_size=3))
    count, random = draw(st.sampled_from([60, 25, 2, 0])), draw(st.randoms(use_true_random=True))
    keys = {
        f"k{place}": pa.array(random.choices([*TYPES[kind][1], None], k=count), kind)
        for place, kind in enumerate(kinds)
    }
    return pa.table(keys), [draw(st.booleans()) for _ in kinds], draw(st.integers(7, 40))


def expected(postgres, keys, descending):
    arrays, terms = [], []
    for name, down in zip(keys.column_names, descending, strict=True):
        values = (postgres.literal(v if v is None else str(v)) for v in keys[name].to_pylist())
        arrays.append(f"ARRAY[{', '.join(values)}]::text[]")
        terms.append(f"{name}::{TYPES[keys[name].type][0]} {'DESC' * down} NULLS LAST")
    rows = f"unnest({', '.join(arrays)}) WITH ORDINALITY AS t({', '.join(keys.column_names)}, n)"
    return [n for (n,) in postgres.run(f"SELECT n - 1 FROM {rows} ORDER BY {', '.join(terms)}, n")]


def sorted_by(keys, descending, rows):
    table = keys.append_column("n", pa.array(range(len(keys)), pa.int64()))
    return from_table(table, rows).sort(keys.column_names, descending=descending)


@pytest.fixture
def many_reducers(large, monkeypatch):
    monkeypatch.setattr(plan, "REDUCER_BYTES", 150)


@pytest.mark.parametrize("many_rows", [0, 10**9], ids=["kernel", "Arrow"])
@settings(max_examples=30)
@given(sorts(), st.integers(0, 30))
def test_threads_give_the_order(postgres, many_reducers, monkeypatch, many_rows, drawn, count):
    monkeypatch.setattr(order, "MANY_ROWS", many_rows)
    dataset, rows = sorted_by(*drawn), expected(postgres, *drawn[:2])
    assert dataset.to_arrow()["n"].to_pylist() == rows
    assert dataset.limit(count).to_arrow()["n"].to_pylist() == rows[:count]


@settings(max_examples=6)
@given(sorts())
def test_a_cluster_gives_the_order(postgres, client, many_reducers, drawn):
    assert sorted_by(*drawn).to_arrow()["n"].to_pylist() == expected(postgres, *drawn[:2])


@settings(max_examples=15)
@given(sorts())
def test_dask_is_handed_the_order(postgres, large, monkeypatch, drawn):
    monkeypatch.setattr(plan, "REDUCER_BYTES", 8 << 20)  # A split of unknown size counts as two.
    parts = dask.compute(*sorted_by(*drawn).to_delayed())
    assert len(parts) > 1
    assert pa.concat_tables(parts)["n"].to_pylist() == expected(postgres, *drawn[:2])
