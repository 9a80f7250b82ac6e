import gzip
import io
import json
import zipfile

import openpyxl
import pytest

import etl
from tests.formats.excel.books import by_openpyxl
from tests.support import listing, put


def workbook(number):
    rows = [["Stock"], [], ["id", "item"], [number, "pen"]]
    return by_openpyxl(io.BytesIO(), [["Cover"]], Stock=rows).getvalue()


def array(number):
    return json.dumps([{"id": number, "item": "pen"}], indent=1).encode()


def zipped(number):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("export/stock.json", array(number))
    return buffer.getvalue()


INPUTS = {
    "xlsx": (workbook, ["--sheet", "Stock"]),
    "json": (array, []),
    "json.gz": (lambda number: gzip.compress(array(number)), []),
    "dat": (lambda number: f"{number:3}pen\n".encode(), ["--widths", "id=3,item=3"]),
    "zip": (zipped, []),
}


@pytest.mark.parametrize("ending", INPUTS)
def test_each_kind_is_planned_and_loaded_night_by_night(run, any_dir, ending):
    (content, flags), inbox, out = INPUTS[ending], f"{any_dir}/inbox", f"{any_dir}/out"
    load = ["convert", inbox, out, *flags, "--incremental", "--mode", "append", "--with-path"]
    for number in (1, 2):
        put(path := f"{inbox}/{number}.{ending}", content(number))
        assert f"{number}.{ending}" in run("plan", path, *flags, "--json").stdout
        run(*load)
    parts = listing(out)
    put(f"{inbox}/3.{ending}", content(3)[:-2])
    assert f"3.{ending}" in run(*load, code=1).stderr
    assert listing(out) == parts
    rows = etl.read_parquet(out).sort("id").to_arrow().to_pylist()
    assert [(row["id"], row["item"]) for row in rows] == [(1, "pen"), (2, "pen")]
    assert all(row["path"].startswith(f"{inbox}/{row['id']}.{ending}") for row in rows)


def test_json_lines_may_still_be_named_json(run, tmp_path):
    (tmp_path / "in.json").write_text('{"id": 1}\n{"id": 2}\n')
    run("convert", "in.json", "out.json")
    assert (tmp_path / "out.json").read_text() == '{"id":1}\n{"id":2}\n'


def test_a_table_becomes_a_workbook(run, tmp_path):
    (tmp_path / "in.txt").write_bytes("漢字007 1".encode("gbk"))
    layout = ["--widths", "name=4,code=3,n=2", "--no-lines", "--encoding", "gbk"]
    run("convert", "in.txt", "out.xlsx", *layout, "--out-sheet", "Stock")
    rows = openpyxl.load_workbook(tmp_path / "out.xlsx")["Stock"].values
    assert list(rows) == [("name", "code", "n"), ("漢字", "007", 1)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in.xlsx", "out", "--delimiter", ";"], "--delimiter does not apply to excel input"),
        (["in.csv", "out", "--sheet", "A"], "--sheet does not apply to csv input"),
        (["in.csv", "out", "--from", "fixed_width"], "--widths"),
        (["in.csv", "out", "--widths", "a=1,a=2"], "NAME=WIDTH"),
        (["in.csv", "out.xls"], "names no format that is written"),
        (["in.csv", "out.xlsx.gz"], "compressed inside"),
        (["in.csv", "out.xlsx", "--compression", "gzip"], "compressed inside"),
        (["in.csv", "out.xlsx", "--mode", "append"], "written whole"),
    ],
)
def test_flags_that_cannot_work_are_refused(run, tmp_path, arguments, message):
    (tmp_path / "in.csv").write_text("id\n1\n")
    assert message in run("convert", *arguments, code=2).stderr
