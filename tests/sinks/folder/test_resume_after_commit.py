"""A job dies just after its commit. `resume=True` must tell that job from every other."""

import contextlib
import json
import sqlite3
import threading

import dask.dataframe as dd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl
from etl.storage.local import LocalStore
from tests.support import Numbers, listing, numbers_in


class Killed(BaseException):
    pass


def killed_after_commit(rows, out, **options):
    def kill(stage):
        raise Killed

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("etl.sinks.folder.staging.Staging.release", kill)
        with pytest.raises(Killed):
            rows.write_text(out, **options)


def above(least):
    return lambda table: table.filter(pc.field("n") > least)


def extreme(name):
    def pick(groups, values):
        return getattr(groups, name)(values)

    return etl.Aggregation("extreme", chunk=pick, combine=pick)


class Locked(etl.Source):
    schema = Numbers.schema

    def __init__(self, numbers):
        self.numbers, self.lock = numbers, threading.Lock()

    def plan(self):
        return [0]

    def read(self, split):
        yield pa.table({"n": self.numbers})


JOBS = {
    "attributes": lambda i: etl.read(Locked([i])),
    "source": lambda i: etl.read(Numbers(1, first=100 * i)),
    "filter": lambda i: etl.read(Numbers(1)).filter(pc.field("n") > i),
    "function": lambda i: etl.read(Numbers(1)).map_batches(above(i)),
    "groupby": lambda i: etl.read(Numbers(1)).groupby().agg(n=("n", ["min", "max"][i])),
    "aggregation": lambda i: (
        etl.read(Numbers(1)).groupby().agg(n=("n", extreme(["min", "max"][i])))
    ),
    "dask": lambda i: etl.from_dask(dd.from_dict({"n": [i]}, npartitions=1)),
}


@pytest.mark.parametrize("second", [0, 1], ids=["the same", "another"])
@pytest.mark.parametrize("kind", JOBS)
def test_the_same_append_is_there_once_and_another_as_well(tmp_path, kind, second):
    job, out = JOBS[kind], tmp_path / "out"
    killed_after_commit(job(0), out, mode="append")
    result = job(second).write_text(out, mode="append", resume=True)
    first, then = (job(i).to_arrow()["n"].to_pylist() for i in (0, second))
    assert numbers_in(out) == first + then * second
    assert result.rows == len(then)
    assert bool(result.counters["RESUMED_TASKS"]) == (not second)
    assert listing(tmp_path) == ["out"]


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_file_that_has_changed_makes_another_job(tmp_path, mode):
    (tmp_path / "in").write_text("1\n")
    killed_after_commit(etl.read_text(tmp_path / "in"), tmp_path / "out", mode=mode)
    (tmp_path / "in").write_text("22\n")
    etl.read_text(tmp_path / "in").write_text(tmp_path / "out", mode=mode, resume=True)
    assert numbers_in(tmp_path / "out") == [1, 22][mode == "overwrite" :]


def test_a_job_whose_first_guess_was_wrong_is_known_again(tmp_path):
    (tmp_path / "in.csv").write_text("n\n" + "1\n" * 2_000_000 + "x\n" + "1\n" * 1_000_000)
    rows, out = etl.read_csv(tmp_path / "in.csv"), tmp_path / "out"
    killed_after_commit(rows, out, mode="append")
    etl.read_csv(tmp_path / "in.csv").write_text(out, mode="append", resume=True)
    assert etl.verify(out).rows == 3_000_001


@pytest.mark.parametrize(
    ("reading", "mode", "expected"),
    [
        ({}, "error", [1]),
        ({}, "append", [1]),
        ({"where": "n > 1"}, "append", [1, 2]),
        ({}, "overwrite", [1, 2]),
        ({"incremental": "n"}, "append", [1, 2]),
    ],
)
def test_a_table_is_read_again_wherever_that_cannot_double_rows(tmp_path, reading, mode, expected):
    url, out = f"sqlite:///{tmp_path}/db", tmp_path / "out"
    with contextlib.closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as db:
        db.executescript("CREATE TABLE t (n INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)")
        first = etl.read_sql(url, "t", incremental=reading.get("incremental"))
        killed_after_commit(first, out, mode=mode)
        db.execute("INSERT INTO t VALUES (2)")
    etl.read_sql(url, "t", **reading).write_text(out, mode=mode, resume=True)
    assert numbers_in(out) == expected


def test_another_job_does_not_take_a_new_output_for_its_own(any_dir):
    killed_after_commit(etl.read(Numbers(1)), out := f"{any_dir}/out")
    with pytest.raises(etl.EtlError, match="exists already"):
        etl.read(Numbers(2)).write_text(out, resume=True)
    assert etl.read(Numbers(1)).write_text(out, resume=True).files == [f"{out}/part-m-00000"]


def test_a_scheduled_job_that_cannot_end_says_so(tmp_path, monkeypatch):
    def delete(store, path, real=LocalStore.delete):
        if "unreported" in path:
            raise etl.TransientError("The disk is gone.")
        real(store, path)

    rows, out = etl.read(Numbers(1)), tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(LocalStore, "delete", delete)
        with pytest.raises(etl.EtlError, match=r"rows are published.*again with resume=True"):
            rows.write_text(out, mode="append", resume=True)
    rows.write_text(out, mode="append", resume=True)
    assert numbers_in(out) == list(range(10))


def test_an_append_that_the_first_release_published_is_not_doubled(tmp_path):
    killed_after_commit(etl.read(Numbers(1)), out := tmp_path / "out", mode="append")
    next(out.glob(".etl-unreported-*")).unlink()
    (journal,) = tmp_path.glob(".out.etl-staging/*/journal/*")
    saved = json.loads(journal.read_text())
    del saved["header"]["leaves_note"]
    journal.write_text(json.dumps(saved))
    with pytest.raises(etl.EtlError, match=r"an earlier release published.*without resume=True"):
        etl.read(Numbers(1)).write_text(out, mode="append", resume=True)
    etl.read(Numbers(1, first=10)).write_text(out, mode="append")
    assert numbers_in(out) == list(range(20))
