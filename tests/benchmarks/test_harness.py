"""The benchmarks report only what was measured, and only outputs that are right."""

import json
import sys
from dataclasses import replace

import pytest

from benchmarks import cases, data, harness, report
from benchmarks.case import OURS, Contender
from tests.services.daemon import run

# Loaded before any test runs, since Hypothesis draws on the constants of loaded modules.
CASES = {name: cases.load(name) for name in cases.NAMES}


@pytest.fixture
def case(tmp_path, monkeypatch):
    """WordCount, on a few words."""
    monkeypatch.setattr(data, "DATA", tmp_path)
    (tmp_path / "gcide.txt").write_text("to be or\nnot to be\n")
    return CASES["wordcount"]


def compare(case, *contenders):
    return harness.compare(case, contenders, scale=1e-7, runs=1, scheduler=None)


def figures(seconds):
    once = {"seconds": seconds, "cpu_seconds": 1, "peak_mb": 1}
    return {"version": "1.10", "runs": [once], **once}


def test_a_right_run_is_measured_and_a_missing_peer_is_named(case):
    results = compare(case, case.contenders[0], Contender("absent", print, "no-such-package"))
    assert results[OURS]["seconds"] == results[OURS]["runs"][0]["seconds"] > 0
    assert results["absent"] == {"skipped": "pip install no-such-package"}


def test_a_wrong_output_or_a_crash_gets_no_figure(case):
    case = replace(case, expected=lambda job: "something else")
    assert compare(case, case.contenders[0], Contender("unknown", print)) == {
        OURS: {"failed": "wrong output"},
        "unknown": {"failed": "an error"},
    }


def test_memory_is_that_of_the_command():
    command = [sys.executable, "-c", "b'x' * 200_000_000"]
    printed = run([sys.executable, "-m", "benchmarks.measure", *command], cwd=data.ROOT)
    assert 200 < json.loads(printed)["peak_mb"] < 300


def test_contenders_take_turns_and_a_slow_one_runs_once():
    order = []

    def runner(name):
        return lambda: order.append(name) or {"seconds": len(order)}

    results = harness.take_turns({name: runner(name) for name in "abc"}, 3, once=["b"])
    assert "".join(order) == "acabcac"
    assert [result["seconds"] for result in results.values()] == [3, 4, 5]


def test_a_run_replaces_the_one_before_it_whole_and_a_miss_is_shown(case, tmp_path):
    path = tmp_path / "results.json"
    report.record(path, case, 1, False, {OURS: figures(9), "polars": figures(1)})
    report.record(path, case, 0.1, False, {OURS: figures(0.5)})
    report.record(path, case, 1, False, {OURS: figures(3), "duckdb": figures(2)})
    page = report.figures(report.load(path))
    assert "Target **missed**: 1.50 of duckdb's time" in page
    assert "| wordcount | 0.1 to 1 | 6.00 | 1.00 |" in " ".join(page.split())
    assert "1.10" in page
    assert "polars" not in page
    report.chart(report.load(path), tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_the_docs_show_the_saved_results():
    assert report.figures(report.load(report.RESULTS)) in report.PAGE.read_text()
