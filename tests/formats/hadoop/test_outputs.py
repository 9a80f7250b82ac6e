"""What is written as ORC, Avro or framed text reads back, in every mode and at any split size."""

import datetime as dt
import random
import tempfile
from decimal import Decimal
from pathlib import Path

import fastavro
import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import orc

import etl
from etl.cli import main
from etl.formats.avro.writer import Avro
from etl.formats.binary import signed
from etl.formats.orc import layout
from etl.formats.orc.messages import Message
from etl.formats.orc.writer import Orc
from etl.values.schema import conform
from tests.formats.reading import read_all, source_of
from tests.formats.tables import SAMPLE, VALUES, dataset, exact, tables

FORMATS = {"orc": Orc, "avro": Avro}
each_format = pytest.mark.parametrize("kind", FORMATS)
LACKS = {
    "orc": [pa.decimal256(65, 30), pa.time64("us"), pa.duration("us")],
    "avro": [pa.duration("us"), pa.struct({"a": pa.int64(), "b c": pa.list_(pa.float64())})],
}


def write(kind, table, path, splits=1, **options):
    return getattr(dataset(table, splits), f"write_{kind}")(path, **options)


def read(kind, path, **options):
    return read_all(source_of(getattr(etl, f"read_{kind}")(path, **options)))


def without_the_last_second_of_1969(column):
    if not pa.types.is_timestamp(column.type):
        return column
    ticks = column.cast(pa.int64()).to_pylist()
    return pa.array([0 if n and -(10**9) < n < 0 else n for n in ticks], column.type)


@each_format
@given(data=st.data())
def test_a_file_reads_back_at_any_split_size(kind, data, tmp_path, checked_kernels):
    table = data.draw(tables([each for each in VALUES if each not in LACKS[kind]]))
    if kind == "orc":
        table = pa.table(
            list(map(without_the_last_second_of_1969, table.columns)), schema=table.schema
        )
    format = FORMATS[kind](data.draw(st.sampled_from([None, *FORMATS[kind].codecs])))
    path = Path(tempfile.mkdtemp(dir=tmp_path), "file")
    with path.open("wb") as sink, format.writer(sink, table.schema, joined=False) as put:
        for start in range(0, len(table), 2):
            put(table[start : start + 2])
    back = read(kind, path, split_size=data.draw(st.integers(20, 400)))
    assert exact(conform(back, table.schema)) == exact(table)


@each_format
def test_a_folder_keeps_the_types_that_its_files_lack(kind, tmp_path):
    types = [pa.uint8(), pa.uint64(), pa.int8(), pa.timestamp("s", "Asia/Tokyo"), pa.date64()]
    columns = [pa.array([0, None], each) for each in types]
    columns += [pa.array(["a", None]).dictionary_encode(), pa.nulls(2)]
    columns += [pa.array([1, None], pa.timestamp("ns")), pa.array([{}, None], pa.struct([]))]
    columns += [pa.array([[1], None], pa.large_list(pa.uint16()))]
    columns += [pa.array([{"a": [{"b": "x"}, None]}, None]), pa.array([b"a", None], pa.binary(1))]
    table = pa.table(columns, names=[f"c{number}" for number in range(len(columns))])
    write(kind, table, tmp_path / "out", 2, parts=1)
    back = read(kind, tmp_path / "out")
    assert (back.schema.types, back.to_pylist()) == (table.schema.types, table.to_pylist())


@pytest.mark.parametrize(
    ("kind", "type_"),
    [
        *((kind, each) for kind, types in LACKS.items() for each in types),
        ("avro", pa.map_(pa.int32(), pa.int32())),
        ("orc", pa.list_(pa.time32("s"))),
    ],
)
def test_a_type_that_the_format_lacks_is_refused_by_name(kind, type_, tmp_path):
    with pytest.raises(etl.UsageError, match='column "odd"'):
        write(kind, pa.table({"odd": pa.nulls(1, type_)}), tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("nest", [lambda at: at, lambda at: [{"inner": at}]])
def test_orc_refuses_the_fractions_that_java_would_read_a_second_late(nest, tmp_path):
    table = pa.table({"born": [nest(dt.datetime(1969, 12, 31, 23, 59, 59, 1000))]})
    with pytest.raises(etl.EtlError, match=r'"born".*last second of 1969'):
        write("orc", table, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("codec", [None, *FORMATS["orc"].codecs])
def test_orc_keeps_old_fractions_that_begin_in_a_later_stripe(codec, tmp_path, monkeypatch):
    monkeypatch.setattr("etl.formats.orc.writer._STRIPE_BYTES", 1)
    ticks = [None if n % 11 == 0 else (3000 - n) * 3_000_000_700 for n in range(6000)]
    at = pa.array(ticks, pa.timestamp("ns"))
    tags = pa.MapArray.from_arrays(range(6001), pa.repeat("k", 6000), at)
    noise = [random.Random(n).randbytes(100) for n in range(6000)]  # It fills the codec's blocks.
    table = pa.table({"at": at, "never": pa.nulls(6000, at.type), "tags": tags, "noise": noise})
    path, format = tmp_path / "file", FORMATS["orc"](codec)
    with path.open("wb") as sink, format.writer(sink, table.schema, joined=False) as put:
        for start in range(0, len(table), 1500):
            put(table[start : start + 1500])
    assert orc.ORCFile(path).nstripes >= 4
    assert orc.read_table(path) == table
    assert read("orc", path, schema=table.schema, split_size=99_000) == table


@pytest.mark.parametrize("micro", [1, 999, 1000, 999_999])
def test_the_bounds_of_an_orc_file_hold_its_old_fractions(micro, tmp_path):
    at = dt.datetime(1950, 1, 1, microsecond=micro, tzinfo=dt.UTC)
    write("orc", pa.table({"at": [at]}), tmp_path / "out", single_file=True)
    tail = Message.parse(orc.ORCFile(tmp_path / "out").reader.serialized_file_tail())
    column = tail.message(layout.FOOTER).messages(layout.STATISTICS)[1]
    bounds = column.message(layout.TIMESTAMP_STATISTICS)
    low, high = (signed(bounds.number(n)) / 1000 for n in (layout.MINIMUM_UTC, layout.MAXIMUM_UTC))
    assert at.timestamp() - 2.001 < low <= at.timestamp() < high + 0.001 < at.timestamp() + 2.001


def test_avro_refuses_the_nanoseconds_of_a_time(tmp_path):
    with pytest.raises(etl.EtlError, match='"at"'):
        write("avro", pa.table({"at": pa.array([1], pa.time64("ns"))}), tmp_path / "out")


@each_format
def test_every_mode(kind, any_dir):
    def rows(*rows):
        return pa.table(
            list(map(list, zip(*rows, strict=True))), ["id", "day", "n"][: len(rows[0])]
        )

    def put(table, **options):
        write(kind, table, out, 2, partition_by="day", **options)
        return sorted(tuple(row.values()) for row in read(kind, out).to_pylist())

    out = f"{any_dir}/out"
    put(rows((9, "z")))
    assert put(rows((1, "a"), (2, "b")), mode="overwrite") == [(1, "a"), (2, "b")]
    assert len(put(rows((3, "a"), (4, "b")), mode="append", compression="zstd")) == 4
    assert put(rows((5, "b")), mode="overwrite_partitions") == [(1, "a"), (3, "a"), (5, "b")]
    etl.compact(out)
    assert len(etl.verify(out).files) == 2
    merged = put(rows((3, "c", 7)), mode="merge", key="id", schema_change="evolve")
    assert merged == [(1, "a", None), (3, "c", 7), (5, "b", None)]
    assert etl.verify(out).rows == 3
    assert getattr(etl, f"read_{kind}")(out).filter("day = 'b'").count() == 1


@each_format
def test_a_run_that_failed_is_resumed(kind, tmp_path):
    def fails_at_first(table):
        if 6 in table["id"].to_pylist() and not (tmp_path / "mended").exists():
            raise RuntimeError("not yet")
        return table

    write(kind, SAMPLE, tmp_path / "in", 3)
    rows = getattr(etl, f"read_{kind}")(tmp_path / "in").map_batches(fails_at_first)
    with pytest.raises(RuntimeError):
        getattr(rows, f"write_{kind}")(tmp_path / "out", resume=True)
    (tmp_path / "mended").touch()
    getattr(rows, f"write_{kind}")(tmp_path / "out", resume=True)
    assert exact(read(kind, tmp_path / "out")) == exact(SAMPLE)


@each_format
def test_only_new_files_are_loaded_with_their_paths(kind, any_dir):
    new = getattr(etl, f"read_{kind}")(f"{any_dir}/*.{kind}", incremental=True, with_path=True)
    for name, table in {"a": SAMPLE[:2], "b": SAMPLE[2:]}.items():
        write(kind, table, f"{any_dir}/{name}.{kind}", 2, single_file=True)
        assert getattr(new, f"write_{kind}")(f"{any_dir}/out", mode="append").rows == len(table)
    loaded = read(kind, f"{any_dir}/out")
    assert exact(loaded.drop_columns("path")) == exact(SAMPLE)
    assert [Path(each).stem for each in loaded["path"].to_pylist()] == list("aabbbb")


@each_format
def test_another_tools_folder_is_added_to_if_the_columns_match(kind, tmp_path):
    (out := tmp_path / "out").mkdir()
    if kind == "orc":
        orc.write_table(pa.table({"id": [1]}), out / "part-m-00000.orc")
    else:
        schema = {"type": "record", "name": "t", "fields": [{"name": "id", "type": "long"}]}
        with (out / "part-m-00000.avro").open("wb") as file:
            fastavro.writer(file, schema, [{"id": 1}])
    with pytest.raises(etl.EtlError, match="id"):
        write(kind, pa.table({"id": [dt.date(2024, 1, 1)]}), out, mode="append")
    write(kind, pa.table({"id": [2]}), out, mode="append")
    assert read(kind, out)["id"].to_pylist() == [1, 2]


@each_format
def test_batches_stay_small_however_well_the_file_compresses(kind, tmp_path):
    table = pa.table({"text": pa.repeat("x" * 10_000, 4000), "n": [Decimal(1)] * 4000})
    write(kind, table, tmp_path / "out", compression="zstd")
    batches = read(kind, tmp_path / "out").to_batches()
    assert max(each.nbytes for each in batches) < 6 << 20


@pytest.mark.parametrize("name", ["a.orc", "a.avro", "a.csv.snappy", "a.jsonl.lz4"])
def test_the_command_line_goes_by_the_ending_and_names_a_cut_file(name, tmp_path, monkeypatch):
    def run(*words):
        return CliRunner().invoke(main, words)

    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text(text := "id,word\n1,a\n2,\n")
    assert not run("convert", "in.csv", name).exit_code
    assert not run("convert", name, "back.csv").exit_code
    assert Path("back.csv").read_text() == text
    assert name in run("plan", name).output
    Path(name).write_bytes(Path(name).read_bytes()[:-3])
    result = run("convert", name, "out")
    assert (result.exit_code, Path("out").exists()) == (1, False)
    assert name in result.stderr
    assert "cut off or damaged" in result.stderr
    assert "--to" in run("convert", "in.csv", "out.seq").stderr


@pytest.mark.parametrize("codec", ["snappy", "lz4"])
@pytest.mark.parametrize("rows", [0, 100_000])
def test_framed_parts_join_into_one_file(codec, rows, tmp_path):
    table = pa.table({"n": np.arange(rows)})
    write("csv", table, tmp_path / f"out.{codec}", 3, single_file=True)
    assert read("csv", tmp_path / f"out.{codec}", schema=table.schema) == table


def test_a_file_of_the_lz4_command_is_read_and_snappys_own_framing_is_named(tmp_path):
    (tmp_path / "a.lz4").write_bytes(pa.compress(b"a\nb\n", "lz4"))
    assert read("text", tmp_path / "a.lz4")["line"].to_pylist() == ["a", "b"]
    (tmp_path / "a.snappy").write_bytes(b"\xff\x06\0\0sNaPpY")
    with pytest.raises(etl.EtlError, match="own framing"):
        read("text", tmp_path / "a.snappy")


@each_format
@given(data=st.data())
def test_damage_gives_rows_or_an_error_that_names_the_file(kind, data, tmp_path, checked_kernels):
    if not (whole := tmp_path / "whole").exists():
        table = SAMPLE.append_column("items", [[[{"a": 1}], None, [], [None], [{"a": None}], []]])
        write(kind, table, whole, single_file=True, compression=None)
    content = bytearray(whole.read_bytes())
    content[-data.draw(st.integers(1, len(content)))] ^= data.draw(st.integers(1, 255))
    (tmp_path / "altered").write_bytes(content)
    try:
        read(kind, tmp_path / "altered")  # It validates each table.
        outcome = "altered, but valid"
    except etl.EtlError as error:
        outcome = str(error).replace(str(tmp_path), "")
    assert "altered" in outcome
