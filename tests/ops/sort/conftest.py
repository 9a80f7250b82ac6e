import pytest

from etl.engine.plan import sorted as plan
from etl.engine.shuffle import graph, memory, spool
from etl.ops import partitioner
from tests.databases.conftest import postgres, sqlite  # noqa: F401


@pytest.fixture
def large(monkeypatch):
    """Make a few rows take the paths of many: several reducers, spills and P2P."""
    monkeypatch.setattr(plan, "REDUCER_BYTES", 1000)
    monkeypatch.setattr(partitioner, "SLICE_BYTES", 40)
    monkeypatch.setattr(graph, "DIRECT_BYTES", 0)
    monkeypatch.setattr(graph, "BATCH_BYTES", 500)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 500)
    monkeypatch.setattr(memory, "SHARE", 0)
