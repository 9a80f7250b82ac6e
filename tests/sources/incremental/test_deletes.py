import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl
from etl.sources.incremental import audit, increment
from tests.sources.incremental.jobs import KEYLESS, files_in, job_on, numbered
from tests.support import from_table

CHANGES = ("ROWS_INSERTED", "ROWS_REPLACED", "ROWS_REMOVED", "ROWS_FLAGGED")


def mirror(dataset, out, deletes="remove", key="id", **options):
    result = dataset.write_parquet(out, mode="merge", key=key, deletes=deletes, **options)
    etl.verify(out)
    return result


def changes(result):
    return tuple(result.counters[name] for name in CHANGES)


def rows_read(result):
    return result.counters["MAP_INPUT_RECORDS"]


@pytest.mark.parametrize("cursor", ["stamp", True])
def test_a_deleted_row_goes_and_a_changed_key_moves_without_reading_the_others(job, cursor):
    mirror(job.read(incremental=cursor), job.out)
    job.delete("id = 2")
    job.update("id = 9", "id = 3")
    result = mirror(job.read(incremental=cursor), job.out)
    assert job.output == job.source
    assert (changes(result), rows_read(result)) == ((1, 0, 2, 0), 1)
    before = files_in(job.out)
    mirror(job.read(incremental=cursor), job.out)
    assert files_in(job.out) == before


def test_a_deleted_row_that_comes_back_unchanged_is_taken_again(job):
    mirror(job.read(), job.out)
    job.delete("id = 5")
    assert changes(mirror(job.read(), job.out)) == (0, 0, 1, 0)
    job.insert(*numbered([5]))
    assert changes(mirror(job.read(), job.out)) == (1, 0, 0, 0)
    assert job.output == job.source


def test_a_table_with_a_key_of_text_needs_no_cursor(db, tmp_path):
    job = job_on(
        db, tmp_path, "id VARCHAR(9) NOT NULL PRIMARY KEY, n INTEGER", [(k, 0) for k in "abcd"]
    )
    mirror(job.read(incremental=True), job.out)
    job.delete("id = 'b'")
    job.update("n = 1", "id = 'c'")
    job.insert(("A0", 2))
    result = mirror(job.read(incremental=True), job.out)
    assert (changes(result), rows_read(result)) == ((1, 1, 1, 0), 2)
    assert job.output == job.source


def test_an_append_without_a_cursor_takes_the_new_keys_and_needs_a_key(sqlite, tmp_path):
    job = job_on(sqlite, tmp_path, "id TEXT NOT NULL PRIMARY KEY, n INTEGER", [("m", 0)])
    job.append(incremental=True)
    job.insert(("a", 1), ("z", 2))
    assert job.append(incremental=True).rows == 2
    assert job.output == job.source
    with pytest.raises(etl.UsageError, match="has no unique key"):
        job_on(sqlite, tmp_path / "other", KEYLESS).append(incremental=True)


def test_a_flagged_row_keeps_its_values_until_its_key_returns(job):
    mirror(job.read(), job.out, "flag")
    job.delete("id = 2")
    assert changes(mirror(job.read(), job.out, "flag")) == (0, 0, 0, 1)
    assert [row for row in job.output if row[3] is not False] == [(2, 20, "row 2", True)]
    job.delete("id = 3")
    assert changes(mirror(job.read(), job.out, "flag")) == (0, 0, 0, 1)
    job.insert((2, 1, "back"))
    assert changes(mirror(job.read(), job.out, "flag")) == (1, 0, 0, 0)
    assert [row[:3] for row in job.output if not row[3]] == job.source
    assert changes(mirror(job.read(), job.out, "remove")) == (0, 4, 1, 0)
    assert job.output == [(*row, False) for row in job.source]


@pytest.mark.parametrize("deletes", ["remove", "flag"])
def test_deletes_that_earlier_merges_passed_over_are_made_up_for(small, deletes):
    small.merge()
    small.delete("id = 1")
    small.update("note = 'x'", "id = 2")
    small.merge()
    mirror(small.read(), small.out, deletes)
    assert [row[:3] for row in small.output if row[3:] != (True,)] == small.source


@pytest.mark.parametrize(
    "narrow",
    [
        lambda job, low: job.read(where=f"stamp > {low}"),
        lambda job, low: job.read().filter(pc.field("stamp") > low),
        lambda job, low: job.read().flat_map(lambda row: [row] * (row["stamp"] > low)),
        lambda job, low: job.read(incremental=None, key=None, where=f"stamp > {low}"),
    ],
)
def test_a_row_goes_once_it_or_the_filter_changes_so_that_it_does_not_pass(small, narrow):
    mirror(narrow(small, 0), small.out)
    small.update("stamp = -1", "id = 5")
    mirror(narrow(small, 0), small.out)
    assert small.ids == [1, 2, 3, 4]
    mirror(narrow(small, 10), small.out)
    assert small.ids == [2, 3, 4]
    mirror(narrow(small, -5), small.out)
    assert small.ids == [1, 2, 3, 4, 5]


def lines(row):
    return [{**row, "line": line} for line in range(2)]


@pytest.mark.parametrize(
    ("steps", "key"),
    [
        (lambda rows: rows.with_columns(id=pc.field("id") + 100), "id"),
        (lambda rows: rows.select("stamp", number=pc.field("id")), "number"),
        (lambda rows: rows.flat_map(lines), ["id", "line"]),
        (lambda rows: rows.flat_map(lambda row: [{**row, "id": -row["id"]}]), "id"),
        (lambda rows: etl.concat([rows, rows.with_columns(id=pc.field("id") + 100)]), "id"),
    ],
)
def test_the_output_equals_the_job_run_whole_whatever_its_steps(small, steps, key):
    for change in ("SELECT 1", "DELETE FROM {} WHERE id = 2", "UPDATE {} SET id = 7 WHERE id = 4"):
        small.db.run(change.format(small.table))
        mirror(steps(small.read()), small.out, key=key)
        expected = steps(small.read()).to_arrow().to_pylist()
        assert small.output == sorted((tuple(row.values()) for row in expected), key=repr)


def test_where_a_key_has_several_versions_the_one_before_a_deleted_one_returns(sqlite, tmp_path):
    job = job_on(sqlite, tmp_path, KEYLESS, [(1, 10, "old"), (1, 20, "new"), (2, 5, "only")])
    mirror(job.read(), job.out)
    job.delete("stamp = 20")
    mirror(job.read(), job.out)
    assert job.output == job.source


def test_a_plain_merge_in_between_does_not_hide_its_rows_from_the_next_mirror(small):
    mirror(small.read(), small.out)
    rows = small.read(incremental=None).to_arrow()
    stranger = pa.Table.from_pylist([{"id": 9}], rows.schema)
    mirror(from_table(pa.concat_tables([rows[1:], stranger])), small.out)
    mirror(small.read(), small.out)
    assert small.output == small.source


@pytest.mark.parametrize("deletes", ["remove", "flag"])
def test_a_run_that_would_delete_over_half_stops_until_it_is_allowed(small, deletes):
    mirror(small.read(), small.out, deletes)
    small.delete("id > 2")
    before = files_in(small.out)
    with pytest.raises(etl.EtlError, match=f"{deletes} 3 of the 5 rows.*max_deletes=1"):
        mirror(small.read(), small.out, deletes)
    assert files_in(small.out) == before
    small.delete("id > 0")
    mirror(small.read(), small.out, deletes, max_deletes=1)
    assert [row for row in small.output if row[3:] != (True,)] == []
    assert etl.read_parquet(small.out).schema.names[:3] == ["id", "stamp", "note"]


def test_a_run_that_was_stopped_so_is_not_resumed_once_the_table_is_whole_again(small):
    plain = small.read(incremental=None)
    mirror(plain, small.out)
    small.delete("id > 1")
    with pytest.raises(etl.EtlError, match="max_deletes") as stopped:
        mirror(plain, small.out, resume=True)
    assert not isinstance(stopped.value, etl.UsageError)
    small.insert(*numbered(range(2, 7)))
    mirror(plain, small.out, resume=True)
    assert small.output == small.source


def test_a_lookback_hides_no_delete(small):
    mirror(small.read(lookback=1), small.out)
    small.delete("id = 1")
    mirror(small.read(lookback=1), small.out)
    assert small.output == small.source


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda job: mirror(job.read(last_value=10), job.out), "Leave last_value= out"),
        (lambda job: job.read().write_csv(job.out, mode="append", deletes="flag"), 'mode="merge"'),
        (lambda job: mirror(job.read(), job.out, "keep", max_deletes=1), "goes with deletes="),
        (lambda job: mirror(job.read(), job.out, max_deletes=50), "from 0 to 1"),
        (lambda job: mirror(job.read(), job.out, "removed"), '"remove"'),
        (lambda job: mirror(job.read().with_columns(_deleted=1), job.out, "flag"), "Rename"),
        (lambda job: job.read(incremental=True, lookback=1), "in place of True"),
    ],
)
def test_options_that_cannot_work_are_refused(small, write, message):
    with pytest.raises(etl.UsageError, match=message):
        write(small)


def once_before(monkeypatch, owner, method, action):
    original, actions = getattr(owner, method), [action]

    def patched(*args):
        while actions:
            actions.pop()()
        return original(*args)

    monkeypatch.setattr(owner, method, patched)


def test_a_row_that_changes_again_while_a_run_reads_stays_and_goes_once_deleted(small, monkeypatch):
    mirror(small.read(), small.out)
    small.update("note = 'once'", "id = 2")
    once_before(
        monkeypatch, increment.SqlIncrement, "plan", lambda: small.update("stamp = 99", "id = 2")
    )
    mirror(small.read(), small.out)
    assert small.ids == [1, 2, 3, 4, 5]
    small.delete("id = 2")
    mirror(small.read(), small.out)
    assert small.output == small.source


def test_a_row_whose_cursor_moves_during_the_listing_is_not_taken_for_deleted(small, monkeypatch):
    mirror(small.read(), small.out)
    small.delete("id = 1")
    once_before(monkeypatch, audit.Audit, "compare", lambda: small.update("stamp = 99", "id = 2"))
    mirror(small.read(), small.out)
    assert small.output == small.source


def test_a_row_whose_cursor_moves_while_all_are_read_is_not_taken_for_deleted(small, monkeypatch):
    small.merge()
    once_before(
        monkeypatch, increment.SqlIncrement, "plan", lambda: small.update("stamp = 99", "id = 2")
    )
    mirror(small.read(), small.out)
    assert small.output == small.source
    assert rows_read(mirror(small.read(), small.out)) == 0


def test_deletes_reach_partitions_on_a_cluster_and_on_hdfs(small, client, any_dir):
    small.out = f"{any_dir}/out"
    for change in ("id = 0", "id = 2"):
        small.delete(change)
        result = mirror(small.read(splits=2), small.out, partition_by="note")
    assert small.output == small.source
    assert result.files == []


def test_a_rejected_record_is_not_taken_for_deleted(tmp_path):
    def load(second, **options):
        (tmp_path / "in.csv").write_text(f"id,n\n1,1\n{second}\n3,3\n")
        rows = etl.read_csv(tmp_path / "in.csv", schema={"n": pa.int64()}, on_error="skip")
        mirror(rows, tmp_path / "out", **options)

    load("2,2")
    with pytest.raises(etl.EtlError, match="rejected 1 record"):
        load("2,oops")
    load("2,oops", deletes="keep")
    assert etl.verify(tmp_path / "out").rows == 3
