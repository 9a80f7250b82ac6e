"""A task that reads a compressed file alone uses the idle cores, and gives what it would on one."""

import gzip
import threading
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import dask
import pytest

import etl
from etl.attempt import current
from etl.engine.run import cores
from etl.formats import stream
from tests.formats.reading import put

ROWS = 4000


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(stream, "CHUNK", 2000)
    monkeypatch.setattr(cores, "_FIRST_PAUSE", 0.002)


@pytest.fixture
def path(tmp_path):
    lines = (b'{"n": %d}\n' % i if i % 500 else b"oops\n" for i in range(1, ROWS + 1))
    return put(tmp_path / "in.jsonl.gz", gzip.compress(b"".join(lines)))


def watched(threads):
    def step(table):
        time.sleep(0.003)
        threads.append(threading.current_thread().name)
        etl.counter("seen", len(table))
        return table

    return step


def spreads(threads):
    return any(name.startswith("etl-lane") for name in threads)


def test_the_output_is_that_of_one_core(path, tmp_path):
    def run(workers):
        threads = []
        rows = etl.read_jsonl(path, on_error="skip").filter("n % 3 > 0")
        with dask.config.set(num_workers=workers):
            result = rows.map_batches(watched(threads)).write_csv(tmp_path / f"out{workers}")
        assert spreads(threads) == (workers > 1)
        files = [*Path(result.path).glob("part-*"), Path(result.rejected)]
        return [file.read_bytes() for file in files], result.counters

    files, counters = run(4)
    assert (files, counters) == run(1)
    assert (len(files), counters["REJECTED_RECORDS"], counters["seen"]) == (2, 8, 2661)


def test_a_task_that_is_tried_again_counts_once(path, tmp_path):
    threads, faults = [], [etl.TransientError("once")]

    def flaky(table):
        if table["n"][0].as_py() > 3000 and faults:
            raise faults.pop()
        return table

    rows = etl.read_jsonl(path, on_error="skip").map_batches(watched(threads)).map_batches(flaky)
    with dask.config.set(num_workers=3):
        counters = rows.write_csv(tmp_path / "out").counters
    assert spreads(threads)
    assert (counters["TASK_RETRIES"], counters["seen"]) == (1, ROWS - 8)
    assert not spreads(each.name for each in threading.enumerate())


def test_a_limit_calls_a_function_for_no_further_batch(path):
    threads = []
    with dask.config.set(num_workers=4):
        assert len(etl.read_text(path).map_batches(watched(threads)).head(3000)) == 3000
    assert not spreads(threads)


def test_a_slow_first_batch_does_not_put_off_the_second_look(monkeypatch):
    clock = iter([0, 8, 8.01])
    monkeypatch.setattr(cores, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    share = cores._Share(lambda: 4)
    assert (share(), share()) == (1, 4)


def share_of(tasks, folder):
    """Have some tasks run at once, and return the most cores that one of them may use."""

    def meet(stage):
        (folder / f"{stage}-{uuid.uuid4()}").touch()
        while len([*folder.glob(f"{stage}-*")]) < tasks:
            time.sleep(0.01)

    def step(table):
        meet("began")
        answers = [time.sleep(0.04) or current().cores() for _ in range(5)]
        meet("asked")
        return {"cores": answers[-1:]}

    small = put(folder / "small.gz", gzip.compress(b"a\n"))
    return max(etl.read_text([small] * tasks).map_batches(step).to_arrow()["cores"].to_pylist())


@pytest.mark.parametrize(("tasks", "share"), [(1, 4), (2, 2), (4, 1)])
def test_tasks_share_the_threads(tmp_path, tasks, share):
    with dask.config.set(num_workers=4):
        assert share_of(tasks, tmp_path) == share


def test_on_a_cluster_tasks_share_the_threads_of_their_machine(tmp_path, client):
    threads = min(sum(client.nthreads().values()), cores.CPU_COUNT)
    assert share_of(2, tmp_path / "two") == (threads + 1) // 2
    assert share_of(1, tmp_path / "one") == threads
