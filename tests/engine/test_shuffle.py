import contextlib
import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import dask
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster

import etl
from etl.engine.plan import grouped
from etl.engine.run.connect import current_executor
from etl.engine.run.runner import Runner
from etl.engine.shuffle import graph, spool
from etl.engine.shuffle.side import map_side
from etl.ops.aggregate import Grouping
from etl.ops.aggregate.builtin import BUILT_IN
from etl.ops.partitioner import Partitioner


def numbers(splits, rows=100, keys=37):
    class Numbers(etl.Source):
        schema = pa.schema({"k": pa.int64(), "n": pa.int64()})

        def plan(self):
            return range(splits)

        def read(self, split):
            n = np.arange(split * rows, (split + 1) * rows)
            yield pa.table({"k": n % keys, "n": n})

    return etl.read(Numbers())


def collected(dataset, partitions):
    return dataset.groupby("k", partitions=partitions).agg(all=("n", "list"), total=("n", "sum"))


def check(table, count, keys=37):
    expected = [list(range(k, count, keys)) for k in range(keys)]
    assert table.sort_by("k").to_pydict() == {
        "k": list(range(keys)),
        "all": expected,
        "total": list(map(sum, expected)),
    }


@pytest.fixture
def large(monkeypatch):
    """Make a little data take the paths of much."""
    monkeypatch.setattr(graph, "DIRECT_BYTES", 0)
    monkeypatch.setattr(graph, "BATCH_BYTES", 5000)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 5000)


@pytest.fixture(params=["threads", "threads, spilling", "cluster", "cluster, P2P"])
def anywhere(request):
    if "cluster" in request.param:
        request.getfixturevalue("client")
    if "," in request.param:
        request.getfixturevalue("large")


@pytest.mark.parametrize("partitions", [1, 5, 50])
def test_parts_are_sorted_and_counted_and_values_keep_source_order(anywhere, tmp_path, partitions):
    result = collected(numbers(12), partitions).write_parquet(tmp_path / "out")
    parts = [pq.read_table(path) for path in sorted(tmp_path.glob("out/part-r-*"))]
    assert all(part == part.sort_by("k") for part in parts)
    check(pa.concat_tables(parts), 1200)
    assert {name: n for name, n in result.counters.items() if "PUT_" in name} == {
        "MAP_INPUT_RECORDS": 1200,
        "MAP_OUTPUT_RECORDS": 1200,
        "COMBINE_OUTPUT_RECORDS": 12 * 37,
        "REDUCE_INPUT_GROUPS": 37,
        "REDUCE_OUTPUT_RECORDS": 37,
    }


def _by_range(keys, count):
    return np.minimum(keys[0].to_numpy() // 10, count - 1)


def _both_sides(left, right):
    lists = (
        [n for run in runs if run.table for n in run.table["n"].to_pylist()]
        for runs in (left, right)
    )
    yield pa.table({"sides": pa.array([list(lists)], pa.list_(pa.list_(pa.int64())))})


@pytest.mark.parametrize("count", [1, 4])
def test_two_inputs_meet_where_a_partitioner_sends_them_and_each_keeps_its_order(anywhere, count):
    runner, grouping = Runner(current_executor()), Grouping.gathering(["k"])
    how = {"to_runs": grouping.combine, "join": grouping.join, "keys_of": grouping.keys_of}
    sides = [
        map_side(runner, dataset._query.partitions(runner), sample=grouping.sketch, **how)
        for dataset in (numbers(12), numbers(7, keys=23))
    ]
    reducers = graph.shuffle(runner, sides, Partitioner(count, _by_range), _both_sides, "a test")
    received = [r.value["sides"][0].as_py() for r in runner.run("test", reducers, pa.concat_tables)]
    assert received == [
        [
            [n for n in range(rows) if min(n % keys // 10, count - 1) == reducer]
            for rows, keys in [(1200, 37), (700, 23)]
        ]
        for reducer in range(count)
    ]


def test_a_lazy_graph_can_be_computed_twice(anywhere):
    delayed = collected(numbers(12), 3).to_delayed()
    assert len(delayed) == 3
    for _ in range(2):
        check(pa.concat_tables(dask.compute(*delayed)), 1200)


def test_a_groupby_becomes_a_dask_dataframe(anywhere):
    frame = numbers(12).groupby("k", partitions=3).agg(total=("n", "sum")).to_dask()
    assert (frame["total"] + 1).sum().compute() == sum(range(1200)) + 37


def test_a_graph_built_without_a_cluster_runs_on_one(large, cluster):
    delayed = collected(numbers(12), 3).to_delayed()
    with Client(cluster):
        check(pa.concat_tables(dask.compute(*delayed)), 1200)


def test_map_groups_sees_each_group_once_though_its_types_widen(anywhere):
    def describe(group):
        k = group["k"][0].as_py()
        return {"k": k, "rows": str(group["n"].to_pylist()), "rare": "x" if k == 36 else None}

    table = numbers(12).groupby("k", partitions=4).map_groups(describe).to_arrow().sort_by("k")
    assert table["rows"].to_pylist() == [str(list(range(k, 1200, 37))) for k in range(37)]
    assert table["rare"].to_pylist() == [None] * 36 + ["x"]


def test_one_groupby_feeds_another(anywhere):
    sizes = numbers(12).groupby("k", partitions=3).agg(size=("n", "size"))
    again = sizes.groupby("size", partitions=2).agg(keys=("k", "size"))
    assert again.to_arrow().sort_by("size").to_pydict() == {"size": [32, 33], "keys": [21, 16]}
    assert len(again.head(1)) == 1


def test_a_map_function_may_run_a_job_of_its_own():
    def look_up(table):
        with dask.config.set(scheduler="sync"):
            return table.slice(0, numbers(1, rows=2).count())

    assert numbers(1).map_batches(look_up).groupby("k").agg().count() == 2


def test_no_rows_give_no_groups(anywhere):
    nothing = numbers(3).flat_map(lambda row: [])
    assert collected(nothing, 3).to_arrow().to_pydict() == {"k": [], "all": [], "total": []}
    assert nothing.groupby().agg(n=("n", "count")).to_arrow().to_pylist() == [{"n": 0}]


def test_the_default_number_of_reducers_follows_the_combined_data(monkeypatch, tmp_path):
    monkeypatch.setattr(grouped, "REDUCER_BYTES", 100_000)
    for keys, function, reducers in [(4000, "size", 1), (40_000, "size", 7), (10, "list", 4)]:
        result = numbers(10, 4000, keys).groupby("k").agg(n=("n", function))
        assert len(result.write_parquet(tmp_path / str(keys)).files) == reducers


def test_the_graph_grows_with_the_sum_of_splits_and_reducers():
    layers = {}
    for delayed in collected(numbers(1000), 200).to_delayed():
        layers.update(delayed.dask.layers)
    tasks = [task for layer in layers.values() for task in layer.values()]
    assert len(tasks) < 1.5 * (1000 + 200)
    assert sum(len(task.dependencies) for task in tasks) < 1.5 * (1000 + 200)


def test_a_folder_that_cannot_take_the_spill_is_named(large, tmp_path):
    with (
        dask.config.set(temporary_directory=tmp_path / "missing"),
        pytest.raises(etl.EtlError, match=r"cannot spill to .*missing"),
    ):
        collected(numbers(12), 3).count()


@pytest.mark.parametrize("phase", ["combine", "finish"])
def test_a_worker_that_dies_during_or_after_the_shuffle_loses_nothing(large, tmp_path, phase):
    died = tmp_path / "died"
    total = BUILT_IN["sum"]
    function = getattr(total, phase) or (lambda state: state)

    def die_once(*arguments):
        if len(arguments[-1]):  # the client calls it on no rows, to learn the type
            with contextlib.suppress(FileExistsError):
                died.mkdir()
                os._exit(1)
        return function(*arguments)

    deadly = dataclasses.replace(total, **{phase: die_once})
    dataset = numbers(12).groupby("k", partitions=6).agg(all=("n", "list"), total=("n", deadly))
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        client.wait_for_workers(2)
        result = dataset.write_parquet(tmp_path / "out")
        client.wait_for_workers(2)  # so that closing does not race with the worker's restart
    assert died.exists()
    check(pq.read_table(tmp_path / "out"), 1200)
    assert result.counters["MAP_OUTPUT_RECORDS"] == 1200
    assert result.counters["REDUCE_INPUT_GROUPS"] == 37


def test_threads_load_neither_pandas_nor_distributed(tmp_path):
    (tmp_path / "in.txt").write_text("to be or not to be, interminably\n" * 9)
    script = (
        "import sys, etl\n"
        "etl.wordcount('in.txt', partitions=3, split_size=50).write_text('out')\n"
        "print(*{'pandas', 'distributed', 'dask.dataframe'} & set(sys.modules))"
    )
    environment = {**os.environ, "PYTHONPATH": str(Path(etl.__file__).parents[1])}
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert loaded.split() == []
