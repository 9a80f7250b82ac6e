"""Runs wait compressed on disk, on a worker too, and are measured by their size in memory."""

import errno
import pickle

import numpy as np
import pyarrow as pa
import pytest

from etl.engine.run.connect import current_executor
from etl.engine.run.runner import Runner
from etl.engine.shuffle import graph, memory, p2p, spool
from etl.errors import EtlError
from etl.ops.partitioner import Partitioner
from etl.ops.run import Run
from tests.support import from_table

TABLE = pa.table({"n": np.arange(100_000) % 10})


@pytest.fixture(autouse=True)
def no_memory(monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 0)
    monkeypatch.setattr(memory, "SHARE", 0)


@pytest.mark.parametrize("protocol", [4, 5])
def test_a_spilled_run_is_compressed_and_stays_on_disk_when_it_is_sent(protocol):
    kept = spool.Spool().keep(Run(TABLE.schema, TABLE))
    sent = pickle.dumps(kept, protocol)
    assert len(sent) < TABLE.nbytes / 10
    arrived = pickle.loads(sent)
    assert isinstance(arrived, spool.OnDisk)
    assert arrived.nbytes == TABLE.nbytes
    assert arrived.load().table.equals(TABLE)


def test_all_tasks_of_a_process_share_one_allowance(monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 2 * TABLE.nbytes)
    sent = pickle.dumps(spool.Spool())
    kept = [pickle.loads(sent).keep(Run(TABLE.schema, TABLE)) for _ in range(3)]
    assert list(map(type, kept)) == [spool.InMemory, spool.InMemory, spool.OnDisk]


def test_shares_travel_whole_and_in_order_in_small_messages(monkeypatch):
    monkeypatch.setattr(p2p, "MESSAGE_BYTES", 1000)
    tables = [TABLE[:3], TABLE[:0], TABLE[3:1000], TABLE[1000:1010]]
    messages = list(p2p._messages([Run(TABLE.schema, table) for table in tables]))
    assert all(sum(run.nbytes for _, run in message) <= 2000 for message in messages)
    for reducer, table in enumerate(tables):
        own = [run.table for message in messages for to, run in message if to == reducer]
        assert pa.concat_tables(own).equals(table)


def test_a_worker_spills_a_maps_output_and_a_share_tells_its_size_in_memory(client, monkeypatch):
    monkeypatch.setattr(graph, "DIRECT_BYTES", 0)
    runner = Runner(current_executor())
    side = from_table(TABLE, 25_000)._query.as_side(runner, keys_of=lambda table: table.columns)
    keys = [each.bundle.key for each in side.handles]
    assert sum(client.nbytes(keys).values()) < TABLE.nbytes / 10

    def measure(share):
        yield pa.table({"told": [share.nbytes], "loaded": [sum(run.nbytes for run in share)]})

    reducers = graph.shuffle(runner, [side], Partitioner(2), measure, "a test")
    sizes = pa.concat_tables(each.value for each in runner.run("test", reducers, pa.concat_tables))
    assert sizes["told"].equals(sizes["loaded"])
    assert sum(sizes["told"].to_pylist()) == TABLE.nbytes


def test_rows_stay_in_memory_while_they_fit_in_a_share_of_what_is_free(monkeypatch):
    monkeypatch.setattr(memory, "SHARE", 1 / 4)

    def kinds(expected, free):
        monkeypatch.setattr(memory, "free_bytes", lambda: free * TABLE.nbytes)
        own = spool.Spool(expected * TABLE.nbytes)
        return [type(own.keep(Run(TABLE.schema, TABLE))) for _ in range(3)]

    assert kinds(3, free=20) == [spool.InMemory] * 3
    assert kinds(30, free=20) == [spool.OnDisk] * 3
    assert kinds(1, free=7) == [spool.InMemory, spool.InMemory, spool.OnDisk]


def test_free_memory_is_within_the_limit_of_any_group_above_the_process(tmp_path, monkeypatch):
    (tmp_path / "jobs" / "ours").mkdir(parents=True)
    (tmp_path / "jobs" / "ours" / "memory.max").write_text("max\n")
    (tmp_path / "jobs" / "memory.max").write_text("1000\n")
    (tmp_path / "own").write_text("0::/jobs/ours\n")
    assert memory.free_bytes() > 0
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_cgroup_limits", memory._cgroup_limits.__wrapped__)
    assert memory.free_bytes() == 0


def test_slices_of_a_run_in_memory_are_not_spilled_again(monkeypatch):
    monkeypatch.setattr(memory, "SHARE", 1 / 4)
    run = spool.Spool(expected=1).keep(Run(TABLE.schema, TABLE)).load()
    halves = Partitioner(2, lambda keys, _: np.arange(len(keys[0])) // 25_000 % 2)
    shares = spool.Spool().keep_together(halves.split(run, lambda table: table.columns))
    assert list(map(type, shares)) == [spool.InMemory] * 2
    assert shares[1].load().table.equals(pa.concat_tables([TABLE[25_000:50_000], TABLE[75_000:]]))


def test_rows_that_hardly_compress_are_not_compressed():
    table = pa.table({"n": np.random.default_rng(0).integers(0, 2**40, 100_000)})
    assert table["n"].chunk(0).buffers()[1].to_pybytes() in bytes(Run(table.schema, table).encode())


def test_a_worker_that_cannot_spill_what_it_receives_says_so(client, monkeypatch):
    def fill_disk(is_full):
        def refuse(*_):
            raise OSError(errno.ENOSPC, "No space left on device")

        spool._File.working = getattr(spool._File, "working", spool._File.append)
        spool._File.append = refuse if is_full else spool._File.working

    monkeypatch.setattr(graph, "DIRECT_BYTES", 0)
    runner = Runner(current_executor())
    with monkeypatch.context() as roomy:
        roomy.setattr(spool, "MEMORY_BYTES", 1 << 30)
        side = from_table(TABLE, 25_000)._query.as_side(runner, keys_of=lambda table: table.columns)
    reducers = graph.shuffle(runner, [side], Partitioner(2), lambda share: [TABLE], "a test")
    client.run(fill_disk, True)
    try:
        with pytest.raises(EtlError, match=r"cannot spill.*No space"):
            runner.run("test", reducers, list)
    finally:
        client.run(fill_disk, False)


@pytest.mark.parametrize("share", [0, 0.25])
def test_shares_from_other_workers_arrive_aligned_in_memory_or_on_disk(client, monkeypatch, share):
    monkeypatch.setattr(graph, "DIRECT_BYTES", 0)
    monkeypatch.setattr(memory, "SHARE", share)
    table = pa.table({"n": np.random.default_rng(0).integers(1 << 62, size=200_001)})
    runner = Runner(current_executor())
    side = from_table(table, 50_000)._query.as_side(runner, keys_of=lambda table: table.columns)

    def load_twice(share):
        for run, again in zip(share, share, strict=True):
            assert run.table["n"].chunk(0).buffers()[1].address % 8 == 0
            yield run.table.append_column("held", [[run is again] * len(run.table)])

    reducers = graph.shuffle(runner, [side], Partitioner(2), load_twice, "a test")
    found = pa.concat_tables(each.value for each in runner.run("test", reducers, pa.concat_tables))
    assert found["n"].sort().equals(table["n"].sort())
    assert found["held"].unique().to_pylist() == [share > 0]
