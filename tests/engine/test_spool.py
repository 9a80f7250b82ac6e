"""Runs wait compressed on disk, on a worker too, and are measured by their size in memory."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

from etl.engine.run.connect import current_executor
from etl.engine.run.runner import Runner
from etl.engine.shuffle import graph, p2p, spool
from etl.ops.partitioner import Partitioner
from etl.ops.run import Run
from tests.support import from_table

TABLE = pa.table({"n": np.arange(100_000) % 10})


@pytest.fixture(autouse=True)
def no_memory(monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 0)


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
