"""A job tells the logger "etl" of its course, and prints nothing unless someone listens."""

import logging
import subprocess
import sys

import dask
import pyarrow as pa
import pytest

import etl
from etl import log
from tests.support import from_table, journalled, wait_until


@pytest.fixture
def events(caplog):
    caplog.set_level(logging.INFO, "etl")

    def events(name=None):
        own = [record for record in caplog.records if record.name == "etl"]
        return [r.facts for r in own if r.event == name] if name else [r.event for r in own]

    return events


@pytest.fixture
def lines(tmp_path):
    (tmp_path / "in.txt").write_text("aaa\nbbb\nccc\n")
    return etl.read_text(tmp_path / "in.txt", split_size=4)


def test_a_write_logs_its_course_and_each_task_only_at_debug(lines, tmp_path, events, caplog):
    result = lines.write_text(tmp_path / "out")
    assert events() == ["start", "plan", "stage", "stage_done", "publish", "commit"]
    assert {record.facts["path"] for record in caplog.records} == {result.path}
    assert events("start")[0]["sources"] == [f"text {tmp_path}/in.txt"]
    assert events("plan")[0]["splits"] == 3
    assert (events("commit")[0]["rows"], events("commit")[0]["bytes"]) == (3, 12)

    caplog.set_level(logging.DEBUG, "etl")
    result = lines.write_text(tmp_path / "again")
    assert len(events("task")) == len(result.tasks)
    assert sum(task["rows"] for task in events("task")) == 3


def test_a_merge_logs_its_changes(tmp_path, events, caplog):
    for ids in ([1, 2], [2, 3, 4]):
        rows = from_table(pa.table({"id": ids, "n": [len(ids)] * len(ids)}))
        rows.write_parquet(tmp_path / "out", mode="merge", key="id")
    assert caplog.messages[-1].endswith("2 inserted, 1 replaced")
    assert events("commit")[1]["changes"]["inserted"] == 2


@pytest.mark.parametrize("place", ["threads", "client"])
def test_a_retry_is_logged_on_the_client_with_its_reason(request, tmp_path, events, caplog, place):
    if place == "client":
        request.getfixturevalue(place)
        caplog.set_level(logging.INFO, "etl")  # A new LocalCluster silences pytest's handler.

    def busy_once(table):
        if not (tmp_path / "tried").exists():
            (tmp_path / "tried").touch()
            raise etl.TransientError("https://ann:s3cret@example.org is busy.")
        return table

    (tmp_path / "in.txt").write_text("a\n")
    etl.read_text(tmp_path / "in.txt").map_batches(busy_once).write_text(tmp_path / "out")
    [retry] = events("retry")
    assert (retry["attempt"], retry["reason"]) == (1, "https://ann:***@example.org is busy.")


def test_a_wrong_guess_is_logged(tmp_path, events):
    (tmp_path / "in.csv").write_text("n,m\n" + "1,2\n" * 600_000 + "x,2\n")
    etl.read_csv(tmp_path / "in.csv").write_parquet(tmp_path / "out")
    [guess] = events("wrong_guess")
    assert 'column "n"' in guess["reason"]
    assert (len(events("commit")), events("failure")) == (1, [])


def test_a_failure_and_its_resume_are_logged(lines, tmp_path, events, caplog):
    def fail_once(table):
        if table["line"][0].as_py() == "ccc" and not (tmp_path / "tried").exists():
            (tmp_path / "tried").touch()
            wait_until(lambda: journalled(tmp_path / "out"))
            raise ValueError("The key s3cret is wrong")
        return table

    job = lines.map_batches(fail_once)
    with dask.config.set(num_workers=3), pytest.raises(ValueError, match="s3cret"):
        job.write_text(tmp_path / "out")
    assert (events()[-1], events("failure")[0]["kind"]) == ("failure", "ValueError")
    assert "s3cret" not in caplog.text
    result = job.write_text(tmp_path / "out", resume=True)
    assert events("resume")[0]["tasks"] == result.counters["RESUMED_TASKS"] > 0


def test_a_path_with_a_port_and_an_at_sign_is_logged_whole(events):
    log.event("own", "", path="hdfs://nn:8020/mail=a@b", url="mysql://a:3306/x@db:1/y?z=1")
    assert events("own") == [{"path": "hdfs://nn:8020/mail=a@b", "url": "mysql://a:***@db:1/y?z=1"}]


SILENT = """
import logging, etl
etl.read_text("in.txt").write_text("out")
try:
    etl.read_text("in.txt").write_text("out")
except etl.EtlError:
    assert not logging.root.handlers and not logging.getLogger("etl").handlers
"""


def test_the_library_adds_no_handler_and_prints_nothing(lines, tmp_path):
    done = subprocess.run([sys.executable, "-c", SILENT], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
