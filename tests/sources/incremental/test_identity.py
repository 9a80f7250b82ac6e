"""A state belongs to the source that made it, wherever that stands in the job."""

import json
from pathlib import Path

import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from tests.sources.incremental.jobs import KEYED, KEYLESS, Job, files_in, job_on, numbered
from tests.support import from_table

LOW, HIGH = "id <= 3", "id > 3"


def append(job, *filters, **options):
    both = etl.concat([job.read(where=each, **options) for each in filters])
    return both.write_parquet(job.out, mode="append").rows


def states(job):
    record = json.loads(Path(job.out, "_manifest.json").read_text())
    return [each["state"] for each in record["bookmarks"]]


def test_two_filters_on_one_table_may_change_places(job):
    assert [append(job, LOW, HIGH), append(job, HIGH, LOW)] == [5, 0]
    job.insert(*numbered([0, 6]))
    assert [append(job, HIGH, LOW), append(job, LOW, HIGH)] == [2, 0]
    assert job.output == job.source


def test_a_boundary_between_two_filters_may_move(job):
    append(job, LOW, HIGH)
    job.insert(*numbered([6]))
    assert [append(job, "id > 4", "id <= 4"), append(job, None)] == [1, 0]
    assert job.output == job.source


def test_without_a_key_a_moved_boundary_makes_no_row_late(sqlite, tmp_path):
    job = job_on(sqlite, tmp_path, KEYLESS, numbered([1, 2, 8, 9]))
    append(job, "id < 5", "id >= 5")
    job.insert(*numbered([3, 10]))
    assert append(job, "id >= 6", "id < 6") == 2


@given(st.lists(st.lists(st.integers(0, 3), min_size=4, max_size=4), min_size=2, max_size=4))
@settings(max_examples=12)
def test_however_the_rows_are_shared_out_each_arrives_once(sqlite, tmp_path_factory, nights):
    """Each night gives each remainder of the ids to one of three filters, or to none."""
    job = job_on(sqlite, tmp_path_factory.mktemp("shares"))
    wanted = set()
    for night, owners in enumerate(nights, 1):
        job.insert(*numbered(range(10 * night, 10 * night + 4)))
        shares = [[i for i in range(4) if owners[i] == n] for n in sorted({*owners} - {3})]
        if shares:
            append(job, *(f"id % 4 IN ({str(share)[1:-1]})" for share in shares))
            wanted |= {row[0] for row in job.source if owners[row[0] % 4] != 3}
            assert job.ids == sorted(wanted)


def test_tables_may_change_places_leave_and_come_back(small):
    other = Job(small.db, small.db.table(KEYED, numbered([100])), small.out)

    def run(*jobs):
        return etl.concat([job.read() for job in jobs]).write_parquet(small.out, mode="append")

    run(small, other)
    small.insert(*numbered([6]))
    other.insert(*numbered([101]))
    assert run(other).rows == 1
    result = run(other, small)
    assert (result.rows, result.last_value) == (1, (1010, 60))
    assert small.ids == [1, 2, 3, 4, 5, 6, 100, 101]


def test_two_reads_of_the_same_rows_are_told_apart_by_their_steps(small):
    def sides(*names):
        return etl.concat([small.read().with_columns(side=f"'{name}'") for name in names])

    sides("debit", "credit").write_parquet(small.out, mode="append")
    small.insert(*numbered([6]))
    sides("credit").write_parquet(small.out, mode="append")
    sides("debit", "credit").write_parquet(small.out, mode="append")
    assert [row[3] for row in small.output if row[0] == 6] == ["credit", "debit"]


def test_a_row_may_move_to_the_other_filter_and_back_under_merge(small):
    def merge():
        both = etl.concat([small.read(where="note = 'x'"), small.read(where="note <> 'x'")])
        both.write_parquet(small.out, mode="merge", key="id")
        assert small.output == small.source

    merge()
    for note in ("x", "row 2"):
        small.update(f"note = '{note}'", "id = 2")
        merge()


def test_a_filter_that_changes_each_night_leaves_one_state(small):
    assert [small.append(where=f"id <= {n}").rows for n in (1, 3, 5)] == [1, 2, 2]
    assert len(states(small)) == 1


def test_no_literal_of_a_query_filter_or_step_is_saved(small):
    query = f"SELECT id, stamp, length(note || 'pepper') AS n FROM {small.table}"
    rows = Job(small.db, None, small.out).read(query=query, where="n <> length('pepper')", key="id")
    rows = rows.filter(pc.field("id").cast("string") != "pepper")
    rows.write_parquet(small.out, mode="append")
    assert "pepper" not in json.dumps(states(small))
    assert not [path for path, (_, data) in files_in(small.out).items() if b"pepper" in data]


def test_the_way_out_for_a_plain_dataset_is_a_write_of_its_own(small):
    plain = from_table(small.read().head(1))
    with pytest.raises(etl.UsageError, match="Append each by itself, the incremental one first"):
        etl.concat([small.read(), plain]).write_parquet(small.out, mode="append")
    small.append()
    plain.write_parquet(small.out, mode="append")
    assert (small.append().rows, small.ids) == (0, [1, 1, 2, 3, 4, 5])


def test_without_a_key_a_lowered_cursor_is_merged_from_either_filter(sqlite, tmp_path):
    job = job_on(sqlite, tmp_path, KEYLESS, [(1, 10, "a"), (2, 50, "b"), (3, 60, "b")])
    for change, row in [("id = id", 1), ("stamp = 40", 3), ("stamp = 20, note = 'a'", 2)]:
        job.update(change, f"id = {row}")
        both = etl.concat([job.read(where=f"note = '{note}'") for note in "ab"])
        both.write_parquet(job.out, mode="merge", key="id")
        assert job.output == job.source


def test_joining_two_filters_hides_no_old_version_of_an_untraced_row(small):
    def merge(*filters):
        both = etl.concat([small.read(where=each) for each in filters])
        both.select(code=pc.field("stamp") + 1).write_parquet(small.out, mode="merge", key="code")

    merge(LOW, HIGH)
    small.update("stamp = stamp + 100", "1 = 1")
    with pytest.raises(etl.EtlError, match="old versions could stay"):
        merge(None)
