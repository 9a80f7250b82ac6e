"""Rivals, lost answers and dead jobs."""

import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import CommitFailedException, CommitStateUnknownException, ForbiddenError

import etl
from etl.sinks.iceberg import commit
from etl.sinks.owner import Owner
from tests.support import Numbers, wait_until

SEND = SqlCatalog.commit_table


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(commit, "_PAUSE", 0)


@pytest.fixture
def meanwhile(monkeypatch):
    """Have a rival commit at the last moment before the next commit."""

    def arrange(rival):
        def send(*arguments):
            monkeypatch.setattr(SqlCatalog, "commit_table", SEND)
            rival()
            return SEND(*arguments)

        monkeypatch.setattr(SqlCatalog, "commit_table", send)

    return arrange


def row(k, p="a"):
    return {"k": [k], "p": [p]}


def test_appends_that_race_for_a_new_table_all_land(out):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: out.write(row(n), mode="append"), range(8)))
    assert (sorted(out.column("k")), out.orphans()) == (list(range(8)), set())


def test_an_overtaken_append_lands_without_reading_again(out, meanwhile, tmp_path):
    out.add(etl.read(Numbers(1)))
    meanwhile(lambda: out.add(etl.read(Numbers(1, first=10))))
    out.add(etl.read(source := Numbers(1, first=20, control=tmp_path)))
    assert (out.numbers(), source.take_reads(), out.orphans()) == (list(range(30)), [0], set())


def test_an_append_of_the_keys_that_the_table_lacks_looks_again(out, meanwhile):
    out.write({"n": [0]})
    meanwhile(lambda: out.write({"n": [1]}, mode="append"))
    out.add(etl.read(Numbers(1)).join(out.read(), on="n", how="anti"))
    assert sorted(out.numbers()) == list(range(10))


def test_an_append_follows_a_rivals_new_schema(out, meanwhile):
    evolve = {"mode": "append", "schema_change": "evolve"}
    out.write({"k": [1]})
    meanwhile(lambda: out.write({"k": [2], "theirs": [2]}, **evolve))
    out.write({"k": [3], "ours": [3]}, **evolve)
    assert out.rows() == [(1, None, None), (2, 2, None), (3, None, 3)]


@pytest.mark.parametrize("is_first", [True, False])
def test_two_runs_of_one_load_never_both_commit(out, orders, meanwhile, is_first):
    orders.insert([1])
    if not is_first:
        out.add(orders.read())
    orders.insert([2])
    meanwhile(lambda: out.add(orders.read()))
    assert (out.add(orders.read()).rows, out.column("id"), out.orphans()) == (0, [1, 2], set())
    assert "commit.retry.num-retries" not in out.table.properties


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "overwrite"},
        {"mode": "overwrite_partitions"},
        {"mode": "merge", "key": "k", "deletes": "remove", "max_deletes": 1},
    ],
)
def test_a_write_that_would_remove_a_rivals_rows_fails(out, meanwhile, options):
    out.write(row(1), partition_by="p")
    meanwhile(lambda: out.table.append(pa.table(row(2))))
    with pytest.raises(etl.EtlError, match="another job changed rows"):
        out.write(row(3), **options)
    assert (sorted(out.column("k")), out.orphans()) == ([1, 2], set())


def test_a_backfill_lands_beside_a_rival_in_another_partition(out, meanwhile):
    out.write(row(1), partition_by="p")
    meanwhile(lambda: out.write(row(2, "b"), mode="append"))
    out.write(row(3), mode="overwrite_partitions")
    assert out.rows() == [(2, "b"), (3, "a")]


def test_an_overtaken_merge_runs_again(out, meanwhile):
    out.write(row(1))
    meanwhile(lambda: out.write({"k": [2, 3], "p": ["b", "b"]}, mode="append"))
    out.write(row(2), mode="merge", key="k")
    assert out.rows() == [(1, "a"), (2, "a"), (3, "b")]


def test_an_overwrite_goes_on_after_a_compaction(out, meanwhile, in_spark):
    out.write(etl.read(Numbers(2)))
    rewrite = "{call}.rewrite_data_files(table => {name}, options => map('rewrite-all', 'true'))"
    meanwhile(lambda: in_spark(rewrite))
    out.write({"n": [7]}, mode="overwrite")
    assert (in_spark.rows(), len(out.table.snapshots())) == ([(7,)], 3)


def test_only_one_job_creates_a_table(out, meanwhile):
    meanwhile(lambda: out.write(row(1)))
    with pytest.raises(etl.EtlError, match="exists"):
        out.write(row(2))
    assert (out.column("k"), out.orphans()) == ([1], set())


@pytest.mark.parametrize("error", [CommitStateUnknownException, CommitFailedException, OSError])
@pytest.mark.parametrize("lands", ["at once", "late", "never"])
def test_a_commit_without_an_answer_counts_once(out, monkeypatch, error, lands):
    requests = []

    def send(*arguments):
        requests.append(arguments)
        if len(requests) > 1:
            if lands == "late" and len(requests) == 2:
                SEND(*requests[0])
            return SEND(*arguments)
        if lands == "at once":
            SEND(*arguments)
        raise error

    out.write(row(1))
    monkeypatch.setattr(SqlCatalog, "commit_table", send)
    assert out.write(row(2), mode="append").rows == 1
    assert (out.column("k"), out.orphans()) == ([1, 2], set())


@pytest.mark.parametrize("lands", [True, False])
def test_files_stay_while_the_outcome_is_open(out, monkeypatch, lands):
    requests = []

    def send(*arguments):
        requests.append(arguments)
        raise CommitStateUnknownException

    out.write(row(1))
    with monkeypatch.context() as patch:
        patch.setattr(SqlCatalog, "commit_table", send)
        with pytest.raises(etl.EtlError, match="may have taken effect"):
            out.write(row(2), mode="append")
    out.write(pa.table(row(0)).slice(0, 0), mode="append")  # Without a commit, it settles nothing.
    if lands:
        SEND(*requests[0])
    out.write(row(3), mode="append")
    assert (out.column("k"), out.orphans()) == ([1, 2, 3] if lands else [1, 3], set())


def test_a_refused_commit_leaves_no_file(out, monkeypatch):
    def refuse(*arguments):
        raise ForbiddenError("not yours")

    out.write(row(1))
    monkeypatch.setattr(SqlCatalog, "commit_table", refuse)
    with pytest.raises(etl.EtlError, match="not yours"):
        out.write(row(2), mode="append")
    assert out.orphans() == set()


DIES = """
import os, pickle, sys, etl
from etl.sinks.iceberg import commit, sink
out, (owner, method) = pickle.load(sys.stdin.buffer), {"staged": (sink.IcebergSink, "commit"),
    "sending": (commit.Commit, "_send"), "committed": (commit.Commit, "_tidy")}[sys.argv[1]]
setattr(owner, method, lambda *arguments, **options: os._exit(9))
out.write({"k": [1], "p": ["a"]}, mode="merge", key="k")
"""


@pytest.mark.parametrize("when", ["staged", "sending", "committed"])
def test_the_next_job_clears_what_a_dead_one_has_not_committed(out, when):
    died = subprocess.run([sys.executable, "-c", DIES, when], input=pickle.dumps(out), check=False)
    assert died.returncode == 9
    out.write(row(2), mode="append")
    assert (out.column("k"), out.orphans()) == ([1, 2] if when == "committed" else [2], set())


def test_a_live_jobs_files_stay(out, tmp_path):
    out.add(etl.read(Numbers(1)))
    (tmp_path / "wait-1").touch()
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(out.add, etl.read(Numbers(2, first=20, control=tmp_path)))
        try:
            wait_until(lambda: any(name.endswith(".parquet") for name in out.orphans()))
            out.add(etl.read(Numbers(1, first=10)))
        finally:
            os.remove(tmp_path / "wait-1")
        slow.result()
    assert (out.numbers(), out.orphans()) == (list(range(40)), set())


def test_a_job_that_commits_and_dies_after_ours_keeps_its_files(out, monkeypatch):
    def tidy_late(*arguments, **options):
        subprocess.run([sys.executable, "-c", DIES, "committed"], input=pickled, check=False)
        tidy(*arguments, **options)

    tidy, pickled = commit.Commit._tidy, pickle.dumps(out)
    monkeypatch.setattr(commit.Commit, "_tidy", tidy_late)
    out.write(row(2))
    assert sorted(out.column("k")) == [1, 2]


def test_a_job_that_ends_well_while_ours_looks_at_it_keeps_its_files(out, tmp_path, monkeypatch):
    def is_dead_at_last(owner):
        if threading.current_thread() is threading.main_thread():
            (tmp_path / "wait-1").unlink(missing_ok=True)
            slow.result()
        return is_dead(owner)

    out.add(etl.read(Numbers(1)))
    (tmp_path / "wait-1").touch()
    is_dead = Owner.is_dead.fget
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(out.add, etl.read(Numbers(2, first=20, control=tmp_path)))
        try:
            wait_until(lambda: any(name.endswith(".parquet") for name in out.orphans()))
            monkeypatch.setattr(Owner, "is_dead", property(is_dead_at_last))
            out.add(etl.read(Numbers(1, first=10)))
        finally:
            (tmp_path / "wait-1").unlink(missing_ok=True)
    assert sorted(out.numbers()) == list(range(40))
