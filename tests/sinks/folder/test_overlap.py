"""Appends and backfills that run at the same time, and what becomes of those that stop."""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import dask
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl
from etl.sinks import owner
from etl.sinks.files import stored
from etl.sinks.folder import commit, publish, turns
from tests.sinks.folder.test_what_a_folder_keeps import mode_of, set_mode
from tests.sources.incremental.jobs import job_on, numbered
from tests.support import Numbers, from_table, journalled, listing, numbers_in, wait_until

BACKFILL = {"mode": "overwrite_partitions", "partition_by": "high"}


def by_hundreds(source):
    return etl.read(source).with_columns(high=pc.divide(pc.field("n"), 100))


def append(out, source, **options):
    return etl.read(source).write_text(out, mode="append", **options)


def together(jobs):
    """Run jobs so that all have staged their rows before the first commits."""
    staged, waited, real = threading.Barrier(len(jobs), timeout=60), set(), publish.publish

    def when_all_are_staged(*arguments):
        if threading.get_ident() not in waited:
            waited.add(threading.get_ident())
            staged.wait()
        return real(*arguments)

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(len(jobs)) as pool:
        patch.setattr(publish, "publish", when_all_are_staged)
        return [each.result() for each in [pool.submit(job) for job in jobs]]


@contextlib.contextmanager
def overtaken_by(rival, module=publish, step="publish"):
    """Run a rival once, before a step of the write in this block: by default, its commit."""

    real = getattr(module, step)

    def after_rival(*arguments):
        patch.undo()
        rival()
        return real(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, step, after_rival)
        yield


@pytest.mark.parametrize("exists", [False, True])
def test_eight_appends_all_succeed(any_dir, exists):
    out, sources = f"{any_dir}/lake/out", [Numbers(2, first=20 * i) for i in range(9)]
    if exists:
        append(out, sources[8])
    results = together([lambda each=each: append(out, each) for each in sources[:8]])
    for source, result in zip(sources, results, strict=False):
        assert [n for file in result.files for n in numbers_in(file)] == source.numbers
    assert sorted(numbers_in(out)) == list(range(160 + 20 * exists))
    assert etl.verify(out).rows == 160 + 20 * exists
    assert len(etl.history(out)) == 8 + exists
    assert listing(f"{any_dir}/lake") == ["out"]
    assert [name for name in listing(out) if name[0] == "."] == []


def test_backfills_of_different_partitions_all_succeed_on_a_cluster(any_dir, client):
    by_hundreds(Numbers(5, first=80)).write_text(out := f"{any_dir}/out", **BACKFILL)
    sources = [Numbers(2, first=100 * i + 50) for i in range(1, 5)]
    together([lambda each=each: by_hundreds(each).write_text(out, **BACKFILL) for each in sources])
    assert numbers_in(out) == [*range(80, 100), *(n for each in sources for n in each.numbers)]
    etl.verify(out)


def _append_often(out, first):
    for i in range(4):
        rows = by_hundreds(Numbers(3, first=first + 30 * i))
        rows.write_text(out, mode="append", partition_by="high", resume=bool(i % 2))


def spawned(target, *arguments):
    process = multiprocessing.get_context("spawn").Process(target=target, args=arguments)
    process.start()
    return process


def test_processes_that_stage_while_others_commit_all_succeed(hdfs_dir):
    processes = [spawned(_append_often, f"{hdfs_dir}/out", 120 * i) for i in range(3)]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 3
    assert sorted(numbers_in(f"{hdfs_dir}/out")) == list(range(360))
    assert etl.verify(f"{hdfs_dir}/out").rows == 360
    assert listing(hdfs_dir) == ["out"]


def test_appends_of_users_who_share_an_output_all_succeed(hdfs_dir):
    def as_user(name, first):
        return lambda: append(out, Numbers(1, first=first), storage_options={"user": name})

    append(out := f"{hdfs_dir}/out", Numbers(1))
    set_mode(hdfs_dir, 0o777)
    set_mode(out, 0o777)
    with overtaken_by(as_user("bob", 10)):
        as_user("ada", 20)()
    assert numbers_in(out) == list(range(30))
    assert listing(hdfs_dir) == ["out"]


def test_parts_that_move_out_of_a_private_output_stay_private(tmp_path, monkeypatch):
    def move_in(turn, *arguments, real=commit._move_in):
        seen.append(mode_of(turn.folder))
        real(turn, *arguments)

    by_hundreds(Numbers(1)).write_text(out := tmp_path / "out", **BACKFILL)
    set_mode(out, 0o700)
    seen = []
    monkeypatch.setattr(commit, "_move_in", move_in)
    by_hundreds(Numbers(1)).write_text(out, **BACKFILL)
    assert seen == [0o700]


def test_the_same_append_twice_at_once_adds_its_rows_twice(tmp_path):
    together([lambda: append(tmp_path / "out", Numbers(1))] * 2)
    assert numbers_in(tmp_path / "out") == [*range(10)] * 2
    assert [name for name in listing(tmp_path / "out") if name[0] == "."] == []


def test_each_append_keeps_its_own_rejected_records(tmp_path):
    def load(name):
        (tmp_path / name).write_text(f"a,b\n1,2\n{name}\n")
        rows = etl.read_csv(tmp_path / name, on_error="skip", schema={"a": "int64", "b": "int64"})
        return rows.write_csv(tmp_path / "out", mode="append")

    results = together([lambda: load("x.csv"), lambda: load("y.csv")])
    for name, result in zip(["x.csv", "y.csv"], results, strict=True):
        assert name in (tmp_path / result.rejected).read_text()


@pytest.mark.parametrize("rival", [BACKFILL, {"mode": "append", "partition_by": "high"}])
def test_a_backfill_does_not_replace_rows_that_came_while_it_ran(tmp_path, rival):
    by_hundreds(Numbers(1)).write_text(out := tmp_path / "out", **BACKFILL)
    job = by_hundreds(Numbers(1, first=50))
    with (
        overtaken_by(lambda: by_hundreds(Numbers(1, first=10)).write_text(out, **rival)),
        pytest.raises(etl.EtlError, match=r"another job wrote to the partition high=0.*again"),
    ):
        job.write_text(out, **BACKFILL)
    assert numbers_in(out) == list(range(10 * (rival is BACKFILL), 20))
    assert job.write_text(out, **BACKFILL, resume=True).counters["RESUMED_TASKS"] == 0
    assert numbers_in(out) == list(range(50, 60))


def test_an_append_into_a_partition_that_was_replaced_meanwhile_comes_after(tmp_path):
    by_hundreds(Numbers(1)).write_text(out := tmp_path / "out", **BACKFILL)
    with overtaken_by(lambda: by_hundreds(Numbers(1, first=10)).write_text(out, **BACKFILL)):
        by_hundreds(Numbers(1, first=20)).write_text(out, mode="append", partition_by="high")
    assert numbers_in(out) == list(range(10, 30))


def add(out, columns, **options):
    return from_table(pa.table(columns)).write_parquet(out, mode="append", **options)


def test_first_appends_of_other_types_fit_or_fail_as_they_would_in_turn(tmp_path):
    with overtaken_by(lambda: add(tmp_path / "out", {"n": [1]})):
        add(tmp_path / "out", {"n": pa.array([2], pa.int8())})
    assert etl.read_parquet(tmp_path / "out").to_arrow() == pa.table({"n": [1, 2]})
    with (
        overtaken_by(lambda: add(tmp_path / "other", {"n": [1]})),
        pytest.raises(etl.EtlError, match='"n" is int64 there, and string'),
    ):
        add(tmp_path / "other", {"n": ["x"]})
    assert etl.verify(tmp_path / "other").rows == 1


def test_a_first_append_in_another_format_is_refused_at_its_commit(tmp_path):
    with (
        overtaken_by(lambda: append(tmp_path / "out", Numbers(1))),
        pytest.raises(etl.EtlError, match="its format is 'text'"),
    ):
        add(tmp_path / "out", {"n": [1]})
    assert etl.verify(tmp_path / "out").rows == 10


def test_a_schema_rewrite_takes_in_the_rows_that_came_while_it_ran(tmp_path):
    add(out := tmp_path / "out", {"n": [1]})
    with overtaken_by(lambda: add(out, {"n": [2]})):
        add(out, {"n": [3], "s": ["x"]}, schema_change="evolve")
    assert etl.read_parquet(out).to_arrow() == pa.table({"n": [1, 2, 3], "s": [None, None, "x"]})
    etl.verify(out)


@pytest.mark.parametrize("compaction_is_first", [True, False])
def test_a_compaction_and_an_append_both_succeed(tmp_path, compaction_is_first):
    for n in (1, 2):
        add(out := tmp_path / "out", {"n": [n]})
    jobs = [lambda: etl.compact(out), lambda: add(out, {"n": [3]})]
    with overtaken_by(jobs[not compaction_is_first]):
        jobs[compaction_is_first]()
    assert sorted(etl.read_parquet(out).to_arrow()["n"].to_pylist()) == [1, 2, 3]
    assert len(etl.verify(out).files) == 2


def test_a_compaction_reads_its_parts_although_a_commit_has_them_set_aside(any_dir, monkeypatch):
    def read(part, *names, real=stored.StoredPart.read):
        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(commit, "_move_in", interrupt)
            patch.setattr(turns.Turn, "undo", lambda turn: None)
            append(out, Numbers(1, first=100))
        assert listing(out) is None
        return real(part, *names)

    def interrupt(*arguments):
        raise KeyboardInterrupt

    append(out := f"{any_dir}/out", Numbers(2))
    monkeypatch.setattr(stored.StoredPart, "read", read)
    with dask.config.set(scheduler="sync"):
        assert len(etl.compact(out).files) == 1
    assert numbers_in(out) == list(range(20))


def test_of_two_compactions_one_fails_and_no_row_doubles(tmp_path):
    for n in (1, 2):
        add(out := tmp_path / "out", {"n": [n]})
    with (
        overtaken_by(lambda: etl.compact(out)),
        pytest.raises(etl.EtlError, match="replaced parts"),
    ):
        etl.compact(out)
    assert etl.verify(out).rows == 2


@pytest.mark.parametrize("empty_is_first", [True, False])
def test_a_function_without_rows_does_not_decide_a_new_outputs_columns(tmp_path, empty_is_first):
    def load(rows):
        made = etl.read(Numbers(1)).flat_map(lambda row: rows if row["n"] == 0 else [])
        return made.write_parquet(tmp_path / "out", mode="append")

    first, second = [[], [{"s": "x"}]][:: 1 if empty_is_first else -1]
    with overtaken_by(lambda: load(first)):
        load(second)
    assert etl.read_parquet(tmp_path / "out").to_arrow() == pa.table({"s": ["x"]})
    etl.verify(tmp_path / "out")


class TestIncrementalLoads:
    def test_runs_of_one_load_add_each_row_once(self, sqlite, any_dir):
        job = job_on(sqlite, any_dir)
        for new in (5, 2):
            assert sorted(each.rows for each in together([job.append] * 3)) == [0, 0, new]
            assert job.output == job.source
            job.insert(*numbered([10 * new, 10 * new + 1]))
        assert listing(f"{any_dir}/lake") == ["out"]

    def test_loads_of_different_tables_each_keep_their_state(self, sqlite, tmp_path):
        jobs = [job_on(sqlite, tmp_path, rows=numbered([first])) for first in (1, 100)]
        for step in (1, 2):
            assert [each.rows for each in together([job.append for job in jobs])] == [1, 1]
            for job, first in zip(jobs, (1, 100), strict=True):
                job.insert(*numbered([first + step]))
        assert [job.append().rows for job in jobs] == [1, 1]
        assert jobs[0].ids == [1, 2, 3, 100, 101, 102]

    def test_loads_of_one_table_whose_filters_overlap_double_no_row(self, sqlite, tmp_path):
        job = job_on(sqlite, tmp_path)
        loads = [lambda where=where: job.append(where=where) for where in ("id < 4", "id > 2")]
        for new in ([-1, 6], [-2, 7]):
            together(loads)
            assert job.output == job.source
            job.insert(*numbered(new))


def test_loads_of_files_take_each_file_once(tmp_path):
    def load(pattern):
        rows = etl.read_text(tmp_path / pattern, incremental=True)
        return lambda: rows.write_text(tmp_path / "out", mode="append")

    for n in (0, 2):
        (tmp_path / f"{n}.a").write_text(f"{n}\n")
        (tmp_path / f"{n}.b").write_text(f"{n + 1}\n")
        together([load("*.a"), load("*.a"), load("*.b")])
        assert sorted(numbers_in(tmp_path / "out")) == list(range(n + 2))


def stop_at_last_split(folder, source, write):
    (folder / "fail-2").touch()
    with dask.config.set(scheduler="sync"), pytest.raises(RuntimeError):
        write(source)
    (folder / "fail-2").unlink()


def runs(folder):
    return listing(f"{folder}/.out.etl-staging") or []


class TestStoppedJobs:
    def test_an_append_resumes_after_other_appends(self, any_dir, tmp_path):
        out, source = f"{any_dir}/out", Numbers(control=tmp_path)
        stop_at_last_split(tmp_path, source, lambda each: append(out, each))
        for resume in (False, True):
            append(out, Numbers(1, first=100 + 10 * resume), resume=resume)
        assert append(out, source, resume=True).counters["RESUMED_TASKS"] == 2
        assert numbers_in(out) == [*range(100, 120), *range(30)]
        assert listing(any_dir) == ["out"]

    def test_saved_parts_that_no_longer_fit_the_output_are_written_again(self, tmp_path):
        def load(source):
            return etl.read(source).write_parquet(out, mode="append", resume=True)

        out, source = tmp_path / "out", Numbers(control=tmp_path)
        stop_at_last_split(tmp_path, source, load)
        add(out, {"n": pa.array([-1], pa.decimal128(30, 2))})
        assert load(source).counters["RESUMED_TASKS"] == 0
        assert etl.read_parquet(out).to_arrow()["n"].to_pylist() == list(range(-1, 30))

    def test_a_backfill_resumes_after_a_write_to_another_partition(self, tmp_path):
        def backfill(source):
            return by_hundreds(source).write_text(tmp_path / "out", **BACKFILL, resume=True)

        backfill(Numbers(1, first=50))
        stop_at_last_split(tmp_path, source := Numbers(control=tmp_path), backfill)
        backfill(Numbers(1, first=100))
        assert backfill(source).counters["RESUMED_TASKS"] == 2
        assert numbers_in(tmp_path / "out") == [*range(30), *range(100, 110)]

    @pytest.mark.parametrize("by", ["the same job", "an overwrite", "any job a week later"])
    def test_saved_work_is_cleared(self, tmp_path, monkeypatch, by):
        out, source = tmp_path / "out", Numbers(control=tmp_path)
        stop_at_last_split(tmp_path, source, lambda each: append(out, each))
        assert runs(tmp_path)
        if by == "any job a week later":
            monkeypatch.setattr(time, "time", lambda now=time.time: now() + 8 * 24 * 3600)
        rows = etl.read(source if by == "the same job" else Numbers(1))
        rows.write_text(out, mode="overwrite" if by == "an overwrite" else "append")
        assert not runs(tmp_path)

    def test_only_a_run_that_is_known_to_be_dead_is_cleared(self, tmp_path):
        mine = owner.Owner.begin("job", [])
        elsewhere = replace(owner.Owner.begin("job", []), machine="another", pid=2**22 + 1)
        dead = replace(owner.Owner.begin("job", []), pid=2**22 + 1)
        for each in (mine, elsewhere, dead):
            (tmp_path / ".out.etl-staging" / each.name).mkdir(parents=True)
        append(tmp_path / "out", Numbers(1))
        assert runs(tmp_path) == sorted([mine.name, elsewhere.name])

    def test_a_resume_ends_a_run_of_its_own_job_that_still_seems_alive(self, tmp_path):
        out, source = tmp_path / "out", Numbers(1)
        with (
            overtaken_by(lambda: append(out, source, resume=True)),
            pytest.raises(etl.EtlError, match="A later job began to write"),
        ):
            append(out, source)
        assert numbers_in(out) == source.numbers

    @pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
    def test_a_process_that_stops_in_its_commit_holds_up_nobody_for_long(self, tmp_path, how):
        append(out := tmp_path / "out", Numbers(1))
        process = spawned(_stop_in_commit, out, how)
        try:
            wait_until(lambda: not out.exists() and journalled(out))
            append(out, Numbers(1, first=10))
            assert numbers_in(out) == list(range(20))
            if how == signal.SIGSTOP:
                os.kill(process.pid, signal.SIGCONT)
                process.join(60)
                assert process.exitcode == 0
            else:
                assert append(out, Numbers(first=20), resume=True).counters["RESUMED_TASKS"] == 3
        finally:
            process.kill()
        assert numbers_in(out) == list(range(50))
        assert etl.verify(out).rows == 50
        assert not runs(tmp_path)


def _stop_in_commit(out, how):
    def move_in(*arguments, real=commit._move_in):
        commit._move_in = real
        real(*arguments)
        os.kill(os.getpid(), how)

    # Of a process that is gone, the others must not wait for the turn to run out.
    turns._SECONDS = 0.5 if how == signal.SIGSTOP else 3600
    commit._move_in = move_in
    append(out, Numbers(first=20))
