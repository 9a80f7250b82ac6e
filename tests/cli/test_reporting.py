"""--verbose, --log-format json and --json hold for every command, however it ends."""

import json
import logging
import os
import shlex
import signal
import subprocess
import sys
import warnings
from datetime import datetime
from pathlib import Path

import click
import psutil
import pytest

import etl
from etl.cli import main
from etl.cli.common import json_option
from etl.errors import add_details
from tests.support import wait_until


def records(result):
    found = [json.loads(line) for line in result.stderr.splitlines()]
    for record in found:
        assert list(record)[:4] == ["time", "level", "logger", "message"]
        assert datetime.fromisoformat(record["time"]).tzinfo
    return found


@pytest.fixture
def command(monkeypatch):
    """Add the command `own`, which calls a function."""
    monkeypatch.setattr(main, "commands", dict(main.commands))

    def add(function):
        params = [json_option, click.Option(["--password"]), click.Option(["--where"])]
        main.add_command(click.Command("own", params=params, callback=lambda **_: function()))

    return add


def raising(error):
    def fail():
        raise error

    return fail


@pytest.mark.parametrize("name", main.commands)
def test_every_command_lists_the_flags_once(run, name):
    shown = run(name, "--help").stdout
    assert shown.count("-v, --verbose") == shown.count("--log-format [") == 1


@pytest.mark.parametrize(
    ("line", "levels"),
    [
        ("convert {shop} --table orders out", set()),
        ("-v convert {shop} --table orders out", {"INFO"}),
        ("convert {shop} --table orders out --verbose --log-format text", {"INFO"}),
        ("convert {shop} -vv --table orders out", {"INFO", "DEBUG"}),
        ("-v convert {shop} --table orders out -v", {"INFO", "DEBUG"}),
        ("convert {shop} --table orders out.csv --out-null -v", set()),
        ("convert {shop} --table orders -- -v", set()),
        ("import --connect {shop} --table orders -verbose", {"INFO"}),
        ("import --connect {shop} --table orders -- --debug", {"INFO", "DEBUG"}),
    ],
)
def test_verbosity(run, shop, line, levels):
    handlers = list(logging.root.handlers)
    logged = run(*line.format(shop=shop).split()).stderr
    assert {line.split()[1] for line in logged.splitlines()} == levels
    assert ("Committed 8 rows" in logged) == bool(levels)
    assert (logging.root.handlers, logging.getLogger("etl").level) == (handlers, logging.NOTSET)


def test_a_json_log_has_the_notes_and_whatever_else_an_import_says(run, shop):
    Path("options").write_text("--log-format\njson\n")
    flags = "--table orders --direct --hive-ddl --options-file options"
    result = run("import", "--connect", shop, *flags.split())
    by_event = {record.get("event"): record for record in records(result)}
    assert by_event["note"]["message"].startswith("--direct is not needed")
    assert (by_event["commit"]["rows"], by_event["start"]["path"]) == (8, os.path.abspath("orders"))
    assert result.stdout.startswith("CREATE EXTERNAL TABLE")


def test_a_json_log_has_warnings_and_other_libraries_records(run, command):
    def noisy():
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            warnings.warn("An old way", stacklevel=1)
        logging.getLogger("other.library").error(
            "Lost %s", "hunter2", exc_info=OSError("Said 'salt'")
        )

    command(noisy)
    warning, error = records(run("own", "--log-format=json", "--password", "hunter2"))
    assert (warning["level"], warning["logger"]) == ("WARNING", "py.warnings")
    assert "An old way" in warning["message"]
    assert (error["message"], error["traceback"]) == ("Lost ***", "OSError: Said <hidden>")


@pytest.mark.parametrize(
    ("line", "code", "kind", "words"),
    [
        ("convert missing.csv out", 1, "failed", "missing.csv"),
        ("convert {shop} --table orders --columns di out", 2, "usage", 'no column "di"'),
        ("convert a b --s3cret", 2, "usage", "flags is unknown"),
        ("convert a b --parts s3cret", 2, "usage", "whole number"),
        ("convert a b --max-deletes s3cret", 2, "usage", "takes a number"),
        ("verify", 2, "usage", "Missing argument"),
        ("verify postgresql//ann:s3cret@db/shop", 1, "failed", "does not exist"),
        ("convert postgresql//ann:s3cret@db/a.csv out", 1, "failed", "a.csv"),
        ("s3cret", 2, "usage", "no such command"),
        ("import --connect x --table", 2, "usage", "has no value"),
        ("import --options-file missing", 2, "usage", "options file"),
    ],
)
def test_a_failure_is_one_object_and_the_last_record(run, shop, line, code, kind, words):
    args = line.format(shop=shop).split()
    result = run(*args, "--json", "--log-format", "json", code=code)
    failure, last = json.loads(result.stdout), records(result)[-1]
    assert (failure["kind"], failure["exit_code"]) == (kind, code)
    assert words in failure["error"]
    assert (last["level"], last["message"]) == ("ERROR", failure["error"])
    assert "s3cret" not in result.output

    result = run(*args, "--json", code=code)
    assert json.loads(result.stdout) == failure
    assert words in result.stderr


@pytest.mark.parametrize(
    ("error", "code", "kind"),
    [(etl.EtlError("No."), 1, "failed"), (KeyboardInterrupt(), 130, "interrupted")],
)
def test_an_exception_carries_further_keys(run, command, error, code, kind):
    add_details(error, tables={"a": {"error": "Not mysql://ann:s3cret@db/shop"}})
    add_details(error, published=0, kind="mine")
    command(raising(error))
    failure = json.loads(run("own", "--json", code=code).stdout)
    assert failure["tables"] == {"a": {"error": "Not mysql://ann:***@db/shop"}}
    assert (failure["kind"], failure["published"]) == (kind, 0)


def test_an_unexpected_exception_has_its_frames_and_no_secret(run, command):
    command(raising(RuntimeError("Both hunter2 and pepper, in 'another'")))
    flags = "--json --log-format json --password hunter2 --where \"md5('pepper') > ''\""
    result = run("own", *shlex.split(flags), code=1)
    assert json.loads(result.stdout) == {
        "error": "RuntimeError: Both *** and ***, in <hidden>",
        "kind": "unexpected",
        "exit_code": 1,
    }
    assert "in fail" in records(result)[0]["traceback"]
    assert not any(secret in result.output for secret in ("hunter2", "pepper", "another"))


@pytest.mark.parametrize(
    ("server", "where"),
    [
        ("postgres", "length('s3cret') >"),
        ("postgres", "'s3cret'::int > 0"),
        ("postgres", "(n || '{s3cret')::json IS NULL"),
        ("postgres", "md5('s3cret') = no_such_column"),
        ("mysql", "n = = 1 AND key=\"s3cret\" AND\n md5('s3cret') > ''"),
        ("mysql8", "n = = md5('s3cret')"),
        ("sqlite", "n 's3cret'"),
    ],
)
def test_a_statement_that_the_server_quotes_is_in_no_record(request, run, shop, server, where):
    url = shop if server == "sqlite" else request.getfixturevalue(f"{server}_url")
    query = ["--query", "SELECT 1 AS n", "--where", where]
    result = run("convert", url, *query, "out", "--json", "--log-format=json", "-vv", code=1)
    assert "Cannot read from" in records(result)[-1]["message"]
    assert "3cret" not in result.output
    assert ("no_such_column" in result.stdout) == ("no_such_column" in where)


PROGRAM = """
import os, signal, sqlite3, sys, time
import click
from etl.cli import main
from etl.cli.common import json_option
from etl.engine.run import termination

def wait(as_json):
    os.write(2, b"From C\\n")
    if sys.argv[1] == "python":
        print("waiting", flush=True)
        time.sleep(60)
    termination._GRACE = 0.1
    database = sqlite3.connect(":memory:")
    database.create_function("say", 1, lambda text: os.write(1, text.encode()))
    database.execute(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
        "SELECT count(CASE i WHEN 1 THEN say('waiting' || char(10)) END) FROM n"
    )

signal.signal(signal.SIGINT, signal.default_int_handler)
main.add_command(click.Command("wait", params=[json_option], callback=wait))
main(["wait", "--json", "--log-format", "json"])
"""


@pytest.mark.parametrize(
    ("place", "number", "kind"),
    [
        ("python", signal.SIGINT, "interrupted"),
        ("python", signal.SIGTERM, "terminated"),
        ("driver", signal.SIGTERM, "terminated"),
    ],
)
def test_a_signal_is_reported(place, number, kind):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", PROGRAM, place], **pipes) as job:
        try:
            assert job.stdout.readline() == "waiting\n"
            busy = psutil.Process(job.pid).cpu_times
            start = busy().user
            wait_until(lambda: place == "python" or busy().user > start + 0.05)
            job.send_signal(number)
            result = subprocess.CompletedProcess([], 0, *job.communicate(timeout=60))
        finally:
            job.kill()
    failure, said = json.loads(result.stdout), records(result)
    assert (failure["kind"], failure["exit_code"]) == (kind, job.returncode)
    assert job.returncode == 128 + number
    assert [record["message"] for record in said] == ["From C", failure["error"]]


def test_a_job_on_a_cluster_logs_only_json(cluster, tmp_path):
    (tmp_path / "in.txt").write_text("a b a\n")
    args = ["wordcount", tmp_path / "in.txt", tmp_path / "out", "--log-format", "json", "-vv"]
    result = subprocess.run(
        [sys.executable, "-m", "etl", *args, "--scheduler", cluster.scheduler_address],
        capture_output=True,
        text=True,
        check=True,
    )
    assert {each["worker"][:6] for each in records(result) if "worker" in each} == {"tcp://"}


@pytest.mark.parametrize(
    "flags", ["-v 2>/dev/full", "--log-format json 2>/dev/full", "--log-format json 2>&-"]
)
def test_a_log_that_cannot_be_written_fails_no_job(tmp_path, flags):
    (tmp_path / "in.txt").write_text("a\n")
    line = f"{shlex.quote(sys.executable)} -m etl convert in.txt out.txt {flags}"
    subprocess.run(line, shell=True, cwd=tmp_path, check=True)
    assert (tmp_path / "out.txt").read_text() == "a\n"
