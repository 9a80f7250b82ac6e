"""The breadth benchmark covers the product, and gives figures only for outputs that are right."""

import inspect
import re
from dataclasses import replace

import pytest

import etl
from benchmarks import data, report
from benchmarks.breadth import published, ranking, shape
from benchmarks.breadth.check import check
from benchmarks.breadth.inputs import Inputs
from benchmarks.breadth.job import Part, fill
from benchmarks.breadth.jobs import JOBS
from benchmarks.breadth.race import race
from benchmarks.harness import WrongOutputError
from tests.services import java

WITHOUT_SERVERS = [
    name
    for name, job in JOBS.items()
    if not re.search(r"\$(postgres|jdbc|mariadb|mysql|hdfs|metastore)", job.code()["etl"])
]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(data, "DATA", tmp_path_factory.mktemp("breadth"))
        yield Inputs(seed=7, size=50_000)


def run_ours(job, inputs, out):
    def value(name):
        return str(out) if name == "out" else inputs[name]

    for code in filter(None, [job.before, job.code()["etl"]]):
        exec(fill(code, value, repr), {"etl": etl})


@pytest.mark.parametrize("name", WITHOUT_SERVERS)
def test_our_code_gives_the_answer(name, inputs, tmp_path, require):
    if name == "read sequencefile":
        require(java.installed(), "Hadoop as a writer", f"`apt-get install {java.PACKAGES}`")
    run_ours(JOBS[name], inputs, tmp_path / "out")
    check(JOBS[name], inputs, tmp_path / "out")


@pytest.mark.parametrize(
    ("steps", "fault"),
    [(".sort('id')", "not in order"), (".with_columns(id='id + 1').sort('placed')", "comes to")],
)
def test_a_wrong_order_or_value_is_noticed(steps, fault, inputs, tmp_path):
    job = JOBS["sort by time"]
    run_ours(replace(job, verb=Part(steps)), inputs, tmp_path / "out")
    with pytest.raises(WrongOutputError, match=fault):
        check(job, inputs, tmp_path / "out")


def test_every_reader_verb_and_writer_is_timed():
    code = " ".join(job.code()["etl"] for job in JOBS.values())
    readers = [name for name in etl.__all__ if name.startswith("read_")]
    methods = [
        name
        for kind in (etl.Dataset, etl.GroupBy)
        for name, _ in inspect.getmembers(kind, inspect.isfunction)
        if not name.startswith("_")
    ]
    untimed = {name for name in [*readers, *methods] if f".{name}(" not in code}
    # These look at a few rows, run nothing, or take as long as the user's own sink does.
    assert untimed == {"head", "show", "plan", "to_dask", "to_delayed", "write"}


def test_a_seed_gives_one_shape_and_another_seed_another():
    assert shape.draw(1) == shape.draw(1)
    assert shape.draw(1).types != shape.draw(2).types


def test_whole_processes_are_timed_and_the_worst_job_comes_first(inputs):
    results = race(JOBS["read csv"], inputs, runs=1, scheduler=None)
    assert list(results) == ["etl", "cli", "duckdb", "polars"]
    assert all(result["seconds"] > 0 for result in results.values())
    behind = results | {"etl": {"seconds": 1000, "peak_mb": 1}, "cli": {"failed": "an error"}}
    table = ranking.table({"read csv": results, "read gzip": behind}, targets=True)
    assert re.match(r"\| read gzip .* 1.25 \*\*missed\*\*", table.splitlines()[2])
    assert "read gzip: cli failed with an error" in table


def test_some_jobs_are_published_among_the_others():
    def figures(runs, **seconds):
        races = {
            f"read {kind}": {"etl": {"seconds": ours, "peak_mb": 9}, "spark": {"seconds": 4.0}}
            for kind, ours in seconds.items()
        }
        return ranking.figures({"seed": 1, "runs": runs, "machine": "m", "sizes": {10**9: races}})

    old = figures(1, csv=2.0, orc=3.0)
    assert "0.50 **missed**: 0.75 of spark" in old
    assert published.merged(old, figures(1, orc=1.0, avro=8.0)) == figures(
        1, csv=2.0, orc=1.0, avro=8.0
    )
    apart = published.merged(old, figures(3, orc=1.0))
    assert "Measured apart (read orc): Seed 1, medians of 3" in apart
    assert published.merged(apart, figures(1, orc=3.0)) == old


def test_the_published_figures_survive_being_merged():
    section = published.section(report.PAGE.read_text())
    assert published.merged(section, section.partition("\n")[0]) == section
