"""Repeated tasks, dead and live jobs, lost connections, and what a reader sees meanwhile."""

import subprocess
import sys
import threading

import dask
import pyarrow as pa
import pytest

import etl
from etl.databases.database import Database
from etl.sinks.sql import loading, sink
from etl.sinks.sql.staging import Staging
from tests.sinks.sql.support import rows, staging_of, stored
from tests.support import Numbers, wait_until


@pytest.mark.parametrize("exists", [False, True])
def test_the_rows_of_an_attempt_that_failed_are_not_published(db, tmp_path, monkeypatch, exists):
    monkeypatch.setattr(loading, "_BATCH_BYTES", 1)
    name = db.table("n INTEGER NOT NULL PRIMARY KEY") if exists else db.fresh_name()
    for split in range(2):  # Each fails once, after it has committed a batch.
        (tmp_path / f"flaky-{split}").touch()
    result = db.write(etl.read(Numbers(2, control=tmp_path)), name, mode="append", key="n")
    assert sorted(stored(db, name)) == [(n,) for n in range(20)]
    assert result.counters["TASK_RETRIES"] == 2


def test_an_attempt_that_outlives_the_tasks_adds_nothing(db, monkeypatch):
    commit, name = sink.SqlSink.commit, db.fresh_name()

    def commit_after_a_late_attempt(self, receipts):
        with pytest.raises(etl.EtlError, match="no more rows"):
            self.write(iter([pa.table({"id": [9], "v": ["z"]})]))
        return commit(self, receipts)

    monkeypatch.setattr(sink.SqlSink, "commit", commit_after_a_late_attempt)
    db.write(rows((1, "a")), name)
    assert stored(db, name) == [(1, "a")]


def test_staging_that_has_lost_rows_is_not_published(postgres, monkeypatch):
    table, commit = postgres.table("id int, v text", [(0, "old")]), sink.SqlSink.commit

    def commit_after_a_crash(self, receipts):
        postgres.run(f"TRUNCATE {receipts[0].table}")
        return commit(self, receipts)

    monkeypatch.setattr(sink.SqlSink, "commit", commit_after_a_crash)
    with pytest.raises(etl.EtlError, match="has 0 rows"):
        postgres.write(rows((1, "a")), table, mode="overwrite")
    assert stored(postgres, table) == [(0, "old")]


_WAITING_JOB = """
import sys, etl
def wait(table):
    print(flush=True)
    sys.stdin.read()
    return table
rows = etl.read_text(sys.argv[1])
options = eval(sys.argv[4])
rows.map_batches(wait, schema=rows.schema).write_sql(*sys.argv[2:4], **options)
"""


@pytest.mark.parametrize("connections", [5, 1], ids=["by its lock", "by its process"])
def test_a_live_jobs_staging_is_left_alone_and_a_dead_ones_is_cleared(db, tmp_path, connections):
    db.needs("other processes")
    (tmp_path / "in.txt").write_text("a\n")
    name, options = db.fresh_name(), repr(db.options | {"max_connections": connections})
    command = [sys.executable, "-c", _WAITING_JOB, tmp_path / "in.txt", db.target_url]
    command += [name, options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        before = staging_of(db, job.pid)
        db.write(rows((1, "a")), db.fresh_name())
        assert staging_of(db, job.pid) == before != []
        job.kill()

    def is_cleared():
        db.write(rows((1, "a")), db.fresh_name())
        return not staging_of(db, job.pid)

    wait_until(is_cleared, 20)  # The server takes a moment to notice the death.
    assert name not in db.tables()


def test_a_reader_sees_the_old_rows_until_the_commit(db, monkeypatch):
    db.needs("reads beside a write")
    table, seen = db.table("id INTEGER, v VARCHAR(5)", [(0, "old")]), []
    mark = Staging.mark_published

    def look_and_mark(*arguments):
        seen.append([tuple(row) for row in db.run(f"SELECT * FROM {table}")])
        mark(*arguments)

    monkeypatch.setattr(Staging, "mark_published", look_and_mark)
    db.write(rows((1, "new")), table, mode="overwrite")
    assert (seen, stored(db, table)) == ([[(0, "old")]], [(1, "new")])


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("arrives", [False, True])
def test_a_lost_answer_to_the_commit_is_looked_up(postgres, monkeypatch, arrives, exists):
    name = postgres.table("id int, v text") if exists else postgres.fresh_name()
    mark = Staging.mark_published

    def mark_and_cut_the_line(self, link):
        mark(self, link)
        commit = link.connection.commit

        def lose():
            if arrives:
                commit()
            raise etl.TransientError("The line dropped.")

        monkeypatch.setattr(link.connection, "commit", lose)

    monkeypatch.setattr(Staging, "mark_published", mark_and_cut_the_line)
    if arrives:
        assert postgres.write(rows((1, "a")), name, mode="append").rows == 1
    else:
        with pytest.raises(etl.TransientError):
            postgres.write(rows((1, "a")), name, mode="append")
    assert (stored(postgres, name) if name in postgres.tables() else []) == [(1, "a")] * arrives


def test_jobs_that_make_one_table_at_once_all_arrive(db):
    name, results = db.fresh_name(), []

    def append(n):
        results.append(db.write(rows((n, "a"), (n + 10, "b")), name, mode="merge", key="id").rows)

    jobs = [threading.Thread(target=append, args=[n]) for n in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        for job in jobs:
            step(job)
    assert (results, len(stored(db, name))) == ([2] * 3, 6)


@pytest.mark.parametrize("most", [1, 3])
def test_no_more_connections_are_open_than_allowed(postgres, monkeypatch, most):
    opened, counts, log_in = [], [], Database.log_in

    def counting(self):
        opened.append(log_in(self))
        counts.append(sum(not each.closed for each in opened))
        return opened[-1]

    with monkeypatch.context() as patch, dask.config.set(num_workers=6):
        patch.setattr(Database, "log_in", counting)
        postgres.write(etl.read(Numbers(24)), postgres.fresh_name(), max_connections=most)
    assert max(counts) == most
