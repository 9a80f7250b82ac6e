"""What datasets, plans and results look like, and the progress bar."""

import os
import pty
import select
import subprocess
import sys
import termios
from collections import Counter
from dataclasses import dataclass
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc
import pytest
import sqlalchemy as sa

import etl
from etl.result import TaskRun
from tests.databases.conftest import postgres  # noqa: F401
from tests.support import Numbers, from_table, wait_until

NASTY = '<img src=x onerror="alert(1)">&\x1b[2J'


@dataclass(frozen=True)
class Range:
    path: str
    start: int
    length: int
    hosts: tuple = ()


def result_of(tasks, **changes):
    fields = {"path": "/out", "rows": 5000, "bytes": 2**21, "files": ["/out/part-m-00000"]}
    return etl.Result(**fields | {"counters": Counter(), "seconds": 2.0, "tasks": tasks} | changes)


def test_a_dataset_shows_source_steps_and_schema_and_reads_nothing(tmp_path):
    source = Numbers(control=tmp_path)
    rows = etl.read(source).filter(pc.field("n") > 1).groupby("n").agg(size=("n", "size"))
    for form in (repr(rows), rows._repr_html_()):
        assert all(word in form for word in ("Numbers", ".filter(", ".groupby(n)", "int64"))
    assert "found when it runs" in repr(rows.map_batches(lambda table: 1 / 0))
    assert source.take_reads() == []


def test_a_join_shows_its_other_side_as_a_branch_and_what_reaches_each_source(postgres, tmp_path):  # noqa: F811
    table = postgres.table("id INTEGER, name TEXT, qty INTEGER, note TEXT")
    (tmp_path / "a.csv").write_text("id,x,y\n1,2,3\n")
    etl.read_csv(tmp_path / "a.csv").write_parquet(tmp_path / "b")
    x, name, qty = map(pc.field, ["x", "name", "qty"])
    orders = postgres.read(table).filter((qty > 1) & (name > "m"))
    files = [etl.read_csv(tmp_path / "a.csv"), etl.read_parquet(tmp_path / "b")]
    rows = orders.join(etl.concat([each.filter(x > 0) for each in files]), on="id").select("id")
    assert repr(rows).split("\n\n")[0].replace(str(tmp_path), "").splitlines()[1:] == [
        "    reads 3 of 4 columns: id, name, qty",
        "    where qty > 1",
        '  .filter(((qty > 1) and (name > "m")))',
        "  .join(inner, on id)",
        "      concat of 2 datasets",
        "      + csv /a.csv",
        "          reads every column",
        "        .filter((x > 0))",
        "      + parquet /b",
        "          reads every column",
        "          skips files and row groups by (x > 0)",
        "        .filter((x > 0))",
        "  .select(id)",
    ]
    page = ElementTree.fromstring(rows._repr_html_())
    assert {each.text: each.get("style") for each in page}["+ csv " + str(tmp_path / "a.csv")]


def test_no_condition_is_shown_where_none_arrives_and_no_password(postgres):  # noqa: F811
    table, positive = postgres.table("id INTEGER PRIMARY KEY"), pc.field("id") > 0
    assert "where" in repr(postgres.read(table).filter(positive))
    assert "where" not in repr(postgres.read(table).check(min_rows=1).filter(positive))
    assert "offered" not in repr(etl.read(Numbers()).filter(pc.field("n") > 0))
    shown = repr(postgres.read(table, incremental="id").filter(positive))
    assert "where" not in shown
    assert "offered" not in shown

    url = sa.make_url(postgres.url)
    url = url.set(password=url.password or "not-asked-for")
    rows = etl.read_sql(url.render_as_string(hide_password=False), table).filter(positive)
    both = rows.join(rows, on="id")
    assert repr(both).count("where") == 2
    assert f":{url.password}@" not in repr(both) + both._repr_html_()


def test_sampled_types_are_marked_provisional(tmp_path):
    (tmp_path / "big.csv").write_text("n\n" + "1234567\n" * 2_000_000)
    assert "provisional" in repr(etl.read_csv(tmp_path / "big.csv"))
    known = etl.read_csv(tmp_path / "big.csv", schema=Numbers.schema)
    assert "type (provisional" not in repr(known)


def test_a_dataset_that_cannot_run_says_why():
    assert 'It cannot run: There is no column "m"' in repr(etl.read(Numbers()).select("m"))


def test_a_plan_shows_ranges_hosts_and_skew():
    plan = etl.Plan((Range("/d/a", 0, 3072, ("one",)), Range("/d/b", 0, 1024, ("two",))), ("Why.",))
    assert repr(plan).splitlines() == [
        "Plan: 2 splits of 2 files, 4.0 KiB",
        "  In /d/",
        "  Why.",
        "  The largest is 3.0 KiB, 1.50 x the mean.",
        "",
        "  #  path  start  length  hosts",
        "  0  a         0   3,072  one",
        "  1  b         0   1,024  two",
    ]
    assert len(ElementTree.fromstring(plan._repr_html_()).findall("svg")) == 2


def test_a_result_shows_throughput_and_names_its_straggler():
    tasks = [TaskRun("write", f"split {i}", f"w{i % 2}", i, i + 0.2, 1) for i in range(9)]
    assert "Straggler" not in repr(result_of(tasks))
    result = result_of([*tasks, TaskRun("write", "split 9", "w1", 9, 14, 1)])
    assert "2.0 MiB in 1 file, 2.00 s (2,500 rows/s, 1.0 MiB/s)" in repr(result)
    assert "Straggler: 5.00 s on w1 for split 9" in repr(result)
    assert "straggler" in ElementTree.fromstring(result._repr_html_()).find("svg").itertext()


def many(count=10_000):
    hosts = [f"host{i}" for i in range(50)]
    tasks = [TaskRun("write", "x" * 900, hosts[i % 50], i / 9, i / 9 + 30, 1) for i in range(count)]
    return [
        etl.read(Numbers(count)).plan(),
        etl.Plan(tuple(Range("/a", i * 9, 9, tuple(hosts[i % 47 :][:3])) for i in range(count))),
        etl.Plan(tuple(Range(f"/{i}", 0, i) for i in range(count))),
        result_of(tasks, files=[f"/out/{i}" for i in range(count)]),
        from_table(pa.table({str(i): [1] for i in range(count)})),
    ]


def test_displays_stay_small_at_ten_thousand():
    for shown in many():
        assert len(repr(shown).splitlines()) < 70
        assert len(shown._repr_html_()) < 100_000


@pytest.mark.parametrize(
    "shown",
    [
        from_table(pa.table({NASTY: [1]})).select(NASTY),
        etl.Plan((Range(NASTY, 0, 1, (NASTY,)), Range("b", 0, 1)), (NASTY,)),
        etl.Plan((NASTY,)),
        result_of([TaskRun(NASTY, NASTY, NASTY, 0, 1, 1)], path=NASTY, counters=Counter([NASTY])),
    ],
    ids=["dataset", "file plan", "own plan", "result"],
)
def test_users_text_stays_text(shown):
    page = ElementTree.fromstring(shown._repr_html_())
    assert "<img" in "".join(page.itertext())
    assert not page.findall(".//img")
    assert "\x1b" not in repr(shown)


def test_empty_things_can_be_shown(tmp_path):
    (tmp_path / "empty").touch()
    for rows in (etl.read(Numbers(0)), etl.read_text(tmp_path / "empty")):
        result = rows.write_text(tmp_path / "out", mode="overwrite")
        for shown in (rows, rows.plan(), result, etl.verify(tmp_path / "out")):
            assert ElementTree.fromstring(shown._repr_html_()).find("div/b").text in repr(shown)


HELD_JOB = """
import pathlib, sys, etl
from tests.support import Numbers
with etl.connect(sys.argv[1] or None):
    etl.read(Numbers(8, control=pathlib.Path(sys.argv[2]))).count()
"""


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_terminal_sees_rows_rate_and_time_left(request, tmp_path, on_cluster):
    address = request.getfixturevalue("cluster").scheduler_address if on_cluster else ""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    screen = bytearray()

    def has_bar():
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 65536))
        return all(word in screen for word in (b"count", b" rows, ", b"rows/s", b"left]"))

    (tmp_path / "wait-7").touch()
    command = [sys.executable, "-c", HELD_JOB, address, tmp_path]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs) as job:
        try:
            wait_until(lambda: has_bar() or job.poll() is not None)
        finally:
            (tmp_path / "wait-7").unlink()
    shown = has_bar()
    os.close(ours)
    os.close(theirs)
    assert (job.returncode, shown) == (0, True), screen


SLOW_JOB = """
import time, etl
from tests.support import Numbers
etl.read(Numbers(8)).map_batches(lambda table: time.sleep(0.5) or table).count()
"""


def test_a_pipe_sees_nothing():
    env = {**os.environ, "DASK_NUM_WORKERS": "4"}
    done = subprocess.run([sys.executable, "-c", SLOW_JOB], capture_output=True, env=env)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_a_notebook_shows_an_error_without_our_frames():
    cell = "import etl\netl.read_text('no-such-file').count()"
    done = subprocess.run([sys.executable, "-m", "IPython", "-c", cell], capture_output=True)
    assert b"no-such-file" in done.stdout
    assert b"dataset.py" not in done.stdout
