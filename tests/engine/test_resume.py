"""Retries, interrupts and resume."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import dask
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import etl
from etl.storage import resolve
from etl.storage.staging import staging_root
from tests.support import Numbers, journalled, listing, numbers_in, put, wait_until


@pytest.fixture(autouse=True)
def in_order(monkeypatch):
    monkeypatch.setattr("etl.engine.run.task.BACKOFF", (0.001, 0.001))
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture
def source(tmp_path):
    return Numbers(5, control=tmp_path)


def fail_at_split_3(source, write):
    (source.control / "fail-3").touch()
    with pytest.raises(RuntimeError):
        write()
    (source.control / "fail-3").unlink()
    assert source.take_reads() == [0, 1, 2, 3]


def test_a_journal_file_that_a_killed_client_left_open_is_ignored(source, hdfs_dir, hdfs_client):
    out = f"{hdfs_dir}/out"
    fail_at_split_3(source, lambda: etl.read(source).write_text(out))
    store, path = resolve(out)
    (run,) = store.listdir(staging_root(path))
    file = hdfs_client.create(f"{run.path}/journal/{'9' * 20}.json")
    file.write(b'{"header": null, "rece')
    file.hsync()
    etl.read(source).write_text(out, resume=True)
    assert (source.take_reads(), numbers_in(out)) == ([3, 4], source.numbers)


def counting(table):
    etl.counter("seen", table.num_rows)
    return table


def test_a_task_that_ran_twice_leaves_one_copy_and_counts_once(source, any_dir):
    (source.control / "flaky-2").touch()
    result = etl.read(source).map_batches(counting).write_text(f"{any_dir}/out")
    assert source.take_reads() == [0, 1, 2, 2, 3, 4]
    assert numbers_in(f"{any_dir}/out") == source.numbers
    assert result.counters["seen"] == result.counters["MAP_INPUT_RECORDS"] == 50
    assert result.counters["TASK_RETRIES"] == 1


def test_a_fault_that_never_passes_ends_the_job():
    def down(table):
        raise etl.TransientError("The server is down.")

    with pytest.raises(etl.EtlError, match=r"The server is down\. Gave up after 3 tries"):
        etl.read(Numbers()).map_batches(down).count()


def test_a_bug_is_not_retried(source):
    with pytest.raises(ZeroDivisionError):
        etl.read(source).map_batches(lambda table: 1 / 0).count()
    assert source.take_reads() == [0]


@pytest.mark.parametrize("options", [{}, {"single_file": True}, {"mode": "append"}])
def test_resume_reads_only_the_unfinished_splits(source, any_dir, options):
    out, rows = f"{any_dir}/out", etl.read(source).map_batches(counting)
    fail_at_split_3(source, lambda: rows.write_text(out, **options))
    assert numbers_in(out) is None
    result = etl.read(source).map_batches(counting).write_text(out, resume=True, **options)
    assert source.take_reads() == [3, 4]
    assert numbers_in(out) == source.numbers
    assert (result.rows, result.counters["seen"], result.counters["RESUMED_TASKS"]) == (50, 50, 3)
    assert listing(any_dir) == ["out"]


def test_a_resumed_run_can_be_resumed(source, tmp_path):
    rows, out = etl.read(source), tmp_path / "out"
    fail_at_split_3(source, lambda: rows.write_text(out))
    (tmp_path / "fail-4").touch()
    with pytest.raises(RuntimeError):
        rows.write_text(out, resume=True)
    (tmp_path / "fail-4").unlink()
    rows.write_text(out, resume=True)
    assert source.take_reads() == [3, 4, 4]
    assert numbers_in(out) == source.numbers


def test_resume_with_nothing_saved_runs_normally(source, tmp_path):
    assert etl.read(source).write_text(tmp_path / "out", resume=True).rows == 50


def test_resume_does_not_mind_that_blocks_have_moved(hdfs_dir, tmp_path, monkeypatch):
    put(f"{hdfs_dir}/in.txt", b"1\n2\n3\n4\n")
    (broken := tmp_path / "broken").touch()

    def fragile(table):
        assert not (broken.exists() and "4" in table["line"].to_pylist())
        return table

    rows = etl.read_text(f"{hdfs_dir}/in.txt", split_size=4).map_batches(fragile)
    with pytest.raises(AssertionError):
        rows.write_text(tmp_path / "out")
    broken.unlink()
    monkeypatch.setattr("etl.sources.files.source.hosts_at", lambda blocks, offset: ("elsewhere",))
    assert rows.write_text(tmp_path / "out", resume=True).counters["RESUMED_TASKS"] == 1
    assert numbers_in(tmp_path / "out") == [1, 2, 3, 4]


def test_a_run_without_resume_starts_again_and_clears_the_staging(source, any_dir):
    fail_at_split_3(source, lambda: etl.read(source).write_text(f"{any_dir}/out"))
    etl.read(source).write_text(f"{any_dir}/out")
    assert source.take_reads() == [0, 1, 2, 3, 4]
    assert listing(any_dir) == ["out"]


def test_resume_writes_again_a_part_that_was_lost(source, tmp_path):
    fail_at_split_3(source, lambda: etl.read(source).write_text(tmp_path / "out"))
    next(tmp_path.glob(".out.etl-staging/*/pieces/*")).write_text("")
    etl.read(source).write_text(tmp_path / "out", resume=True)
    assert numbers_in(tmp_path / "out") == source.numbers


def test_resume_widens_the_parts_that_an_earlier_run_wrote(source, tmp_path):
    def halves(row):
        return {"x": row["n"] if row["n"] < 40 else row["n"] + 0.5}

    rows = etl.read(source).flat_map(halves)
    fail_at_split_3(source, lambda: rows.write_parquet(tmp_path / "out"))
    result = etl.read(source).flat_map(halves).write_parquet(tmp_path / "out", resume=True)
    assert {pq.read_schema(file).field("x").type for file in result.files} == {pa.float64()}


def times(factor):
    return lambda table: pa.table({"n": pc.multiply(table["n"], factor)})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda d: d, lambda d: d.filter(pc.field("n") > 3)),
        (lambda d: d.filter(pc.field("n") > 3), lambda d: d.filter(pc.field("n") > 4)),
        (lambda d: d.map_batches(times(2)), lambda d: d.map_batches(times(3))),
        (lambda d: d.flat_map(lambda r: [r]), lambda d: d.flat_map(lambda r: [r, r])),
        (
            lambda d: d.filter(pc.field("n").isin([*range(99)])),
            lambda d: d.filter(pc.field("n").isin([*range(45), -1, *range(46, 99)])),
        ),
    ],
)
def test_resume_refuses_other_steps_and_keeps_the_work(source, tmp_path, before, after):
    out = tmp_path / "out"
    fail_at_split_3(source, lambda: before(etl.read(source)).write_text(out))
    with pytest.raises(etl.EtlError, match="Cannot resume: the steps"):
        after(etl.read(source)).write_text(out, resume=True)
    before(etl.read(source)).write_text(out, resume=True)
    assert source.take_reads() == [3, 4]


def test_resume_refuses_a_source_with_other_fields(source, tmp_path):
    fail_at_split_3(source, lambda: etl.read(source).write_text(tmp_path / "out"))
    other = etl.read(Numbers(5, first=100, control=tmp_path))
    with pytest.raises(etl.EtlError, match=r"the source's fields.*without resume=True"):
        other.write_text(tmp_path / "out", resume=True)
    other.write_text(tmp_path / "out")
    assert numbers_in(tmp_path / "out") == list(range(100, 150))


def test_resume_refuses_another_format(source, tmp_path):
    fail_at_split_3(source, lambda: etl.read(source).write_text(tmp_path / "out"))
    with pytest.raises(etl.EtlError, match="Cannot resume: the output options"):
        etl.read(source).write_csv(tmp_path / "out", resume=True)


def test_resume_refuses_an_input_that_changed(tmp_path):
    def picky(row):
        assert row["line"] != "bad"
        return row

    def run(**options):
        rows = etl.read_text(tmp_path / "in.txt", split_size=4).flat_map(picky)
        rows.write_text(tmp_path / "out", **options)

    (tmp_path / "in.txt").write_text("one\ntwo\nsix\nbad\n")
    os.utime(tmp_path / "in.txt", (0, 0))  # or both writes could fall in one tick of the clock
    with pytest.raises(AssertionError):
        run()
    (tmp_path / "in.txt").write_text("ten\ntwo\nsix\nfun\n")
    with pytest.raises(etl.EtlError, match=r"Cannot resume: .*in\.txt has changed"):
        run(resume=True)


CLIENT = """
import pathlib, signal, sys, etl
from tests.support import Numbers
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
folder = pathlib.Path(sys.argv[1])
words = {"a", "b", "c"}
rows = etl.read(Numbers(5, control=folder)).flat_map(lambda row: [] if row["n"] in words else row)
rows.write_text(folder / "out", resume=True)
"""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_client_that_was_killed_or_interrupted_resumes(source, tmp_path, how):
    command = [sys.executable, "-c", CLIENT, str(tmp_path)]
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2]), "DASK_NUM_WORKERS": "2"}
    (tmp_path / "wait-2").touch()
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as client:
        try:
            wait_until(lambda: journalled(tmp_path / "out") == 4)
            client.send_signal(how)
            assert client.wait(60) == -how  # though split 2 would never end by itself
        finally:
            client.kill()
    assert not (tmp_path / "out").exists()
    (tmp_path / "wait-2").unlink()
    source.take_reads()
    subprocess.run(command, env=env, check=True)
    assert source.take_reads() == [2]
    assert numbers_in(tmp_path / "out") == source.numbers
