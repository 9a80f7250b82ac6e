"""Sqoop's text reads back as it was written, in any style, split size and batch size."""

import tempfile
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import etl
from etl.dataset.readers.any_format import read_files
from etl.formats import stream
from etl.formats.text.sqoop_fields import Marks, cut
from etl.formats.text.sqoop_reader import Column, SqoopReader

STYLES = [
    {},
    {"escaped_by": "\\", "null_string": "\\N", "null_non_string": "\\N"},
    {"enclosed_by": '"', "escaped_by": "\\"},
    {"optionally_enclosed_by": "'", "escaped_by": "\\"},
    {"optionally_enclosed_by": '"', "null_non_string": ""},
    {"fields_terminated_by": "þ", "lines_terminated_by": "。", "escaped_by": "😀"},
    {"fields_terminated_by": "\x01", "lines_terminated_by": "\r", "enclosed_by": "«"},
]
AWKWARD = st.none() | st.text("aN,\n\r\\\"'\x01þÿ。😀«", max_size=5)
PAIR = pa.schema({"id": pa.int64(), "note": pa.string()})


def read(path, schema, style, **options):
    columns = tuple(Column(f.name, f.type, f.type == pa.string()) for f in schema)
    reader = partial(SqoopReader, columns=columns, given=style)
    return read_files(reader, path, options).to_arrow()


@pytest.fixture
def parse(tmp_path):
    def parse(content, schema=PAIR, split_size=None, **style):
        (tmp_path / "in").write_bytes(content if isinstance(content, bytes) else content.encode())
        found = read(tmp_path / "in", schema, style, split_size=split_size)
        return [tuple(row.values()) for row in found.to_pylist()]

    return parse


def written(table, folder, style):
    pq.write_table(table, f"{folder}/in.parquet")
    etl.read_parquet(f"{folder}/in.parquet").write_text(
        f"{folder}/out", style=etl.SqoopText(**style)
    )
    return f"{folder}/out"


@settings(max_examples=150)
@given(
    st.sampled_from(STYLES),
    st.integers(1, 3).flatmap(
        lambda n: st.lists(st.tuples(*[AWKWARD] * n), min_size=1, max_size=6)
    ),
    st.integers(4, 40),
    st.integers(1, 30),
)
def test_what_is_written_reads_back(style, rows, split_size, chunk):
    columns = enumerate(zip(*rows, strict=True))
    table = pa.table({f"c{n}": pa.array(values, pa.string()) for n, values in columns})
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        try:
            path = written(table, folder, style)
        except etl.EtlError:
            assume(False)
        patch.setattr(stream, "CHUNK", chunk)
        patch.setattr("etl.formats.records.HEAD_SIZE", 4)
        assert read(path, table.schema, {}, split_size=split_size).to_pylist() == table.to_pylist()


@pytest.mark.parametrize("style", STYLES)
def test_every_type_reads_back_without_the_manifest(tmp_path, style):
    moment = datetime(1969, 12, 31, 23, 59, 59, 120000)
    values = [True, -(2**63), 1.5e-300, Decimal("-0.0000000001"), b"\xab\0\n", date(1, 1, 1)]
    values += [time(1, 2, 3, 500), moment, moment.replace(tzinfo=UTC), "é"]
    table = pa.table({f"c{n}": [value, None] for n, value in enumerate(values)})
    path = written(table, tmp_path, style)
    Path(path, "_manifest.json").unlink()
    assert read(path, table.schema, style) == table


def test_the_marker_is_text_in_a_column_that_had_no_null(tmp_path):
    table = pa.table([["null"]], pa.schema([pa.field("note", pa.string(), nullable=False)]))
    assert read(written(table, tmp_path, {}), table.schema, {}).to_pylist() == [{"note": "null"}]


def test_hadoops_plain_text_is_read_as_its_manifest_says(tmp_path):
    table = pa.table({"note": ["a\tb\n", None, "\\N", '"'], "raw": [b"\xff", b"", None, b"a"]})
    pq.write_table(table, tmp_path / "in.parquet")
    etl.read_parquet(tmp_path / "in.parquet").write_text(tmp_path / "out", escape="\\")
    assert read(tmp_path / "out", table.schema, {}) == table


def test_a_merge_reads_bytes_back(tmp_path):
    for key in (1, 2):
        pq.write_table(pa.table({"k": [key, 3], "raw": [b"ab", b"cd"]}), tmp_path / "in.parquet")
        rows = etl.read_parquet(tmp_path / "in.parquet")
        rows.write_text(tmp_path / "out", style=etl.SqoopText(), mode="merge", key="k")
    lines = etl.read_text(tmp_path / "out").to_arrow()["line"].to_pylist()
    assert sorted(lines) == ["1,61 62", "2,61 62", "3,63 64"]


@pytest.mark.parametrize(
    ("content", "style"),
    [
        ("1,a\n2,null", {}),
        ("\ufeff1,a\r\n\r\n2,null\r\n\r\n", {}),
        ("1,a\r2,null\r", {}),
        ("1,a\n2,null\n".encode("utf-16"), {}),
        ("1,a;\r\n2,null;\n", {"lines_terminated_by": ";"}),
        ("1,a\r\n2,null\r\n", {"lines_terminated_by": "\r"}),
        ('"1","a"\r\n2,null\r\n', {"enclosed_by": '"'}),
        ("1,\\a\n2,\\N\n", {"escaped_by": "\\", "null_string": "\\N"}),
    ],
)
@pytest.mark.parametrize("split_size", [None, 3])
def test_text_as_people_save_it(parse, content, style, split_size):
    assert parse(content, split_size=split_size, **style) == [(1, "a"), (2, None)]


def test_the_spellings_of_other_tools(parse):
    assert parse(',"a""b"\n', optionally_enclosed_by='"') == [(None, 'a"b')]
    flags = pa.schema({"flag": pa.bool_(), "tiny": pa.int8()})
    assert parse("ON,true\nf,false\n", flags) == [(True, 1), (False, 0)]
    moments = pa.schema({"at": pa.timestamp("us", "UTC")})
    assert len(set(parse("2024-01-01 10:00:00.0\n2024-01-01 12:00:00+02\n", moments))) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('1,"a\nb"\n2,b,c\n', "line 3: the record has 3 fields for 2 columns"),
        ("1,a\n2\n", "line 2: the record has 1 field for 2 columns"),
        ('1,a\n2,"b"c\n', "line 2: text follows the closing encloser"),
        ('1,a\n2,"b\n3,c\n', "line 2: the file ends inside this record"),
        ("1,a\n\n2.5,b\n", "line 3: column \"id\" is int64, which cannot hold '2.5'"),
        ("\\N,a\n", r"--input-null-non-string '\\\\N'"),
        ("Note,ID\na,1\n", "line 1: this looks like a header"),
    ],
)
def test_an_error_names_the_line(parse, content, message):
    with pytest.raises(etl.EtlError, match=message):
        parse(content, optionally_enclosed_by='"')


def test_an_error_in_a_later_split_names_the_byte(parse):
    with pytest.raises(etl.EtlError, match="byte 12: "):
        parse("1,a\n2,b\n3,c\nx,d\n", split_size=6)


@pytest.mark.usefixtures("checked_kernels")
@pytest.mark.parametrize("style", STYLES)
@settings(max_examples=50)
@given(st.text("N,\n\r\\\"'\x01þ。😀«", max_size=12))
def test_any_text_stays_within_the_arrays(style, text):
    found = cut(text.encode(), Marks.of(etl.SqoopText(**style), skips_breaks=True))
    found.values.validate(full=True)
    assert found.starts[-1] <= len(text.encode())
