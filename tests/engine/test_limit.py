"""`limit` gives the first rows, reads little else, and still confirms what those rest on."""

from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

import etl
from etl.errors import EtlError, UsageError
from etl.formats.csv import reader, spans
from etl.sources.sql import planning
from tests.databases.conftest import postgres  # noqa: F401
from tests.support import Numbers, Tables


def numbers(dataset):
    return dataset.to_arrow()["n"].to_pylist()


@given(
    st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=3), min_size=1), st.integers(0, 30)
)
def test_a_limit_is_the_start_of_the_whole(sizes, n):
    count = iter(range(1000))
    splits = [
        [pa.table({"n": pa.array([next(count) for _ in range(k)], pa.int64())}) for k in split]
        for split in sizes
    ]
    dataset = etl.read(Tables(splits))
    expected = numbers(dataset)[:n]
    assert numbers(dataset.limit(n)) == dataset.head(n)["n"].to_pylist() == expected
    assert dataset.limit(n).count() == len(expected)
    assert dataset.limit(n).limit(3).head(9)["n"].to_pylist() == expected[:3]
    assert dataset.limit(n).to_delayed()[0].compute()["n"].to_pylist() == expected


@pytest.mark.parametrize(("n", "splits"), [(0, 1), (10, 1), (11, 2), (35, 4), (95, 10)])
def test_only_the_splits_that_it_takes_are_read(tmp_path, n, splits):
    source = Numbers(splits=30, control=tmp_path)
    result = etl.read(source).limit(n).write_parquet(tmp_path / "out")
    assert sorted(source.take_reads()) == list(range(splits))
    assert result.rows == result.counters["MAP_OUTPUT_RECORDS"] == n
    assert n <= result.counters["MAP_INPUT_RECORDS"] <= 10 * splits
    assert numbers(etl.read_parquet(tmp_path / "out")) == list(range(n))
    assert len(etl.read(source).limit(n).to_dask().compute()) == n
    assert source.take_reads() == list(range(splits))


def test_a_later_filter_does_not_reach_the_source(tmp_path):
    etl.read(Numbers()).write_parquet(tmp_path / "out")
    first = etl.read_parquet(tmp_path / "out").limit(12)
    assert numbers(first.filter(pc.field("n") >= 10)) == [10, 11]


def test_a_function_may_widen_its_type_in_a_later_split():
    def convert(row):
        yield {"n": None if row["n"] < 10 else row["n"] / 2 if row["n"] >= 20 else row["n"]}

    first = etl.read(Numbers(splits=9)).flat_map(convert).limit(22)
    assert numbers(first) == [None] * 10 + list(range(10, 20)) + [10, 10.5]


def test_on_a_cluster_and_after_a_shuffle(client, hdfs_dir):
    assert etl.read(Numbers(splits=9)).limit(45).write_parquet(f"{hdfs_dir}/out").rows == 45
    assert numbers(etl.read_parquet(f"{hdfs_dir}/out")) == list(range(45))
    groups = etl.read(Numbers()).groupby("n", partitions=3).agg()
    assert numbers(groups.limit(15)) == numbers(groups)[:15]
    assert groups.limit(15).to_dask().compute()["n"].tolist() == numbers(groups)[:15]


@dataclass(frozen=True)
class Unsound(Numbers):
    def check(self, splits, findings):
        raise EtlError("The splits do not add up.")


def test_a_source_checks_itself_only_if_it_was_read_whole():
    assert etl.read(Unsound()).limit(15).count() == 15
    with pytest.raises(EtlError, match="do not add up"):
        etl.read(Unsound()).limit(31).count()


def test_a_csv_split_that_is_cut_short_must_still_begin_at_a_record(tmp_path, monkeypatch):
    monkeypatch.setattr(spans, "LOOK_BACK", 16)
    inner = "".join(f"{i},fake\n" for i in range(100, 140))
    path = tmp_path / "quoted.csv"
    path.write_text(f'n,text\n0,a\n1,"\n{inner}9,"\n' + "".join(f"{i},b\n" for i in range(2, 60)))
    dataset = etl.read_csv(path, split_size=200, schema={"n": "int64"}, header=True)
    assert numbers(dataset.limit(3)) == [0, 1, 2]


def test_values_in_doubt_are_read_as_the_whole_file_says(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "SAMPLE_BYTES", 64)
    path = tmp_path / "days.csv"
    path.write_text("n,day\n" + "1,01/02/2024\n" * 40_000 + "2,31/01/2024\n")
    dataset = etl.read_csv(path, split_size=100_000)
    first = dataset.limit(2).to_arrow()
    assert first.schema.field("day").type == pa.date32()
    assert first == dataset.to_arrow()[:2]


def test_pages_that_overlap_are_noticed(postgres, monkeypatch):  # noqa: F811
    table = postgres.table("n INTEGER PRIMARY KEY", [(n,) for n in range(80)])
    dataset = postgres.read(table, splits=4)
    assert numbers(dataset.limit(30)) == list(range(30))
    ranges = planning._ranges

    def overlapping(*arguments):
        first, second, *others = ranges(*arguments)
        return [first, replace(second, condition="n < 40"), *others]

    monkeypatch.setattr(planning, "_ranges", overlapping)
    with pytest.raises(EtlError, match="holds 80 rows"):
        dataset.limit(30).count()


@pytest.mark.parametrize("mode", ["error", "overwrite", "append"])
def test_no_write_records_a_position_past_unread_rows(tmp_path, mode):
    etl.read(Numbers()).write_parquet(tmp_path / "in")
    new = etl.read_parquet(tmp_path / "in", incremental=True).limit(3)
    assert numbers(new) == [0, 1, 2]
    with pytest.raises(UsageError, match="leave out incremental="):
        new.write_parquet(tmp_path / "out", mode=mode)
    assert etl.read_parquet(tmp_path / "in").limit(3).write_parquet(tmp_path / "out").rows == 3


@pytest.mark.parametrize("n", [-1, 1.5, "3", None, True])
def test_a_count_must_be_a_whole_number(n):
    with pytest.raises(UsageError, match="limit takes a number of rows"):
        etl.read(Numbers()).limit(n)
