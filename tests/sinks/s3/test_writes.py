"""Every writer, layout and mode gives on S3 what it gives on a disk."""

import io
import json
import os
import random
import sqlite3
from contextlib import closing

import openpyxl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from click.testing import CliRunner

import etl
from etl.cli import main
from etl.sinks.files import parts
from etl.sinks.s3.sink import S3Sink
from etl.storage import resolve
from etl.storage.s3.client import Client
from etl.storage.s3.store import S3Store
from tests.sinks.s3.bucket import leftovers, numbers, objects, put
from tests.support import Numbers, content, from_table


def rows(ns, groups=2, value="a", per_split=10):
    table = pa.table({"n": ns, "v": [value] * len(ns), "k": [n % groups for n in ns]})
    return from_table(table, per_split)


@pytest.mark.parametrize("format", ["text", "csv", "jsonl", "parquet", "orc", "avro"])
@pytest.mark.parametrize("layout", [{}, {"single_file": True}, {"parts": 2}, {"partition_by": "k"}])
def test_the_bytes_and_their_order_are_those_of_a_local_write(out, tmp_path, format, layout):
    write = getattr(rows(range(30)), f"write_{format}")
    there, here = write(out, **layout), write(tmp_path / "out", **layout)
    assert (there.rows, there.bytes) == (here.rows, here.bytes)
    if format != "avro":  # Its files have random markers.
        assert list(map(content, sorted(there.files))) == list(map(content, sorted(here.files)))
    read = getattr(etl, f"read_{format}")
    assert read(out).to_arrow() == read(tmp_path / "out").to_arrow()
    assert leftovers(out) == []


def test_spark_reads_a_partitioned_output_after_an_overwrite_and_an_append(out, spark):
    for ns, mode in ((range(5), "error"), (range(5, 9), "overwrite"), ([9], "append")):
        rows(ns).write_parquet(out, partition_by="k", mode=mode)
    found = spark.sql(f"SELECT n, k FROM parquet.`{out}` ORDER BY n")
    assert found == [(n, n % 2) for n in range(5, 10)]


def test_a_workbook_opens(lake):
    rows(range(30)).write_excel(url := f"{lake}/report.xlsx")
    assert openpyxl.load_workbook(io.BytesIO(content(url))).active.max_row == 31


@pytest.mark.parametrize("layout", [{}, {"single_file": True}, {"partition_by": "k"}])
def test_large_parts_are_uploads_of_several_requests(out, layout):
    noise = random.Random(0).randbytes
    table = pa.table({"b": [noise(1 << 20) for _ in range(7)], "k": [0] * 7})
    from_table(table, 6).write_parquet(out, **layout)
    assert etl.read_parquet(out).to_arrow() == table
    assert leftovers(out) == []


def test_a_plain_write_copies_nothing_and_shows_nothing_before_its_commit(out, monkeypatch):
    seen, commit = [], S3Sink.commit
    monkeypatch.setattr(S3Sink, "commit", lambda *a: seen.append(objects(out)) or commit(*a))
    monkeypatch.delattr(S3Store, "copy")
    etl.read(Numbers(12)).write_text(out)
    assert seen == [[]]
    names = [name for name in objects(out) if name.startswith("part-")]
    assert [int(n) for name in names for n in content(f"{out}/{name}").split()] == list(range(120))


@pytest.mark.parametrize("layout", [{}, {"parts": 1}])
def test_rows_that_spill_or_are_joined_stay_in_order(out, monkeypatch, layout):
    monkeypatch.setattr(parts, "OPEN_FILES", 3)
    monkeypatch.setattr("etl.sinks.files.assemble.OPEN_FILES", 3)
    monkeypatch.setattr("etl.sinks.files.assemble._SMALL_BYTES", 6)
    keys = [0] * 6 + [0, 1, 2, 3, 4, 5] + [1, 1, 0, 0, 0, 0] + [5, 4, 3, 2, 1, 0] + [2] * 6
    from_table(pa.table({"n": range(30), "k": keys}), 6).write_csv(out, partition_by="k", **layout)
    assert numbers(out) == sorted(range(30), key=keys.__getitem__)
    assert leftovers(out) == []


def test_each_mode_leaves_what_it_leaves_on_a_disk(out, tmp_path):
    wider = rows(range(60, 62)).with_columns(extra="n * 2")
    writes = [
        (rows(range(20)), {}),
        (rows(range(20, 30)), {"mode": "append"}),
        (rows([1]).filter("n < 0"), {"mode": "append"}),
        (rows(range(31, 41, 2)), {"mode": "overwrite_partitions"}),
        (rows(range(25, 35), value="b"), {"mode": "merge", "key": "n"}),
        (rows(range(2, 40), value="c"), {"mode": "merge", "key": "n", "deletes": "remove"}),
        (wider, {"mode": "append", "schema_change": "evolve"}),
        (rows(range(0, 8, 2)), {"mode": "overwrite"}),
    ]
    names = []
    for dataset, options in writes:
        there, here = (
            dataset.write_parquet(each, partition_by="k", **options)
            for each in (out, tmp_path / "out")
        )
        assert etl.read_parquet(out).to_arrow() == etl.read_parquet(tmp_path / "out").to_arrow()
        assert (there.rows, leftovers(out)) == (here.rows, [])
        names += there.files
    assert len(set(names)) == len(names)
    assert [r.mode for r in etl.history(out)] == [r.mode for r in etl.history(tmp_path / "out")]


def test_compaction_keeps_the_rows_and_an_incremental_load_goes_on(lake, out):
    load = etl.read_csv(f"{lake}/in", incremental=True)
    for night in range(3):
        put(f"{lake}/in/{night}.csv", f"n\n{night}\n".encode())
        assert load.write_csv(out, mode="append").rows == 1
    assert etl.compact(out.replace("s3:", "s3a:")).rows == 3
    assert load.write_csv(out, mode="append").rows == 0
    assert (numbers(out), len(etl.verify(out).files)) == ([0, 1, 2], 1)


@pytest.fixture
def shop(tmp_path):
    def run(statement):
        with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
            database.execute(statement)
        return f"sqlite:///{tmp_path}/shop.db"

    run("CREATE TABLE t (n INTEGER PRIMARY KEY, changed INTEGER)")
    run("INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)")
    return run


def test_a_table_is_mirrored_with_its_deletes(out, shop):
    for change in ("SELECT 1", "UPDATE t SET changed = 9 WHERE n = 2", "DELETE FROM t WHERE n = 1"):
        table = etl.read_sql(shop(change), "t", incremental="changed")
        table.write_parquet(out, mode="merge", key="n", deletes="remove")
    assert etl.read_parquet(out).to_arrow().sort_by("n").to_pydict() == {
        "n": [2, 3],
        "changed": [9, 3],
    }


def test_the_commands_take_s3(lake, shop, tmp_path):
    def run(line):
        ran = CliRunner().invoke(main, line.split())
        assert ran.exit_code == 0, ran.output

    url = shop("SELECT 1")
    (job := tmp_path / "job.toml").write_text(f'source = "{url}"\ntarget = "{lake}/{{table}}"\n')
    run(f"sync {job} --dry-run")
    assert objects(lake) == []
    run(f"sync {job}")
    shop("INSERT INTO t VALUES (4, 4)")
    run(f"sync {job} --resume")
    run(f"convert {lake}/t {lake}/copy.csv")
    run(f"import --connect {url} --table t --target-dir {lake}/imported --as-csvfile --validate")
    run(f"history {lake}/t")
    assert numbers(f"{lake}/copy.csv") == numbers(f"{lake}/imported") == [1, 2, 3, 4]


@pytest.mark.parametrize("single_file", [False, True])
def test_rejected_records_are_published_and_go_with_an_overwrite(lake, out, tmp_path, single_file):
    (tmp_path / "in.csv").write_text("n\n1\n2,3\n")
    read = etl.read_csv(tmp_path / "in.csv", on_error="skip")
    result = read.write_csv(out, single_file=single_file)
    if not single_file:
        read.write_csv(out, mode="append")
    assert json.loads(content(result.rejected))["record"].strip() == "2,3"
    etl.read(Numbers(1)).write_csv(out, mode="overwrite", single_file=single_file)
    assert leftovers(out) == []


def test_the_output_of_another_tool_is_extended_or_replaced_but_its_own_files_stay(out):
    for name, text in {"part-00000": b"7\n", "_SUCCESS": b"", "_README": b"mine"}.items():
        put(f"{out}/{name}", text)
    etl.read(Numbers(1)).write_text(out, mode="append")
    assert etl.read_text(out).count() == 11
    etl.read(Numbers(2)).write_text(out, mode="overwrite")
    assert (etl.read_text(out).count(), leftovers(out)) == (20, ["out/_README"])


@pytest.mark.parametrize(
    ("there", "options", "message"),
    [
        ("out/part-00000", {}, "exists already"),
        ("out/notes.docx", {"mode": "overwrite"}, 'holds "notes.docx"'),
        ("out/_manifest.json", {"mode": "overwrite"}, "which no job wrote"),
        ("_delta_log/0.json", {"mode": "append"}, "table of Delta"),
        ("out", {"mode": "overwrite"}, "it is a file"),
        ("out/part-00000", {"mode": "overwrite", "single_file": True}, "it is a folder"),
        ("out", {"single_file": True}, "exists already"),
    ],
)
def test_what_would_be_lost_stops_the_job(lake, out, there, options, message):
    put(f"{lake}/{there}", b"{}")
    with pytest.raises(etl.EtlError, match=message):
        etl.read(Numbers(1)).write_csv(out, **options)
    assert objects(lake) == [there]


def test_an_input_is_not_overwritten_under_another_scheme(out):
    etl.read(Numbers(1)).write_csv(out)
    with pytest.raises(etl.EtlError, match="an input of this job"):
        etl.read_csv(out.replace("s3:", "s3a:")).write_csv(out, mode="overwrite")


@pytest.mark.parametrize("path", ["", "/a//b", "/a/../b"])
def test_a_whole_bucket_and_unclear_paths_are_refused(s3_url, path):
    with pytest.raises(etl.UsageError):
        etl.read(Numbers(1)).write_csv(s3_url + path)


@pytest.mark.parametrize("single_file", [False, True])
@pytest.mark.parametrize("ignored", ["IfMatch", "IfNoneMatch"])
def test_a_store_that_ignores_a_condition_is_refused(lake, monkeypatch, ignored, single_file):
    real = Client.call

    def call(*arguments, **request):
        request.pop(ignored, None)
        return real(*arguments, **request)

    monkeypatch.setattr(Client, "call", call)
    monkeypatch.setattr("etl.storage.s3.conditions._proven", set())
    with pytest.raises(etl.EtlError, match="this store ignores"):
        etl.read(Numbers(1)).write_csv(f"{lake}/out", single_file=single_file)
    assert objects(lake) == []


def test_extra_arguments_reach_every_object_and_keys_reach_none(out, monkeypatch):
    key, secret = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    url = out.replace("://", f"://{key}:{secret}@")
    options = {"storage_options": {"s3_additional_kwargs": {"Metadata": {"team": "sales"}}}}
    rows(range(4)).write_csv(url, partition_by="k", **options)
    copy = etl.read_csv(url).filter(pc.field("n") > 0)
    result = copy.write_csv(f"{url}2", **options)
    said = [result, copy, copy.plan(), etl.history(f"{url}2"), content(f"{url}2/_manifest.json")]
    assert secret not in repr(said)
    for folder in (url, f"{url}2"):
        store, path = resolve(folder)
        assert all(store.head(each.path)[1] == {"team": "sales"} for each in store.walk(path))
