"""How a join runs: what is read, what is broadcast, and what a reducer holds."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl
from etl.engine.plan import join_stages
from etl.engine.shuffle import graph, memory
from etl.ops.join import lookup, reducer
from tests.support import Numbers, from_table

HOWS = ["inner", "left", "right", "full", "semi", "anti"]
FEW = from_table(pa.table({"n": [3, 14, 999], "name": ["a", "b", "c"]}))


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize("small_first", [False, True])
def test_a_small_side_is_broadcast_and_each_split_is_read_once(tmp_path, how, small_first):
    many = Numbers(8, control=tmp_path)
    left, right = (FEW, etl.read(many)) if small_first else (etl.read(many), FEW)
    result = left.join(right, on="n", how=how).write_parquet(tmp_path / "out")
    assert sorted(many.take_reads()) == list(range(8))
    assert [task.rows for task in result.tasks if task.stage == "broadcast"] in ([3], [80])
    assert not any("reducer" in task.label for task in result.tasks)
    assert result.counters["MAP_INPUT_RECORDS"] == 83


def test_the_side_that_streams_keeps_its_order_and_stops_early(tmp_path):
    many = Numbers(8, control=tmp_path)
    joined = etl.read(many).join(FEW, on="n", how="left")
    assert joined.to_arrow()["n"].to_pylist() == many.numbers
    many.take_reads()
    assert joined.head(4)["name"].to_pylist() == [None, None, None, "a"]
    assert many.take_reads() == [0]


def test_joins_follow_a_shuffle_and_each_other_on_a_cluster(client, tmp_path):
    totals = etl.read(Numbers(3)).groupby("n", partitions=2).agg(rows=("n", "size"))
    joined = totals.join(FEW, on="n").join(FEW, on="n", how="full", suffix="2")
    found = joined.to_arrow().sort_by("n").to_pydict()
    assert found == {
        "n": [3, 14, 999],
        "rows": [1, 1, None],
        "name": ["a", "b", None],
        "name2": ["a", "b", "c"],
    }


@pytest.mark.parametrize("heavy", [7, None])
@pytest.mark.parametrize("flipped", [False, True])
def test_a_key_with_half_of_a_side_is_never_held(shuffled, monkeypatch, heavy, flipped):
    held = []

    def noting(run):
        held.append(0 if run.table is None else len(run.table))
        return lookup.Lookup(run)

    monkeypatch.setattr(reducer, "Lookup", noting)
    monkeypatch.setattr(graph, "BATCH_BYTES", 1)
    skewed = from_table(pa.table({"k": [heavy] * 100 + list(range(100))}), 10)
    even = from_table(pa.table({"k": [None] * 100 + list(range(200))}), 10)
    left, right = (even, skewed) if flipped else (skewed, even)
    assert left.join(right, on="k", how="full").count() == 400
    assert 0 < max(held) < 30


def test_rows_that_match_many_come_in_small_batches(monkeypatch):
    monkeypatch.setattr(lookup, "BATCH_BYTES", 8000)
    same = from_table(pa.table({"k": [1] * 100, "n": range(100)}))
    sizes = same.join(same, on="k").map_batches(lambda table: {"rows": [len(table)]}).to_arrow()
    assert pc.sum(sizes["rows"]).as_py() == 10_000
    assert pc.max(sizes["rows"]).as_py() < 1000


def test_each_side_reads_only_the_columns_and_rows_that_can_matter(postgres):
    orders = postgres.table("id INTEGER, customer INTEGER, qty INTEGER, note TEXT")
    customers = postgres.table("customer INTEGER, city TEXT, rank INTEGER, photo TEXT")
    joined = postgres.read(orders).join(postgres.read(customers), on="customer", how="left")
    wanted = joined.filter(pc.field("qty") > 5).filter(pc.field("customer") < 9).select("city")
    left, right = (split.sql for split in wanted.plan())
    assert all(each in left for each in ("qty > 5", "customer < 9"))
    assert "customer < 9" in right
    assert not any(name in left + right for name in ("note", "photo", "rank"))


def test_both_sides_keep_their_snapshot(postgres, way):
    rows = [(n, n) for n in range(20)]
    a, b = (postgres.table("id INTEGER PRIMARY KEY, v INTEGER", rows) for _ in "ab")

    def meddle(table):
        postgres.run(f"UPDATE {a} SET v = -1; UPDATE {b} SET v = -1")
        return table

    left, right = (postgres.read(t, rows_per_split=5).map_batches(meddle) for t in (a, b))
    found = left.join(right, on="id").to_arrow().sort_by("id")
    assert found["v"].to_pylist() == found["v_right"].to_pylist() == list(range(20))


def test_a_wrong_guess_on_either_side_is_mended(tmp_path):
    late = tmp_path / "late.jsonl"
    late.write_text('{"n": 3, "v": 1}\n' * 150_000 + '{"n": 14, "v": 1.5, "extra": "x"}\n')
    for joined in (FEW.join(etl.read_jsonl(late), on="n"), etl.read_jsonl(late).join(FEW, on="n")):
        found = joined.drop("name").filter(pc.field("n") == 14).to_arrow()
        assert found.to_pylist() == [{"n": 14, "v": 1.5, "extra": "x"}]


@pytest.mark.parametrize("share", [0, memory.SHARE])
@pytest.mark.parametrize("how", ["inner", "left", "full"])
def test_threads_share_a_large_side_if_memory_has_room(monkeypatch, tmp_path, how, share):
    monkeypatch.setattr(join_stages, "BROADCAST_BYTES", 0)
    monkeypatch.setattr(join_stages, "_SURELY_SMALL", 0)
    monkeypatch.setattr(memory, "SHARE", share)
    result = FEW.join(etl.read(Numbers(2)), on="n", how=how).write_parquet(tmp_path / "out")
    assert result.rows == {"inner": 2, "left": 3, "full": 21}[how]
    assert any("reducer" in task.label for task in result.tasks) == (how == "full" or not share)
