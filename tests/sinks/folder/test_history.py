"""An output remembers the runs that changed it."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import dask
import pyarrow as pa
import pytest

import etl
from etl.sinks.folder import history
from tests.released import make
from tests.support import from_table


def rows(*ids, value="a"):
    return from_table(pa.table({"id": pa.array(ids, pa.int64()), "value": [value] * len(ids)}))


def test_each_mode_leaves_a_run_and_an_overwrite_keeps_the_earlier_ones(any_dir):
    out = f"{any_dir}/out"
    first = rows(1, 2).write_parquet(out, parts=1)
    rows(3).write_parquet(out, mode="append", parts=1)
    merged = rows(3, 4, 5, value="b").write_parquet(out, mode="merge", key="id")
    held = len(etl.verify(out).files)
    rows(9).write_parquet(out, mode="overwrite", parts=1)

    runs = etl.history(out)
    assert [(run.mode, run.rows_read, run.total_rows) for run in runs] == [
        ("overwrite", 1, 1),
        ("merge", 3, 5),
        ("append", 1, 3),
        ("error", 2, 2),
    ]
    assert runs[1].changes == {"inserted": 2, "replaced": 1, "removed": 0, "flagged": 0}
    assert "Merged: 2 inserted, 1 replaced" in str(merged)
    assert (runs[0].parts_written, runs[0].parts_removed, runs[2].parts_removed) == (1, held, 0)
    assert (runs[-1].rows, runs[-1].bytes, runs[-1].changes) == (2, first.bytes, {})
    assert abs(datetime.now(UTC) - runs[0].finished) < timedelta(minutes=5)
    assert list(etl.history(out, limit=2)) == list(runs)[:2]


def test_marks_follow_a_load_and_a_run_without_changes_leaves_none(tmp_path):
    def add(day):
        with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS t (id INTEGER PRIMARY KEY, day DATE)")
            database.execute("INSERT INTO t (day) VALUES (?)", [day])

    def load():
        table = etl.read_sql(f"sqlite:///{tmp_path}/shop.db", "t", incremental="day")
        return table.write_parquet(tmp_path / "out", mode="append")

    for day in ("2024-01-01", "2024-01-02"):
        add(day)
        load()
    before = (tmp_path / "out/_manifest.json").read_bytes()
    assert load().last_value == date(2024, 1, 2)
    assert (tmp_path / "out/_manifest.json").read_bytes() == before
    runs = etl.history(tmp_path / "out")
    assert [run.last_value for run in runs] == ["2024-01-02", "2024-01-01"]
    assert "shop.db" in runs[0].sources[0]


def test_rejected_records_are_counted(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"a": 1}\n{\n')
    etl.read_jsonl(tmp_path / "in.jsonl", on_error="skip").write_parquet(tmp_path / "out")
    assert etl.history(tmp_path / "out")[0].rejected == 1
    assert "1 rejected" in str(etl.history(tmp_path / "out"))


def test_the_history_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "KEPT", 3)
    for n in range(1, 6):
        rows(*range(n)).write_csv(tmp_path / "out", mode="overwrite")
    etl.concat([rows(n) for n in range(30)]).write_csv(tmp_path / "out", mode="overwrite")
    runs = etl.history(tmp_path / "out")
    assert [run.rows for run in runs] == [30, 5, 4]
    assert runs[0].sources[10:] == ["and 20 more"]
    assert json.loads((tmp_path / "out/_manifest.json").read_text())["version"] == 1


@pytest.mark.parametrize("damage", ["{", '{"version": 1, "job": 5}', '{"version": 9, "job": {}}'])
def test_a_damaged_manifest_does_not_stop_an_overwrite(tmp_path, damage):
    rows(1).write_csv(tmp_path / "out")
    (tmp_path / "out/_manifest.json").write_text(damage)
    rows(1, 2).write_csv(tmp_path / "out", mode="overwrite")
    assert [run.rows for run in etl.history(tmp_path / "out")] == [2]


@pytest.mark.parametrize("damage", [5, [5], [{}], [{"finished": "soon"}]])
def test_a_damaged_history_does_not_stop_an_append(tmp_path, damage):
    rows(1).write_csv(tmp_path / "out")
    file = tmp_path / "out/_manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"history": damage}))
    rows(2, 3).write_csv(tmp_path / "out", mode="append")
    assert etl.history(tmp_path / "out")[0].total_rows == 3


def test_an_output_of_the_first_release_shows_its_last_job(tmp_path):
    [merge] = etl.history(make.FOLDER / "sqlite-merge")
    assert (merge.mode, merge.changes["inserted"], merge.last_value) == ("merge", 2, "50")
    [append] = etl.history(make.FOLDER / "postgres-append")
    assert (append.mode, append.rows, append.total_rows) == (None, 2, 5)

    out = shutil.copytree(make.FOLDER / "parquet", tmp_path / "out")
    [old] = etl.history(out)
    from_table(make.PLAIN).write_parquet(out, mode="append")
    assert list(etl.history(out)[1:]) == [old]


def test_a_path_without_a_history_says_why(tmp_path):
    with pytest.raises(etl.EtlError, match="does not exist"):
        etl.history(tmp_path / "out")
    rows(1).write_csv(tmp_path / "out", single_file=True)
    with pytest.raises(etl.EtlError, match="a single file has none"):
        etl.history(tmp_path / "out")
    rows(1).write_csv(tmp_path / "out", mode="overwrite")
    with pytest.raises(etl.UsageError, match="limit="):
        etl.history(tmp_path / "out", limit=0)


def test_a_history_shows_as_text_and_as_html(tmp_path):
    for name in ("<b>.txt", "c.txt"):
        (tmp_path / name).write_text("a\n" * 1200)
        etl.read_text(tmp_path / name).write_text(tmp_path / "out", mode="append")
    runs = etl.history(tmp_path / "out")
    title, _, header, newest, _ = str(runs).splitlines()
    assert title == f"2 runs of {tmp_path}/out"
    assert header.split()[2:] == ["mode", "read", "written", "total", "parts", "sources"]
    assert newest.split()[2:7] == ["append", "1,200", "1,200", "2,400", "+1"]
    assert "&lt;b&gt;.txt" in runs._repr_html_()
    assert "From text" in str(runs[:1])
    assert str(runs[:0]).startswith("0 runs")


def test_appends_that_overlap_each_leave_a_run(tmp_path):
    def append_meanwhile(table):
        rows(2, 3).write_parquet(tmp_path / "out", mode="append")
        return table

    rows(1).write_parquet(tmp_path / "out")
    with dask.config.set(scheduler="sync"):
        slow = rows(4).map_batches(append_meanwhile)
        slow.write_parquet(tmp_path / "out", mode="append")
    runs = etl.history(tmp_path / "out")
    assert [(run.rows, run.total_rows) for run in runs] == [(1, 4), (2, 3), (1, 1)]
