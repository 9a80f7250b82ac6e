"""Every kind of join gives PostgreSQL's rows, whichever way it runs."""

from collections import Counter
from decimal import Decimal

import dask
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etl.engine.shuffle import graph
from tests.databases.backends import rows_of
from tests.support import from_table

HOWS = ["inner", "left", "right", "full", "semi", "anti"]
WHOLE = [0, 1, 2, -1, 127]
NUMBERS = {
    pa.int8(): WHOLE,
    pa.int64(): [*WHOLE, 257, 2**53 + 1, 2**63 - 1, -(2**63)],
    pa.uint64(): [0, 1, 2, 2**63 - 1, 2**64 - 1],
    pa.decimal128(9, 2): [*map(Decimal, [*WHOLE, "1.5", "0.01"])],
    pa.decimal128(38, 18): [*map(Decimal, [*WHOLE, "1.5", "1e-18", 2**53 + 1])],
    pa.decimal256(76, 0): [*map(Decimal, [*WHOLE, 2**64 - 1, 2**128 + 1])],
}
FLOATS = dict.fromkeys([pa.float32(), pa.float64()], (0.0, -0.0, 1.5, float("nan"), float("inf")))
TEXTS = dict.fromkeys(
    [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())],
    ("", "a", "A", "a ", "é", "Aa", "BB", "x" * 40),
)
FAMILIES = {"numeric": NUMBERS, "float8": FLOATS, "text": TEXTS}


@st.composite
def sides(draw):
    """Draw the SQL types of some keys, and two tables whose keys may have other Arrow types."""
    families = draw(st.lists(st.sampled_from(list(FAMILIES)), min_size=1, max_size=2))

    def table(number):
        count = draw(st.integers(0, 14))
        columns = {number: pa.array(range(count), pa.int64())}
        for place, family in enumerate(families):
            kind = draw(st.sampled_from(list(FAMILIES[family])))
            values = st.sampled_from([*FAMILIES[family][kind], None])
            drawn = draw(st.lists(values, min_size=count, max_size=count))
            columns[f"{number}{place}"] = pa.array(drawn, kind)
        return pa.table(columns)

    return families, table("l"), table("r")


def expected(postgres, families, left, right, how):
    def array(column, kind):
        values = (postgres.literal(v if v is None else str(v)) for v in column.to_pylist())
        return f"ARRAY[{', '.join(values)}]::{kind}[]"

    def relation(table, name):
        arrays = map(array, table.columns, ["int", *families])
        return f"unnest({', '.join(arrays)}) AS {name}({', '.join(table.column_names)})"

    a, b = relation(left, "a"), relation(right, "b")
    on = " AND ".join(f"l{place} = r{place}" for place in range(len(families)))
    if how in ("semi", "anti"):
        exists = f"{'NOT' * (how == 'anti')} EXISTS (SELECT FROM {b} WHERE {on})"
        return Counter(map(tuple, postgres.run(f"SELECT l FROM {a} WHERE {exists}")))
    return Counter(map(tuple, postgres.run(f"SELECT l, r FROM {a} {how} JOIN {b} ON {on}")))


def joined(left, right, how, rows):
    keys = {"left_on": left.column_names[1:], "right_on": right.column_names[1:]}
    both = from_table(left, rows).join(from_table(right, rows + 1), how=how, **keys)
    return both.select("l") if how in ("semi", "anti") else both.select("l", "r")


@settings(max_examples=12)
@given(sides(), st.integers(2, 9))
def test_a_join_gives_the_rows_that_postgresql_gives(postgres, way, drawn, rows):
    families, left, right = drawn
    for how in HOWS:
        with dask.config.set(scheduler="sync"):
            found = joined(left, right, how, rows).to_arrow()
        assert Counter(rows_of(found)) == expected(postgres, families, left, right, how), how


LEFT = pa.table({"l": range(40), "l0": [None if n % 9 == 0 else n % 13 for n in range(40)]})
RIGHT = pa.table({"r": range(12), "r0": [None if n % 5 == 0 else n % 7 * 3 for n in range(12)]})


@pytest.mark.parametrize("way", ["broadcast", "after both ran", "shuffled"], indirect=True)
def test_a_cluster_gives_the_same_rows(postgres, client, way, monkeypatch):
    monkeypatch.setattr(graph, "DIRECT_BYTES", 0)
    for how in HOWS:
        found = joined(LEFT, RIGHT, how, 15).to_arrow()
        assert Counter(rows_of(found)) == expected(postgres, ["numeric"], LEFT, RIGHT, how), how


@pytest.mark.parametrize("how", HOWS)
def test_dask_is_handed_the_same_rows(postgres, how):
    parts = dask.compute(*joined(LEFT[:20], RIGHT, how, 15).to_delayed())
    found = Counter(rows_of(pa.concat_tables(parts)))
    assert found == expected(postgres, ["numeric"], LEFT[:20], RIGHT, how)


@pytest.mark.parametrize("how", HOWS[:4])
@pytest.mark.parametrize("column", ["k", "v", "v_right"])
@pytest.mark.parametrize("test", ["> 3", "IS NULL"])
def test_a_filter_after_a_join_is_pushed_down_only_where_it_keeps_its_meaning(
    postgres, shop, how, column, test
):
    a, b = shop
    field = pc.field(column)
    both = postgres.read(a).join(postgres.read(b), on="k", how=how)
    found = both.filter(field > 3 if test == "> 3" else field.is_null()).to_arrow()
    rows = f"SELECT k, a.v, b.v AS v_right FROM {a} a {how} JOIN {b} b USING (k)"
    wanted = postgres.run(f"SELECT * FROM ({rows}) t WHERE {column} {test}")
    assert Counter(rows_of(found)) == Counter(map(tuple, wanted))


@pytest.fixture
def shop(postgres):
    left = [(1, 5), (2, None), (4, 1), (5, 9), (None, 7), (7, None)]
    right = [(1, 2), (2, 8), (4, None), (6, 6), (None, 4), (4, 9), (3, None)]
    return [postgres.table("k INTEGER, v INTEGER", rows) for rows in (left, right)]
