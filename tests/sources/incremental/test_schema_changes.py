import pytest

import etl
from tests.sources.incremental.jobs import KEYLESS, job_on

MERGE = {"mode": "merge", "key": "id"}


def evolve(job, options, **reading):
    return job.read(**reading).write_parquet(job.out, schema_change="evolve", **options)


@pytest.mark.parametrize("options", [{"mode": "append"}, MERGE, MERGE | {"deletes": "remove"}])
def test_a_load_goes_on_through_added_and_dropped_columns_and_keeps_history(job, options):
    job.db.needs("ALTER TABLE")
    evolve(job, options)
    job.db.run(f"ALTER TABLE {job.table} DROP COLUMN note")
    job.insert((6, 60))
    evolve(job, options)
    job.db.run(f"ALTER TABLE {job.table} ADD COLUMN qty INTEGER DEFAULT 1")
    job.insert((7, 70, 2))
    with pytest.raises(etl.EtlError, match='schema_change="evolve"'):
        job.read().write_parquet(job.out, **options)
    evolve(job, options)
    filled = 1 if "key" in options else None  # An append never changes a row that it has written.
    assert job.output[4:] == [(5, 50, "row 5", filled), (6, 60, None, filled), (7, 70, None, 2)]
    assert evolve(job, options).rows == 0


@pytest.mark.parametrize("options", [{"mode": "append"}, MERGE])
def test_a_load_goes_on_when_its_key_and_other_columns_are_widened(postgres, tmp_path, options):
    job = job_on(postgres, tmp_path, "id NUMERIC(3) PRIMARY KEY, stamp INT, v REAL", [(1, 1, 0.5)])
    evolve(job, options)
    types = "ALTER id TYPE NUMERIC(30), ALTER stamp TYPE BIGINT, ALTER v TYPE FLOAT8"
    postgres.run(f"ALTER TABLE {job.table} {types}")
    job.insert((10**25, 2**40, 0.1))
    evolve(job, options)
    assert job.output == job.source


def test_an_append_that_knew_its_rows_by_a_dropped_column_says_how_to_go_on(sqlite, tmp_path):
    job = job_on(sqlite, tmp_path, KEYLESS)
    job.append()
    sqlite.run(f"ALTER TABLE {job.table} DROP COLUMN note")
    job.insert((6, 60))
    with pytest.raises(etl.EtlError, match="pass last_value='50'"):
        evolve(job, {"mode": "append"})
    assert [evolve(job, {"mode": "append"}, last_value="50").rows for _ in range(2)] == [1, 0]
    assert evolve(job, {"mode": "append"}).rows == 0
