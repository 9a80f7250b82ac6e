"""A sort in a job: its parts, its reducers' shares, and what comes before and after it."""

import dask
import numpy as np
import pyarrow as pa
import pytest

import etl
from etl.engine.plan import sorted as plan
from etl.engine.shuffle import graph
from etl.ops import rows as whole_rows
from etl.ops.aggregate import combiner
from etl.ops.sort.sorting import Sorting
from etl.sinks.files import parts
from tests.sources.incremental.jobs import files_in, job_on, numbered
from tests.support import Tables, from_table

ROWS = np.arange(600)
TABLE = pa.table({"k": ROWS * 37 % 101, "n": ROWS, "p": ROWS % 7})
SORTED = TABLE.sort_by("k")


class Sizes(etl.Sink):
    def write(self, batches):
        return sum(batch.nbytes for batch in batches)

    def commit(self, receipts):
        self.sizes = receipts


@pytest.mark.parametrize("layout", [{}, {"parts": 3}, {"single_file": True}], ids=str)
@pytest.mark.parametrize("format", ["parquet", "csv", "jsonl", "text"])
def test_an_output_reads_back_in_order(large, tmp_path, format, layout):
    dataset = from_table(TABLE, 200).sort("k").select("n")
    result = getattr(dataset, f"write_{format}")(tmp_path / "out", **layout)
    assert len(result.files) == (10 if not layout else layout.get("parts", 1))
    back = getattr(etl, f"read_{format}")(tmp_path / "out").to_arrow()
    assert back.column(0).cast(pa.int64()).equals(SORTED["n"])


@pytest.mark.parametrize("layout", [{}, {"parts": 2}], ids=str)
@pytest.mark.parametrize("open_files", [32, 3])
def test_each_partition_folder_is_in_order(large, tmp_path, monkeypatch, open_files, layout):
    monkeypatch.setattr(parts, "OPEN_FILES", open_files)
    from_table(TABLE, 200).sort("k").write_parquet(tmp_path / "out", partition_by="p", **layout)
    assert etl.read_parquet(tmp_path / "out").to_arrow()["n"].equals(SORTED.sort_by("p")["n"])


def test_a_cluster_writes_the_order_to_hdfs(large, client, hdfs_dir):
    result = from_table(TABLE, 200).sort("k").write_parquet(f"{hdfs_dir}/out")
    assert etl.read_parquet(f"{hdfs_dir}/out").to_arrow().equals(SORTED)
    assert {n for name, n in result.counters.items() if "PUT_RECORDS" in name} == {600}


def test_a_cluster_computes_a_sorted_dask_dataframe(large, client, monkeypatch):
    monkeypatch.setattr(plan, "REDUCER_BYTES", 8 << 20)
    frame = from_table(TABLE, 200).sort("k").to_dask()
    assert frame.npartitions > 1
    assert frame.compute()["n"].tolist() == SORTED["n"].to_pylist()


MANY = np.arange(40_000)
SKEWS = {
    "one key has half": {"k": np.where(MANY % 2, 500, MANY * 37 % 1009)},
    "one key has all": {"k": MANY * 0},
    "half are NULL": {"k": pa.array(MANY, mask=MANY % 2 == 0)},
    "sorted": {"k": MANY},
    "reversed": {"k": -MANY},
    "in cycles": {"k": MANY % 125, "n": MANY},
    "low keys are wide": {"k": MANY % 100, "text": np.where(MANY % 100 < 5, "x" * 2000, "")},
}


@pytest.mark.parametrize("skew", SKEWS)
def test_no_reducer_is_overfilled(monkeypatch, skew):
    table = pa.table(SKEWS[skew])
    monkeypatch.setattr(plan, "REDUCER_BYTES", table.nbytes // 10 + 1)
    monkeypatch.setattr(graph, "BATCH_BYTES", table.nbytes // 8)
    from_table(table, 2000).sort("k").write(sink := Sizes())
    assert len(sink.sizes) >= 10
    assert max(sink.sizes) < 1.3 * plan.REDUCER_BYTES


def test_ties_keep_their_order_where_a_task_has_many_runs(large, monkeypatch):
    monkeypatch.setattr(combiner, "WINDOW_BYTES", 1)
    batches = [TABLE[start : start + 20] for start in range(0, 600, 20)]
    dataset = etl.read(Tables([batches[:1], batches[1:17], [TABLE[:0]], batches[17:]]))
    assert dataset.sort("p").to_arrow().equals(TABLE.sort_by("p"))
    assert dataset.sort("p").limit(5).to_arrow().equals(TABLE.sort_by("p")[:5])


def test_before_a_limit_each_task_keeps_only_its_best_rows(monkeypatch):
    reduce, received = Sorting.reduce, []

    def noting(self, runs):
        received.append(len(whole_rows.join_runs(runs).table))
        return reduce(self, runs)

    monkeypatch.setattr(Sorting, "reduce", noting)
    dataset = from_table(TABLE, 200).sort("k")
    assert dataset.select("n").limit(4).to_arrow()["n"].equals(SORTED["n"][:4])
    odd = [n for n in SORTED["n"].to_pylist() if n % 2]
    assert dataset.filter("n % 2 = 1").limit(4).to_arrow()["n"].to_pylist() == odd[:4]
    assert received == [12, 600]
    assert dataset.limit(4).filter("n % 2 = 1").count() == sum(
        n in odd for n in SORTED["n"][:4].to_pylist()
    )
    assert dask.compute(*dataset.limit(4).to_delayed())[0].equals(SORTED[:4])
    assert dataset.head(7).equals(SORTED[:7])


def test_columns_and_conditions_reach_the_source(postgres):
    table = postgres.table(
        "a INTEGER, b INTEGER, note TEXT", [(1, 9, "x"), (7, 5, "y"), (8, 2, "z")]
    )
    dataset = postgres.read(table).sort("b").filter("a > 3").select("a")
    (split,) = dataset.plan()
    assert "a > 3" in split.sql.replace('"', "")
    assert "note" not in split.sql
    assert dataset.to_arrow().to_pydict() == {"a": [8, 7]}


def test_a_sort_follows_a_function_whose_types_widen(large):
    def late(row):
        yield {"k": None if row["n"] < 400 else row["k"] / 2, "n": row["n"]}

    dataset = from_table(TABLE, 200).flat_map(late).sort("k")
    expected = [*TABLE[400:].sort_by("k")["n"].to_pylist(), *range(400)]
    assert dataset.to_arrow()["n"].to_pylist() == expected
    assert dataset.schema.field("k").type == pa.float64()
    with pytest.raises(etl.UsageError, match='Did you mean "k"'):
        from_table(TABLE).flat_map(late).sort("kk").count()


def test_no_rows_are_sorted(large):
    assert from_table(TABLE, 200).filter("n < 0").sort("k").to_arrow().equals(TABLE[:0])
    assert from_table(TABLE, 200).flat_map(lambda row: []).sort("k").count() == 0


def test_a_key_whose_guessed_type_proves_wrong_is_sorted_as_what_it_is(tmp_path):
    values = [*map(str, range(300_000)), "x"]
    (tmp_path / "in.csv").write_text("\n".join(["k", *values]))
    dataset = etl.read_csv(tmp_path / "in.csv").sort("k", descending=True)
    assert dataset.limit(2).to_arrow()["k"].to_pylist() == ["x", "99999"]
    assert dataset.to_arrow()["k"].to_pylist() == sorted(values, reverse=True)


def test_dictionaries_with_more_values_than_their_indices_hold_keep_their_type():
    kind = pa.dictionary(pa.int8(), pa.string())
    tables = [pa.table({"k": pa.array([f"{n}-{i}" for n in range(100)], kind)}) for i in range(3)]
    result = etl.read(Tables([[each] for each in tables])).sort("k").to_arrow()
    assert result["k"].type == kind
    assert result["k"].to_pylist() == sorted(pa.concat_tables(tables)["k"].to_pylist())


def test_an_incremental_read_is_appended_in_order_and_not_merged(sqlite, tmp_path):
    job = job_on(sqlite, tmp_path)
    for new in ([], [6, 7], []):
        job.insert(*numbered(new))
        job.read().sort("id", descending=True).write_parquet(job.out, mode="append")
    assert etl.read_parquet(job.out).to_arrow()["id"].to_pylist() == [5, 4, 3, 2, 1, 7, 6]
    before = files_in(job.out)
    with pytest.raises(etl.UsageError, match="Cannot merge a sort of an incremental read"):
        job.read().sort("id").write_parquet(job.out, mode="merge", key="id")
    assert files_in(job.out) == before


@pytest.mark.parametrize(
    ("keys", "descending", "message"),
    [
        ([], False, "Name a column"),
        (["k", "k"], False, "twice"),
        (["k", "n"], [True], "for 2 keys"),
        (["k"], "desc", "descending= takes"),
        (["kk"], False, 'Did you mean "k"'),
    ],
)
def test_a_mistake_is_explained(keys, descending, message):
    with pytest.raises(etl.UsageError, match=message):
        from_table(TABLE).sort(*keys, descending=descending).count()
