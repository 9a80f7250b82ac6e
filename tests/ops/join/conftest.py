import pytest

from etl.engine.plan import join_stages
from etl.engine.shuffle import graph, memory, spool
from etl.ops.join import lookup, reducer
from tests.databases.conftest import postgres  # noqa: F401


def _shuffled(patch):
    patch.setattr(join_stages, "BROADCAST_BYTES", -1)
    patch.setattr(join_stages, "HELD_BYTES", 200)


def _in_blocks(patch):
    patch.setattr(join_stages, "BROADCAST_BYTES", -1)
    patch.setattr(graph, "BATCH_BYTES", 1)
    patch.setattr(spool, "MEMORY_BYTES", 100)
    patch.setattr(memory, "SHARE", 0)
    patch.setattr(reducer, "BLOCK_BYTES", 1)
    patch.setattr(lookup, "BATCH_BYTES", 24)


WAYS = {
    "broadcast": lambda patch: None,
    "by plan": lambda patch: patch.setattr(join_stages, "_SURELY_SMALL", 0),
    "after both ran": lambda patch: patch.setattr(join_stages, "BROADCAST_BYTES", 400),
    "shuffled": _shuffled,
    "in blocks": _in_blocks,
}


@pytest.fixture(params=WAYS)
def way(request, monkeypatch):
    """Make a few rows take each of the paths that larger sides take."""
    WAYS[request.param](monkeypatch)
    return request.param


@pytest.fixture
def shuffled(monkeypatch):
    _shuffled(monkeypatch)
