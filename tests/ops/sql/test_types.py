"""A value goes through DuckDB unchanged, or the error names its column."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl
from etl.errors import ColumnTypeError
from tests.support import from_table

WIDE = pa.array([Decimal("9" * 74 + ".99")], pa.decimal256(76, 2))
LAST_NANOSECOND = 1_704_067_199_999_999_999  # of 2023
KNOWN = [
    pa.array([2**64 - 1], pa.uint64()),
    pa.array(np.array([0.1], np.float16)),
    pa.array([Decimal("1.5")], pa.decimal32(3, 1)),
    pa.array([Decimal("9" * 38)], pa.decimal256(38, 0)),
    pa.array([Decimal(12)], pa.decimal128(2, 0)).view(pa.decimal128(2, -2)),
    pa.array([Decimal(12)], pa.decimal128(2, 0)).view(pa.decimal128(2, 4)),
    pa.array([dt.date(1, 1, 1)], pa.date64()),
    pa.array([dt.datetime(9999, 12, 31)], pa.timestamp("s", "Asia/Tokyo")),
    pa.array([1], pa.time32("ms")),
    pa.array([-(10**11)], pa.duration("s")),
    pa.array(["a\0é" * 9], pa.string_view()),
    pa.array([b"\xff\0"], pa.binary(2)),
    pa.array(["b"]).dictionary_encode(),
    pc.run_end_encode(pa.array([7])),
    pa.array([uuid.UUID(int=2**127).bytes], pa.uuid()),
    pa.array(['{"a": 1}'], pa.json_()),
    pa.array([[1, None]], pa.list_view(pa.int8())),
    pa.array([[1, 2]], pa.list_(pa.int8(), 2)),
    pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
    pa.array([{"a": [{"b": Decimal("1.5")}], "c d": None}]),
    pa.nulls(1),
]
LACKING = [
    WIDE,
    pa.array([[Decimal(1)]], pa.list_(pa.decimal256(39, 0))),
    pa.array([{"a": 1, "A": 2}]),
    pa.array([(1, 1, 1)], pa.month_day_nano_interval()),
]
ALTERED = [
    pa.array([1], pa.duration("ns")),
    pa.array([[1]], pa.list_(pa.timestamp("ns"))),
    pa.array([2**31 - 1], pa.int32()).cast(pa.date32()),
    pa.array([2**63 - 1], pa.timestamp("us")),
    pa.array([2**62], pa.timestamp("s")),
]


def each_of(arrays):
    return pytest.mark.parametrize("values", arrays, ids=lambda values: str(values.type))


def computed(text, values=None):
    table = pa.table({"v": [1] if values is None else values})
    return from_table(table).select(x=text).to_arrow()["x"]


@each_of(KNOWN + LACKING + ALTERED)
def test_a_column_that_is_copied_or_untouched_keeps_its_type(values):
    table = pa.table({"v": values, "n": [1]})
    result = from_table(table).with_columns(copy="V", m="n + 1").to_arrow()
    assert result["v"] == result["copy"] == table["v"]


@each_of(KNOWN)
def test_a_value_comes_back_as_it_went(values):
    sliced = pa.chunked_array([pa.concat_arrays([values] * 3)[1:], values])
    assert computed("coalesce(v, v)", sliced).to_pylist() == sliced.to_pylist()


@each_of(LACKING)
def test_a_type_that_duckdb_lacks_is_refused_by_its_schema(values):
    with pytest.raises(ColumnTypeError, match=r'Column "v" is .*Arrow expression'):
        _ = from_table(pa.table({"v": values})).select(x="coalesce(v, v)").schema


@each_of(ALTERED)
def test_a_value_that_duckdb_would_alter_is_refused(values):
    with pytest.raises(etl.EtlError, match='cannot compute with column "v"'):
        computed("coalesce(v, v)", values)


def test_a_wide_decimal_passes_a_filter_and_can_be_narrowed():
    table = pa.table({"v": pa.concat_arrays([WIDE, pa.array([1], WIDE.type)]), "n": [1, 2]})
    rows = from_table(table)
    assert rows.filter("n % 2 = 1").to_arrow() == table[:1]
    narrow = rows.filter("n = 2").cast({"v": pa.decimal128(38, 2)})
    assert narrow.select(x="v + 1").to_arrow()["x"].to_pylist() == [Decimal(2)]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("v::date", dt.date(2023, 12, 31)),
        ("extract(year from v)", 2023),
        ("date_trunc('day', v)::date", dt.date(2023, 12, 31)),
        ("v::timestamp", dt.datetime(2023, 12, 31, 23, 59, 59, 999999)),
        ("epoch_ns(v - interval 1 second) % 10000000000", 8_999_999_999),
        ("v > timestamp '2023-12-31 23:59:59.999999'", True),
        ("date_diff('day', date '2023-12-31', v::timestamp)", 0),
    ],
)
def test_nanoseconds_are_not_rounded(zone, text, expected):
    values = pa.array([LAST_NANOSECOND], pa.timestamp("ns", zone))
    assert computed(text, values).to_pylist() == [expected]


def test_a_function_that_would_round_nanoseconds_takes_whole_microseconds_only():
    text = "date_diff('day', date '2023-12-31', v)"
    assert computed(text, pa.array([LAST_NANOSECOND - 999], pa.timestamp("ns")))[0].as_py() == 0
    with pytest.raises(etl.EtlError, match="cast it to TIMESTAMP first"):
        computed(text, pa.array([LAST_NANOSECOND], pa.timestamp("ns")))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("coalesce(nullif(v, v), v * 0.1)", "0.105"),
        ("case when v < 0 then v when v > 1 then 0.001 else 0 end", "0.001"),
        ("least(v, v * 0.1) + greatest(v, 1.051)", "1.156"),
        ("[v, 0.005][2]", "0.005"),
        ("v % 0.104", "0.010"),
    ],
)
def test_decimals_without_a_common_type_keep_their_places(text, expected):
    values = pa.array([Decimal("1.05")], pa.decimal128(38, 2))
    assert computed(text, values).to_pylist() == [Decimal(expected)]


def test_a_time_keeps_its_nanoseconds():
    last = pa.array([86_400 * 10**9 - 1], pa.time64("ns"))
    assert computed("coalesce(v, v)", last).chunk(0) == last
    assert computed("v::time", last).to_pylist() == [dt.time.max]


def test_results_have_types_that_the_writers_take(tmp_path):
    results = {
        "v::hugeint": pa.decimal128(38, 0),
        "md5(v::text)::uuid": pa.uuid(),
        "timestamp '2024-03-01' - timestamp '1024-01-01 01:00:00'": pa.duration("us"),
        "'a'::enum('a', 'b')": pa.string(),
        "['a'::enum('a', 'b')]": pa.list_(pa.string()),
        "to_json([v])": pa.string(),
        "{n: [v]}": pa.struct({"n": pa.list_(pa.int64())}),
        "null": pa.null(),
        "null::date": pa.date32(),
    }
    rows = from_table(pa.table({"v": [1, None]}), 1).select({text: text for text in results})
    assert rows.schema == pa.schema(results)
    rows.write_parquet(tmp_path / "parquet")
    assert etl.read_parquet(tmp_path / "parquet").to_arrow() == rows.to_arrow()
    assert rows.write_csv(tmp_path / "csv").rows == rows.write_jsonl(tmp_path / "jsonl").rows == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("170141183460469231731687303715884105727::hugeint", "DECIMAL"),
        ("[170141183460469231731687303715884105727::hugeint]", "does not fit"),
        ("340282366920938463463374607431768211455::uhugeint", "DECIMAL"),
        ("date 'infinity'", "infinite"),
        ("[timestamp '-infinity']", "infinite"),
        ("time '24:00:00'", "range"),
        ("interval 1 month", "cast it to text"),
        ("[interval 1 day]", "INTERVAL"),
        ("'1'::bit", "BIT"),
        ("current_time", "TIME WITH TIME ZONE"),
    ],
)
def test_a_result_that_no_column_can_hold_is_refused(text, message):
    with pytest.raises(etl.EtlError, match=message):
        computed(text)
    assert computed(f"({text})::text").type == pa.string()
