"""A commit is all or nothing, wherever it is cut off and whoever commits beside it."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import etl
from etl.engine.write import staged
from etl.errors import OvertakenError
from etl.hive.metastore import Metastore
from etl.hive.places import Place
from etl.sinks.hive import workspace
from etl.sinks.hive.commit import Commit
from etl.sinks.hive.sink import HiveSink
from etl.sinks.hive.target import HiveTarget
from etl.storage.local import LocalStore
from tests.sinks.hive.destination import dataset, ordered

_CHANGES = ("create_table", "alter_table", "add_partitions", "alter_partitions", "drop_partitions")
OLD = [(1, 1, "a"), (2, 2, "a"), (3, 3, "b")]
NEW = [(4, 4, "a"), (5, 5, "c"), (6, 6, "c")]


class Killed(BaseException):
    pass


@contextmanager
def killed_at(step):
    """Have that step of a commit fail, and all that follow, as if the process were gone."""
    steps, is_committing = itertools.count(), threading.Event()

    def mortal(method):
        def call(*arguments):
            if is_committing.is_set() and next(steps) >= step:
                raise Killed
            return method(*arguments)

        return call

    def run(commit, run=Commit.run):
        is_committing.set()
        run(commit)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Commit, "run", run)
        for name in ("rename", "replace", "delete"):
            patch.setattr(LocalStore, name, mortal(getattr(LocalStore, name)))
        for name in (*_CHANGES, "drop_table"):
            patch.setattr(Metastore, name, mortal(getattr(Metastore, name)))
        yield


def as_others_see(table):
    """Read the ids in the registered locations, each of which must exist."""
    if (described := table.described()) is None:
        return None
    storages = [p.sd for p in table.partitions().values()] if described.keys else [described.raw.sd]
    folders = [Path(each.location.removeprefix("file:")) for each in storages]
    files = [each / name for each in folders for name in os.listdir(each) if name[0] not in "_."]
    return sorted(id for file in files for id in pq.read_table(file)["id"].to_pylist())


@pytest.mark.parametrize(
    ("mode", "partition_by"),
    [("error", "Part"), ("append", "Part"), ("merge", None), ("overwrite", "Part")],
)
def test_the_next_run_repairs_a_commit_that_was_cut_off_at_any_step(
    table, orders, tmp_path, mode, partition_by
):
    options = {"mode": mode, "partition_by": partition_by, "keep_replaced": 0}
    options |= {"key": "Id"} if mode == "merge" else {}
    for step in itertools.count():
        table = replace(table, name=f"{table.name.split('.')[0]}.t{step}")
        orders.run("DELETE FROM orders")
        orders.put(*OLD)
        if mode != "error":
            table.write(orders.read("V"), **options)
        old = table.rows()
        orders.put(*NEW, *[(1, 7, "c")] * (mode == "merge"))
        if mode == "overwrite":
            orders.run("DELETE FROM orders WHERE Part = 'b'")
        new = orders.rows()
        try:
            with killed_at(step):
                table.write(orders.read("V"), **options)
            break
        except Killed:
            pass
        now = table.rows()
        assert now in (old, new)
        if mode in ("merge", "overwrite"):
            assert as_others_see(table) == [row[0] for row in now]

        again = options | {"mode": "append"} if mode == "error" and now else options
        written = table.write(orders.read("V"), **again).rows
        assert mode == "overwrite" or bool(written) == (now == old)
        assert (table.rows(), as_others_see(table)) == (new, [row[0] for row in new])
        assert set(table.partitions()) == {row[2] for row in new if partition_by}
        home = Path(table.described().location.removeprefix("file:").partition("/_etl")[0])
        kept = [path for path in home.rglob("*") if path.is_file()]
        assert len(kept) == len(table.read().plan()) + 1  # One is the state.
    assert step > 5


@pytest.mark.parametrize("fails", [False, True])
def test_partitions_that_take_several_calls_show_all_at_once(table, monkeypatch, fails):
    call, seen = Metastore._call, []

    def watched(metastore, method, *arguments):
        if fails and seen and method == "add_partitions":
            raise etl.EtlError("No more partitions.")
        answer = call(metastore, method, *arguments)
        if method == "add_partitions":
            seen.append(as_others_see(table))
        return answer

    monkeypatch.setattr(Metastore, "_call", watched)
    for module in ("etl.hive.metastore", "etl.sinks.hive.publish"):
        monkeypatch.setattr(f"{module}.PARTITIONS_PER_CALL", 2)
    with pytest.raises(etl.EtlError, match="No more") if fails else nullcontext():
        table.write({"id": [1, 2, 3], "p": [1, 2, 3]}, partition_by="p")
    assert (seen, as_others_see(table)) == (([[]], None) if fails else ([[], []], [1, 2, 3]))


def test_a_folder_that_keeps_the_rows_shows_the_old_or_the_new_or_cannot_be_read(table, tmp_path):
    options = {"mode": "overwrite", "location": tmp_path / "t", "keep_location": True}
    old, new, seen = [(1,), (2,)], [(3,), (4,)], []

    def by_path():
        with suppress(etl.EtlError):
            return ordered(etl.read_parquet(tmp_path / "t").to_arrow())

    for step in itertools.count():
        table.write({"n": [1, 2]}, 2, **options)
        assert by_path() == old
        with suppress(Killed), killed_at(step):
            table.write({"n": [3, 4]}, 2, **options)
            break
        assert table.rows() in (old, new)
        seen.append(by_path())
    assert [each for each, _ in itertools.groupby(seen)] == [old, None, new]


def test_a_merge_whose_files_are_deleted_under_it_runs_again(table):
    table.write({"n": [1, 2]}, 2)
    rivals = [lambda: table.write({"n": [5]}, mode="overwrite", keep_replaced=0)]

    def beside_a_rival(rows):
        if rivals:
            rival = threading.Thread(target=rivals.pop())
            rival.start()
            rival.join()
        return rows

    table.write(dataset({"n": [1]}).map_batches(beside_a_rival), mode="merge", key="n")
    assert table.rows() == [(1,), (5,)]


@pytest.mark.parametrize("call", ["create_table", "alter_table", "alter_partitions"])
def test_a_commit_whose_answer_is_lost_counts(any_metastore, table, monkeypatch, call):
    options = {"mode": "append"}
    if call == "alter_partitions":
        options = {"mode": "overwrite", "partition_by": "p"}
    if call != "create_table":
        table.write({"n": [1], "p": ["a"]}, **options)

    real = getattr(Metastore, call)

    def unanswered(metastore, *arguments):
        real(metastore, *arguments)
        raise etl.TransientError("The connection is lost.")

    monkeypatch.setattr(Metastore, call, unanswered)
    assert table.write({"n": [2], "p": ["a"]}, **options).rows == 1
    assert table.rows() == [(1, "a")] * (call == "alter_table") + [(2, "a")]


def test_a_dead_runs_last_call_fails_if_it_arrives_after_the_repair(any_metastore, table):
    table.write({"n": [1]})
    calls = []

    def delayed(metastore, *arguments):
        calls.append(arguments)
        raise Killed

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Metastore, "alter_table", delayed)
        with pytest.raises(Killed):
            table.write({"n": [2]}, mode="overwrite")
    assert table.write(dataset({"n": [3]}).filter("n < 0"), mode="append").rows == 0
    settings = HiveTarget.of(table.name, {"metastore": table.metastore}).metastore
    with Metastore(settings) as metastore, pytest.raises(etl.EtlError, match="modified"):
        metastore.alter_table(*calls[0])
    assert table.rows() == [(1,)]


def held(table, rows, **options):
    target = HiveTarget.of(table.name, {"metastore": table.metastore, **options})
    return staged(rows._query, HiveSink(target))


@pytest.mark.parametrize("exists", [False, True])
def test_of_two_runs_of_one_load_only_one_commits(table, orders, exists):
    orders.put(*OLD)
    if exists:
        table.write(orders.read(), mode="append")
    orders.put(*NEW)
    with pytest.raises(OvertakenError), held(table, orders.read(), mode="append") as slower:  # noqa: PT012
        table.write(orders.read(), mode="append")
        slower.commit()
    assert table.rows() == orders.rows()


@pytest.mark.parametrize(
    "options", [{"mode": "merge", "key": "n"}, {"mode": "overwrite_partitions"}]
)
def test_rows_that_came_while_a_job_ran_are_not_replaced_unseen(table, options):
    table.write({"n": [1], "p": ["a"]}, partition_by="p")
    rows = dataset({"n": [1], "p": ["a"]})
    with pytest.raises(OvertakenError), held(table, rows, **options) as slower:  # noqa: PT012
        table.write({"n": [2], "p": ["a"]}, mode="append")
        slower.commit()
    assert table.rows() == [(1, "a"), (2, "a")]


def test_an_append_follows_a_table_that_was_switched_while_it_ran(table):
    table.write({"n": [1]})
    with held(table, dataset({"n": [3]}), mode="append") as slower:
        table.write({"n": [2]}, mode="overwrite")
        slower.commit()
    assert table.rows() == [(2,), (3,)]


def test_writers_side_by_side_lose_no_row_and_a_reader_sees_whole_commits(table):
    def write(n):
        rows = {"n": [n, n + 100, n + 200], "p": ["a", "b", f"c{n}"]}
        options = {"mode": "append"} if n % 3 else {"mode": "merge", "key": "n"}
        table.write(rows, partition_by="p", **options)

    with ThreadPoolExecutor(6) as pool:
        writes, counts = [pool.submit(write, n) for n in range(6)], set()
        while not all(each.done() for each in writes):
            counts.add(len(table.rows() or ()) % 3)
        assert [each.exception() for each in writes] == [None] * 6
    assert (len(set(table.rows())), len(table.rows()), counts) == (18, 18, {0})


def test_a_run_that_stalls_loses_its_turn(tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "_PATIENCE", 0.05)
    stalled, other = (workspace.Workspace(Place(LocalStore(), str(tmp_path))) for _ in range(2))
    stalled.open()
    other.open()
    with stalled.turn(), other.turn():
        other.check_turn()
        with pytest.raises(OvertakenError):
            stalled.check_turn()
        assert not os.path.exists(stalled.folder)


def test_a_job_may_overwrite_the_table_that_it_reads(table):
    table.write({"n": [1, 2]})
    table.write(table.read().with_columns(n="n * 2"), mode="overwrite", keep_replaced=0)
    assert ordered(table.read().to_arrow()) == [(2,), (4,)]
