"""What an error of `convert` advises is typed as shown, and leads to the right rows."""

import bz2
import gzip
import lzma
import re
import shlex
import shutil
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import etl
from tests.cli.helpers import change
from tests.formats.reading import put

AB = b"a,b\n1,2\n"
ROWS = b"id,temp,rain\n1,20.5,3\n2,21.5,0\n3,19.5,7\n"
TABLE = [(1, 20.5, 3), (2, 21.5, 0), (3, 19.5, 7)]
UNITS = ROWS.replace(b"rain\n", b"rain\n,C,mm\n")


@pytest.fixture
def convert(run):
    return lambda line, **checks: run("convert", *shlex.split(line), **checks)


@pytest.fixture
def refusal(convert):
    return lambda line: convert(line, code=range(1, 3)).stderr


def parquet(table, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(table), sink, **options)
    return sink.getvalue().to_pybytes()


def rows(path="out"):
    return [tuple(row.values()) for row in etl.read_parquet(path).to_arrow().to_pylist()]


def shows(error, flags):
    """Whether an error gives these flags. A value in <> is for the user to choose."""
    return re.search(re.escape(re.sub(r" <.*?>", "", flags)) + r"(?![\w-])", error)


def typed(flags):
    return flags.replace("<", "").replace(">", "")


NANOSECONDS = parquet(
    {"t": pa.array([1], pa.timestamp("ns"))}, use_deprecated_int96_timestamps=True,
    store_schema=False,
)  # fmt: skip
NOT_UTF8 = parquet({"t": pa.array([b"\xff"]).view(pa.string())})


@pytest.mark.parametrize(
    ("name", "content", "flags", "advice", "expected"),
    [
        ("in.csv", b"id,t\n1,5\n" + ROWS, "", "--skip-rows 2", TABLE),
        ("in.csv", UNITS, "", "--skip-after-header 1", TABLE),
        ("in.csv", UNITS, "", "--header-rows 2", TABLE),
        ("in.csv", ROWS + b"Total,61,10\n", "", "--skip-footer 1", TABLE),
        ("in.csv", ROWS + b"(3 rows)\n", "", "--skip-footer 1", TABLE),
        ("in.csv", b'"a,b\n1,2\n', "", "--quote ''", [(1, 2)]),
        ("in.csv", b'a,b\n"x\\"y",2\n', "", r"--escape <'\'>", [('x"y', 2)]),
        ("in.csv", b"a:b\n1:2\nx,y:3\n", "", "--delimiter <:>", [("1", 2), ("x,y", 3)]),
        ("in.csv", AB.decode().encode("utf-16-le"), "", "--encoding <utf-16-le>", [(1, 2)]),
        ("in.csv", b"a\n\xe9\n", "", "--encoding <cp1252>", [("é",)]),
        ("in.csv", "a\n1\n".encode("utf-16-le"), "--encoding utf-16", "--encoding utf-16-le",
         [(1,)]),
        ("in.csv", b"a\n1\nn/a\n", "--type a=int64", "--null '' --null n/a", [(1,), (None,)]),
        ("in.csv", b"a\n$5\n", "--type a=int64", "--currency '$'", [(5,)]),
        ("in.csv", b"a\n1.200,0\n", "--type a=int64 --delimiter ';' --decimal .", "--decimal ,",
         [(1200,)]),
        ("in.csv", b"a\n" + b"x" * 99, "--max-record-size 9", "--max-record-size <1k>",
         [("x" * 99,)]),
        ("in.csv", gzip.compress(AB, mtime=0), "", "--in-compression gzip", [(1, 2)]),
        ("in.csv", bz2.compress(AB), "", "--in-compression bzip2", [(1, 2)]),
        ("in.csv", lzma.compress(AB), "", "--in-compression xz", [(1, 2)]),
        ("in.csv", pa.compress(AB, "zstd", True), "", "--in-compression zstd", [(1, 2)]),
        ("in.csv", parquet({"a": [1]}), "", "--from parquet", [(1,)]),
        ("in.jsonl", b'{"a": 1}\n{"a"\n', "", "--on-error skip", [(1,)]),
        ("in.parquet", NOT_UTF8, "", "--type t=binary", [(b"\xff",)]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_a_flag_is_added(convert, refusal, name, content, flags, advice, expected):
    put(name, content)
    error = refusal(f"{name} out {flags}")
    assert shows(error, advice), error
    convert(f"{name} out {flags} {typed(advice)}")
    assert rows() == expected


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("in.csv", b"a\n1\nx\n", [("1",), ("x",)]),
        ("in.jsonl", b'{"a": 1}\n{"a": "x"}\n', [("1",), ("x",)]),
        ("in/a=x/1.csv", b"b\n1\n", [(1, "x")]),
    ],
)
def test_a_type_is_replaced(convert, refusal, name, content, expected):
    put(name, content)
    line = f"{name.partition('/')[0]} out"
    assert "--type a=string" in refusal(f"{line} --type a=int64")
    convert(f"{line} --type a=string")
    assert rows() == expected


def test_nanoseconds_in_int96(convert, refusal):
    put("in.parquet", NANOSECONDS)
    assert "--type 't=timestamp[ns]'" in refusal("in.parquet out")
    convert("in.parquet out --type 't=timestamp[ns]'")
    assert etl.read_parquet("out").to_arrow()["t"][0].value == 1


@pytest.mark.parametrize(
    ("files", "advice", "expected"),
    [
        ({"1.csv": AB, "2.csv": b"a,c\n3,4\n"}, "--columns <a>", [(1,), (3,)]),
        ({"1.csv": AB, "x/2.csv": AB}, "--recursive", [(1, 2)] * 2),
        ({"1.csv": AB, "2.txt": AB}, "--from <csv>", [(1, 2)] * 2),
        ({"1.pq": parquet({"a": [1]}), "2.pq": parquet({"a": ["x"]})}, "--type <a=string>",
         [("1",), ("x",)]),
    ],
)  # fmt: skip
def test_a_folder_of_files_that_differ(convert, refusal, files, advice, expected):
    for name, content in files.items():
        put(f"in/{name}", content)
    error = refusal("in out")
    assert shows(error, advice), error
    convert(f"in out {typed(advice)}")
    assert rows() == expected


@pytest.mark.parametrize(
    ("name", "advice", "inputs", "expected"),
    [
        ("in/a=5/1.csv", "name the partition folders themselves", "in/a=5", [(1, 2)]),
        ("in/k=1/k=2/1.csv", "Name the outer folder itself", "in/k=1", [(1, 2, 2)]),
    ],
)
def test_folders_that_contradict(convert, refusal, name, advice, inputs, expected):
    put(name, AB)
    assert advice in refusal("in out")
    convert(f"{inputs} out")
    assert rows() == expected


def test_an_archive_inside_another_is_unpacked(convert, refusal):
    with zipfile.ZipFile("inner.zip", "w") as archive:
        archive.writestr("in.csv", AB)
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.write("inner.zip")
    assert "Unpack it first" in refusal("in.zip out")
    shutil.unpack_archive("in.zip", "unpacked")
    convert("unpacked/inner.zip out")
    assert rows() == [(1, 2)]


def test_a_link_to_a_folder_above_is_removed(convert, refusal):
    put("in/1.csv", AB)
    Path("in/up").symlink_to(Path("in").absolute())
    assert "Remove the link" in refusal("in out --recursive")
    Path("in/up").unlink()
    convert("in out --recursive")
    assert rows() == [(1, 2)]


def test_a_database_is_not_a_text_file(convert, refusal, shop):
    error = refusal("shop.db out")
    assert "sqlite:///" in error
    assert "--table" in error
    convert("sqlite:///shop.db --table orders out")
    assert len(rows()) == 8


@pytest.mark.parametrize(
    ("line", "advice", "mended", "written"),
    [
        ("in.csv out.dat", "Give --to", "in.csv out.dat --to csv", "out.dat"),
        ("in.csv o.parquet.gz", "use --compression", "in.csv o.parquet --compression gzip",
         "o.parquet"),
        ("in.csv in.csv --overwrite", "Write to another path", "in.csv o.csv --overwrite", "o.csv"),
    ],
)  # fmt: skip
def test_the_name_of_the_output(convert, refusal, line, advice, mended, written):
    put("in.csv", AB)
    assert advice in refusal(line)
    convert(mended)
    reader = etl.read_parquet if written.endswith("parquet") else etl.read_csv
    assert reader(written).to_arrow().to_pylist() == [{"a": 1, "b": 2}]


@pytest.mark.parametrize(("advice", "count"), [("--overwrite", 1), ("--mode append", 2)])
def test_an_output_that_exists(convert, refusal, advice, count):
    put("in.csv", AB)
    convert("in.csv out")
    assert shows(refusal("in.csv out"), advice)
    convert(f"in.csv out {advice}")
    assert rows() == [(1, 2)] * count


@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_a_file_in_the_way_is_moved(convert, refusal, mode):
    put("in.csv", AB)
    put("out/notes.docx", b"mine")
    assert "move that out of the way" in refusal(f"in.csv out --mode {mode}")
    Path("out/notes.docx").rename("notes.docx")
    convert(f"in.csv out --mode {mode}")
    assert rows() == [(1, 2)]


@pytest.mark.parametrize(
    ("content", "advice"),
    [(b"a,b,c\n3,4,5\n", "--columns <a,b>"), (b"a,b\n3,4.0\n", "--type <b=int64>")],
)
def test_an_append_of_other_columns(convert, refusal, content, advice):
    put("old.csv", AB)
    put("new.csv", content)
    convert("old.csv out")
    assert shows(refusal("new.csv out --mode append"), advice)
    convert(f"new.csv out --mode append {typed(advice)}")
    assert rows() == [(1, 2), (3, 4)]


def test_another_tools_output_is_converted_before_an_append(convert, refusal):
    put("in.csv", AB)
    put("old/part-00000.csv", AB)
    assert "`etl convert`" in refusal("in.csv old --to csv --mode append")
    convert("old new --to csv")
    convert("in.csv new --to csv --mode append")
    assert etl.read_csv("new").count() == 2


def test_rejected_records_are_seen_under_a_new_path(convert, refusal):
    put("in.csv", AB)
    put("bad.csv", b"a,b\nx,2\n")
    convert("in.csv out")
    flags = "--type a=int64 --on-error skip"
    assert "write to a new path" in refusal(f"bad.csv out --overwrite {flags}")
    convert(f"bad.csv look {flags}")
    assert "x,2" in Path("look/_rejected-00000.jsonl").read_text()
    assert rows() == [(1, 2)]


def test_a_damaged_manifest_is_removed(convert, refusal):
    put("in.csv", AB)
    convert("in.csv old")
    put("old/_manifest.json", b"{")
    assert "remove it to use the parts" in refusal("in.csv old --mode append")
    Path("old/_manifest.json").unlink()
    convert("in.csv old --mode append")
    assert rows("old") == [(1, 2)] * 2


def test_text_that_reads_back_as_null(convert, refusal):
    put("in.jsonl", b'{"a": "NULL"}\n{"a": null}\n')
    assert shows(refusal("in.jsonl out.txt --out-null NULL"), "--out-null")
    convert("in.jsonl out.txt --out-null -")
    assert Path("out.txt").read_text() == "NULL\n-\n"


@pytest.mark.parametrize(
    ("flags", "advice", "mended"),
    [
        ("--table 'SELECT * FROM orders'", "is --query", "--query 'SELECT * FROM orders'"),
        ("--table orders --splits 2 --rows-per-split 3", "not both", "--table orders --splits 2"),
    ],
)
def test_a_statement_is_mended(convert, refusal, shop, flags, advice, mended):
    assert advice in refusal(f"{shop} out {flags}")
    convert(f"{shop} out {mended}")
    assert [row[0] for row in rows()] == list(range(1, 9))


def test_bytes_in_a_text_column(convert, refusal, shop):
    change("CREATE TABLE t (v TEXT); INSERT INTO t VALUES (CAST(x'ff' AS TEXT))")
    assert "--type v=binary" in refusal(f"{shop} --table t out")
    convert(f"{shop} --table t out --type v=binary")
    assert rows() == [(b"\xff",)]
