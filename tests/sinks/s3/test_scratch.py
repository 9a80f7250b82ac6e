"""Rows that a job reads back stay on the client's disk, if its tasks run there and they fit."""

import dask
import pyarrow as pa
import pytest

from etl.sinks.s3 import run_store
from etl.storage.s3.client import Client
from tests.sinks.s3.bucket import leftovers, numbers
from tests.support import from_table

ROWS = pa.table({"n": range(400), "k": [n % 40 for n in range(400)]})
LAYOUTS = [{"partition_by": "k"}, {"parts": 2}, {"mode": "merge", "key": "n"}]


@pytest.fixture
def sent(monkeypatch):
    """The sizes of the bodies that go to S3, but for those of hidden files."""
    real, sizes = Client.call, []

    def call(client, doing, operation, **request):
        if request.get("Body"):
            name = request["Key"].rpartition("/")[2]
            sizes.extend([len(request["Body"])] * (not name.startswith(("_", "."))))
        return real(client, doing, operation, **request)

    monkeypatch.setattr(Client, "call", call)
    return sizes


def write(out, layout):
    result = from_table(ROWS, 100).write_csv(out, **layout)
    assert (sorted(numbers(out)), leftovers(out)) == (list(range(400)), [])
    return result


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_row_is_uploaded_once(out, sent, layout):
    assert write(out, layout).bytes == sum(sent)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_without_a_temporary_folder_they_go_to_the_staging(out, sent, tmp_path, layout):
    with dask.config.set({"temporary-directory": str(tmp_path / "missing")}):
        assert write(out, layout).bytes < sum(sent)


def test_only_so_many_small_parts_wait_for_the_commit(out, monkeypatch):
    copies, real = [], run_store.S3Store.copy
    monkeypatch.setattr(run_store, "_WAITING_BYTES", 400)
    monkeypatch.setattr(run_store.S3Store, "copy", lambda *a: copies.append(real(*a)))
    write(out, LAYOUTS[0])
    assert 20 < len(copies) < 40


def test_the_workers_of_a_cluster_spill_to_the_staging(out, client):
    write(out, LAYOUTS[0])
