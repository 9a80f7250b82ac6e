"""A job that was cut off goes on from its saved pages, or says why it cannot."""

import functools
import time

import dask
import pytest

import etl
from tests.sources.sql.conftest import series


def fail_at(n, flag):
    def step(batch):
        if flag.exists() and n in batch["n"].to_pylist():
            raise RuntimeError("cut off")
        return batch

    return step


def fail_after_the_other_pages(dataset, out):
    # On threads the last page can fail first, and then the others are stopped unsaved.
    with dask.config.set(scheduler="sync"), pytest.raises(RuntimeError):
        dataset.write_parquet(str(out))


def test_resume_finishes_the_saved_plan(server, tmp_path):
    table = series(server, "n INT PRIMARY KEY", "seq", 40)
    (flag := tmp_path / "fail").touch()
    dataset = server.read(
        table, splits=4, max_connections=2 if server.backend.name == "postgres" else 1
    )
    dataset = dataset.map_batches(fail_at(35, flag), schema=dataset.schema)
    fail_after_the_other_pages(dataset, tmp_path / "out")
    flag.unlink()
    server.insert(table, [(n,) for n in range(41, 61)])
    result = dataset.write_parquet(str(tmp_path / "out"), resume=True)
    assert (result.consistency, result.counters["RESUMED_TASKS"]) == ("key ranges", 3)
    assert etl.read_parquet(result.path).to_arrow()["n"].to_pylist() == list(range(1, 61))


@pytest.mark.parametrize("cursor", [None, "n"])
def test_a_table_that_was_not_begun_keeps_its_pages_through_two_resumes(postgres, cursor, tmp_path):
    first, second = (series(postgres, "n int PRIMARY KEY", "seq", rows) for rows in (90, 40))
    (left := tmp_path / "left").write_text("1")

    def step(batch):
        if not (batches := int(left.read_text())):
            raise RuntimeError("cut off")
        left.write_text(str(batches - 1))
        return batch

    read = functools.partial(postgres.read, incremental=cursor)
    both = etl.concat([read(first, splits=1), read(second, splits=2)])
    job = both.map_batches(step, schema=both.schema)
    fail_after_the_other_pages(job, tmp_path / "out")
    postgres.insert(second, [(n,) for n in range(41, 61)])
    left.write_text("1")
    with dask.config.set(scheduler="sync"), pytest.raises(RuntimeError):
        job.write_parquet(tmp_path / "out", resume=True)
    left.write_text("1")
    result = job.write_parquet(tmp_path / "out", resume=True)
    if cursor:  # The new rows are past the saved mark, and come with the next run.
        both.write_parquet(tmp_path / "out", mode="append")
    found = etl.read_parquet(result.path).to_arrow()["n"].to_pylist()
    assert found == [*range(1, 91), *range(1, 61)]


@pytest.mark.parametrize("paging", ["auto", "offset"])
def test_resume_never_mixes_addresses_or_offsets_of_two_snapshots(postgres, paging, tmp_path):
    table = series(postgres, "n int", "seq", 5000)
    (flag := tmp_path / "fail").touch()
    dataset = postgres.read(table, splits=4, max_connections=2, paging=paging)
    dataset = dataset.map_batches(fail_at(4999, flag), schema=dataset.schema)
    fail_after_the_other_pages(dataset, tmp_path / "out")
    flag.unlink()
    postgres.run(f"UPDATE {table} SET n = 0 WHERE n = 1")
    if paging == "offset":
        with pytest.raises(etl.EtlError, match="Cannot resume"):
            dataset.write_parquet(str(tmp_path / "out"), resume=True)
    else:
        result = dataset.write_parquet(str(tmp_path / "out"), resume=True)
        found = etl.read_parquet(result.path).to_arrow()["n"].to_pylist()
        assert sorted(found) == [0, *range(2, 5001)]


def test_an_incremental_table_that_was_not_begun_is_not_counted_past_its_mark(postgres, tmp_path):
    first, second = (series(postgres, "n int PRIMARY KEY", f"seq + {n}", n) for n in (90, 40))
    (flag := tmp_path / "fail").touch()
    both = etl.concat(
        [postgres.read(first, incremental="n"), postgres.read(second, incremental="n", splits=2)]
    )
    job = both.map_batches(
        lambda batch: fail_at(80, flag)(fail_at(41, flag)(batch)), schema=both.schema
    )
    fail_after_the_other_pages(job, tmp_path / "out")
    flag.unlink()
    postgres.insert(second, [(81,)])
    result = job.write_parquet(tmp_path / "out", resume=True)
    assert (result.counters["RESUMED_TASKS"], result.rows) == (1, 130)


@pytest.mark.parametrize("added", [0, 10])
def test_offsets_that_are_planned_anew_leave_late_rows_their_own_page(postgres, added, tmp_path):
    first, second = (series(postgres, "n int PRIMARY KEY", f"seq + {n}", 9) for n in (1000, 1))
    read = functools.partial(postgres.read, incremental="n")
    both = etl.concat([read(first), read(second, paging="offset", rows_per_split=10)])
    flag = tmp_path / "fail"

    def step(batch):
        if flag.exists() and batch["n"][0].as_py() < 1000:
            time.sleep(1)  # The first table ends meanwhile.
            raise RuntimeError("cut off")
        return batch

    job = both.map_batches(step, schema=both.schema)
    write = functools.partial(job.write_parquet, tmp_path / "out", mode="append", resume=True)
    write()
    postgres.insert(first, [(1010,)])
    postgres.insert(second, [(1,), *((n,) for n in range(11, 31))])
    flag.touch()
    with dask.config.set(num_workers=4), pytest.raises(RuntimeError):
        write()
    flag.unlink()
    if added:
        postgres.insert(second, [(n,) for n in range(31, 31 + added)])
        with pytest.raises(etl.EtlError, match="Cannot resume"):
            write()
    result = write(resume=not added)
    found = sorted(etl.read_parquet(result.path).to_arrow()["n"].to_pylist())
    assert found == [*range(1, 31 + added), *range(1001, 1011)]
