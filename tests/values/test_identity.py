"""A function of any kind that returns what it gets changes no value of any type."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl
from etl.ops.aggregate.keys import plain_type
from tests.support import Tables, from_table
from tests.values.samples import LEAVES, in_struct, listed, mapped, meanings

ONE = from_table(pa.table({"n": [1]}))
WORDS = pa.array(["low", "high", None, "low"])
OTHERS = [
    WORDS.dictionary_encode(),
    WORDS.cast(pa.large_string()),
    pa.json_().wrap_array(pa.array(["{}", None])),
    pa.array([[1, 2], None, [3, None]], pa.list_(pa.int8(), 2)),
    pa.array([[1], None, []], pa.large_list(pa.uint64())),
    pa.array([[1], None, []], pa.list_view(pa.int16())),
    pa.array([(1, 2, 3), None], pa.month_day_nano_interval()),
    pa.array([[(1, 2)], [], None], pa.map_(pa.int8(), pa.int8())),
    listed(mapped(pa.array([1001, 0], pa.time64("ns")))),
]
KINDS = {
    "flat_map": lambda rows: rows.flat_map(lambda row: row),
    "flat_map, copying": lambda rows: rows.flat_map(lambda row: [{**row}]),
    "flat_map, with the schema": lambda rows: rows.flat_map(lambda row: row, rows.schema),
    "map_batches": lambda rows: rows.map_batches(lambda table: table),
    "map_pandas": lambda rows: rows.map_pandas(lambda frame: frame),
    "map_groups": lambda rows: rows.groupby("k").map_groups(lambda group: group),
}


def side_by_side(arrays):
    rows = max(map(len, arrays))
    padded = [pa.concat_arrays([each, pa.nulls(rows - len(each), each.type)]) for each in arrays]
    return pa.table(
        {"k": range(rows), **{f"{n} {each.type}": each for n, each in enumerate(padded)}}
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [None, listed, in_struct, mapped])
def test_an_identity_function_changes_nothing(kind, shape):
    table = side_by_side([*map(shape, LEAVES)] if shape else [*LEAVES, *OTHERS])
    # Some batches hold only small values, and some only NULLs.
    result = KINDS[kind](etl.read(Tables([[table[:1], table[1:9]], [table[9:]]]))).to_arrow()
    result.validate(full=True)
    for name in table.column_names:
        got, expected = result[name].combine_chunks(), table[name].combine_chunks()
        assert meanings(got) == meanings(expected), name
        # A groupby decodes dictionaries and views, and widens the types that Arrow cannot sort.
        assert got.type == (plain_type(expected.type) if "groups" in kind else expected.type), name


def test_a_column_that_the_function_computes_gets_the_type_of_its_values():
    rows = from_table(
        pa.table({"n": pa.array([1, 2], pa.int8()), "x": pa.array([1, 2], "float32")})
    )
    result = rows.flat_map(lambda row: {"n": row["n"] * 10, "x": row["x"] * 2}).to_arrow()
    assert result.schema == pa.schema({"n": pa.int64(), "x": pa.float64()})


def test_a_column_that_is_passed_on_joins_an_output_of_a_narrower_type(tmp_path):
    def append(number):
        rows = from_table(pa.table({"id": pa.array([number], pa.uint64())}))
        rows.flat_map(lambda row: row).write_parquet(tmp_path / "out", mode="append")

    from_table(pa.table({"id": [1]})).write_parquet(tmp_path / "out")
    append(2)
    with pytest.raises(etl.EtlError, match=f'"id".*"{2**63}" does not fit int64'):
        append(2**63)
    assert sorted(etl.read_parquet(tmp_path / "out").to_arrow()["id"].to_pylist()) == [1, 2]


def test_a_nested_value_that_is_changed_in_place_is_not_bent_to_its_old_type():
    old = pa.struct({"n": pa.int8(), "m": pa.int8(), "x": pa.float32(), "kept": pa.int8()})

    def change(row):
        row["v"].update(n="5", m=300, x=0.1)
        return row

    rows = from_table(pa.table({"v": pa.array([{"n": 1, "m": 1, "x": 1, "kept": 1}], old)}))
    result = rows.flat_map(change).to_arrow()["v"]
    assert result.to_pylist() == [{"n": "5", "m": 300, "x": 0.1, "kept": 1}]
    assert result.type.field("kept").type == pa.int8()


def test_a_time_with_nanoseconds_is_a_time():
    rows = from_table(pa.table({"t": pa.array([3600 * 10**9 + 7], pa.time64("ns"))}))
    parts = rows.flat_map(lambda row: {"hour": row["t"].hour, "ns": row["t"].nanosecond})
    assert parts.to_arrow().to_pylist() == [{"hour": 1, "ns": 7}]


@pytest.mark.parametrize(
    "values",
    [
        ["a", b"b"],
        ["\ud800"],
        [dt.time(1, tzinfo=dt.UTC)],
        [[dt.date(2024, 1, 1)], [dt.datetime(2024, 1, 1, 5)]],
        [{"a": dt.datetime(2024, 1, 1)}, {"a": dt.datetime(2024, 1, 1, tzinfo=dt.UTC)}],
        [Decimal("Infinity")],
        [{1: 2}],
        [[2**53 + 1], [0.5]],
    ],
    ids=ascii,
)
def test_objects_that_no_type_holds_are_named(values):
    for result in ({"v": values}, pd.DataFrame({"v": pd.Series(values, dtype=object)})):
        with pytest.raises(etl.EtlError, match='Column "v"'):
            ONE.map_batches(lambda _, result=result: result).to_arrow()


@pytest.mark.parametrize(
    ("values", "type_", "expected"),
    [
        ([Decimal("1.5"), 1000, None], None, None),
        ([-1, 2**63], None, None),
        ([[pd.Timestamp(1001)]], None, None),
        ([pd.NaT, dt.datetime(2024, 1, 1), pd.NA], None, [None, dt.datetime(2024, 1, 1), None]),
        ([np.array([1, 2]), None], None, [[1, 2], None]),
        ([10**30, 1], pa.decimal128(38, 2), None),
        ([1, "2", 3.0], pa.int8(), [1, 2, 3]),
        ([{"a": 1}, {}], pa.map_(pa.string(), pa.int8()), [[("a", 1)], []]),
        ([(1, "x")], pa.struct({"n": pa.int8(), "s": pa.string()}), [{"n": 1, "s": "x"}]),
    ],
    ids=str,
)
def test_objects_arrive_whole(values, type_, expected):
    for result in ({"v": values}, pd.DataFrame({"v": pd.Series(values, dtype=object)})):
        rows = ONE.map_batches(
            lambda _, result=result: result, None if type_ is None else {"v": type_}
        )
        assert rows.to_arrow()["v"].to_pylist() == (expected or values)


def test_a_filter_keeps_the_types_for_which_arrow_has_no_kernel():
    views = listed(pa.array(["a", None], pa.string_view()))
    table = side_by_side([views, pa.array([[1], None], pa.list_view(pa.int8()))])
    table = table.append_column("runs", pc.run_end_encode(table["k"]))
    result = from_table(table).filter(pc.field("k") > 0).to_arrow()
    assert (result.schema, result.to_pylist()) == (table.schema, table.to_pylist()[1:])
