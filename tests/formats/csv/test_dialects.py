"""Files as people, spreadsheets and other tools save them."""

from datetime import date

import pyarrow as pa
import pytest

import etl
from tests.formats.csv.helpers import notes, rows

CLEAN = 'name,day,price\nAnn,2024-01-31,1.5\n"Bo, Jr",2024-02-01,20.25\n'
SEMICOLONS = "name;day;price\nAnn;31.01.2024;1,50\nBo, Jr;01.02.2024;20,25\n"
TABLE = pa.table(
    {"name": ["Ann", "Bo, Jr"], "day": [date(2024, 1, 31), date(2024, 2, 1)], "price": [1.5, 20.25]}
)
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "Sales\n" + CLEAN,
    "title with a comma": "Sales, 2024\n\n" + SEMICOLONS,
    "padded title": "Sales,,\n,,\n" + CLEAN + ",,\n",
    "export details": "Exported:,2024-03-01\nBy:,Ann\n\n" + CLEAN,
    "Excel's hint": "sep=;\n" + SEMICOLONS,
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "empty rows": SEMICOLONS.replace("\n", "\n;;\n"),
    "spaces around names": CLEAN.replace("name,day,price", " name ,day , price"),
    "spaced": 'name, day, price\nAnn, 2024-01-31, 1.5\n"Bo, Jr", "2024-02-01", 20.25\n',
    "closing commas": CLEAN.replace("\n", ",\n"),
    "closing commas below the header": CLEAN.replace("5\n", "5,\n"),
    "all quoted": '"name","day","price"\n"Ann","2024-01-31","1.5"\n"Bo, Jr","2024-02-01","20.25"\n',
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_gives_the_same_table_as_a_clean_file(save, shortsighted, content):
    for size in (7, None):
        assert etl.read_csv(save(content), split_size=size).to_arrow() == TABLE


def test_each_file_has_its_own_layout(save):
    turned = 'PRICE,Name ,day\n1.5,Ann,2024-01-31\n20.25,"Bo, Jr",2024-02-01\n'
    paths = [save(each) for each in ("", CLEAN, "Sales\n\n" + SEMICOLONS, "name,day,price", turned)]
    assert etl.read_csv(paths).to_arrow() == pa.concat_tables([TABLE] * 3)


def test_files_with_other_columns_are_named(save):
    paths = [save("a,b\n1,2\n"), save("a,c\n3,4\n", "odd.csv")]
    with pytest.raises(etl.EtlError, match=r'odd\.csv.*lacks "b", also has "c"'):
        rows(paths)
    assert rows(paths, columns=["a"]) == [(1,), (3,)]


def test_the_plan_shows_what_was_inferred(save):
    shown = notes(save("Sales report\nday;price;qty\n01/02/2024;1,50;n/a\n02/02/2024;2;1\n"))
    for part in ("';'", "1 row(s) above", "price double", "decimal commas", "dayfirst=", '"n/a"'):
        assert part in shown


@pytest.mark.parametrize(
    ("content", "names", "count"),
    [
        ("1,Ann\n2,Bo\n", ["column_1", "column_2"], 2),
        ("1\x01Ann\n", ["column_1", "column_2"], 1),
        ("name,city\nAnn,Rome\n", ["name", "city"], 1),
        ("name,2023,2024\nAnn,5,6\n", ["name", "2023", "2024"], 1),
        ("name,2024-01-01\nAnn,5\n", ["name", "2024-01-01"], 1),
        (",a,a,a_2\n0,1,2,3\n", ["column_1", "a", "a_3", "a_2"], 1),
        ("tags\na;b\nc;d\n", ["tags"], 2),
        ("product name\nfoo\nbar\na;b\n", ["product name"], 3),
        (",value\nx,NA\ny,1\n", ["column_1", "value"], 2),
        ("name,2024\nAnn,yes\n", ["name", "2024"], 1),
        ('user id,file\n1,"x;y\n1;2\n3;4\n5;6"\n', ["user id", "file"], 1),
        ("a,b\n", ["a", "b"], 0),
        ("", [], 0),
    ],
)
def test_header_detection(save, content, names, count):
    table = etl.read_csv(save(content)).to_arrow()
    assert (table.column_names, table.num_rows) == (names, count)


@pytest.mark.parametrize("title", ["", "Population\n\n"])
@pytest.mark.parametrize(
    "content",
    [
        "country,2024\nFrance,68\nPeru,34\n",
        "country,2023,2024\nFrance,1950,2100\nPeru,34,35\n",
        "Country,2023,2024\nFrance,1950,2010\nPeru,34,35\n",
        "Country,2023,2024\nFrance,,68\nPeru,,35\n",
        "Country,2010,2020\nFrance,65,68\nPeru,29,33\n",
        "Code,Size,2024\n33,68,1950\n51,34,2010\n",
        "Country,Code,2010,2020\nFrance,33,1950,2010\nPeru,51,29,33\n",
    ],
)
def test_years_name_columns(save, title, content):
    table = etl.read_csv(save(title + content)).to_arrow()
    assert (table.column_names, table.num_rows) == (content.split()[0].split(","), 2)


@pytest.mark.parametrize(
    "content",
    [
        "Country,2024\nFrance,68\nPeru,34\n",
        "Rent;2000\nFood;350,5\nFuel;80\n",
        "ann,lee,1990\nBo,Wu,1985\nCy,Ng,2001\n",
        "Ann,2000,2000\nBo,5,6\nCy,7,8\n",
        "country,2024\nFrance,1950\nPeru,2010\n",
        "Country,2022,2023,2024\nFrance,1950,1960,1970\nPeru,2010,2000,1990\n",
    ],
)
def test_years_that_may_be_names_or_values_are_an_error(save, content):
    path = save(content)
    with pytest.raises(etl.EtlError, match=r"line 1: .*header=True.*header=False"):
        rows(path)
    assert (len(rows(path, header=True)), len(rows(path, header=False))) == (2, 3)


@pytest.mark.parametrize(
    "content",
    [
        "Ann,1990\n",
        "Ann,1990\nBo,\n",
        "Ann,1990\nBo,1985\nCy,1899\nDi,2001\n",
        "Ann,2023,2024\nBo,2019,2021\n",
        "Ann,1990,2000\nBo,1985,3500\n",
        "1,Ann,2000\n2,Bo,35\n",
        "2024-01-31,2000\n2024-02-01,35\n",
        "2099,Ann\n2100,Bo\n",
        "2000\n17\n",
    ],
)
def test_values_that_look_like_years_stay_data(save, content):
    assert len(rows(save(content))) == content.count("\n")


def test_options_overrule_detection(save):
    path = save("1,2\nx,y\n")
    assert rows(path, header=True) == [("x", "y")]
    assert rows(path, header=False, skip_rows=1) == [("x", "y")]
    assert rows(path, header=False, delimiter=";") == [("1,2",), ("x,y",)]
    assert etl.read_csv(path, header=["a", "b"], columns=["b"]).to_arrow()["b"][0].as_py() == "2"


def test_a_schema_names_the_columns_of_a_file_without_header(save):
    schema = pa.schema({"a": pa.string(), "b": pa.string()})
    assert etl.read_csv(save("x,y\n"), schema=schema).to_arrow().to_pylist() == [
        {"a": "x", "b": "y"}
    ]


def test_names_match_in_any_letter_case(save):
    table = etl.read_csv(save("ID,Qty\n1,2\n"), columns=["qty"]).to_arrow()
    assert table.to_pylist() == [{"qty": 2}]


def test_a_row_of_nulls_stays_unless_a_spreadsheet_saved_it(save, tmp_path):
    assert rows(save("a,b\n1,2\n,\n")) == [(1, 2), (None, None)]
    assert rows(save("a,b\n1,2\n,\n"), empty_rows="skip") == [(1, 2)]
    assert rows(save("a;b\n1;2\n;\n"), empty_rows="keep") == [(1, 2), (None, None)]
    result = etl.read_csv(save("a;b\n1;2\n;\n")).write_csv(tmp_path / "out")
    assert (result.rows, result.counters["EMPTY_ROWS_SKIPPED"]) == (1, 1)


@pytest.mark.parametrize("size", [1, 4, None])
def test_informix_unload(save, shortsighted, size):
    path = save('1|a\\|b\\\\|1.50|\n2|\\ ||\n3|"x\\\ny\r|2|\n4||3|\n')
    expected = [(1, "a|b\\", 1.5), (2, "", None), (3, '"x\ny\r', 2), (4, None, 3)]
    options = {"delimiter": "|", "escape": "\\", "split_size": size}
    assert rows(path, header=False, **options) == expected
    assert rows(path, header=["id", "name", "price"], **options) == expected


def test_gb18030_whose_second_bytes_look_like_marks(save):
    assert "億".encode("gb18030").endswith(b"|")
    assert "誠".encode("gb18030").endswith(b"\\")
    path = save("1|億誠|\n".encode("gb18030"))
    assert rows(path, delimiter="|", escape="\\", encoding="gb18030") == [(1, "億誠")]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('1,a\\,"b\\\n,null\n2,,2.5\nnull,null,null\n', {}),
        ('"1","a,\\"b\n","null"\n"2","","2.5"\n"null","null","null"\n', {}),
        ("1,'a,\"b\n',null\n2,,2.5\nnull,null,null\n", {"quote": "'"}),
        ('1\x01a,"b\\\n\x01\\N\n2\x01\x012.5\n\\N\x01\\N\x01\\N\n', {"null": "\\N"}),
    ],
)  # fmt: skip
def test_sqoop_text(save, shortsighted, content, options):
    expected = [(1, 'a,"b\n', None), (2, "", 2.5), (None, None, None)]
    options = {"escape": "\\", "null": "null", **options}
    for size in (3, None):
        assert rows(save(content), header=False, split_size=size, **options) == expected


def test_only_the_bare_marker_is_null(save):
    path = save("a\n\\N\nN\n\\\\N\n")
    assert rows(path, escape="\\") == [(None,), ("N",), ("\\N",)]


def test_without_quoting(save):
    assert rows(save('a\tb\n"Hi" she said\t"\n'), quote=None) == [('"Hi" she said', '"')]


def test_partition_folders_become_columns(save, tmp_path):
    (tmp_path / "in").mkdir()
    save("a\nx\ny\n", "in/year=2024/1.csv")
    assert rows(tmp_path / "in") == [("x", 2024), ("y", 2024)]
    assert rows(tmp_path / "in", columns=["year"]) == [(2024,), (2024,)]
