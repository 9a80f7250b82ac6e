"""What is written reads back equal: here, and in other people's readers."""

import bz2
import gzip
import lzma
import tempfile
from pathlib import Path

import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.json
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from tests.formats.tables import SAMPLE, TEXT, VALUES, dataset, exact, tables

FORMATS = ["csv", "jsonl", "parquet"]
FLAT = tuple(kind for kind in VALUES if not pa.types.is_nested(kind))


def write(table, kind, path, splits=2, **options):
    return getattr(dataset(table, splits), f"write_{kind}")(path, **options)


def read(kind, path, **options):
    return getattr(etl, f"read_{kind}")(path, **options).to_arrow()


@pytest.mark.parametrize("kind", FORMATS)
@settings(max_examples=60)
@given(table=tables(), parts=st.sampled_from([None, 1]))
def test_a_folder_reads_back_with_its_types(tmp_path, kind, table, parts):
    out = Path(tempfile.mkdtemp(dir=tmp_path), "out")
    write(table, kind, out, parts=parts)
    back = read(kind, out)
    assert back.schema.types == table.schema.types
    assert exact(back) == exact(table)


@pytest.mark.parametrize("kind", FORMATS)
@given(table=tables())
def test_a_single_file_reads_back_under_its_schema(tmp_path, kind, table):
    out = Path(tempfile.mkdtemp(dir=tmp_path), "out")
    write(table, kind, out, single_file=True)
    assert exact(read(kind, out, schema=table.schema)) == exact(table)


@given(table=tables(FLAT))
def test_escaped_text_reads_back_as_csv(tmp_path, table):
    out = Path(tempfile.mkdtemp(dir=tmp_path), "out")
    write(table, "text", out, escape="\\")
    options = {"delimiter": "\t", "escape": "\\", "null": "\\N", "header": table.column_names}
    assert exact(read("csv", out, schema=table.schema, **options)) == exact(table)


@pytest.mark.parametrize("kind", FORMATS)
@given(data=st.data(), key=st.sampled_from([k for k in FLAT if k != pa.binary()]))
def test_partitions_read_back(tmp_path, kind, data, key):
    keys = data.draw(st.lists(st.none() | VALUES[key].filter(lambda v: v != ""), max_size=5))
    table = pa.table({"n": pa.array(range(len(keys)), pa.int64()), "k/=": pa.array(keys, key)})
    out = Path(tempfile.mkdtemp(dir=tmp_path), "out")
    write(table, kind, out, partition_by="k/=")
    assert exact(read(kind, out).sort_by("n")) == exact(table)


@pytest.mark.parametrize("kind", FORMATS)
def test_hdfs_and_worker_processes_change_nothing(client, hdfs_dir, kind):
    write(SAMPLE, kind, f"{hdfs_dir}/out", splits=3, parts=2, compression="zstd")
    assert exact(read(kind, f"{hdfs_dir}/out")) == exact(SAMPLE)


def _unzstd(data):
    return pa.CompressedInputStream(pa.BufferReader(data), "zstd").read()


@pytest.mark.parametrize("rows", [0, 6])
@pytest.mark.parametrize(
    ("ending", "decompress"),
    [("gz", gzip.decompress), ("bz2", bz2.decompress), ("xz", lzma.decompress), ("zst", _unzstd)],
)
def test_a_single_file_takes_its_codec_from_its_name(tmp_path, ending, decompress, rows):
    for kind in ("csv", "jsonl"):
        plain, packed = tmp_path / kind, tmp_path / f"{kind}.{ending}"
        for path in (plain, packed):
            write(SAMPLE[:rows], kind, path, splits=8, single_file=True)
        assert packed.stat().st_size
        assert decompress(packed.read_bytes()) == plain.read_bytes()


def test_a_codec_that_contradicts_the_name_is_refused(tmp_path):
    with pytest.raises(etl.EtlError, match=r"ends in \.gz"):
        write(SAMPLE, "csv", tmp_path / "a.csv.gz", single_file=True, compression="zstd")


def _pyarrow(kind, folder, schema):
    keep_apart = pa.csv.ConvertOptions(
        column_types=schema,
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    as_text = [f.with_type(pa.string()) if f.type == pa.date32() else f for f in schema]
    formats = {
        "csv": pa.dataset.CsvFileFormat(
            pa.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            convert_options=keep_apart,
        ),
        # Arrow's JSON reader has no dates.
        "jsonl": pa.dataset.JsonFileFormat(parse_options=pa.json.ParseOptions(pa.schema(as_text))),
    }
    known = pa.schema(as_text) if kind == "jsonl" else None
    return pa.dataset.dataset(folder, known, formats.get(kind, kind)).to_table()


def _duckdb(kind, folder, schema):
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'UTC'")
        empty = database.from_arrow(schema.empty_table())
        columns = dict(zip(empty.columns, map(str, empty.types), strict=True))
        reader = {
            "csv": f"read_csv($1, columns={columns}, header=true, allow_quoted_nulls=false, "
            """auto_detect=false, quote='"', escape='"')""",
            "jsonl": f"read_json($1, columns={columns})",
            "parquet": "read_parquet($1)",
        }[kind]
        return database.sql(f"FROM {reader}", params=[f"{folder}/part-*"]).to_arrow_table()


def _polars(kind, folder, schema):
    types = {} if kind == "parquet" else {"schema": pl.from_arrow(schema.empty_table()).schema}
    scan = getattr(pl, "scan_ndjson" if kind == "jsonl" else f"scan_{kind}")
    return scan(f"{folder}/part-*", **types).collect().to_arrow()


def _frames(library):
    def read(kind, folder, schema):
        path = folder if kind == "parquet" or library is dd else next(folder.glob("part-*"))
        path = f"{path}/part-*" if library is dd and kind != "parquet" else path
        if kind == "parquet":
            frame = library.read_parquet(path, dtype_backend="pyarrow")
        elif kind == "csv":
            frame = library.read_csv(path, dtype=str, keep_default_na=False, na_values=[""])
        else:
            frame = library.read_json(path, lines=True, dtype=False, precise_float=True)
        frame = frame.compute() if library is dd else frame
        return pa.Table.from_pandas(frame, preserve_index=False)

    return read


READERS = {
    "pyarrow": _pyarrow,
    "duckdb": _duckdb,
    "polars": _polars,
    "pandas": _frames(pd),
    "dask": _frames(dd),
}
# Columns that a reader cannot hold exactly, whoever wrote the file.
BEYOND = {
    ("polars", "jsonl"): ["money", "price"],  # Its JSON reader has no decimals.
    **{(reader, "csv"): ["text"] for reader in ("pandas", "dask")},  # "" and NULL are one.
    **{(reader, "jsonl"): ["big", "money"] for reader in ("pandas", "dask")},  # Read as floats.
}


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("reader", READERS)
def test_other_readers_get_the_same_values(tmp_path, reader, kind):
    table = SAMPLE.drop_columns(BEYOND.get((reader, kind), []))
    write(table, kind, tmp_path / "out", parts=1, compression="gzip")
    back = READERS[reader](kind, tmp_path / "out", table.schema)
    assert back.cast(table.schema).to_pydict() == table.to_pydict()


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("reader", ["pyarrow", "duckdb", "polars"])
@settings(max_examples=8)
@given(values=st.lists(st.none() | TEXT, min_size=2, max_size=12))
def test_other_readers_get_any_text(tmp_path, reader, kind, values):
    table = pa.table({"n": range(len(values)), "text": pa.array(values, pa.string())})
    out = Path(tempfile.mkdtemp(dir=tmp_path), "out")
    write(table, kind, out)
    assert READERS[reader](kind, out, table.schema).to_pydict() == table.to_pydict()


@given(table=tables())
def test_pyarrow_reads_every_type_from_parquet(tmp_path, table):
    out = Path(tempfile.mkdtemp(dir=tmp_path), "out")
    write(table, "parquet", out)
    assert exact(pq.read_table(out)) == exact(table)
