"""A partition column that some or all of the files store too."""

from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl
from etl.errors import EtlError
from tests.formats.parquet.files import read, save
from tests.formats.reading import put

SCHEMAS = [None, {"k": pa.int8()}, pa.schema({"k": pa.int8(), "x": pa.int64()})]


def write(kind, path, row):
    if kind == "parquet":
        return save(path, {name: [value] for name, value in row.items()})
    if kind == "csv":
        return put(path, f"{','.join(row)}\n{','.join(map(str, row.values()))}\n")
    return put(path, str(row).replace("'", '"'))


@pytest.mark.parametrize("schema", SCHEMAS)
@pytest.mark.parametrize("storing", [1, 2])
@pytest.mark.parametrize("kind", ["parquet", "jsonl", "csv"])
def test_the_folder_fills_in_for_files_that_lack_the_column(tmp_path, kind, storing, schema):
    for k in (1, 2):
        write(kind, tmp_path / f"k={k}/f", {"x": k} | ({"k": k} if k == storing else {}))
    write(kind, tmp_path / "unsorted", {"x": 3, "k": 3})
    dataset = getattr(etl, f"read_{kind}")(tmp_path, schema=schema)
    table = dataset.to_arrow()
    assert table.to_pydict() == {"k": [1, 2, 3], "x": [1, 2, 3]}
    assert table["k"].type == (pa.int8() if schema else pa.int64())
    for k in (1, 2, 3):
        assert dataset.filter(pc.field("k") == k).to_arrow()["x"].to_pylist() == [k]


@pytest.mark.parametrize("schema", SCHEMAS)
@pytest.mark.parametrize("folder", ["k=1", "k=__HIVE_DEFAULT_PARTITION__"])
@pytest.mark.parametrize("kind", ["parquet", "jsonl", "csv"])
def test_a_folder_that_contradicts_its_file_is_named(tmp_path, kind, folder, schema):
    write(kind, tmp_path / folder / "f", {"k": 5, "x": 1})
    reader = getattr(etl, f"read_{kind}")
    with pytest.raises(EtlError, match=r'f: column "k" holds "5", but its folder says .* inputs'):
        reader(tmp_path, schema=schema).to_arrow()
    assert reader([tmp_path / folder], schema=schema).to_arrow()["k"].to_pylist() == [5]


@pytest.mark.parametrize(
    "value",
    [True, 1.5, float("nan"), "a/b é", "", "007", date(2024, 1, 31), Decimal("1.50")]
    + [datetime(2024, 1, 31, 1, 2, 3, 4, zone) for zone in (None, UTC)],
)
def test_what_polars_stores_agrees_with_its_folders(tmp_path, value):
    frame = pl.DataFrame({"k": [value, None], "x": [1, 2]})
    frame.write_parquet(tmp_path, partition_by="k")
    assert repr(read(tmp_path).sort_by("x").to_pylist()) == repr(frame.to_arrow().to_pylist())


def test_a_folder_may_be_coarser_than_the_times_in_it(tmp_path):
    times = [datetime(2024, 1, 31, 1), None, datetime(2024, 1, 31, 2)]
    save(tmp_path / "at=2024-01-31/f", {"at": times})
    assert read(tmp_path)["at"].to_pylist() == times


def test_partition_names_that_differ_in_case_are_one_column(tmp_path):
    save(tmp_path / "Day=1/f", {"x": [1], "DAY": [1]}), save(tmp_path / "day=2/f", {"x": [2]})
    assert read(tmp_path).to_pydict() == {"x": [1, 2], "Day": [1, 2]}


def test_folders_that_contradict_each_other_are_named(tmp_path):
    save(tmp_path / "k=1/k=2/f", {"x": [1]})
    with pytest.raises(EtlError, match='give column "k" two values'):
        read(tmp_path)
    assert read(tmp_path / "k=1")["k"].to_pylist() == [2]
