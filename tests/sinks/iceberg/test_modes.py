"""Each mode is one snapshot, and a job that fails or only tries leaves nothing."""

import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import etl
from etl.engine.write import staged
from etl.sinks.iceberg import snapshot
from etl.sinks.iceberg.clearing import DROPS_METADATA
from etl.sinks.iceberg.sink import IcebergSink
from etl.sinks.iceberg.target import IcebergTarget
from tests.support import Numbers, from_table


def operations(out):
    return [each.summary.operation.value for each in out.table.snapshots()]


def target_of(out, **options):
    return IcebergTarget.of(out.name, {"catalog": out.catalog, **options})


def test_each_mode_makes_one_snapshot(out):
    result = out.write({"k": [1, 2], "p": ["a", "b"]}, partition_by="p")
    assert {f"file://{each}" for each in result.files} == out.paths()
    assert result.snapshot_id == out.table.current_snapshot().snapshot_id
    assert result.path == f"db.t in {out.catalog['uri']}"
    assert (result.rows, result.bytes) == (2, sum(each.file_size_in_bytes for each in out.files()))
    with pytest.raises(etl.EtlError, match=r'exists.*mode="overwrite"'):
        out.write({"k": [9], "p": ["a"]})
    out.write({"k": [3], "p": ["a"]}, mode="append")
    out.write({"k": [3, 4], "p": ["c", "c"]}, mode="merge", key="k")
    assert out.rows() == [(1, "a"), (2, "b"), (3, "c"), (4, "c")]
    out.write({"k": [5], "p": ["c"]}, mode="overwrite_partitions")
    assert out.rows() == [(1, "a"), (2, "b"), (5, "c")]
    out.write({"k": [6], "p": ["d"]}, mode="overwrite")
    assert out.rows() == [(6, "d")]
    assert operations(out) == ["append", "append", "overwrite", "overwrite", "overwrite"]
    totals = [each.summary["total-records"] for each in out.table.snapshots()]
    assert (totals, out.orphans()) == (["2", "3", "4", "3", "1"], set())


def test_a_write_without_rows_makes_or_empties_the_table_and_else_changes_nothing(out):
    none = pa.schema({"k": pa.int64()}).empty_table()
    out.write(none)
    out.write({"k": [1]}, mode="append")
    out.write(none, mode="append")
    assert (out.rows(), operations(out)) == ([(1,)], ["append", "append"])
    out.write(none, mode="overwrite")
    assert (out.rows(), operations(out)[-1], out.orphans()) == ([], "delete", set())


def test_a_function_shows_its_columns_only_with_rows(out, caplog):
    def halves(table):
        return pa.table({"half": [n / 2 if n >= 10 else None for n in table["n"].to_pylist()]})

    nothing = etl.read(Numbers(2)).filter("n < 0").map_batches(halves)
    out.write(nothing, partition_by="half")
    assert out.table is None
    assert "was not made" in caplog.text
    out.write(etl.read(Numbers(2)).map_batches(halves), partition_by="half")
    assert sorted(out.column("half"), key=lambda v: v or 0) == [None] * 10 + [
        n / 2 for n in range(10, 20)
    ]
    out.write(nothing, mode="overwrite")
    assert (out.read().schema, out.rows()) == (pa.schema({"half": pa.float64()}), [])


def test_a_failed_first_write_leaves_no_table_and_no_file(out, tmp_path):
    (tmp_path / "fail-2").touch()
    with pytest.raises(RuntimeError, match="split 2"):
        out.write(etl.read(Numbers(3, control=tmp_path)))
    assert (out.table, list((tmp_path / "warehouse" / "db").iterdir())) == (None, [])


def test_skipped_records_are_kept_and_never_empty_the_table(out, tmp_path):
    def write(text):
        (path := tmp_path / "in.csv").write_text(text)
        rows = etl.read_csv(path, schema={"k": pa.int64()}, on_error="skip")
        return out.write(rows, mode="overwrite")

    assert "oops" in Path(write("k\n1\noops\n").rejected).read_text()
    with pytest.raises(etl.EtlError, match="rejected every record"):
        write("k\noops\n")
    assert out.rows() == [(1,)]


def test_a_trial_tells_what_it_would_do_and_makes_nothing(out, tmp_path):
    def tried(rows):
        target = replace(target_of(out, mode="merge", key="k"), trial=True)
        before = set(tmp_path.rglob("*"))
        with staged(from_table(pa.table(rows))._query, IcebergSink(target)) as write:
            counters = write.preview.counters
        assert set(tmp_path.rglob("*")) == before
        return counters["ROWS_INSERTED"], counters["ROWS_REPLACED"]

    assert tried({"k": [1, 2]}) == (2, 0)
    out.write({"k": [1, 2]})
    assert tried({"k": [2, 3, 4]}) == (2, 1)


def test_the_note_of_a_run_stays_until_it_is_forgotten(out):
    target = replace(target_of(out, mode="append"), run="night")
    assert (target.find_base(), target.find_run()) == (None, None)
    from_table(pa.table({"k": [1]})).write(IcebergSink(target))
    out.write({"k": [2]}, mode="overwrite")
    assert target.find_run() == "night"
    target.forget_run()
    assert target.find_run() is None


def test_location_and_properties(out, tmp_path):
    properties = {"write.parquet.compression-codec": "zstd", "write.data.path": f"{tmp_path}/d"}
    out.write({"k": [1]}, location=tmp_path / "here", properties=properties)
    (path,) = out.paths()
    assert path.startswith(f"{tmp_path}/d/")
    assert pq.read_metadata(path).row_group(0).column(0).compression == "ZSTD"
    out.write(
        {"k": [2]}, mode="append", location=f"{tmp_path}/here/", properties={"gc.enabled": False}
    )
    assert out.table.location() == f"file://{tmp_path}/here"
    assert out.table.properties == properties | {"gc.enabled": "false", DROPS_METADATA: "true"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "upsert"}, "mode"),
        ({"mode": "merge"}, "key="),
        ({"partitionby": "k"}, "partition_by"),
        ({"mode": "overwrite_partitions"}, "needs a partitioned table"),
        ({"partition_by": "k"}, "is not partitioned"),
        ({"location": "elsewhere"}, "does not move it"),
        ({"location": "s3://id:hunter2@bucket/t"}, "every reader"),
        ({"properties": {"format-version": 3}}, "can be 1 or 2"),
        ({"properties": {"format-version": 1}}, "has format version 2"),
        ({"properties": {"write.parquet.compression-codec": "lzo"}}, "codec"),
        ({"properties": {"dask-etl.state": ""}}, "itself sets"),
    ],
)
def test_wrong_options_are_refused(out, options, message):
    out.write({"k": [1]})
    with pytest.raises(etl.UsageError, match=message):
        out.write({"k": [2]}, **{"mode": "append"} | options)
    assert out.rows() == [(1,)]


def test_small_manifests_are_joined_and_rows_keep_their_order(out, monkeypatch):
    monkeypatch.setattr(snapshot, "_MOST_SMALL_MANIFESTS", 3)
    for n in range(6):
        out.write({"k": [n]}, mode="append", properties={"format-version": 1})
    table = out.table
    assert len(table.current_snapshot().manifests(table.io)) <= 3
    assert out.column("k") == list(range(6))


def test_old_metadata_goes_by_default(out):
    properties = {"write.metadata.previous-versions-max": 1}
    for n in range(4):
        out.write({"k": [n]}, mode="append", properties=properties)
    assert sum(name.endswith(".metadata.json") for name in out.stored()) == 2


def test_a_worker_gets_neither_pyiceberg_nor_the_catalog(out):
    out.catalog["token"] = "hunter2"
    out.write({"k": [1]}, partition_by="bucket(2, k)")
    sink = IcebergSink(target_of(out, mode="append"))
    with staged(from_table(pa.table({"k": [2]}))._query, sink):
        sent = pickle.dumps(sink)
        code = (
            "import pickle, sys, pyarrow as pa\n"
            "pickle.load(sys.stdin.buffer).write(iter([pa.table({'k': [3]})]))\n"
            "assert 'pyiceberg' not in sys.modules"
        )
        subprocess.run([sys.executable, "-c", code], input=sent, check=True)
    assert b"hunter2" not in sent
