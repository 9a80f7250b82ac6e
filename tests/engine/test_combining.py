import dask.config
import pytest

import etl
from etl.engine.plan import combining


@pytest.fixture
def lines(tmp_path, monkeypatch):
    monkeypatch.setattr(combining, "SMALL_SPLIT_BYTES", 50)
    (tmp_path / "in.txt").write_text("".join(f"{n:04}\n" for n in range(400)))
    return lambda size: etl.read_text(tmp_path / "in.txt", split_size=size).with_columns(k=1)


def map_tasks(rows, folder):
    """Each task puts out the one key once."""
    result = rows.groupby("k").agg(lines=("line", "list")).write_parquet(folder / "out")
    (row,) = etl.read_parquet(folder / "out").to_arrow().to_pylist()
    assert row["lines"] == [f"{n:04}" for n in range(400)]
    return result.counters["COMBINE_OUTPUT_RECORDS"]


@pytest.mark.parametrize(
    ("threads", "task_bytes", "split_size", "expected"),
    [(2, 10**6, 100, 2), (2, 400, 100, 6), (32, 10**6, 100, 20), (2, 10**6, 50, 40)],
)
def test_a_task_combines_several_splits_in_order(
    lines, tmp_path, monkeypatch, threads, task_bytes, split_size, expected
):
    monkeypatch.setattr(combining, "TASK_BYTES", task_bytes)
    with dask.config.set(num_workers=threads):
        assert map_tasks(lines(split_size), tmp_path) == expected


def test_a_cluster_has_a_task_for_each_thread(lines, tmp_path, client):
    assert map_tasks(lines(100), tmp_path) == sum(client.nthreads().values())


def test_splits_stay_apart_for_a_function(lines, tmp_path):
    assert map_tasks(lines(100).map_batches(lambda table: table), tmp_path) == 20
