import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

import etl
from tests.support import from_table


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


@pytest.fixture
def dataset(tmp_path):
    def of(row_group_size=None, **columns):
        pq.write_table(pa.table(columns), tmp_path / "in.parquet", row_group_size=row_group_size)
        return etl.read_parquet(tmp_path / "in.parquet", split_size=row_group_size)

    return of


def cells_of(path, sheet=None):
    book = openpyxl.load_workbook(path)
    return list((book[sheet] if sheet else book.active).values)


def test_text_stays_text_and_is_never_a_formula(dataset, path):
    values = ["=1+1", "+1", "-1", "@A1", "007", "1e5", "TRUE", "#N/A", "2024-01-31", " <&> \r\n"]
    dataset(**{"=name": values}).write_excel(path, sheet='R&D "1"')
    cells = [cell for (cell,) in openpyxl.load_workbook(path)['R&D "1"'].rows]
    assert [cell.value for cell in cells] == ["=name", *values]
    assert {cell.data_type for cell in cells} == {"s"}
    assert b"<f" not in zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")


def test_what_xml_cannot_hold_is_escaped_as_excel_does(dataset, path):
    values = ["a\x00\x1b", "_x0041_", "_x0041_x0042_", "_x0041\x01", "\uffff"]
    dataset(v=values).write_excel(path)
    assert etl.read_excel(path).to_arrow()["v"].to_pylist() == values
    book = CalamineWorkbook.from_path(path)
    rows = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert [value for (value,) in rows[1:5]] == values[:4]


@pytest.mark.parametrize(
    ("value", "kind", "cell"),
    [
        (999_999_999_999_999, pa.int64(), 999_999_999_999_999),
        (-999_999_999_999_999, pa.int64(), -999_999_999_999_999),
        (1_234_567_890_123_456, pa.int64(), "1234567890123456"),
        (2**64 - 1, pa.uint64(), "18446744073709551615"),
        (Decimal("1234567890123.45"), pa.decimal128(20, 2), 1234567890123.45),
        (Decimal("12345678901234.56"), pa.decimal128(20, 2), "12345678901234.56"),
        (Decimal("1.5"), pa.decimal128(38, 18), 1.5),
        (0.1 + 0.2, pa.float64(), 0.30000000000000004),
        (0.1, pa.float32(), 0.1),
        (float("inf"), pa.float64(), "Infinity"),
        (float("nan"), pa.float64(), "NaN"),
        (5e-324, pa.float64(), "5e-324"),
        (True, pa.bool_(), True),
        (date(2024, 1, 31), pa.date32(), datetime(2024, 1, 31)),
        (date(1900, 2, 28), pa.date32(), "1900-02-28"),
        (datetime(9999, 12, 31, 1, 2, 3, 4000), pa.timestamp("us"), ...),
        (datetime(2024, 1, 31, 1, 2, 3), pa.timestamp("s"), ...),
        (datetime(2024, 1, 31, 0, 0, 0, 1), pa.timestamp("us"), "2024-01-31 00:00:00.000001"),
        (datetime(2024, 1, 31, tzinfo=UTC), pa.timestamp("ms", "UTC"), "2024-01-31 00:00:00.000Z"),
        (time(23, 59, 59), pa.time64("us"), ...),
        (timedelta(hours=36), pa.duration("s"), ...),
        (timedelta(hours=-1), pa.duration("s"), "-01:00:00"),
        ([1, 2], pa.list_(pa.int64()), "[1,2]"),
    ],
)
def test_a_value_that_excel_would_change_is_written_as_text(dataset, path, value, kind, cell):
    dataset(v=pa.array([None, value], kind), n=[1, 2]).write_excel(path)
    assert cells_of(path) == [("v", "n"), (None, 1), (value if cell is ... else cell, 2)]


COLUMNS = {
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.float64(): st.floats(allow_nan=False),
    pa.decimal128(25, 4): st.decimals(-(10**18), 10**18, places=4),
    pa.string(): st.text(min_size=1),
    pa.bool_(): st.booleans(),
    pa.date32(): st.dates(),
    pa.timestamp("us"): st.datetimes() | st.datetimes().map(lambda at: at.replace(microsecond=0)),
}


@settings(max_examples=25)
@given(st.lists(st.tuples(*(st.none() | each for each in COLUMNS.values())), max_size=12))
def test_what_is_written_reads_back(dataset, path, rows):
    columns = {
        f"c{index}": pa.array([row[index] for row in rows], kind)
        for index, kind in enumerate(COLUMNS)
    }
    written = dataset(id=pa.array(range(len(rows)), pa.int64()), **columns)
    written.write_excel(path, mode="overwrite")
    read = etl.read_excel(path, schema=written.schema, skip_after_header=0)
    assert read.to_arrow().to_pylist() == written.to_arrow().to_pylist()


def test_the_rows_of_many_tasks_come_in_order_on_any_storage(dataset, any_dir):
    rows = dataset(row_group_size=3000, n=np.arange(20_000))
    assert len(rows.plan()) > 1
    assert rows.write_excel(f"{any_dir}/book.xlsx").rows == 20_000
    assert etl.read_excel(f"{any_dir}/book.xlsx").to_arrow()["n"].to_pylist() == [*range(20_000)]


def test_each_partition_gets_a_workbook(dataset, tmp_path):
    dataset(region=["n", "s", "n"], qty=[1, 2, 3]).write_excel(
        tmp_path / "o", partition_by="region"
    )
    (north,) = (tmp_path / "o/region=n").glob("*.xlsx")
    assert cells_of(north) == [("qty",), (1,), (3,)]
    assert etl.read_excel(tmp_path / "o").count() == 3


@pytest.mark.parametrize("row_group_size", [None, 600_000])
def test_too_many_rows_are_refused_and_the_old_workbook_stays(dataset, path, row_group_size):
    dataset(n=[1]).write_excel(path)
    rows = dataset(row_group_size, n=np.arange(1 << 20))
    with pytest.raises(etl.EtlError, match="A sheet holds 1,048,575 rows"):
        rows.write_excel(path, mode="overwrite")
    assert cells_of(path) == [("n",), (1,)]
    assert sorted(each.name for each in path.parent.iterdir()) == ["book.xlsx", "in.parquet"]


def test_what_a_workbook_cannot_take_is_refused(dataset, path):
    with pytest.raises(etl.EtlError, match=r'column "v" .* 32,768 characters'):
        dataset(v=["😀" * 16_384]).write_excel(path)
    for options in ({"sheet": "a/b"}, {"sheet": "x" * 32}, {"mode": "append"}):
        with pytest.raises(etl.UsageError, match=r"sheet's name|written whole"):
            dataset(v=[1]).write_excel(path, **options)
    assert not path.exists()


@pytest.mark.parametrize("name", ["a.xls", "a.XLSM", "a.xlsx.gz"])
def test_a_name_that_promises_another_format_is_refused(tmp_path, name):
    with pytest.raises(etl.UsageError, match="written as xlsx"):
        from_table(pa.table({"n": [1]})).write_excel(tmp_path / name)
