"""Where a stage has many tasks, several share a Dask task, and nothing else shows it."""

import time
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest
from distributed import get_task_stream
from hypothesis import given
from hypothesis import strategies as st

import etl
from etl.counters import MAP_INPUT_RECORDS
from etl.engine.run import backlog, bundle, stopping, submission
from etl.engine.run.backlog import Backlog
from etl.engine.run.bundle import Bundle
from etl.engine.run.executor import Call
from etl.engine.run.partition import Receipt
from etl.engine.shuffle import graph
from tests.support import Numbers, numbers_in

HOSTS = [f"127.0.0.{i}" for i in range(1, 7)]


@pytest.fixture
def bundling(client, monkeypatch):
    """A cluster on which a few dozen tasks are enough to be bundled."""
    for module in (backlog, submission):
        monkeypatch.setattr(module, "FEW_CALLS", 4)
    monkeypatch.setattr(backlog, "_BUNDLES_PER_THREAD", 1)
    monkeypatch.setattr(submission, "_LEAST_IN_FLIGHT", 1)
    monkeypatch.setattr(submission, "_IN_FLIGHT_PER_THREAD", 1)


def bundles_of(calls, threads=2, seconds=0.001, nbytes=0, finishing=len):
    waiting = Backlog(calls, range(len(calls)))
    while waiting:
        taken = waiting.take(threads, HOSTS[:4])
        done = taken[: finishing(taken)]
        waiting.finished(taken, [Receipt(stop=seconds, nbytes=nbytes) for _ in done])
        yield done


@given(st.randoms(use_true_random=True), st.integers(1, 600))
def test_each_call_runs_once_beside_others_with_its_host_and_needs(random, count):
    needs = [(), (object(),), (object(),)]
    calls = [
        Call(
            str(i), print, random.choice(needs), tuple(random.sample(HOSTS, random.choice([0, 3])))
        )
        for i in range(count)
    ]
    bundles = list(bundles_of(calls, finishing=lambda taken: random.randint(1, len(taken))))
    assert sorted(i for each in bundles for i in each) == list(range(count))
    for first, *others in ([calls[i] for i in each] for each in bundles):
        assert all(call.needs == first.needs for call in others)
        assert not first.hosts or set(first.hosts).intersection(*(call.hosts for call in others))


def test_bundles_follow_the_time_and_bytes_of_calls_and_shrink_toward_the_end():
    def sizes(count, **how):
        return list(map(len, bundles_of([Call("", print)] * count, **how)))

    assert set(sizes(backlog.FEW_CALLS)) == {1}
    quick = sizes(5000)
    assert (quick[0], max(quick), quick[-8:]) == (1, 128, [1] * 8)
    assert max(sizes(1000, seconds=1.5)) == 10
    assert max(sizes(1000, nbytes=bundle.BYTES)) == 1
    assert max(sizes(1000, threads=500)) == 1


def slow():
    time.sleep(0.002)
    return None, Receipt()


def large():
    return None, Receipt(pa.table({"n": pa.repeat(1, 1 << 19)}))


@pytest.mark.parametrize(("function", "seconds"), [(slow, 0.001), (large, 60)])
def test_a_bundle_that_outgrows_its_limits_stops_early_unless_kept(function, seconds, monkeypatch):
    monkeypatch.setattr(bundle, "SECONDS", seconds)
    calls = [Call("", function)] * 3
    assert len(Bundle.of("job", calls, keep=False)((), (), ())) == 1
    assert len(Bundle.of("job", calls, keep=True)((), (), ())) == 3


def test_progress_counts_the_rows_of_a_bundles_finished_calls():
    def read():
        return stopping.rows_in_flight("job"), Receipt(counters=Counter({MAP_INPUT_RECORDS: 5}))

    results = Bundle.of("job", [Call("", read)] * 3, keep=True)((), (), ())
    assert [seen for seen, _ in results] == [0, 5, 10]


def test_each_split_keeps_its_part_its_retry_and_its_counts(bundling, tmp_path):
    source = Numbers(40, control=tmp_path)
    (tmp_path / "flaky-20").touch()
    with get_task_stream() as stream:
        result = etl.read(source).write_text(tmp_path / "out")
    assert 0 < len(stream.data) < 35
    assert [Path(file).read_text().split()[0] for file in result.files] == [
        str(n) for n in range(0, 400, 10)
    ]
    assert (result.counters[MAP_INPUT_RECORDS], result.counters["TASK_RETRIES"]) == (400, 1)
    assert sorted(source.take_reads()) == sorted([*range(40), 20])


def test_a_resume_keeps_what_a_bundle_did_before_it_failed(bundling, tmp_path):
    source, out = Numbers(30, control=tmp_path, cap=1), tmp_path / "out"
    (tmp_path / "fail-12").touch()  # Bundles of 1, 2, 4 and 8 put it in the middle of the fourth.
    with pytest.raises(RuntimeError, match="split 12 is broken"):
        etl.read(source).write_text(out)
    (tmp_path / "fail-12").unlink()
    assert source.take_reads() == list(range(13))
    etl.read(source).write_text(out, resume=True)
    assert source.take_reads() == list(range(12, 30))
    assert numbers_in(out) == source.numbers


@pytest.mark.parametrize("direct_bytes", [0, graph.DIRECT_BYTES])
def test_later_stages_find_each_kept_result_in_source_order(bundling, direct_bytes, monkeypatch):
    monkeypatch.setattr(graph, "DIRECT_BYTES", direct_bytes)
    source = Numbers(24)
    rows = etl.read(source).check(unique=["n"]).with_columns(k="n % 2")
    groups = rows.groupby("k").agg(all=("n", "list")).to_arrow()
    assert groups["all"].to_pylist() == [source.numbers[::2], source.numbers[1::2]]


def test_joins_limits_and_checks_read_kept_bundles(bundling):
    source = Numbers(24)
    rows = etl.read(source)
    joined = rows.join(etl.read(Numbers(20, first=100)), on="n", how="full").to_arrow()
    assert sorted(joined["n"].to_pylist()) == list(range(300))
    assert rows.limit(235).to_arrow()["n"].to_pylist() == source.numbers[:235]
    with pytest.raises(etl.CheckError):
        rows.with_columns(k="n % 239").check(unique=["k"]).count()
