"""Parquet from Spark, Hive, Impala and pandas is read as its writer meant, or named."""

from datetime import UTC, date, datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import etl
from etl.errors import EtlError
from etl.formats.parquet import groups, reader
from tests.formats.parquet.files import read, save

INT96 = {"use_deprecated_int96_timestamps": True, "store_schema": False}
LEGACY = {"org.apache.spark.version": "3.5.1", "org.apache.spark.legacyDateTime": ""}
IN_UTC = {"org.apache.spark.timeZone": "UTC", "org.apache.spark.legacyINT96": ""}
# Day numbers as Spark 4 writes them in its LEGACY mode.
DAYS = {
    -719164: date(1, 1, 1),
    -354280: date(1000, 1, 1),
    -354220: date(1000, 3, 1),
    -141428: date(1582, 10, 4),
    -141427: date(1582, 10, 15),
    0: date(1970, 1, 1),
    None: None,
}


def test_names_that_differ_in_case_are_one_column_at_any_depth(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_FOOTERS_PER_TASK", 1)
    save(tmp_path / "1", {"ItemCode": [1], "s": [[{"Qty": 1}]]})
    save(tmp_path / "2", {"itemcode": [2], "S": [[{"qty": 2}]], "New": [2]})
    save(tmp_path / "3", {"ITEMCODE": [3], "new": [3]})
    nested = [[{"Qty": 1}], [{"Qty": 2}], None]
    assert read(tmp_path).to_pydict() == {"ItemCode": [1, 2, 3], "s": nested, "New": [None, 2, 3]}
    assert read(tmp_path, where=pc.field("ItemCode") == 2)["New"].to_pylist() == [2]
    lower = {"itemcode": pa.int8()}
    for options in ({"columns": ["itemcode"]}, {"schema": lower}, {"schema": pa.schema(lower)}):
        assert read(tmp_path, **options)["itemcode"].to_pylist() == [1, 2, 3]


def test_names_that_one_file_tells_apart_stay_apart(tmp_path):
    save(tmp_path / "1", {"Ab": [1], "aB": [2]}), save(tmp_path / "2", {"aB": [3]})
    assert read(tmp_path).to_pydict() == {"Ab": [1, None], "aB": [2, 3]}
    odd = save(tmp_path / "3", {"ab": [4]})
    with pytest.raises(EtlError, match=r"/3: the columns ab, Ab, aB differ only in case.*apart"):
        read(tmp_path)
    assert read(odd).to_pydict() == {"ab": [4]}


@pytest.mark.parametrize("names", ["12", "21"])
def test_bytes_are_text_if_another_file_says_so(tmp_path, names):
    save(tmp_path / names[0], {"s": ["é".encode()], "l": [[b"a"]], "raw": [b"\xff"]})
    save(tmp_path / names[1], {"s": ["é"], "l": [["a"]], "raw": [b"\xff"]})
    assert read(tmp_path).to_pylist() == [{"s": "é", "l": ["a"], "raw": b"\xff"}] * 2


@pytest.mark.parametrize("kind", [pa.binary(), pa.string()])
def test_text_that_is_not_utf8_is_named_and_can_be_read_as_bytes(tmp_path, kind):
    save(tmp_path / "1", {"s": ["a"]}), save(tmp_path / "2", {"s": pa.array([b"\xff"]).view(kind)})
    with pytest.raises(EtlError, match=r'/2: column "s" .* not UTF-8.*pa.binary'):
        read(tmp_path)
    assert read(tmp_path, schema={"s": pa.binary()})["s"].to_pylist() == [b"a", b"\xff"]


def test_impala_s_unmarked_strings_are_text(tmp_path):
    path = Path(save(tmp_path / "f", {"s": ["é".encode()]}, store_schema=False))
    assert read(path)["s"].to_pylist() == ["é".encode()]
    writer = pq.read_metadata(path).created_by.encode()
    path.write_bytes(path.read_bytes().replace(writer, b"impala version 3.4.0".ljust(len(writer))))
    assert read(path)["s"].to_pylist() == ["é"]
    assert read(path, schema={"s": pa.binary()})["s"].to_pylist() == ["é".encode()]


@pytest.mark.parametrize(
    "footer",
    [
        LEGACY,
        {"org.apache.spark.version": "2.4.8"},
        {"org.apache.spark.sql.parquet.row.metadata": "{}"},
        {"writer.date.proleptic": "false"},
    ],
)
def test_dates_in_the_legacy_calendar_keep_their_spelling(tmp_path, footer):
    days = pa.array(list(DAYS), pa.date32())
    lists = pa.ListArray.from_arrays(range(len(days) + 1), days)
    path = save(tmp_path / "all", {"d": days, "l": lists}, footer)
    assert read(path).to_pylist() == [{"d": day, "l": [day]} for day in DAYS.values()]
    path = save(tmp_path / "one", {"d": days[1:2]}, footer)
    assert read(path, where=pc.field("d") == date(1000, 1, 1)).num_rows == 1


def test_dates_of_newer_spark_are_left_alone(tmp_path):
    days = {"d": [date(1000, 1, 6)]}
    assert (
        read(save(tmp_path / "f", days, {"org.apache.spark.version": "3.0.0"})).to_pydict() == days
    )


def test_legacy_timestamps_in_utc_keep_their_spelling(tmp_path):
    stored, meant = datetime(1000, 1, 6, 23, 59, 0, 1), datetime(1000, 1, 1, 23, 59, 0, 1)
    columns = {"zoned": [stored.replace(tzinfo=UTC), None], "plain": [stored, None]}
    found = read(save(tmp_path / "64", columns, LEGACY | IN_UTC)).to_pydict()
    assert found == {"zoned": [meant.replace(tzinfo=UTC), None], "plain": [stored, None]}
    found = read(save(tmp_path / "96", {"t": [stored]}, LEGACY | IN_UTC, **INT96))
    assert found["t"].to_pylist() == [meant]


@pytest.mark.parametrize(
    ("old", "zone", "message"),
    [
        (pa.array([-354221], pa.date32()), "UTC", "29 February 1000"),
        ([datetime(1850, 1, 1, tzinfo=UTC)], "Asia/Tokyo", "before 1900.*Asia/Tokyo"),
    ],
)
def test_legacy_values_without_a_sure_meaning_are_named(tmp_path, old, zone, message):
    new = {"new": [datetime(1950, 1, 1, tzinfo=UTC)]}
    path = save(tmp_path / "f", {"old": old, **new}, LEGACY | {"org.apache.spark.timeZone": zone})
    with pytest.raises(EtlError, match=f'column "old" .*{message}.*columns='):
        read(path)
    assert read(path, columns=["new"]).to_pydict() == new


def test_a_named_range_index_is_a_column(tmp_path):
    index = pd.RangeIndex(20, 10, -2, name="order_id")
    pd.DataFrame({"x": range(5)}, index).to_parquet(tmp_path / "1", row_group_size=2)
    pd.DataFrame({"x": [5, 6, 7]}, pd.Index([7, 1, 2], name="order_id")).to_parquet(tmp_path / "2")
    expected = {"x": list(range(8)), "order_id": [*index, 7, 1, 2]}
    assert read(tmp_path).to_pydict() == read(tmp_path, split_size=1).to_pydict() == expected
    assert read(tmp_path, columns=["order_id"])["order_id"].to_pylist() == expected["order_id"]
    assert read(tmp_path, where=pc.field("x") == 4)["order_id"].to_pylist() == [12]


def test_an_unnamed_range_index_only_fills_the_gaps_of_a_stored_one(tmp_path):
    pd.DataFrame({"x": [1, 2]}).to_parquet(tmp_path / "1")
    assert read(tmp_path).column_names == ["x"]
    pd.DataFrame({"x": [3, 4, 5]}, [9, 4, 5]).to_parquet(tmp_path / "2")
    assert read(tmp_path)["__index_level_0__"].to_pylist() == [0, 1, 9, 4, 5]


def test_a_range_index_that_no_longer_fits_the_rows_is_not_made_up(tmp_path):
    frame = pd.DataFrame({"x": range(3)}, pd.RangeIndex(10, 13, name="order_id"))
    assert read(save(tmp_path / "f", pa.table(frame)[1:])).to_pydict() == {"x": [1, 2]}


def test_int96_with_nanoseconds_and_far_years_can_be_read_as_text(tmp_path):
    save(tmp_path / "1", {"t": pa.array([1_123_456_789, -1], pa.timestamp("ns"))}, **INT96)
    save(tmp_path / "2", {"t": [datetime(9999, 12, 31), None]}, **INT96)
    for schema in (None, {"t": pa.timestamp("ns")}):
        with pytest.raises(EtlError, match=r'schema={"t": pa.string\(\)}'):
            read(tmp_path, schema=schema)
    assert read(tmp_path, schema={"t": pa.string()})["t"].to_pylist() == [
        "1970-01-01 00:00:01.123456789",
        "1969-12-31 23:59:59.999999999",
        "9999-12-31 00:00:00.000000",
        None,
    ]


def test_both_readings_of_int96_keep_step_as_batches_change_size(tmp_path, monkeypatch):
    monkeypatch.setattr(groups, "BATCH_BYTES", 2000)
    kind = pa.map_(pa.string(), pa.timestamp("ns"))
    maps = pa.array([[(str(k), n * 1001) for k in range(n % 4)] for n in range(300)], kind)
    path = save(tmp_path / "f", {"m": maps, "s": ["x" * n for n in range(300)]}, **INT96)
    found = read(path, schema={"m": kind})["m"]
    assert len({len(chunk) for chunk in found.chunks}) > 3
    assert found.combine_chunks() == maps


def test_a_dataset_that_runs_again_sees_the_files_as_they_are_now(tmp_path):
    dataset = etl.read_parquet(save(tmp_path / "f", {"a": [1]}))
    assert dataset.count() == 1
    save(tmp_path / "f", {"a": ["x", "y"], "b": [2, 3]})
    assert dataset.filter(pc.field("a") == "x").select("b").to_arrow().to_pydict() == {"b": [2]}
