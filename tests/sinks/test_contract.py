"""What holds for every sink. To hold a new one to it, add it to the fixture `out`."""

import sqlite3
import uuid
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

import pyarrow.compute as pc
import pytest

import etl
from tests.databases.backends import MARIADB, POSTGRES, SQLITE, open_database
from tests.sinks.destinations import CommitError, Folder, Own, SqliteSink, Table
from tests.sinks.hive.destination import HiveTable
from tests.sinks.iceberg.destination import Iceberg
from tests.sinks.s3.bucket import Bucket
from tests.support import Numbers

_DATABASES = {each.name: each for each in (POSTGRES, MARIADB, SQLITE)}


@pytest.fixture
def closing_stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(
    params=["parquet", "csv on HDFS", "S3", "Hive", "Iceberg", "a user's own", *_DATABASES]
)
def out(request, tmp_path_factory):
    fixture = request.getfixturevalue
    if request.param == "S3":
        return Bucket(f"{fixture('s3_url')}/{uuid.uuid4().hex}/out")
    if request.param == "Hive":
        return HiveTable(fixture("metastore"), f"{fixture('hive_database')}.t")
    if request.param == "Iceberg":
        return Iceberg.local(tmp_path_factory.mktemp("sink"))
    if request.param in _DATABASES:
        opened = open_database(_DATABASES[request.param], request)
        return Table(fixture("closing_stack").enter_context(opened))
    if request.param == "a user's own":
        return Own(SqliteSink(tmp_path_factory.mktemp("sink")))
    if request.param == "csv on HDFS":
        return Folder(f"{fixture('hdfs_dir')}/out", "csv")
    return Folder(str(tmp_path_factory.mktemp("sink") / "out"), request.param)


@pytest.fixture(autouse=True, params=["threads", "cluster"])
def anywhere(request):
    if request.param == "cluster":
        request.getfixturevalue("client")


@dataclass(frozen=True)
class Queue(Numbers):
    """It notes what the sink shows when it hears of a commit, and may find fault with its reads."""

    out: object = None
    adds_up: bool = True
    heard: list = field(default_factory=list)

    def check(self, splits, findings):
        if not self.adds_up:
            raise etl.EtlError("The reads do not add up.")

    def committed(self):
        self.heard.append(self.out.numbers())


class Shop:
    """Tables of one growing column."""

    def __init__(self, folder):
        self.path = folder / "shop.db"

    def insert(self, table, numbers):
        with closing(sqlite3.connect(self.path)) as database, database:
            database.execute(f"CREATE TABLE IF NOT EXISTS {table} (n INTEGER PRIMARY KEY)")
            database.executemany(f"INSERT INTO {table} VALUES (?)", zip(numbers))

    def read(self, table):
        return etl.read_sql(f"sqlite:///{self.path}", table, incremental="n", rows_per_split=4)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def test_every_row_arrives_once_in_source_order_and_is_counted(out):
    def count_odd(table):
        etl.counter("odd", sum(n % 2 for n in table["n"].to_pylist()))
        return table

    result = out.add(etl.read(Numbers(5)).map_batches(count_odd))
    assert out.numbers() == list(range(50))
    assert (result.rows, result.counters["MAP_INPUT_RECORDS"]) == (50, 50)
    assert (result.counters["odd"], len(result.tasks)) == (25, 5)


def test_reducers_write_too_and_so_does_a_job_without_rows(out):
    rows = etl.read(Numbers(2))
    assert out.add(rows.filter(pc.field("n") < 0)).rows == 0
    result = out.add(etl.concat([rows, rows]).groupby("n", partitions=3).agg())
    assert (sorted(out.numbers()), result.rows) == (list(range(20)), 20)


def test_a_task_that_ran_twice_counts_once(out, tmp_path):
    (tmp_path / "flaky-1").touch()
    result = out.add(etl.read(source := Numbers(3, control=tmp_path)))
    assert sorted(source.take_reads()) == [0, 1, 1, 2]
    assert out.numbers() == list(range(30))
    counted = [result.counters[name] for name in ("MAP_INPUT_RECORDS", "TASK_RETRIES")]
    assert (result.rows, counted) == (30, [30, 1])


def test_a_job_that_ran_on_a_wrong_guess_counts_once(out, tmp_path):
    numbers = [*range(60_000), 0.5]
    (tmp_path / "in.csv").write_text("".join(f"{n}\n" for n in ["n", *numbers]))
    dataset = etl.read_csv(tmp_path / "in.csv", split_size=100_000)
    assert "int64" in repr(dataset)
    assert out.add(dataset).rows == 60_001
    assert out.numbers() == (sorted(numbers) if isinstance(out, Table) else numbers)


@pytest.mark.parametrize("failing", ["task", "check", "commit"])
def test_a_failed_job_changes_nothing_and_its_source_hears_nothing(out, tmp_path, failing):
    out.add(etl.read(Numbers(1)))
    source = Queue(3, first=10, control=tmp_path, out=out, adds_up=failing != "check")
    if failing == "task":
        (tmp_path / "fail-2").touch()
    expected = {"task": RuntimeError, "check": etl.EtlError, "commit": CommitError}[failing]
    with pytest.MonkeyPatch.context() as patch:
        if failing == "commit":
            out.break_commit(patch)
        with pytest.raises(expected):
            out.add(etl.read(source))
    assert (out.numbers(), source.heard) == (list(range(10)), [])

    out.add(etl.read(source := Queue(3, first=10, out=out)))
    assert source.heard == [list(range(40))]


def test_state_commits_with_the_rows_or_not_at_all(out, shop):
    shop.insert("t", range(0, 20, 2))
    assert out.add(shop.read("t")).last_value == 18
    shop.insert("t", [7, 20, 21])  # One is late.
    with pytest.MonkeyPatch.context() as patch:
        out.break_commit(patch)
        with pytest.raises(CommitError):
            out.add(shop.read("t"))
    assert out.numbers() == list(range(0, 20, 2))
    assert [out.add(shop.read("t")).rows for _ in range(2)] == [3, 0]
    assert sorted(out.numbers()) == sorted([*range(0, 20, 2), 7, 20, 21])


def test_state_follows_a_source_wherever_it_stands_and_outlives_other_writes(out, shop):
    shop.insert("a", range(5))
    shop.insert("b", range(100, 103))
    out.add(etl.concat([shop.read("a"), shop.read("b")]))
    out.add(etl.read(Numbers(1, first=50)))
    shop.insert("a", [5])
    shop.insert("b", [103])
    assert out.add(etl.concat([shop.read("b"), shop.read("a")])).rows == 2
    assert out.add(shop.read("a")).rows == 0
    assert sorted(out.numbers()) == [*range(6), *range(50, 60), *range(100, 104)]


def test_rows_of_unknown_origin_are_not_imported_again(out, shop):
    shop.insert("t", range(10))
    out.add(etl.read(Numbers(1)))
    with pytest.raises(etl.EtlError, match="last_value"):
        out.add(shop.read("t"))
    assert out.numbers() == list(range(10))
