"""A commit to a Hive catalog leaves no lock, and waits only for those of live clients."""

import pickle
import subprocess
import sys

import pytest
from hive_metastore import ttypes

import etl
from etl.sinks.iceberg import commit, hive_lock
from tests.services.metastore import thrift_client
from tests.services.relay import Relay
from tests.sinks.iceberg.destination import Iceberg

DIES = """
import os, pickle, sys
from pyiceberg.catalog.hive import HiveCatalog
HiveCatalog._write_metadata = lambda *arguments, **options: os._exit(9)
pickle.load(sys.stdin.buffer).write({"k": [0]}, mode="append")
"""


@pytest.fixture
def out(metastore, hive_database, monkeypatch):
    monkeypatch.setattr(commit, "_PAUSE", 0)
    monkeypatch.setattr(hive_lock, "_LONGEST_PAUSE", 0.05)
    monkeypatch.setattr(hive_lock, "_LONGEST_WAIT", 0.3)
    table = Iceberg({"uri": metastore}, f"{hive_database}.T")
    table.write({"k": [1]})
    return table


@pytest.fixture
def thrift(metastore):
    with thrift_client(metastore) as client:
        yield client


@pytest.fixture
def locks(thrift, hive_database):
    return lambda: thrift.show_locks(ttypes.ShowLocksRequest(hive_database)).locks


def test_the_lock_of_a_killed_job_is_freed(out, locks):
    subprocess.run([sys.executable, "-c", DIES], input=pickle.dumps(out), check=False)
    assert len(locks()) == 1
    out.write({"k": [2]}, mode="append")
    assert (out.column("k"), locks(), out.orphans()) == ([1, 2], [], set())


@pytest.mark.parametrize("call", [b"\x04lock", b"alter_table", b"unlock"])
def test_a_lost_answer_leaves_no_lock(out, metastore, locks, call):
    lost = []

    def lose(request):
        if call in request[:48] and not lost:
            lost.append(request)
            raise ConnectionError

    with Relay() as relay:
        relay.on_reply = lose
        Iceberg({"uri": relay.to(metastore)}, out.name).write({"k": [2]}, mode="append")
    assert (len(lost), out.column("k"), locks()) == (1, [1, 2], [])


def test_another_clients_lock_stays_and_is_named(out, thrift, locks, hive_database):
    table = ttypes.LockComponent(
        ttypes.LockType.EXCLUSIVE, ttypes.LockLevel.TABLE, hive_database, "t", isTransactional=True
    )
    held = thrift.lock(ttypes.LockRequest([table], user="ann", hostname="elsewhere")).lockid
    try:
        with pytest.raises(etl.EtlError, match=f"lock {held} of ann on elsewhere") as raised:
            out.write({"k": [2]}, mode="append")
        assert [each.lockid for each in locks()] == [held]
    finally:
        thrift.unlock(ttypes.UnlockRequest(held))
    assert not hasattr(raised.value, "__notes__")
    assert (out.column("k"), out.orphans()) == ([1], set())


def test_a_commit_that_has_lost_its_lock_replaces_no_other(out, metastore, thrift, locks):
    overtaken = []

    def overtake(request):
        if b"get_table_req" in request[:48] and not overtaken and (held := locks()):
            overtaken.append(thrift.unlock(ttypes.UnlockRequest(held[0].lockid)))
            out.write({"k": [2]}, mode="append")

    with Relay() as relay:
        relay.on_reply = overtake
        Iceberg({"uri": relay.to(metastore)}, out.name).write({"k": [3]}, mode="append")
    assert out.column("k") == [1, 2, 3]
