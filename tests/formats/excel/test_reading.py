import json
import sys
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest
import xlsxwriter
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from etl.formats.excel import xlsx
from etl.formats.excel.cells import DamageError
from etl.formats.excel.sheet_xml import scan
from etl.formats.excel.xls import _refuse_loops
from tests.formats.excel.books import around, by_openpyxl, by_xlsxwriter, with_parts

HEADER = ["id", "name", "day", "amount"]
ROWS = [[1, "Ann", date(2024, 1, 31), 1.5], [2, "Bo, jr", date(2024, 2, 1), -2.25]]
TABLE = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(xlsx, "_PIECES", [])
    monkeypatch.setattr(xlsx, "_LATER_PIECES", 700)


def rows_of(path, **options):
    return etl.read_excel(path, **options).to_arrow().to_pylist()


@pytest.mark.parametrize(
    ("rows", "top", "left"),
    [
        ([HEADER, *ROWS], 0, 0),
        ([HEADER, *ROWS], 150, 3),
        ([["Sales in 2024"], [], HEADER, *ROWS], 0, 0),
        ([["Sales in 2024"], HEADER, *ROWS], 1, 1),
        ([["Acme Ltd"], ["Exported:", date(2024, 3, 1)], [], [], HEADER, *ROWS], 0, 0),
        ([HEADER, [], ROWS[0], [], [], ROWS[1], []], 0, 0),
    ],
)
def test_titles_margins_and_empty_rows_change_nothing(path, rows, top, left):
    assert rows_of(by_xlsxwriter(path, rows, top, left)) == TABLE


def test_without_a_header_an_empty_column_shifts_no_other(tmp_path):
    by_openpyxl(tmp_path / "a.xlsx", [[1.5, 2.5, None]] * 3)
    by_openpyxl(tmp_path / "b.xlsx", [[None, 2.5, 3.5]] * 3)
    assert rows_of(tmp_path, header=["x", "y", "z"])[2:4] == [
        {"x": 1.5, "y": 2.5, "z": None},
        {"x": None, "y": 2.5, "z": 3.5},
    ]
    for header in (False, None):
        assert rows_of(tmp_path / "b.xlsx", header=header)[0]["column_2"] == 2.5
        with pytest.raises(etl.EtlError, match=r"b\.xlsx"):
            rows_of(tmp_path, header=header)


def test_a_title_left_of_the_table_adds_only_an_empty_column(path):
    by_openpyxl(path, [["Sales in 2024"], [], *([None, *row] for row in [HEADER, *ROWS])])
    assert rows_of(path, columns=HEADER) == TABLE


def test_rows_are_skipped_by_their_numbers_in_the_sheet(path):
    by_xlsxwriter(path, [["a", "b"], HEADER, *ROWS, [], ["Total", None, None, 9]], top=2)
    with pytest.raises(etl.EtlError, match=r'sheet "Data", row 8: .*"Total".*skip_footer=1'):
        rows_of(path, skip_rows=3)
    assert rows_of(path, skip_rows=3, skip_footer=1) == TABLE


def test_empty_rows_are_skipped_or_kept_even_in_a_single_column(path):
    by_openpyxl(path, [["n"], [1], [], [2]])
    assert rows_of(path) == [{"n": 1}, {"n": 2}]
    assert rows_of(path, empty_rows="keep") == [{"n": 1}, {"n": None}, {"n": 2}]


@pytest.mark.parametrize("inline", [False, True])
def test_a_row_that_was_cleared_with_the_space_bar_is_empty(path, checked_kernels, inline):
    rows = [["a", "b"], [" ", 1], [" ", "  "], ["y", 2], ["END", 2], [None, None, " "]]
    by_xlsxwriter(path, rows, constant_memory=inline)
    assert rows_of(path, skip_footer=1) == [{"a": " ", "b": 1}, {"a": "y", "b": 2}]
    assert len(rows_of(path, empty_rows="keep", skip_footer=0)) == 5


def test_a_sheet_is_chosen_by_name_or_place_and_the_plan_names_the_others(path):
    by_openpyxl(path, [["note"], ["hello"]], title="Cover", Sales=[HEADER, *ROWS], Blank=[])
    assert rows_of(path, sheet="Sales") == rows_of(path, sheet="sales ") == TABLE
    assert rows_of(path, sheet=1) == TABLE
    assert rows_of(path, sheet="Blank") == []
    notes = etl.read_excel(path, sheet="Cover").plan().notes
    assert 'These sheets are not read (see sheet=): "Sales", "Blank".' in notes
    with pytest.raises(etl.UsageError, match=r'"Cover", seems to hold no table.*sheet="Sales"'):
        rows_of(path)
    with pytest.raises(etl.UsageError, match=r'book.xlsx: There is no sheet "Sale".*Cover, Sales'):
        rows_of(path, sheet="Sale")
    book = openpyxl.load_workbook(path)
    book["Cover"].sheet_state, book.active = "hidden", 1
    book.save(path)
    assert rows_of(path) == TABLE


@pytest.mark.parametrize(
    ("code", "number", "shown"),
    [
        ("00000", 501, "00501"),
        ("00000", 1234567, "1234567"),
        ("00000", 1.5, "1.5"),
        ("00000\\-0000", 5011234, "00501-1234"),
        ("000-00-0000", 12345678, "012-34-5678"),
        ('"AB-"000', 12345, "AB-12345"),
        ("\\(000\\)\\ 000", 12345, "(012) 345"),
        ('[Red]000" x"_);(000)', 7, "007 x"),
        ("[<=99999]00000;00000\\-0000", 501, "00501"),
        ("[<=99999]00000;00000\\-0000", 5011234, "00501-1234"),
        ("0%", 0.125, "0.125"),
        ('"$"#,##0.00', 1234.567, "1234.567"),
        ("#,##0.00", 5, "5.00"),
        ('0" days"', 5, "5"),
        ("0.00E+00", 1200, "1200"),
        ("General", 0.1 + 0.2, "0.3"),  # openpyxl stores 16 digits.
        ("dd/mm/yyyy", 45322, "2024-01-31"),
        ("[$-409]mmmm\\ d;@", 45322.5, "2024-01-31 12:00:00"),
        ("mmm", 45322, "2024-01-31"),
        ('yyyy"年"m"月"', 45322, "2024-01-31"),
        ("m/d/yy h:mm", 45322, "2024-01-31 00:00:00"),
        ("yyyy-mm-dd", 1, "1900-01-01"),
        ("yyyy-mm-dd", 59, "1900-02-28"),
        ("yyyy-mm-dd", 60, "1900-02-29"),
        ("yyyy-mm-dd", 61, "1900-03-01"),
        ("yyyy-mm-dd", 2958465, "9999-12-31"),
        ("yyyy-mm-dd", 20240131, "20240131"),
        ("h:mm AM/PM", 0.75, "18:00:00"),
        ("mm:ss.0", 1.5 / 86400, "00:00:01.500"),
        ("h:mm", 1.25, "30:00:00"),
        ("h:mm", 45322.5, "2024-01-31 12:00:00"),
        ("[h]:mm", 1.5, "36:00:00"),
    ],
)
def test_a_format_makes_a_code_or_a_date_and_rounds_nothing(path, code, number, shown):
    by_openpyxl(path, [["v"], [number]], {"A": code})
    assert rows_of(path, schema={"v": pa.string()}) == [{"v": shown}]


def test_types_are_those_of_csv(path):
    header = ["zip", "code", "at", "flag", "big", "mixed", "price", "clock", "span"]
    first = [501, "007", datetime(2024, 1, 31, 8, 5, 1), True, "9007199254740993", 1, 5]
    second = [10001, "120", datetime(2024, 2, 1), False, "2", "#N/A", 6]
    rows = [header, [*first, time(8), timedelta(2)], [*second, time(9, 30), timedelta(0, 60)]]
    by_openpyxl(path, rows, {"A": "00000", "G": "0.00"})
    table = etl.read_excel(path, schema={"clock": pa.time32("s"), "span": pa.duration("s")})
    assert table.to_arrow().to_pydict() == {
        "zip": ["00501", "10001"],
        "code": ["007", "120"],
        "at": [first[2], second[2]],
        "flag": [True, False],
        "big": [9007199254740993, 2],
        "mixed": ["1", "#N/A"],
        "price": [5.0, 6.0],
        "clock": [time(8), time(9, 30)],
        "span": [timedelta(2), timedelta(0, 60)],
    }
    assert table.schema.field("price").type == pa.float64()
    assert [row["mixed"] for row in rows_of(path, null=["", "#N/A"])] == [1, None]


def test_options_for_typed_text_leave_true_numbers_and_dates_alone(path):
    by_openpyxl(path, [["n", "day"], [1.234, date(2024, 1, 2)], ["1.234,5", "03/04/2024"]])
    assert rows_of(path, decimal=",", dayfirst=True) == [
        {"n": 1.234, "day": date(2024, 1, 2)},
        {"n": 1234.5, "day": date(2024, 4, 3)},
    ]


def test_dates_may_count_from_1904(path):
    assert rows_of(by_xlsxwriter(path, [HEADER, *ROWS], date_1904=True)) == TABLE


def test_a_bad_value_is_named_by_its_row_or_set_aside(path, tmp_path):
    rows = [["Title"], [], ["id", "note"], [1, "two\nlines"], [], ["x", "bad"], [3, "good"]]
    by_openpyxl(path, rows)
    options = {"schema": {"id": pa.int64()}, "skip_rows": 2}
    with pytest.raises(etl.EtlError, match=r'book\.xlsx, sheet "Data", row 6, column "id": "x"'):
        rows_of(path, **options)
    result = etl.read_excel(path, on_error="skip", **options).write_parquet(tmp_path / "out")
    (saved,) = (tmp_path / "out").rglob("_rejected*")
    assert (result.rows, json.loads(saved.read_text())["offset"]) == (2, 6)


def test_a_formula_gives_its_result_and_is_a_bad_record_without_one(path):
    by_openpyxl(path, [["id", "twice"], [1, 2], [2, "=A3*2"]])
    with pytest.raises(etl.EtlError, match='row 3, column "twice": a formula has no result'):
        rows_of(path)
    assert rows_of(path, skip_footer=1) == [{"id": 1, "twice": 2}]
    cells = '<c t="str"><f>"a"</f><v>a</v></c><c><f>1+1</f><v>2</v></c><c t="str"><f/><v/></c>'
    around(path, f"<worksheet><sheetData><row>{cells}</row></sheetData></worksheet>")
    assert rows_of(path, header=False) == [{"column_1": "a", "column_2": 2}]


def test_the_zero_that_xlsxwriter_saves_for_a_formula_is_no_result(path):
    def save(results):
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            sheet.write_column("A1", ["n", 0, 4])
            sheet.write("B1", "twice")
            for row, result in enumerate(results, 2):
                sheet.write_formula(f"B{row}", f"=A{row}*2", value=result)

    save([0, 8])
    assert rows_of(path) == [{"n": 0, "twice": 0}, {"n": 4, "twice": 8}]
    save([0, 0])
    with pytest.raises(etl.EtlError, match='row 2, column "twice": a formula has no result'):
        rows_of(path)
    with zipfile.ZipFile(path) as archive:
        computed = archive.read("xl/workbook.xml").replace(b'fullCalcOnLoad="1"', b"")
    with_parts(path, {"xl/workbook.xml": computed})
    assert [row["twice"] for row in rows_of(path)] == [0, 0]


ODD_SHEET = """<?xml version="1.0"?><x:worksheet xmlns:x="urn:x"><x:dimension ref="A1"/>
<x:sheetData><!-- <x:row><x:c><x:v>9</x:v></x:c></x:row> -->
  <x:row><x:c t='s'><x:v>0</x:v></x:c> <x:c note="a>b" t = "s"><x:v> 2 </x:v></x:c></x:row>
  <x:row r="3"/>
  <x:row r="4">
    <x:c t="inlineStr"><x:is><x:t><![CDATA[<&]>]]>&#x1F600;&#233;&quot;</x:t></x:is></x:c>
    <x:c r="B4"><x:v>5.0</x:v></x:c><x:c r="Z4" s="7"/><x:c r="AA4" t="s"><x:v>1</x:v></x:c></x:row>
  <x:row><x:c t="str"><x:v>a_x000D_\r\n_x005F_x0041__xD83D__xDE00__x</x:v></x:c>
    <x:c t="n"><x:v>1.2E1</x:v></x:c></x:row>
</x:sheetData><x:row><x:c><x:v>9</x:v></x:c></x:row></x:worksheet>"""
ODD_STRINGS = """<sst><si><r><rPr><b/></rPr><t>na</t></r><r><t xml:space="preserve">me</t></r>
<rPh><t>reading</t></rPh></si><si/><si><t>n</t></si></sst>"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_xml_is_read_however_a_program_writes_it(path, encoding):
    around(path, ODD_SHEET.encode(encoding), ODD_STRINGS.encode(encoding))
    assert rows_of(path) == [
        {"name": '<&]>😀é"', "n": 5},
        {"name": "a\r\n_x0041_😀_x", "n": 12},
    ]


def scanned(pieces):
    return [
        cell
        for cells in scan(pieces, 1 << 20)
        for cell in zip(cells.rows, cells.columns, cells.texts.to_pylist(), strict=True)
    ]


def test_xml_gives_the_same_cells_wherever_it_is_cut_into_pieces(checked_kernels):
    for xml in (ODD_SHEET.encode(), ODD_STRINGS.encode()):
        whole = [cell[2] for cell in scanned([xml])]
        for at in range(len(xml)):
            assert [cell[2] for cell in scanned([xml[:at], xml[at:]])] == whole


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, len(ODD_SHEET) - 1), st.sampled_from(b"<>&\"'/_!;\xff"))))
def test_broken_xml_keeps_the_kernel_inside_its_arrays(checked_kernels, changes):
    xml = bytearray(ODD_SHEET.encode())
    for at, byte in changes:
        xml[at] = byte
    try:
        assert len(scanned([bytes(xml)])) <= ODD_SHEET.count("<x:c")
    except DamageError:
        assert changes


texts = st.text(st.sampled_from('ab ,"\n<&é漢😀'), max_size=5).map(lambda text: text + "z")
numbers = st.floats(-1e9, 1e9).map(lambda number: round(number, 4) + 0.00005)
moments = st.datetimes(datetime(1901, 1, 1)).map(lambda moment: moment.replace(microsecond=0))
records = st.tuples(
    st.integers(-(10**14), 10**14), *(st.none() | s for s in (texts, numbers, moments))
)


@settings(max_examples=25)
@given(st.lists(records, min_size=1, max_size=30), st.booleans())
def test_values_are_those_that_openpyxl_reads(path, small_pieces, checked_kernels, rows, inline):
    options = {"constant_memory": inline, "default_date_format": "yyyy-mm-dd hh:mm"}
    by_xlsxwriter(path, [list("abcd"), *rows], **options)
    expected = list(openpyxl.load_workbook(path).active.values)[1:]
    found = rows_of(path, header=True, skip_rows=0, skip_after_header=0)
    assert [tuple(row.values()) for row in found] == expected


def test_late_values_widen_the_table_and_its_types(path):
    rows = [["id", "note"], *([n, f"note {n:040}"] for n in range(12_000)), [0.5, "last", "late"]]
    table = etl.read_excel(by_xlsxwriter(path, rows)).to_arrow()
    assert table.num_rows == 12_001
    assert table.slice(12_000).to_pylist() == [{"id": 0.5, "note": "last", "column_3": "late"}]


@pytest.mark.parametrize("count", [2, 60])
def test_a_stray_value_far_out_adds_one_column(path, small_pieces, count):
    book = openpyxl.load_workbook(by_openpyxl(path, [["a", "b"], *[[1, 2]] * count]))
    book.active["XFD2000"] = "stray"
    book.save(path)
    rows = rows_of(path, skip_footer=0)
    assert rows[:-1] == [{"a": 1, "b": 2, "column_3": None}] * count
    assert rows[-1] == {"a": None, "b": None, "column_3": "stray"}
    with pytest.raises(etl.EtlError, match="column XFD"):
        rows_of(path, header=False)


def test_a_cut_or_damaged_workbook_is_named_and_nothing_is_published(path, tmp_path):
    whole = by_xlsxwriter(path, [HEADER, *ROWS * 50]).read_bytes()
    expected = rows_of(path)
    cuts = [whole[:size] for size in range(0, len(whole), 211)]
    flips = [whole[:at] + b"\xa5" + whole[at + 1 :] for at in range(4, len(whole), 37)]
    errors = []
    for data in cuts + flips:
        path.write_bytes(data)
        try:
            assert rows_of(path) == expected
        except etl.EtlError as error:
            errors.append(str(error))
    assert len(errors) > len(cuts)
    assert all("book.xlsx" in error for error in errors)
    path.write_bytes(whole)
    with_parts(
        path, {"xl/worksheets/sheet1.xml": "<worksheet><sheetData><row><c><v>1</v></c></row>"}
    )
    with pytest.raises(etl.EtlError, match=r"book\.xlsx: the workbook is cut off or damaged"):
        etl.read_excel(path).write_parquet(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_other_files_are_told_apart_and_a_lock_file_is_no_input(path, tmp_path):
    by_openpyxl(path, [HEADER, *ROWS])
    (tmp_path / "~$book.xlsx").write_bytes(b"\x03Ann")
    assert rows_of(tmp_path / "*.xlsx") == TABLE
    path.write_text("id,name\n1,Ann\n")
    with pytest.raises(etl.EtlError, match=r"no xlsx or xls workbook.*etl\.read_csv"):
        rows_of(path)


def test_a_loop_among_an_xls_files_sectors_is_found():
    _refuse_loops([2, 0, 3, -2, -1])
    with pytest.raises(ValueError, match="no end"):
        _refuse_loops([1, -2, 3, 4, 3])


def test_an_xls_workbook_is_read_alike_if_xlrd_is_there(tmp_path, monkeypatch):
    book, path = xlwt.Workbook(), tmp_path / "old.xls"
    sheet = book.add_sheet("Data")
    styles = [xlwt.easyxf(num_format_str=code) for code in ("000", "@", "d/m/yy", "0.00")]
    sheet.write(0, 0, "Sales in 2024")
    for number, row in enumerate([HEADER, *ROWS], 2):
        for column, value in enumerate(row):
            sheet.write(number, column, value, styles[column])
    book.save(path)
    assert rows_of(path, schema={"amount": pa.decimal128(5, 2)}) == [
        TABLE[0] | {"id": "001", "amount": Decimal("1.50")},
        TABLE[1] | {"id": "002", "amount": Decimal("-2.25")},
    ]
    path.write_bytes(path.read_bytes()[:1500])
    with pytest.raises(etl.EtlError, match=r"old\.xls: the workbook is cut off"):
        rows_of(path)
    monkeypatch.setitem(sys.modules, "xlrd", None)
    with pytest.raises(etl.EtlError, match=r"pip install xlrd .*dask-etl\[excel\]"):
        rows_of(path)
