"""Spark and Hadoop write what is read, and read what is written. One JVM does it all."""

import datetime as dt
import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import etl
from tests.formats.reading import put, read_all, source_of
from tests.formats.tables import SAMPLE, dataset, exact
from tests.services import java, spark_avro

pytestmark = pytest.mark.usefixtures("checked_kernels")

CLOCKS = [
    "0001-01-01 00:00:00",
    "1500-03-01 12:00:00.5",
    "1753-01-01 00:00:00",
    "1899-12-30 00:00:00",
    "1950-07-01 01:02:03.456789",
    "1969-12-31 23:59:58.000001",
    "1969-12-31 23:59:58.5",
    "1969-12-31 23:59:59.000999",
    "2024-07-01 12:00:00.000001",
    "2100-07-01 12:00:00",
    "9999-12-31 23:59:59.999999",
]
MOMENTS = list(map(dt.datetime.fromisoformat, CLOCKS))
TIMES = (
    "SELECT timestamp(c) AS at, cast(c AS timestamp_ntz) AS local, date(c) AS day, "
    "array(named_struct('at', timestamp(c)), NULL) AS inside "
    f"FROM explode(array{tuple(CLOCKS)}) t(c)"
)
ZONES = ["UTC", "America/Los_Angeles", "Asia/Shanghai", "Australia/Sydney", "GMT+08:00"]
TABLE = SAMPLE.append_column("items", [[[{"a": 1}], None, [], [None], [{"a": None}], []]])
TABLE = TABLE.append_column("raw", [[b"\0\xff", None, b"", b"a", b"ab", b"abc"]])
TABLE = TABLE.append_column(
    "tags",
    pa.array([{"a": 1.5}, None, {}, {"b": None}, {}, {}], pa.map_(pa.string(), pa.float32())),
)
OLD = pa.table({"at": MOMENTS, "day": [each.date() for each in MOMENTS]})
# More than a group of the row index, by which Spark would skip rows for a filter.
BIRTHS = pa.table({"at": pa.array(range(-2 * 10**6, -(10**11), -4_000_300), pa.timestamp("us"))})
LINES = [f"line {number} é" for number in range(40_000)] + ["long " * 100_000]
ALL_LINES = (
    "SELECT if(id < 40000, concat('line ', id, ' é'), repeat('long ', 100000)) FROM range(40001)"
)
THEIR_CODECS = {
    "orc": ["none", "snappy", "zlib", "zstd", "lz4"],
    "avro": ["uncompressed", "snappy", "deflate", "zstandard", "bzip2", "xz"],
}
OUR_CODECS = {
    "orc": [None, "snappy", "zlib", "zstd", "lz4"],
    "avro": [None, "snappy", "deflate", "zstd", "bz2", "xz"],
}
THEIRS, OURS = (
    [(kind, codec) for kind in codecs for codec in codecs[kind]]
    for codecs in (THEIR_CODECS, OUR_CODECS)
)
PAIRS = [(number - 9, "é" * number * (number % 9)) for number in range(24)]
LAYOUTS = [("NONE", "default")] + [
    (kind, codec)
    for kind in ("RECORD", "BLOCK")
    for codec in ("default", "gzip", "bzip2", "snappy", "lz4")
]
LARGE = [(1, "a"), (2, "large " * 100_000), (3, "")]
WRITABLES = {
    "BooleanWritable": [True, False],
    "ByteWritable": [-128, 127],
    "ShortWritable": [-300, 300],
    "IntWritable": [-(2**31), 7],
    "LongWritable": [-(2**63), 2**53 + 1],
    "VIntWritable": [-113, -112, 127, 128, -(2**31)],
    "VLongWritable": [-(2**63), 2**63 - 1, 0],
    "FloatWritable": [1.5, -0.25],
    "DoubleWritable": [0.1, 1e300],
    "BytesWritable": ["", "00ff"],
    "MD5Hash": ["ab" * 16],
}


@pytest.fixture(scope="module")
def home(require, tmp_path_factory):
    installed = importlib.util.find_spec("pyspark") and java.installed()
    require(installed, "Spark as the oracle", f"`pip install pyspark`, and {java.PACKAGES}")
    home = tmp_path_factory.mktemp("spark")
    pq.write_table(TABLE, home / "table.parquet")
    for kind, codec in OURS:
        write = getattr(dataset(TABLE, 2), f"write_{kind}")
        write(home / "ours" / f"{codec}.{kind}", compression=codec, parts=1)
    for kind in OUR_CODECS:
        getattr(dataset(OLD), f"write_{kind}")(home / "ours" / f"old.{kind}")
    dataset(BIRTHS).write_orc(home / "ours" / "births.orc")
    tables = [
        (f"{codec}.{kind}", f"FROM parquet.`{home}/table.parquet`", codec, "UTC", "CORRECTED")
        for kind, codec in THEIRS
    ]
    tables += [(f"{n}.orc", TIMES, "zlib", zone, "CORRECTED") for n, zone in enumerate(ZONES)]
    tables += [(f"{each}.avro", TIMES, "snappy", "UTC", each) for each in ("LEGACY", "CORRECTED")]
    tables += [("zoned.avro", TIMES, "snappy", ZONES[1], "LEGACY")]
    oldest = f"SELECT * FROM orc.`{home}/ours/births.orc` WHERE at <= '{BIRTHS['at'][-2]}'"
    tables += [("oldest.orc", oldest, "none", "UTC", "CORRECTED")]
    text = ("LongWritable", "Text")
    files = [(f"{kind}-{codec}", text, PAIRS, kind, codec) for kind, codec in LAYOUTS]
    for codec in ("snappy", "lz4"):
        lines = dataset(pa.table({"line": LINES}), 3)
        lines.write_text(home / "ours" / f"{codec}.text", compression=codec, parts=1)
        tables += [(f"{codec}.text", ALL_LINES, codec, "UTC", "CORRECTED")]
        files += [(f"large-{codec}", text, LARGE, "RECORD", codec)]
    files += [
        (name, ("NullWritable", name), [(None, each) for each in values], "NONE", "default")
        for name, values in WRITABLES.items()
    ]
    files += [("custom", ("IntWritable", "UTF8"), [(1, "ab")], "RECORD", "snappy")]
    files += [("empty", text, [], "BLOCK", "default")]
    (home / "wishes.json").write_text(json.dumps({"tables": tables, "sequence_files": files}))
    job = [sys.executable, Path(__file__).with_name("spark_job.py"), home, spark_avro.jar()]
    spark = subprocess.run(job, capture_output=True, text=True, cwd=home)
    assert not spark.returncode, spark.stderr[-5000:]
    return home


def read(kind, path, **options):
    return read_all(source_of(getattr(etl, f"read_{kind}")(path, **options)))


@pytest.mark.parametrize(("kind", "codec"), THEIRS)
def test_sparks_files_are_read(home, kind, codec):
    back = read(kind, home / "theirs" / f"{codec}.{kind}", split_size=200)
    assert exact(back.cast(TABLE.schema)) == exact(TABLE)


@pytest.mark.parametrize(("kind", "codec"), OURS)
def test_spark_reads_the_same_values(home, kind, codec):
    back = pq.read_table(home / "back" / f"{codec}.{kind}")
    assert exact(back.cast(TABLE.schema)) == exact(TABLE)


@pytest.mark.parametrize("kind", OUR_CODECS)
def test_spark_reads_old_dates_as_they_were_spelled(home, kind):
    assert (
        pq.read_table(home / "back" / f"old.{kind}").cast(OLD.schema).to_pylist() == OLD.to_pylist()
    )


def test_spark_reads_and_filters_fractions_before_1970(home):
    assert pq.read_table(home / "back" / "births.orc").cast(BIRTHS.schema) == BIRTHS
    assert read("orc", home / "theirs" / "oldest.orc") == BIRTHS[-2:]


@pytest.mark.parametrize(
    "name", [*(f"{n}.orc" for n in range(len(ZONES))), "LEGACY.avro", "CORRECTED.avro"]
)
def test_sparks_times_keep_their_spelling_in_any_calendar_and_zone(home, name):
    kind = name.partition(".")[2]
    moments = [each.replace(tzinfo=dt.UTC if kind == "avro" else None) for each in MOMENTS]
    assert read(kind, home / "theirs" / name).to_pydict() == {
        "at": moments,
        "local": MOMENTS,
        "day": [each.date() for each in MOMENTS],
        "inside": [[{"at": each}, None] for each in moments],
    }


def test_old_instants_that_depend_on_javas_zones_are_refused(home):
    with pytest.raises(etl.EtlError, match=r'"at" has timestamps before 1900.*Los_Angeles'):
        read("avro", home / "theirs" / "zoned.avro")


@pytest.mark.parametrize("codec", ["snappy", "lz4"])
def test_framed_text_goes_both_ways(home, codec):
    assert read("text", home / "theirs" / f"{codec}.text")["line"].to_pylist() == LINES
    assert pq.read_table(home / "back" / f"{codec}.text")["value"].to_pylist() == LINES


@given(layout=st.sampled_from(LAYOUTS), size=st.integers(1, 900))
def test_the_splits_of_a_sequence_file_together_are_the_whole(home, layout, size):
    back = read("sequencefile", home / "theirs" / "-".join(layout), split_size=size + 9)
    assert [tuple(row.values()) for row in back.to_pylist()] == PAIRS


@pytest.mark.parametrize("layout", LAYOUTS, ids="-".join)
def test_a_sequence_file_is_counted_and_a_cut_one_is_named(home, layout, tmp_path):
    path = home / "theirs" / "-".join(layout)
    assert etl.read_sequencefile(path).count() == len(PAIRS)
    assert read("sequencefile", path, split_size=3).num_rows == len(PAIRS)
    (tmp_path / "cut.seq").write_bytes(path.read_bytes()[:-2])
    with pytest.raises(etl.EtlError, match=r"cut\.seq.*cut off"):
        etl.read_sequencefile(tmp_path / "cut.seq", split_size=500).write_csv(tmp_path / "out")
    assert not (tmp_path / "out").exists()


@given(layout=st.sampled_from(LAYOUTS), place=st.integers(0, 9999), flip=st.integers(1, 255))
def test_damage_gives_rows_or_an_error_that_names_the_file(home, tmp_path, layout, place, flip):
    content = bytearray((home / "theirs" / "-".join(layout)).read_bytes())
    content[-1 - place % len(content)] ^= flip
    (tmp_path / "altered").write_bytes(content)
    try:
        outcome = read("sequencefile", tmp_path / "altered").num_rows
    except etl.EtlError as error:
        outcome = str(tmp_path / "altered") in str(error) and len(PAIRS)
    assert outcome == len(PAIRS)


@pytest.mark.parametrize("codec", ["snappy", "lz4"])
def test_a_value_of_several_chunks(home, codec):
    back = read("sequencefile", home / "theirs" / f"large-{codec}")
    assert [tuple(row.values()) for row in back.to_pylist()] == LARGE


@pytest.mark.parametrize("name", WRITABLES)
def test_standard_writables(home, name):
    values = [bytes.fromhex(each) if isinstance(each, str) else each for each in WRITABLES[name]]
    assert read("sequencefile", home / "theirs" / name).to_pydict() == {"value": values}


def test_another_writable_is_named_and_can_be_had_as_bytes(home):
    path = home / "theirs" / "custom"
    with pytest.raises(
        etl.EtlError, match=r"custom: each value is a org\.apache\.hadoop\.io\.UTF8"
    ):
        read("sequencefile", path)
    assert read("sequencefile", path, columns=["key"]).to_pylist() == [{"key": 1}]
    back = read("sequencefile", path, schema={"value": pa.binary()})
    assert back.to_pylist() == [{"key": 1, "value": b"\0\2ab"}]


def test_new_sequence_files_are_loaded_once(home, any_dir):
    put(f"{any_dir}/in/a", (home / "theirs" / "BLOCK-snappy").read_bytes())
    put(f"{any_dir}/in/b", (home / "theirs" / "empty").read_bytes())
    new = etl.read_sequencefile(f"{any_dir}/in", incremental=True, with_path=True)
    assert [new.write_orc(f"{any_dir}/out", mode="append").rows for _ in "12"] == [len(PAIRS), 0]
