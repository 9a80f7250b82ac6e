"""Every reader of text honours a byte order mark, and names a file that is not text."""

import bz2
import gzip
import io
import zipfile

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest

import etl
from tests.formats.reading import put

ROWS = [{"id": n, "name": f"名 {n}"} for n in range(40)]
CSV = "id,name\r\n" + "".join(f"{row['id']},{row['name']}\r\n" for row in ROWS)
JSONL = "".join(f'{{"id": {row["id"]}, "name": "{row["name"]}"}}\n' for row in ROWS)


@pytest.mark.parametrize("options", [{}, {"split_size": 51}, {"encoding": "cp1252"}])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_mark_names_the_encoding(tmp_path, encoding, options):
    table = put(tmp_path / "t", f"\ufeff{CSV}".encode(encoding))
    assert etl.read_csv(table, **options).to_arrow().to_pylist() == ROWS
    assert etl.read_text(table, **options).to_arrow()["line"].to_pylist() == CSV.splitlines()
    objects = put(tmp_path / "j", f"\ufeff{JSONL}".encode(encoding))
    assert etl.read_jsonl(objects, **options).to_arrow().to_pylist() == ROWS


@pytest.mark.parametrize("header", [None, False])
def test_each_file_has_its_own_mark(tmp_path, monkeypatch, header):
    monkeypatch.setattr("etl.formats.csv.spans.LOOK_BACK", 3)
    text = CSV.partition("\n")[2] if header is False else CSV
    for name in ("utf-8-sig", "utf-16", "utf-8"):
        put(tmp_path / name, text.encode(name))
    put(tmp_path / "z.gz", gzip.compress(text.encode("utf-16")))
    dataset = etl.read_csv(tmp_path, header=header, split_size=100)
    assert dataset.schema.types == [pa.int64(), pa.string()]
    assert dataset.to_arrow()[0].to_pylist() == list(range(40)) * 4


def test_a_mark_leaves_utf8_splittable(tmp_path):
    dataset = etl.read_csv(put(tmp_path / "t", CSV.encode("utf-8-sig")), split_size=100)
    sizes = [len(part.compute()) for part in dataset.to_delayed()]
    assert len(sizes) > 3
    assert min(sizes) > 0


@pytest.mark.parametrize("encoding", ["utf-32", "utf-32-le"])
def test_utf32_is_not_taken_for_utf16(tmp_path, encoding):
    path = put(tmp_path / "t", f"\ufeff{CSV}".encode("utf-32-le"))
    with pytest.raises(etl.EtlError, match="0xff is not valid utf-8"):
        etl.read_text(path).count()
    assert etl.read_csv(path, encoding=encoding).to_arrow().to_pylist() == ROWS
    lines = etl.read_text(path, encoding=encoding, with_offset=True, split_size=50).to_arrow()
    assert lines.to_pylist()[:2] == [
        {"line": "id,name", "offset": 0},
        {"line": "0,名 0", "offset": 40},
    ]


def test_an_unmarked_file_is_utf8_unless_told_otherwise(tmp_path):
    path = put(tmp_path / "t", CSV.encode("gb18030"))
    with pytest.raises(etl.EtlError, match=r"line 2.*not valid utf-8.*encoding="):
        etl.read_csv(path).count()
    assert etl.read_csv(path, encoding="gb18030").to_arrow().to_pylist() == ROWS


def written(write):
    write(pa.table({"id": [1]}), stream := io.BytesIO())
    return stream.getvalue()


def workbook(_, stream):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")


BINARY = {
    "xlsx": written(workbook),
    "ORC": written(pyarrow.orc.write_table),
    "Parquet": written(pyarrow.parquet.write_table),
    "Avro": b'Obj\x01\x02\x16avro.schema\x0c"long"\x00' + b"0123456789abcdef",
    "SequenceFile": b"SEQ\x06\x19org.apache.hadoop.io.Text\x19org.apache.hadoop.io.Text\x00\x00",
    "bzip2": bz2.compress(CSV.encode()),
}


@pytest.mark.parametrize("options", [{}, {"encoding": "latin-1", "on_error": "skip"}])
@pytest.mark.parametrize("name", BINARY)
def test_another_format_is_named(tmp_path, name, options):
    path = put(tmp_path / "t.csv", BINARY[name])
    for read in (etl.read_csv, etl.read_text, etl.read_jsonl):
        with pytest.raises(etl.EtlError, match=rf"t\.csv is not text: .*{name}"):
            read(path, **options).count()


@pytest.mark.parametrize("header", ["ORCID,name", "PAR1,PAR2", "SEQ\x01name", "Obj\x01name"])
def test_a_header_may_begin_like_a_signature(tmp_path, header):
    path = put(tmp_path / "t", f"{header}\n1{header[-5]}2\n")
    assert etl.read_csv(path).count() == 1
