"""A worker is lost between reducers, and the rows that it held come again in another order."""

import contextlib
import os
from collections import Counter

import numpy as np
import pyarrow as pa
from distributed import Client, LocalCluster

import etl
from etl.engine.plan import join_stages
from etl.engine.plan import sorted as sorting
from etl.engine.shuffle import graph

SPLITS, ROWS = 6, 200


def unordered(key):
    class Unordered(etl.Source):
        """Like a table: each page has the same rows whenever it is read, in any order."""

        schema = pa.schema({"k": pa.int64(), "n": pa.int64()})
        consistency = "one snapshot"

        def plan(self):
            return range(SPLITS)

        def read(self, split):
            n = split * ROWS + np.random.default_rng().permutation(ROWS)
            yield pa.table({"k": pa.array([key] * ROWS, pa.int64()), "n": n})

    return etl.read(Unordered())


def dying_late(folder):
    """Return a function that ends its worker in the last reducers that have rows, once."""
    folder.mkdir()

    def passing(table):
        with open(folder / "rows", "a") as log:
            log.write("." * len(table))
        if (folder / "rows").stat().st_size > 0.7 * SPLITS * ROWS:
            with contextlib.suppress(FileExistsError):
                (folder / "died").mkdir()
                os._exit(1)
        return table

    return passing


def test_rows_with_one_key_are_neither_lost_nor_doubled(tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "DIRECT_BYTES", 0)
    monkeypatch.setattr(graph, "BATCH_BYTES", 500)
    monkeypatch.setattr(sorting, "REDUCER_BYTES", 1900)
    monkeypatch.setattr(join_stages, "BROADCAST_BYTES", -1)
    monkeypatch.setattr(join_stages, "HELD_BYTES", 9000)
    jobs = {
        "sort": unordered(1).sort("k"),
        "join": unordered(None).join(unordered(1), on="k", how="anti"),
    }
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        for name, job in jobs.items():
            client.wait_for_workers(2)
            found = job.map_batches(dying_late(tmp_path / name)).to_arrow()
            assert (tmp_path / name / "died").exists()
            assert Counter(found["n"].to_pylist()) == Counter(range(SPLITS * ROWS)), name
        client.wait_for_workers(2)  # so that closing does not race with the worker's restart


def test_a_lookup_that_is_made_again_has_each_key_in_the_same_place():
    def held(keys):
        table = pa.table({"k": keys})
        return join_stages._hold(table.schema, ["k"], iter([table]))[0].table

    assert held([3, None, 1, 3]) == held([1, 3, 3, None])
