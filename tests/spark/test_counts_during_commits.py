"""While we write a table, Spark counts its old rows or its new ones, or fails."""

import itertools
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import pyarrow as pa
import pytest

from etl.storage.local import LocalStore
from tests.services.relay import Relay
from tests.services.spark import Spark, SparkError
from tests.support import from_table

ERROR = "error"
MODES = [{"mode": "overwrite"}, {"mode": "merge", "key": "id", "deletes": "remove"}]
FILE_STEPS = ("rename", "replace", "delete", "delete_if_empty")
METASTORE_STEP = re.compile(rb"(create|add|alter|drop)_(table|partition)")
LOOKUP = re.compile(rb"get_(table|partition)")
# A job's staging and its notes to itself. No table's location is ever among them.
NOTES = re.compile(r"/_etl/(runs|turn|jobs|state|retired|commit)|\.etl-staging")


def rows_of(version):
    """From one version to the next, a partition stays, grows, changes, goes, and comes."""
    rows = [("stays", 0, 0), ("changes", 1, version), (f"only-{version}", 1000 + version, 0)]
    rows += [("grows", 2 + n, 0) for n in range(version + 1)]
    # The sum of v is like a checksum, so no mix of two versions passes for one.
    return [{"id": id, "v": hash((id, edit)) % 2**40, "p": p} for p, id, edit in rows]


@dataclass
class Table:
    """A table: how we write it, and how a session of Spark comes by its name."""

    put: Callable[..., object]
    name_in: Callable[[Spark], str]
    versions: list[tuple[int, int]] = field(default_factory=list)

    def write(self, **options):
        rows = rows_of(len(self.versions))
        self.put(from_table(pa.Table.from_pylist(rows)), **options)
        self.versions.append((len(rows), sum(row["v"] for row in rows)))

    def counter(self, spark, refresh):
        name = self.name_in(spark)

        def count():
            try:
                if refresh:
                    spark.sql(f"REFRESH TABLE {name}")
                return spark.sql(f"SELECT count(*), sum(v) FROM {name}")[0]
            except SparkError:
                return ERROR

        return count


@dataclass
class Relayed:
    relay: Relay
    url: str

    @contextmanager
    def pausing(self, act):
        """Act after each call to the metastore, and raise afterwards whatever that raised."""
        with ThreadPoolExecutor(1) as pool:
            acts = []

            def on_reply(request):
                acts.append(done := pool.submit(act, request))
                done.exception()

            self.relay.on_reply = on_reply
            try:
                yield
            finally:
                self.relay.on_reply = lambda request: None
        for done in acts:
            done.result()


@pytest.fixture(scope="module")
def ours(metastore):
    """Our way to the metastore."""
    with Relay() as relay:
        yield Relayed(relay, relay.to(metastore))


@pytest.fixture(scope="module")
def sparks(metastore):
    """Spark's way there."""
    with Relay() as relay:
        yield Relayed(relay, relay.to(metastore))


@pytest.fixture
def session(spark, sparks):
    """A function that gives a new session."""
    return lambda: Spark(metastore=sparks.url)


@pytest.fixture(
    params=itertools.product(["parquet", "orc", "text", "iceberg"], ["whole", "partitioned"]),
    ids="-".join,
)
def table(request, hive_database, ours, sparks):
    (kind, layout), name = request.param, f"{hive_database}.t"
    own = {"partition_by": "p"} if layout == "partitioned" else {}
    if kind == "iceberg":
        catalog = {"uri": sparks.url, "cache-enabled": "true"}
        table = Table(
            lambda rows, **how: rows.write_iceberg(name, catalog={"uri": ours.url}, **own, **how),
            lambda spark: f"{spark.iceberg(catalog)}.{name}",
        )
    else:
        own |= {"metastore": ours.url, "format": kind}
        table = Table(lambda rows, **how: rows.write_hive(name, **own, **how), lambda spark: name)
    table.write()
    return table


def counts_at_each_step(table, session, ours, **options):
    """Write once, and have Spark count after each change to the files or the metastore.

    Return the counts of a session that refreshes the table, and of one that never does.
    """
    counts = {table.counter(session(), refresh): [] for refresh in (True, False)}
    one_at_a_time = threading.RLock()

    def count():
        with one_at_a_time:
            for counter, seen in counts.items():
                seen.append(counter())

    def counted(step):
        def step_and_count(store, *paths):
            with one_at_a_time:
                result = step(store, *paths)  # False says that there was nothing to delete.
                if result is not False and not all(map(NOTES.search, paths)):
                    count()
                return result

        return step_and_count

    count()
    with pytest.MonkeyPatch.context() as patch:
        for name in FILE_STEPS:
            patch.setattr(LocalStore, name, counted(getattr(LocalStore, name)))
        with ours.pausing(lambda request: METASTORE_STEP.search(request[:60]) and count()):
            table.write(**options)
    count()
    return counts.values()


def test_spark_counts_between_every_two_steps_of_a_commit(table, session, ours):
    for mode in MODES:
        refreshed, stale = counts_at_each_step(table, session, ours, **mode)
        old, new = table.versions[-2:]
        assert {*refreshed, *stale} <= {old, new, ERROR}, mode
        # The commit was seen from within, and there was no way back from it.
        assert [count for count, _ in itertools.groupby(refreshed)] == [old, new], mode
        assert refreshed[-2] == new, mode


def test_a_commit_comes_between_every_two_steps_of_a_count(table, session, sparks):
    for mode in MODES:
        count, first = table.counter(session(), refresh=False), len(table.versions) - 1
        with sparks.pausing(
            lambda call, mode=mode: LOOKUP.search(call[:60]) and table.write(**mode)
        ):
            seen = count()
        assert len(table.versions) > first + 1
        assert seen in table.versions[first:], mode


def test_spark_counts_in_a_loop_while_we_write(table, session):
    is_over = threading.Event()

    def keep_counting(count):
        seen = [count()]
        while not is_over.is_set():
            seen.append(count())
        return [*seen, count()]

    counters = [table.counter(session(), refresh) for refresh in (True, False)]
    assert [count() for count in counters] == table.versions * 2
    with ThreadPoolExecutor() as pool:
        loops = [pool.submit(keep_counting, count) for count in counters]
        try:
            for mode in MODES:
                table.write(**mode)
        finally:
            is_over.set()
    refreshed, stale = (loop.result() for loop in loops)
    assert {*refreshed, *stale} <= {*table.versions, ERROR}
    assert refreshed[-1] == table.versions[-1]


def test_the_same_counts_catch_a_table_whose_folder_is_swapped(
    hive_database, session, ours, tmp_path
):
    """A plain folder is missing between two renames, and Spark then finds its partitions empty."""
    name, folder = f"{hive_database}.t", tmp_path / "t"
    table = Table(
        lambda rows, **how: rows.write_parquet(folder, partition_by="p", **how), lambda spark: name
    )
    table.write()
    spark = session()
    spark.sql(
        f"CREATE EXTERNAL TABLE {name} (id BIGINT, v BIGINT) PARTITIONED BY (p STRING) "
        f"STORED AS PARQUET LOCATION 'file:{folder}'"
    )
    spark.sql(f"MSCK REPAIR TABLE {name}")
    refreshed, _ = counts_at_each_step(table, session, ours, mode="overwrite")
    assert refreshed[0] == table.versions[0]
    assert (0, None) in refreshed
