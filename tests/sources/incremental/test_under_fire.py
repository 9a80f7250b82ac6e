"""Incremental loads beside a live writer, and through crashes."""

import contextlib
import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import dask
import pytest
import sqlalchemy as sa

import etl
from tests.sinks.folder.test_every_step import die, interfering
from tests.sources.incremental.jobs import job_on, numbered
from tests.support import wait_until


def keep_writing(job, seed, stop, updates):
    """Commit after a random wait, with cursors that tie, are NULL, or are old by then."""
    chance = random.Random(seed)
    engine = sa.create_engine(job.db.url, poolclass=sa.NullPool, isolation_level="READ COMMITTED")
    mine = range(100 + seed, 10**9, 3)
    with engine.connect() as connection:
        for count, key in enumerate(mine):
            stamp = chance.choice([count, count, count // 5 * 5, count // 2, "NULL"])
            connection.exec_driver_sql(f"INSERT INTO {job.table} VALUES ({key}, {stamp}, 'new')")
            if updates:
                change = f"stamp = {stamp}, note = 'version {count}'"
                earlier = chance.choice(mine[: count + 1])
                connection.exec_driver_sql(f"UPDATE {job.table} SET {change} WHERE id = {earlier}")
            stopped = stop.wait(chance.random() / 30)
            connection.commit()
            if stopped:
                return


@pytest.mark.parametrize("mode", ["append", "merge"])
@pytest.mark.parametrize("server", ["postgres", "mariadb"])
def test_after_twenty_runs_beside_writers_the_output_equals_the_table(
    request, tmp_path, server, mode
):
    job = job_on(request.getfixturevalue(server), tmp_path)
    run, stop = getattr(job, mode), threading.Event()

    def run_after_a_commit():
        count = f"SELECT count(*) FROM {job.table}"
        before = job.db.run(count)
        wait_until(lambda: job.db.run(count) != before or any(each.done() for each in writers))
        return run(splits=3).counters["MAP_INPUT_RECORDS"]

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(keep_writing, job, n, stop, mode == "merge") for n in range(3)]
        try:
            taken = [run_after_a_commit() for _ in range(20)]
        finally:
            stop.set()
    for writer in writers:
        writer.result()
    run()
    assert sum(map(bool, taken)) > 10, "the writers were at work between the runs"
    assert job.output == job.source


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_crash_at_any_step_repeats_and_loses_nothing(sqlite, tmp_path, mode):
    for step in itertools.count(1):
        job = job_on(sqlite, tmp_path / str(step))
        run = getattr(job, mode)
        run()
        job.insert(*numbered([6, 7]), (0, 20, "late"))
        with interfering(job.out, step, die) as state, contextlib.suppress(etl.EtlError):
            run()
        job.insert((8, 80, "since the crash"))
        run()
        assert job.output == job.source
        if not state["reached"]:
            break
    assert step > 8


def test_resume_takes_the_rest_and_the_next_run_what_came_since(small, any_dir, tmp_path):
    broken = tmp_path / "broken"
    out = f"{any_dir}/out"

    def fragile(table):
        if broken.exists() and 9 in table["id"].to_pylist():
            raise RuntimeError("broken")
        return table

    def run(**options):
        rows = small.read(rows_per_split=2).map_batches(fragile)
        with dask.config.set(scheduler="sync"):
            return rows.write_parquet(out, mode="append", **options)

    run()
    small.insert(*numbered(range(6, 10)))
    broken.touch()
    with pytest.raises(Exception, match="broken"):
        run()
    broken.unlink()
    small.insert((10, 100, "above the mark"), (0, 65, "below it"))
    assert run(resume=True).counters["RESUMED_TASKS"] == 1
    run()
    assert sorted(etl.read_parquet(out).to_arrow()["id"].to_pylist()) == list(range(11))
