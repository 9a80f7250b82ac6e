"""ORC from Arrow and from pyorc, which can write what Arrow cannot."""

import datetime as dt
import zoneinfo

import numpy as np
import pyarrow as pa
import pyorc
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import orc

import etl
from etl.formats.orc.file import OrcFile
from tests.formats.reading import read_all, source_of

pytestmark = pytest.mark.usefixtures("checked_kernels")


def read(path, **options):
    return read_all(source_of(etl.read_orc(path, **options)))


def put(path, schema, rows, **options):
    with open(path, "wb") as file, pyorc.Writer(file, schema, **options) as writer:
        writer.writerows(rows)
    return path


@pytest.fixture(scope="module")
def striped(tmp_path_factory):
    numbers = np.random.default_rng(0).integers(0, 2**40, (2, 5000))
    table = pa.table({"a.b": numbers[0], "at": pa.array(numbers[1], pa.timestamp("us"))})
    path = tmp_path_factory.mktemp("orc") / "striped"
    orc.write_table(table, path, stripe_size=1, batch_size=500)
    return path, table


@given(size=st.integers(100, 70_000))
def test_the_splits_together_are_the_whole_and_each_has_a_stripe(striped, size):
    path, table = striped
    assert read(path, split_size=size) == table
    source = source_of(etl.read_orc(path, split_size=size))
    assert all(sum(map(len, source.read(split))) for split in source.plan())


def test_each_stripe_can_be_a_split_and_other_columns_are_not_read(striped, tmp_path):
    path, _ = striped
    assert len(etl.read_orc(path, split_size=100).plan()) == orc.ORCFile(path).nstripes > 3
    assert etl.read_orc(path).count() == 5000
    result = etl.read_orc(path).select("a.b").write_parquet(tmp_path / "out")
    assert 0 < result.counters["BYTES_READ"] < 0.7 * path.stat().st_size


@given(
    seed=st.integers(0, 999),
    version=st.sampled_from(["0.11", "0.12"]),
    strategy=st.sampled_from(["speed", "compression"]),
)
def test_nanoseconds_in_every_kind_of_run(seed, version, strategy, tmp_path):
    random = np.random.default_rng(seed)
    few = random.integers(0, 2 ** random.integers(1, 30), 600)
    outliers = np.where(random.random(600) < 0.02, 999_999_999, few % 90 + random.integers(999))
    runs = [np.full(random.integers(700), 7), np.arange(300) * 10 + 1, few, outliers]
    runs += [np.sort(few) | 1, np.sort(few)[::-1] | 1, np.repeat(few[:20], 4)]
    nanoseconds = np.concatenate([runs[each] for each in random.permutation(len(runs))])
    nulls = random.random(len(nanoseconds)) < random.choice([0, 0.1])
    table = pa.table({"at": pa.array(nanoseconds, pa.timestamp("ns"), mask=nulls)})
    orc.write_table(table, tmp_path / "a", file_version=version, compression_strategy=strategy)
    assert read(tmp_path / "a", schema=table.schema) == table


def test_nanoseconds_are_never_dropped(tmp_path):
    orc.write_table(pa.table({"at": pa.array([1], pa.timestamp("ns"))}), tmp_path / "a")
    with pytest.raises(etl.EtlError, match=r'"at" has nanoseconds.*timestamp\("ns"\)'):
        read(tmp_path / "a")


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Sydney", "Asia/Kolkata"])
def test_a_timestamp_is_what_the_writers_clock_showed(zone, tmp_path):
    clocks = [
        dt.datetime(year, month, 5, 1, 2, 3) for year in (1800, 2024, 9999) for month in (1, 7)
    ]
    rows = [(each.replace(tzinfo=zoneinfo.ZoneInfo(zone)),) * 2 for each in clocks]
    schema = "struct<local:timestamp,instant:timestamp with local time zone>"
    back = read(put(tmp_path / "a", schema, rows, timezone=zoneinfo.ZoneInfo(zone)))
    assert back["local"].to_pylist() == clocks
    assert back["instant"].to_pylist() == [row[1].astimezone(dt.UTC) for row in rows]


def test_a_union_is_a_struct(tmp_path):
    path = put(tmp_path / "a", "struct<u:uniontype<int,string>>", [(1,), ("a",), (None,)])
    members = [{"member0": 1, "member1": None}, {"member0": None, "member1": "a"}, None]
    assert read(path)["u"].to_pylist() == members


def test_hives_unnamed_columns_take_the_names_of_a_schema(tmp_path):
    orc.write_table(pa.table({"_col0": [1], "_col1": ["a"]}), tmp_path / "000000_0")
    assert read(tmp_path).column_names == ["_col0", "_col1"]
    orc.write_table(pa.table({"id": [2], "word": ["b"]}), tmp_path / "000001_0")
    with pytest.raises(etl.EtlError, match=r"_col0.*schema="):
        read(tmp_path)
    schema = pa.schema({"id": pa.int64(), "word": pa.string()})
    assert read(tmp_path, schema=schema).to_pydict() == {"id": [1, 2], "word": ["a", "b"]}


def test_a_transactional_tables_file_is_refused(tmp_path):
    names = ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"]
    orc.write_table(pa.table([[0]] * 6, names), tmp_path / "bucket_00000")
    with pytest.raises(etl.EtlError, match=r"bucket_00000.*transactional"):
        read(tmp_path)


def test_a_fault_of_the_storage_is_not_taken_for_damage(striped):
    class Dropped:
        def seek(self, at):
            return at

        def read(self, size):
            raise etl.TransientError("The connection dropped.")

    with pytest.raises(etl.TransientError):
        OrcFile(Dropped(), 1000)


def test_the_ends_of_the_range_of_nanoseconds(tmp_path):
    table = pa.table({"at": pa.array([2**63 - 1, -(2**63) + 1], pa.timestamp("ns"))})
    orc.write_table(table, tmp_path / "a")
    assert read(tmp_path / "a", schema=table.schema) == table
    zone = zoneinfo.ZoneInfo("Asia/Tokyo")
    rows = [(dt.datetime(2262, 4, 12, 1, tzinfo=zone),)]
    with pytest.raises(etl.EtlError, match="outside the range"):
        read(put(tmp_path / "b", "struct<at:timestamp>", rows, timezone=zone), schema=table.schema)
