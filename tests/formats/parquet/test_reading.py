import io
import math
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etl.attempt import Attempt
from etl.errors import EtlError
from tests.formats.reading import parquet_source, put, read_all

X = pc.field("x")


def save(path, columns, **options):
    pq.write_table(pa.table(columns), sink := io.BytesIO(), **options)
    return put(path, sink.getvalue())


@given(
    values=st.lists(st.none() | st.text(max_size=30), max_size=12),
    group=st.integers(1, 5),
    split_size=st.sampled_from([1, 2, 50, 200, 10**6]),
)
def test_splits_together_equal_the_whole(tmp_path, values, group, split_size):
    table = pa.table({"x": pa.array(values, pa.string()), "l": [[{"v": 1}]] * len(values)})
    source = parquet_source(
        save(tmp_path / "f", table, row_group_size=group), split_size=split_size
    )
    assert read_all(source).to_pylist() == table.to_pylist()
    plan = source.plan()
    assert [split.start for split in plan] == [0, *(split.end for split in plan[:-1])]
    assert plan[-1].end == plan[-1].size
    if split_size == 1:
        assert len(plan) == max(1, math.ceil(len(values) / group))


DOMAINS = [
    (pa.float64(), [-1.0, -0.0, 0.0, 2.5, math.inf, math.nan]),
    (pa.int8(), [-3, 0, 1, 7]),
    (pa.uint64(), [0, 5, 2**63 + 1]),
    (pa.string(), ["", "a", "z", "é"]),
    (pa.bool_(), [False, True]),
    (pa.decimal128(5, 2), [Decimal("-1.50"), Decimal("0.01"), Decimal("100.00")]),
    (pa.decimal128(30, 2), [Decimal("-1.50"), Decimal("0.01"), Decimal("100.00")]),
    (pa.date32(), [date(1, 1, 1), date(2024, 1, 1), date(9999, 12, 31)]),
    (pa.timestamp("ns", "Asia/Tokyo"), [-1, 0, 1, 1001]),
    (pa.timestamp("ms"), [-1, 0, 10**15]),
]
FILTERS = [
    X.__eq__,
    X.__ne__,
    X.__gt__,
    lambda v: ~X.__le__(v),
    lambda v: X.__lt__(v) | X.is_null(),
    lambda v: X.isin(pa.repeat(v, 1)),
    lambda v: ~X.isin(pa.repeat(v, 1)),
    lambda v: X.is_null(nan_is_null=True),
]


@settings(max_examples=300)
@given(data=st.data(), domain=st.sampled_from(DOMAINS), make=st.sampled_from(FILTERS))
def test_pushing_a_filter_down_loses_no_row(tmp_path, data, domain, make):
    kind, pool = domain
    values = data.draw(st.lists(st.sampled_from([*pool, None]), min_size=1, max_size=6))
    table = pa.table({"x": pa.array(values, kind), "n": range(len(values))})
    path = save(tmp_path / "f", table, row_group_size=2, store_decimal_as_integer=True)
    predicate = make(pa.scalar(data.draw(st.sampled_from(pool)), kind))
    found = read_all(parquet_source(path).push_down(None, predicate))
    assert found.filter(predicate)["n"] == table.filter(predicate)["n"]


@pytest.mark.parametrize("kind", [pa.int32(), pa.float64(), pa.decimal128(22, 1), pa.string()])
def test_only_the_needed_row_groups_and_columns_are_read(any_dir, kind):
    x = pa.array(range(10, 20)).cast(kind)
    path = save(f"{any_dir}/f", {"x": x, "y": range(10), "z": range(10)}, row_group_size=2)
    with Attempt().active() as whole:
        read_all(parquet_source(path))
    with Attempt().active() as pruned:
        table = read_all(parquet_source(path).push_down(["x", "y"], X.__gt__(x[7])))
    assert 0 < pruned.counters["BYTES_READ"] < whole.counters["BYTES_READ"] / 5
    assert table.column_names == ["x", "y"]
    assert table["y"].to_pylist() == [8, 9]


def test_a_filter_that_fails_while_pruning_is_left_to_its_step(tmp_path):
    source = parquet_source(save(tmp_path / "f", {"x": [1, None]}))
    assert read_all(source.push_down(None, X / 0 > 1)).num_rows == 2


def test_partition_folders_become_columns_and_are_pruned(any_dir):
    save(f"{any_dir}/year=2023/city=a%2Fb/f", {"x": [1]})
    save(f"{any_dir}/year=2024/city=__HIVE_DEFAULT_PARTITION__/f", {"x": [2]})
    rows = [{"x": 1, "year": 2023, "city": "a/b"}, {"x": 2, "year": 2024, "city": None}]
    assert read_all(parquet_source(any_dir)).to_pylist() == rows
    assert read_all(parquet_source(f"{any_dir}/*/*/f")).to_pylist() == rows
    assert read_all(parquet_source(any_dir, columns=["year"])).to_pydict() == {"year": [2023, 2024]}
    for predicate in ((pc.field("year") > 2023) & (X > 0), pc.field("city").is_null()):
        (split,) = parquet_source(any_dir).push_down(None, predicate).plan()
        assert "year=2024" in split.path


@pytest.mark.parametrize(
    ("folders", "schema", "values"),
    [
        (["01", "10"], None, ["01", "10"]),
        (["01", "10"], {"p": pa.int8()}, [1, 10]),
        (["1", "x"], None, ["1", "x"]),
        (["2024-01-31"], None, [date(2024, 1, 31)]),
    ],
)
def test_partition_types_change_no_value(tmp_path, folders, schema, values):
    for folder in folders:
        save(tmp_path / f"p={folder}/f", {"x": [1]})
    assert read_all(parquet_source(tmp_path, schema=schema))["p"].to_pylist() == values


def test_schemas_of_files_are_joined(tmp_path):
    put(tmp_path / "0")
    save(tmp_path / "1", {"x": pa.array([1], pa.int8()), "s": [{"a": 1}]})
    save(tmp_path / "2", {"new": ["n"], "x": [2**40], "s": [{"b": 2}]})
    assert read_all(parquet_source(tmp_path)).to_pydict() == {
        "x": [1, 2**40],
        "s": [{"a": 1, "b": None}, {"a": None, "b": 2}],
        "new": [None, "n"],
    }
    assert read_all(parquet_source(tmp_path, columns=["new"])).to_pydict() == {"new": [None, "n"]}


def test_types_that_conflict_name_the_file_and_the_way_out(tmp_path):
    save(tmp_path / "1", {"x": [1]}), save(tmp_path / "2", {"x": ["a"]})
    with pytest.raises(EtlError, match=r'/2: Column "x" is int64 .* schema='):
        read_all(parquet_source(tmp_path))
    assert read_all(parquet_source(tmp_path, schema={"x": pa.string()}))["x"].to_pylist() == [
        "1",
        "a",
    ]


def test_a_dot_in_a_name_is_no_path(tmp_path):
    path = save(tmp_path / "f", {"a": [{"b": 1, "c": 2}], "a.b": [3]})
    assert read_all(parquet_source(path, columns=["a.b"])).to_pydict() == {"a.b": [3]}


def test_hive_s_timestamps_neither_wrap_nor_lose_digits(tmp_path):
    legacy = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    far = [datetime(1, 1, 1), None, datetime(9999, 12, 31, 0, 0, 0, 1)]
    assert (
        read_all(parquet_source(save(tmp_path / "far", {"x": far}, **legacy)))["x"].to_pylist()
        == far
    )
    fine = pa.array([1_700_000_000_123_456_789], pa.timestamp("ns"))
    path = save(tmp_path / "fine", {"x": fine}, **legacy)
    with pytest.raises(EtlError, match="nanoseconds"):
        read_all(parquet_source(path))
    assert read_all(parquet_source(path, schema={"x": fine.type}))["x"].chunk(0) == fine


@pytest.mark.parametrize("damage", [lambda d: d[:-9], lambda d: d[:4] + bytes(40) + d[44:]])
def test_a_damaged_file_is_named(tmp_path, damage):
    save(path := tmp_path / "f", {"x": range(100)})
    put(path, damage(path.read_bytes()))
    with pytest.raises(EtlError, match="f is not Parquet, or is cut off"):
        read_all(parquet_source(path))
