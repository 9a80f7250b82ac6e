"""What a SQL filter hands to its source keeps every row that the filter keeps."""

import datetime as dt
import math
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from etl.ops.sql.conditions import condition
from etl.ops.sql.evaluation import holds
from etl.ops.sql.expression import parse
from etl.values.expressions import project

NUMBERS = [
    *("0", "1", "-1", "2", "1.5", "-1.5", "0.1", "0.105", "1e0", "1e-1", "0.1::float", "-0.0"),
    *("300", "9007199254740993", "9007199254740992e0", "18446744073709551615", "16777217"),
    *("'1'", "'1.5'", "'0.1'", "'0.105'", "1 + 1", "1_0", "null", "'nan'::double", "'inf'::double"),
]
MOMENTS = [
    *("'2024-01-01'", "date '2024-01-01'", "date '2024-01-03' - interval 2 day", "null"),
    *("'2024-01-01 12:00:00'", "timestamp '2024-01-01 12:00:00'", "'2024-01-01 00:00:00.5'"),
    *("timestamp '2024-01-01 00:00:00.5'", "timestamptz '2024-01-01 02:00:00+02'"),
    *("'2024-01-01 02:00:00+02'", "'2024-01-01 00:00:00.000000001'", "date 'infinity'"),
]
TEXTS = ["'a'", "'A'", "'a '", "''", "'é'", "'a' collate nocase", "upper('a')", "'1'", "null"]
NEW_YEAR = 1_704_067_200
SECONDS = [NEW_YEAR + each for each in (-1, 0, 1, 7200, 43200, 86400)]
FLOATS = [0.1, -0.0, 1.0, 16777216.0, math.nan, math.inf]
COLUMNS = {
    "tiny": (pa.array([-128, -1, 0, 1, 2, 127], pa.int8()), NUMBERS),
    "big": (pa.array([-2, -1, 1, 2, 2**53, 2**53 + 1]), NUMBERS),
    "unsigned": (pa.array([0, 1, 2, 300, 2**63, 2**64 - 1], pa.uint64()), NUMBERS),
    "single": (pa.array(FLOATS, pa.float32()), NUMBERS),
    "wide": (pa.array(FLOATS), NUMBERS),
    "price": (pa.array(map(Decimal, ["-1.50", "0", "0.10", "0.11", "1", "1.50"])), NUMBERS),
    "born": (pa.array(range(19720, 19726), pa.int32()).cast(pa.date32()), MOMENTS),
    "millis": (pa.array([s * 1000 for s in SECONDS], pa.timestamp("ms")), MOMENTS),
    "zoned": (pa.array([s * 10**6 for s in SECONDS], pa.timestamp("us", "Asia/Tokyo")), MOMENTS),
    "nanos": (pa.array([NEW_YEAR * 10**9 + n for n in range(-2, 4)], pa.timestamp("ns")), MOMENTS),
    "word": (pa.array(["", "1", "A", "a", "a ", "é"]), TEXTS),
    "viewed": (pa.array(["", "1", "A", "a", "a" * 20, "é"], pa.string_view()), TEXTS),
    "flag": (pa.array([True, False] * 3), ["true", "false", "'true'", "1", "null"]),
}
TABLE = pa.table(
    {name: pa.concat_arrays([v, pa.nulls(1, v.type)]) for name, (v, _) in COLUMNS.items()}
    | {"id": range(7)}
)


@st.composite
def comparisons(draw):
    name = draw(st.sampled_from(list(COLUMNS)))
    a, b = (f"({draw(st.sampled_from(COLUMNS[name][1]))})" for _ in "ab")
    sign = draw(st.sampled_from(["=", "<>", "<", "<=", ">", ">="]))
    no = draw(st.sampled_from(["", "not"]))
    forms = [f"{name} {sign} {a}", f"{a} {sign} {name}", f"{name} {no} between {a} and {b}"]
    forms += [f"{name} {no} in ({a}, {b})", f"{name} is {no} null", "flag", "id % 2 = 0"]
    return draw(st.sampled_from(forms[:4] * 2 + forms))


FILTERS = st.recursive(
    comparisons(),
    lambda inner: (
        st.builds("not ({})".format, inner)
        | st.builds("({}) {} ({})".format, inner, st.sampled_from(["and", "or"]), inner)
    ),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    path = tmp_path_factory.mktemp("conditions") / "rows.parquet"
    pq.write_table(TABLE, path, row_group_size=2)
    return etl.read_parquet(path)


@settings(max_examples=100)
@given(FILTERS)
def test_a_condition_keeps_what_duckdb_keeps(parquet, text):
    simple = condition(parse(text), TABLE.schema)
    try:
        kept = TABLE.select(["id"]).filter(holds(TABLE, parse(text)))["id"].to_pylist()
    except etl.EtlError:
        assert not (simple and simple.exact)
        return
    if simple:
        offered = TABLE.select(["id"]).filter(project(TABLE, simple.arrow))["id"].to_pylist()
        assert offered == kept if simple.exact else set(offered) >= set(kept)
    assert parquet.filter(text).select("id").to_arrow()["id"].to_pylist() == kept


@pytest.mark.parametrize(
    ("text", "arrow", "exact"),
    [
        ("1 < BIG", "(big > 1)", True),
        ("not big >= 1.5", "(big < 2)", True),
        ("price between 0.06 - 0.01 and 1", "((price >= 0.05) and (price <= 1.00))", True),
        ("born <= date '1998-12-01' - interval 90 day", "(born <= 1998-09-02)", True),
        ("born = '2024-01-01' or flag", "((born == 2024-01-01) or (flag == true))", True),
        ("word = 'a' and big % 2 = 0", '(word == "a")', False),
        ("not (big = 1 or big % 2 = 0)", "(big != 1)", False),
        ("wide > 1", "invert((wide <= 1))", True),
        ("big = 1 or big % 2 = 0", None, None),
        ("big = 1e0", None, None),
    ],
)
def test_simple_comparisons_are_found(text, arrow, exact):
    simple = condition(parse(text), TABLE.schema)
    assert (simple and str(simple.arrow), simple and simple.exact) == (arrow, exact)


@pytest.mark.parametrize(
    ("text", "read", "kept"),
    [
        ("n between 10 and 19 and n % 2 = 0", 10, 5),
        ("n in (1, 2) or n is null", 10, 2),
        pytest.param(f"n in {tuple(range(55, 3000))}", 10, 5, id="a long list"),
        ("day = '2024-01-02'", 20, 20),
        ("day not in ('2024-01-01', '2024-01-02') and not n < 50", 10, 10),
        ("day > current_date - interval 1 day", 0, 0),
    ],
)
def test_row_groups_and_folders_are_left_out(tmp_path, text, read, kept):
    for day in range(3):
        (folder := tmp_path / "in" / f"day={dt.date(2024, 1, day + 1)}").mkdir(parents=True)
        rows = pa.table({"n": range(20 * day, 20 * day + 20)})
        pq.write_table(rows, folder / "rows.parquet", row_group_size=10)
    result = etl.read_parquet(tmp_path / "in").filter(text).write_csv(tmp_path / "out")
    assert (result.counters.get("MAP_INPUT_RECORDS", 0), result.rows) == (read, kept)
