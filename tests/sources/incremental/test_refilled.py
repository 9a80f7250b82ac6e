"""A table that is emptied and filled again gives its new rows the keys of imported ones."""

import pytest

import etl
from tests.sources.incremental.jobs import Job, files_in, job_on, numbered

REFILLED = "emptied and its numbering restarted"


def refill(job, ids):
    job.delete("1 = 1")
    job.insert(*((i, i * 10, f"other {i}") for i in ids))


def append(job, **options):
    return job.append(incremental="id", **options).rows


def test_an_append_is_refused_with_fewer_rows_than_before_or_more(job):
    append(job)
    before = files_in(job.out)
    for count in (2, 8):
        refill(job, range(1, count + 1))
        with pytest.raises(etl.EtlError, match=REFILLED):
            append(job)
    assert files_in(job.out) == before


def test_restart_identity(postgres, tmp_path):
    job = job_on(postgres, tmp_path, "id SERIAL PRIMARY KEY, note TEXT", [])
    postgres.run(f"INSERT INTO {job.table} (note) VALUES ('old'), ('old')")
    append(job)
    postgres.run(f"TRUNCATE {job.table} RESTART IDENTITY")
    assert append(job) == 0
    postgres.run(f"INSERT INTO {job.table} (note) VALUES ('new'), ('new')")
    with pytest.raises(etl.EtlError, match=REFILLED):
        append(job)


def test_it_is_noticed_after_the_first_rows_were_purged_and_beyond_a_lookback(small):
    small.insert(*numbered(range(6, 100)))
    append(small, lookback=5)
    small.delete("id < 60")
    small.insert(*numbered([100]))
    assert append(small, lookback=5) == 1
    refill(small, [1, 2])
    with pytest.raises(etl.EtlError, match=REFILLED):
        append(small, lookback=5)


def test_with_another_cursor_than_the_key_it_is_noticed_once_that_goes_back(small):
    small.append()
    small.update("note = 'all changed'", "1 = 1")
    assert small.append().rows == 0
    refill(small, [1, 2])
    with pytest.raises(etl.EtlError, match=REFILLED):
        small.append()


def test_deletes_and_updates_are_no_refill(sqlite, tmp_path):
    columns = "id INTEGER PRIMARY KEY, customer INTEGER, amount INTEGER, status TEXT"
    job = job_on(sqlite, tmp_path, columns, [(i, i, i, "new") for i in range(1, 6)])
    append(job)
    job.update("status = 'sent'", "1 = 1")
    assert append(job) == 0
    job.insert((6, 6, 6, "new"))
    assert append(job) == 1
    job.delete("id > 3")
    job.update("customer = 0, amount = 0", "id = 3")
    assert append(job) == 0


def test_a_query_that_reads_the_clock_is_no_refill(postgres, tmp_path):
    job = job_on(postgres, tmp_path)
    query = {"query": f"SELECT id, now() AS loaded FROM {job.table}", "key": "id"}
    assert [append(Job(postgres, None, job.out), **query) for _ in range(2)] == [5, 0]


class TestTheWaysOut:
    @pytest.fixture(autouse=True)
    def _refilled(self, small):
        append(small)
        refill(small, range(1, 7))

    def test_a_low_last_value_adds_every_row(self, small):
        assert [append(small, last_value=0) for _ in range(2)] == [6, 0]
        assert len(small.output) == 11

    def test_the_old_mark_passes_over_an_update(self, small):
        assert [append(small, last_value=5), append(small)] == [1, 0]

    def test_an_overwrite_starts_afresh(self, small):
        small.read(incremental="id").write_parquet(small.out, mode="overwrite")
        assert (append(small), small.output) == (0, small.source)


@pytest.mark.parametrize("lookback", [None, 1])
def test_a_merge_takes_the_new_rows_in_place_of_the_old(small, lookback):
    small.merge(incremental="id", lookback=lookback)
    refill(small, [1, 2])
    small.merge(incremental="id", lookback=lookback)
    assert small.output == [*small.source, *numbered([3, 4, 5])]
