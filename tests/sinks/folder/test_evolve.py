import datetime as dt
import json
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import etl
from tests.sources.incremental.jobs import files_in
from tests.support import from_table

MODES = [
    {"mode": "append"},
    {"mode": "merge", "key": "id"},
    {"mode": "merge", "key": "id", "parts": 1},
    {"mode": "append", "partition_by": "id"},
]


def write(out, columns, format="parquet", **options):
    return getattr(from_table(pa.table(columns)), f"write_{format}")(out, **options)


def evolve(out, columns, format="parquet", **options):
    write(out, columns, format, schema_change="evolve", **options)
    etl.verify(out)
    return getattr(etl, f"read_{format}")(out).to_arrow().sort_by("id")


@pytest.mark.parametrize("options", MODES)
def test_added_widened_and_dropped_columns_leave_one_schema_for_every_reader(tmp_path, options):
    out = str(tmp_path / "out")
    strict = pa.schema([("id", "int64"), pa.field("old", "string", False), ("n", "int16")])
    write(out, pa.table({"id": [1], "old": ["kept"], "n": [7]}, strict), **options)
    table = evolve(out, {"new": [True], "n": [2**40], "id": [2]}, **options)
    expected = [(1, "kept", 7, None), (2, None, 2**40, True)]
    names = ["id", "old", "n", "new"]
    assert table.column_names == names
    assert len({pq.read_schema(path) for path in etl.verify(out).files}) == 1
    by_arrow = ds.dataset(out, partitioning="hive").to_table(names).sort_by("id")
    assert [tuple(row.values()) for row in by_arrow.to_pylist()] == expected
    query = f"SELECT id, old, n, new FROM '{out}/**/*.parquet' ORDER BY id"
    assert duckdb.sql(query).fetchall() == expected


@pytest.mark.parametrize("format", ["csv", "jsonl"])
@pytest.mark.parametrize("options", MODES[:2])
def test_text_formats_evolve_too(any_dir, format, options):
    write(f"{any_dir}/out", {"id": [1], "old": [""], "n": [7]}, format, **options)
    table = evolve(f"{any_dir}/out", {"id": [2], "n": [0.5], "new": ["x"]}, format, **options)
    assert table.to_pydict() == {"id": [1, 2], "old": ["", None], "n": [7, 0.5], "new": [None, "x"]}


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        (pa.array([5], pa.int32()), [Decimal("1.25")], Decimal(5)),
        ([Decimal("123.4")], [Decimal("0.001")], Decimal("123.4")),
        (pa.array([0.1], pa.float32()), [0.1], 0.10000000149011612),
        ([dt.date(2024, 2, 29)], [dt.datetime(2024, 3, 1, 1)], dt.datetime(2024, 2, 29)),
        ([None], ["text"], None),
        ([{"a": 1}], [{"a": 2, "b": "x"}], {"a": 1, "b": None}),
    ],
)
def test_a_widened_column_keeps_both_values(tmp_path, old, new, kept):
    write(tmp_path / "out", {"id": [1], "v": old})
    assert evolve(tmp_path / "out", {"id": [2], "v": new}, mode="append")["v"].to_pylist() == [
        kept,
        *new,
    ]


@pytest.mark.parametrize("options", MODES[:2])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ({"v": [1]}, {"v": ["one"]}, "No type holds both exactly"),
        ({"v": [2**53 + 1]}, {"v": [0.5]}, "9007199254740993"),
        ({"v": [0.5]}, {"v": [2**53 + 1]}, "9007199254740993"),
        ({"v": [Decimal("0.1")]}, {"v": [0.5]}, "No type holds both exactly"),
        ({"v": [dt.datetime.max]}, {"v": pa.array([0], pa.timestamp("ns"))}, "does not fit"),
        ({"v": [1]}, {"V": [2]}, "Give it its earlier name"),
    ],
)
def test_a_change_that_cannot_be_exact_keeps_the_old_output(tmp_path, options, old, new, message):
    out = tmp_path / "lake" / "out"
    write(out, {"id": [1], **old}, **options)
    before = files_in(out / "_SUCCESS")
    with pytest.raises(etl.EtlError, match=message):
        evolve(out, {"id": [2], **new}, **options)
    assert files_in(out / "_SUCCESS") == before


@pytest.mark.parametrize("new", [{"v": [1], "w": [1]}, {}, {"v": [0.5]}])
def test_by_default_a_change_is_an_error_that_names_the_option(tmp_path, new):
    write(tmp_path / "out", {"id": [1], "v": [1]})
    with pytest.raises(etl.EtlError, match='Pass schema_change="evolve"'):
        write(tmp_path / "out", {"id": [2], **new}, mode="append")
    assert len(evolve(tmp_path / "out", {"id": [2], **new}, mode="append")) == 2


def test_an_append_reports_its_own_rows_although_it_rewrites_the_others(tmp_path):
    write(tmp_path / "out", {"id": [1, 2]})
    result = write(tmp_path / "out", {"id": [3], "v": [1]}, mode="append", schema_change="evolve")
    assert (result.rows, len(result.files)) == (1, 2)


def test_a_dropped_column_rewrites_nothing(tmp_path):
    first = write(tmp_path / "out", {"id": [1], "v": [1]})
    evolve(tmp_path / "out", {"id": [2]}, mode="append")
    assert etl.verify(first.path).files[0] == first.files[0]


@pytest.mark.parametrize("options", MODES)
def test_the_columns_of_a_function_evolve_although_some_tasks_give_no_rows(tmp_path, options):
    def load(make):
        rows = etl.concat([from_table(pa.table({"n": [n]})) for n in range(3)]).flat_map(make)
        rows.write_parquet(tmp_path / "out", schema_change="evolve", **options)
        return etl.read_parquet(tmp_path / "out").to_arrow().sort_by("id").to_pydict()

    load(lambda row: [{"id": 1, "a": None}] * (row["n"] == 0))
    assert load(lambda row: []) == {"id": [1], "a": [None]}
    later = {1: {"id": 2, "a": "x"}, 2: {"id": 3, "b": 1}}
    found = load(lambda row: [later[row["n"]]] if row["n"] else [])
    assert found == {"id": [1, 2, 3], "a": [None, "x", None], "b": [None, None, 1]}


def test_a_row_that_comes_again_unchanged_keeps_the_value_of_a_dropped_column(tmp_path):
    out, options = tmp_path / "out", {"mode": "merge", "key": "id"}
    write(out, {"id": [1, 2], "v": [[1], [2]], "old": ["a", "b"]}, **options)
    for more in ({}, {"new": [7, 8, 9]}):
        table = evolve(out, {"id": [1, 2, 3], "v": [[1], [5], [3]], **more}, **options)
        assert table["old"].to_pylist() == ["a", None, None]
    assert table["new"].to_pylist() == [7, 8, 9]


@pytest.mark.parametrize("options", MODES[:2])
def test_geometry_must_keep_its_coordinate_system(tmp_path, options):
    def points(id, crs):
        marks = {"name": "geoarrow.wkb", "metadata": json.dumps({"crs": crs})}
        field = pa.field(
            "at", "binary", metadata={f"ARROW:extension:{k}": v for k, v in marks.items()}
        )
        origin = bytes.fromhex("0101000000" + "00" * 16)
        return pa.table([[id], [origin]], schema=pa.schema([("id", "int64"), field]))

    write(tmp_path / "out", points(1, "EPSG:3857"), **options)
    with pytest.raises(etl.EtlError, match="in EPSG:3857 there, and in EPSG:27700"):
        write(tmp_path / "out", points(2, "EPSG:27700"), **options)
    assert len(evolve(tmp_path / "out", points(2, "EPSG:3857"), **options)) == 2
