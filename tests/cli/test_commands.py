import gzip
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest

from etl.cli import main
from tests.support import wait_until

SALES = "region,qty\nnorth,2\nsouth,1\n"


@pytest.fixture(autouse=True)
def inputs(run):
    Path("sales.csv").write_text(SALES)
    Path("poem.txt").write_text("to be or\nnot to be\n")


@pytest.mark.parametrize("command", main.commands)
def test_help_has_an_example(run, command):
    assert f"\n    etl {command}" in run(command, "--help").stdout


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "etl", "import", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"pyarrow", "numpy", "dask", "sqlalchemy"}


def test_the_demo_runs_twice_and_keeps_files_only_on_request(run):
    assert "every row once" in run("demo", "--rows", 1000).stdout
    assert sorted(os.listdir()) == ["poem.txt", "sales.csv"]
    for _ in range(2):
        report = json.loads(run("demo", "kept", "--rows", 60_000, "--json").stdout)
        assert len(Path(report["table"]["path"]).read_text().split()) == 60_000


def test_wordcount_reports_its_counters(run):
    assert "MAP_INPUT_RECORDS" in run("wordcount", "poem.txt", "out").stdout
    assert Path("out/part-r-00000").read_text() == "be\t2\nnot\t1\nor\t1\nto\t2\n"
    assert "exists" in run("wordcount", "poem.txt", "out", code=1).stderr
    again = run("wordcount", "poem.txt", "sales.csv", "out", "--overwrite", "--json")
    report = json.loads(again.stdout)
    assert (report["rows"], report["counters"]["MAP_INPUT_RECORDS"]) == (7, 5)


def test_work_goes_to_the_scheduler(run, cluster):
    before = cluster.scheduler.n_tasks
    run("wordcount", "poem.txt", "out", "--scheduler", cluster.scheduler_address)
    assert cluster.scheduler.n_tasks > before
    assert Path("out/part-r-00000").read_text().startswith("be\t2\n")


def test_convert_joins_every_format(run):
    run("convert", "sales.csv", "a.parquet")
    run("convert", "a.parquet", "b", "--to", "jsonl", "--compression", "zstd")
    run("convert", "b", "c", "--partition-by", "region")
    run("convert", "c", "d.tsv", "--columns", "region,qty")
    run("convert", "d.tsv", "e.csv.gz")
    assert Path("d.tsv").read_text() == SALES.replace(",", "\t")
    assert gzip.decompress(Path("e.csv.gz").read_bytes()).decode() == SALES


def test_convert_reads_a_table(run, shop):
    run("convert", shop, "--table", "orders", "--where", "id < 3", "orders.parquet")
    assert pq.read_table("orders.parquet")["id"].to_pylist() == [1, 2]


def test_plan_shows_tables_and_files(run, shop):
    assert "id >= 5" in run("plan", shop, "--table", "orders", "--rows-per-split", 4).stdout
    splits = json.loads(run("plan", "poem.txt", "--split-size", 10, "--json").stdout)["splits"]
    assert [(split["start"], split["length"]) for split in splits] == [(0, 10), (10, 9)]


def test_verify_notices_a_changed_byte(run):
    run("convert", "poem.txt", "out", "--to", "text")
    assert json.loads(run("verify", "out", "--json").stdout)["rows"] == 2
    Path("out/part-m-00000").write_text("TO be or\nnot to be\n")
    assert "part-m-00000" in run("verify", "out", code=1).stderr


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        ("wordcount poem.txt", 2, "Missing argument"),
        ("wordcount poem.txt out --compression rar", 2, "gzip"),
        ("wordcount missing out", 1, "missing"),
        ("convert sales.csv", 2, "Name the input"),
        ("convert sales.csv out.ods", 2, "--to"),
        ("convert sales.csv poem.txt out", 2, "mixes csv and text"),
        ("convert sales.csv out --columns qtty", 2, 'Did you mean "qty"'),
        ("convert sales.csv out --paging offset", 2, "--paging does not apply"),
        ("plan sqlite:///shop.db", 2, "--table"),
    ],
)
def test_a_fault_is_a_message_and_an_exit_code(run, args, code, message):
    result = run(*args.split(), code=code)
    assert message in result.stderr
    assert not result.stdout
    assert sorted(os.listdir()) == ["poem.txt", "sales.csv"]


def test_ctrl_c_exits_with_130_and_publishes_nothing():
    with open("huge.txt", "wb") as file:  # Sparse: lines of NULs, which take no room on disk.
        for line in range(2**11):
            file.seek(line << 24)
            file.write(b"\n")
    os.mkdir("out")
    with subprocess.Popen(
        [sys.executable, "-m", "etl", "wordcount", "huge.txt", "out/counts"],
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job starts with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        try:
            # Well into the file, since Python can lose an interrupt that comes during an import.
            counters = psutil.Process(job.pid).io_counters
            wait_until(lambda: job.poll() is not None or counters().read_chars > 2**28)
            assert os.listdir("out")
            job.send_signal(signal.SIGINT)
            assert job.wait(60) == 130
        finally:
            job.kill()
            os.remove("huge.txt")
        assert job.stderr.read().strip() == "Interrupted."
    assert not os.path.exists("out/counts")
