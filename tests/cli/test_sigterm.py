"""SIGTERM stops a job as Ctrl-C does, and leaves a program's own handling of it alone."""

import contextlib
import os
import signal
import subprocess
import sys
import uuid

import psutil
import pytest
import sqlalchemy as sa

import etl
from tests.support import wait_until

SCRIPT = """
import sys, etl
try:
    etl.read_sql(sys.argv[1], query=sys.argv[2]).write_parquet("out")
except KeyboardInterrupt:
    print("went on")
"""
# The slow value, and the statements that are running.
SERVERS = {
    "postgres": (
        "pg_sleep(300)::text",
        "SELECT query FROM pg_stat_activity WHERE state = 'active'",
    ),
    "mysql": ("SLEEP(300)", "SELECT info FROM information_schema.processlist"),
}


@contextlib.contextmanager
def python(*args, cwd):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, *args], cwd=cwd, **pipes) as job:
        try:
            yield job
        finally:
            job.kill()


@pytest.mark.parametrize(
    ("server", "face"), [("postgres", "command"), ("postgres", "script"), ("mysql", "command")]
)
def test_the_query_is_cancelled_on_the_server(request, tmp_path, server, face):
    url, (slow, running) = request.getfixturevalue(f"{server}_url"), SERVERS[server]
    name = f"c{uuid.uuid4().hex}"
    query = f"SELECT {slow} AS {name}"
    engine = sa.create_engine(url, poolclass=sa.NullPool)

    def is_running():
        with engine.connect() as connection:
            statements = connection.exec_driver_sql(running).scalars()
            return any(name in (each or "") and "1 = 0" not in each for each in statements)

    command = ["-m", "etl", "convert", url, "--query", query, "out"]
    with python(
        *(command if face == "command" else ["-c", SCRIPT, url, query]), cwd=tmp_path
    ) as job:
        seen = []  # Twice in a row, which the quick statements of planning are not.
        wait_until(lambda: seen.append(is_running()) or seen[-5:] == [True] * 5)
        job.terminate()
        said = job.communicate(timeout=60)[0].strip()
    assert (job.returncode, said) == ((143, "Terminated.") if face == "command" else (-15, ""))
    wait_until(lambda: not is_running(), 20)
    assert not os.listdir(tmp_path)


def one_line(tmp_path):
    (tmp_path / "in.txt").write_text("a\n")
    return etl.read_text(tmp_path / "in.txt")


def test_a_programs_own_handler_gets_the_signal(tmp_path):
    received = []

    def send(table):
        os.kill(os.getpid(), signal.SIGTERM)
        return table

    def handler(number, frame):
        received.append(number)

    before = signal.signal(signal.SIGTERM, handler)
    try:
        assert one_line(tmp_path).map_batches(send).count() == 1
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, before)
    assert received


def test_nothing_is_left_installed(tmp_path):
    one_line(tmp_path).write_text(tmp_path / "out")
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert signal.set_wakeup_fd(-1) == -1


STUCK = """
import sqlite3
from etl.engine.run import termination
termination._GRACE = 0.1
database = sqlite3.connect(":memory:")
with termination.clean_up_on_sigterm():
    database.create_function("say", 1, print)
    database.execute(
        "WITH RECURSIVE n(i) AS (SELECT say('in C') UNION ALL SELECT 1 FROM n) "
        "SELECT count(*) FROM n"
    )
"""


def test_a_process_that_waits_in_a_driver_still_ends(tmp_path):
    with python("-u", "-c", STUCK, cwd=tmp_path) as job:
        assert job.stdout.readline() == "in C\n"
        busy = psutil.Process(job.pid).cpu_times
        start = busy().user
        wait_until(lambda: busy().user > start + 0.05)
        job.terminate()
        assert job.wait(60) == 143


POOL = """
import multiprocessing, time
from etl.engine.run import termination
termination._GRACE = 0
with termination.clean_up_on_sigterm():
    context = multiprocessing.get_context("fork")
    ready = context.Event()
    child = context.Process(target=lambda: (ready.set(), time.sleep(60)))
    child.start()
    ready.wait()
    child.terminate()
    child.join()
assert child.exitcode == -15
"""


def test_a_forked_process_is_ended_without_ending_the_job(tmp_path):
    with python("-c", POOL, cwd=tmp_path) as job:
        assert job.wait(60) == 0, job.stdout.read()
