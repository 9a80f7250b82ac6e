import datetime as dt
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pytest
import sqlalchemy as sa

import etl
from tests.sources.incremental.jobs import KEYED, KEYLESS, Job, files_in, job_on, numbered
from tests.support import put


def test_each_run_takes_only_what_is_new(job):
    first = job.append()
    job.insert(*numbered([6, 7]))
    second = job.append()
    assert (first.rows, first.last_value, second.rows, second.last_value) == (5, 50, 2, 70)
    assert second.counters["MAP_INPUT_RECORDS"] == 2
    assert job.output == job.source
    etl.verify(job.out)


def test_a_run_with_nothing_new_changes_nothing(job):
    job.append()
    job.delete("id = 2")
    before = files_in(job.out)
    result = job.append()
    assert (result.rows, result.files, result.last_value) == (0, [], 50)
    assert files_in(job.out) == before


def test_ties_nulls_and_late_rows_arrive_once_even_beside_deletes(job):
    job.insert((9, None, "null at first"))
    job.append()
    # Each insert has a delete with the same cursor, so that no count could show it.
    job.delete("id IN (2, 5, 9)")
    job.insert((6, 50, "tie"), (7, None, "null"), (0, 20, "late"), (8, 60, "new"))
    assert [job.append().rows, job.append().rows] == [4, 0]
    job.insert((10, 10, "later still"))
    assert [job.append().rows, job.append().rows] == [1, 0]
    assert job.ids == list(range(11))


def test_an_id_that_commits_after_a_higher_one_arrives_once(postgres, tmp_path):
    job = job_on(postgres, tmp_path, rows=[])
    with sa.create_engine(postgres.url, poolclass=sa.NullPool).begin() as slow:
        slow.exec_driver_sql(f"INSERT INTO {job.table} VALUES (1, 1, 'slow')")
        job.insert((2, 2, "quick"))
        assert job.append(incremental="id").rows == 1
    assert [job.append(incremental="id").rows for _ in range(2)] == [1, 0]
    assert job.ids == [1, 2]


def test_an_empty_table_and_one_with_only_nulls_are_starting_points(job):
    job.delete("1 = 1")
    assert job.append().last_value is None
    assert etl.read_parquet(job.out).schema.names == ["id", "stamp", "note"]
    job.insert((1, None, "a"))
    assert job.append().rows == 1
    job.insert((2, 5, "b"), (3, None, "c"))
    assert [job.append().rows, job.append().rows] == [2, 0]
    assert job.output == job.source


def test_an_update_is_appended_as_a_new_version_only_if_it_moves_the_cursor(job):
    job.append()
    job.update("stamp = 60, note = 'moved'", "id = 1")
    job.update("stamp = 25, note = 'moved late'", "id = 2")
    job.update("note = 'unseen'", "id = 3")
    assert job.append().rows == 2
    assert set(job.output) == {*numbered(range(1, 6)), (1, 60, "moved"), (2, 25, "moved late")}


def test_a_changed_filter_brings_what_was_left_out_and_repeats_nothing(job):
    job.append(where="id IN (2, 4)")
    job.insert(*numbered([6]))
    assert job.append(where="id > 4").rows == 2
    assert job.append().rows == 2
    assert job.output == job.source


def test_key_and_cursor_need_not_be_in_the_output(job):
    job.append(columns=["note"])
    job.insert((0, 10, "late"), (6, 60, "new"))
    assert job.append(columns=["note"]).rows == 2
    assert job.output == sorted(((row[2],) for row in job.source), key=repr)


def test_a_composite_text_key_tells_rows_apart(db, tmp_path):
    columns = "a VARCHAR(9) NOT NULL, b VARCHAR(9) NOT NULL, stamp INTEGER, PRIMARY KEY (a, b)"
    job = job_on(db, tmp_path, columns, [("x,", "y", 1), ("p", "q", 1), ("r", "s", 1)], ("a", "b"))
    job.append()
    job.delete("a IN ('p', 'r')")
    job.insert(("x", ",y", 1), ("p", "s", 1), ("r", "q", 1), ("é", "{0}%", 1))
    assert [job.append().rows, job.append().rows] == [4, 0]


def test_big_keys_that_fold_to_the_same_32_bits_stay_apart(db, tmp_path):
    columns = f"id {db.type('BIGINT')} NOT NULL PRIMARY KEY, stamp INTEGER"
    job = job_on(db, tmp_path, columns, [(0, 1)])
    job.append()
    job.delete("id = 0")
    job.insert((2**32 + 1, 1))
    assert job.append().rows == 1


def test_many_late_rows_in_a_table_that_is_checked_in_slices(job, monkeypatch):
    monkeypatch.setattr("etl.sources.incremental.audit._FEWEST_ROWS", 10)
    monkeypatch.setattr("etl.sources.incremental.increment._LONGEST_LIST", 8)
    monkeypatch.setattr("etl.sources.incremental.increment._LATE_PER_SPLIT", 20)
    job.insert(*numbered(range(100, 500, 2)))
    job.append(splits=3)
    job.insert(*numbered([-7, *range(101, 200, 2), 497, 600]))
    assert [job.append().rows, job.append().rows] == [53, 0]
    assert job.output == job.source


class TestWithoutAKey:
    @pytest.fixture
    def job(self, db, tmp_path):
        job = job_on(db, tmp_path, KEYLESS, [*numbered(range(1, 6)), *numbered([1])])
        job.append()
        return job

    def test_rows_above_the_mark_arrive_beside_deletes(self, job):
        job.delete("id = 2")
        job.insert(*numbered([6, 6]))
        assert [job.append().rows, job.append().rows] == [2, 0]

    @pytest.mark.parametrize("row", [(6, 50, "tie"), (6, None, ""), (6, 20, ""), (1, 10, "row 1")])
    def test_any_other_row_fails_the_job(self, job, row):
        job.delete("id = 2")
        job.insert(row, (7, 70, "new"))
        before = files_in(job.out)
        with pytest.raises(etl.EtlError, match=r"1 row.*no unique key.*key="):
            job.append()
        assert files_in(job.out) == before


def test_a_query_takes_its_key_from_the_user(db, tmp_path):
    job = job_on(db, tmp_path, KEYLESS)
    query = Job(db, None, job.out)
    options = {"query": f"SELECT id, stamp, note FROM {job.table}", "key": "id"}
    query.append(**options)
    job.insert((6, 50, "tie"))
    assert query.append(**options).rows == 1
    job.insert((6, 50, "not unique after all"))
    with pytest.raises(etl.EtlError, match=r"key \(id\) does not tell them"):
        query.append(**options)


def test_a_query_may_add_the_time_of_the_load(postgres, tmp_path):
    job = job_on(postgres, tmp_path)
    query = f"SELECT *, now() AS loaded FROM {job.table}"
    loads = Job(postgres, None, job.out)
    assert [loads.append(query=query).rows for _ in range(2)] == [5, 0]


class TestLastValue:
    def test_it_is_a_hard_floor_that_later_runs_keep(self, job):
        assert job.append(last_value="30").rows == 2
        job.insert((6, 30, "at the floor"), (7, 31, "late"))
        assert job.append().rows == 1
        job.insert((8, 35, "below the new floor"), (9, 60, "new"))
        assert job.append(last_value=50).rows == 1
        assert job.ids == [4, 5, 7, 9]

    def test_an_included_floor_repeats_no_tie(self, job):
        last = job.append(last_value=40, include_last=True).last_value
        job.insert((6, 50, "tie"))
        job.append(last_value=last, include_last=True)
        assert job.ids == [4, 5, 6]

    def test_it_leaves_behind_the_nulls_of_the_time_and_not_later_ones(self, job):
        job.insert((6, None, "before"))
        result = job.append(last_value=99)
        assert (result.rows, result.last_value) == (0, 99)
        job.insert((7, None, "after"))
        job.append(last_value=99)
        assert job.ids == [7]

    def test_it_filters_a_dataset_that_is_not_written(self, small):
        assert small.read(last_value=30).to_arrow()["id"].to_pylist() == [4, 5]
        assert small.read(last_value=30).head(1)["id"].to_pylist() == [4]

    def test_it_goes_on_from_a_folder_that_sqoop_wrote(self, small):
        def run(**options):
            return small.read(**options).write_text(small.out, mode="append", style=etl.SqoopText())

        put(f"{small.out}/part-m-00000", b"1,10,row 1\n2,20,row 2\n3,30,row 3\n")
        with pytest.raises(etl.EtlError, match=r"no record of where.*last_value="):
            run()
        assert run(last_value="30").last_value == 50
        small.insert(*numbered([6]))
        assert run(last_value="0").rows == 1
        lines = etl.read_text(small.out).to_arrow()["line"].to_pylist()
        assert lines == [f"{i},{i}0,row {i}" for i in range(1, 7)]

    def test_text_stays_text(self, job):
        with pytest.raises(etl.UsageError, match="not a value of"):
            job.append(last_value="0 OR 1 = 1")
        assert job.append(incremental="note", last_value="row 3' OR '1' = '1").rows == 2


class TestTimes:
    NOON = dt.datetime(2024, 3, 1, 12)

    @pytest.fixture
    def job(self, db, tmp_path):
        columns = f"id INTEGER NOT NULL PRIMARY KEY, stamp {db.type('TIMESTAMP')}"
        return job_on(db, tmp_path, columns, [(i, self.at(hours=i)) for i in range(1, 4)])

    def at(self, **span):
        return self.NOON + dt.timedelta(**span)

    def test_the_printed_value_goes_back_in(self, job):
        job.insert((4, self.at(hours=3, microseconds=10)))
        last = job.append(last_value="2024-03-01 14:00:00.0", include_last=True).last_value
        assert (last, job.ids) == (self.at(hours=3, microseconds=10), [2, 3, 4])
        assert job.read(last_value=str(last)).count() == 0

    def test_lookback_bounds_the_search_for_late_rows(self, job):
        lookback = dt.timedelta(hours=1)
        job.append(lookback=lookback)
        job.insert(
            (4, self.at(hours=2)), (5, self.at(minutes=119)), (6, None), (7, self.at(days=1))
        )
        assert [job.append(lookback=lookback).rows for _ in range(2)] == [3, 0]
        assert job.append().rows == 1
        assert job.output == job.source

    def test_lookback_must_suit_the_cursor(self, job):
        with pytest.raises(etl.UsageError, match="timedelta"):
            job.append(lookback=5)


@pytest.mark.parametrize(
    ("name", "kind"), [("postgres", "timestamptz"), ("mariadb", "TIMESTAMP NULL")]
)
def test_a_cursor_with_a_zone_is_compared_in_utc(request, tmp_path, name, kind):
    db = request.getfixturevalue(name)
    job = job_on(db, tmp_path, f"id INTEGER PRIMARY KEY, stamp {kind}", [(1, "2024-03-01 12:00")])
    ((_, moment),) = job.source
    east = moment.astimezone(dt.timezone(dt.timedelta(hours=5)))
    assert job.read(last_value=east).count() == 0
    assert job.append(last_value=east - dt.timedelta(seconds=1)).last_value == moment


@pytest.mark.parametrize("kind", ["DATETIME", "TEXT"])
def test_sqlite_times_may_be_spelt_with_a_t(sqlite, tmp_path, kind):
    job = job_on(
        sqlite, tmp_path, f"id INTEGER PRIMARY KEY, stamp {kind}", [(1, "2024-03-01T12:00")]
    )
    job.append()
    job.insert((2, "2024-03-01T11:00"), (3, "2024-03-01T10:59:00"))
    job.append(lookback=dt.timedelta(hours=1))
    assert job.ids == [1, 2]


def test_a_widened_key_keeps_its_tokens(postgres, tmp_path):
    job = job_on(postgres, tmp_path)
    job.append(columns=["note"])
    postgres.run(f"ALTER TABLE {job.table} ALTER id TYPE bigint")
    assert job.append(columns=["note"]).rows == 0
    postgres.run(f"ALTER TABLE {job.table} ALTER id TYPE text")
    with pytest.raises(etl.EtlError, match='"id" was integer, and is string'):
        job.append(columns=["note"])


class TestAnotherJob:
    def test_another_table_or_cursor_is_refused(self, small):
        small.append(last_value=0)
        other = Job(small.db, small.db.table(KEYED, numbered([7])), small.out)
        before = files_in(small.out)
        with pytest.raises(etl.EtlError, match=f"the table {small.table}.*{other.table}"):
            other.append(last_value=0)
        with pytest.raises(etl.EtlError, match=r"the cursor stamp.*is id"):
            small.append(incremental="id")
        assert files_in(small.out) == before

    def test_a_new_last_value_starts_from_there(self, small):
        small.append()
        small.insert(*numbered([6]))
        assert small.append(incremental="id", last_value=5).rows == 1
        assert small.append(incremental="id").rows == 0

    def test_an_overwrite_starts_afresh_and_a_plain_append_keeps_the_record(self, small):
        small.append()
        assert small.read().write_parquet(small.out, mode="overwrite").rows == 5
        small.db.read(small.table, where="id = 1").write_parquet(small.out, mode="append")
        assert small.append().rows == 0

    def test_a_newer_or_damaged_record_is_refused(self, small):
        small.append()
        (tokens,) = Path(small.out, "_bookmarks").iterdir()
        tokens.write_bytes(tokens.read_bytes()[:-8])
        with pytest.raises(etl.EtlError, match="damaged"):
            small.append()
        manifest = Path(small.out, "_manifest.json")
        record = json.loads(manifest.read_text())
        record["bookmarks"][0]["state"]["version"] += 1
        manifest.write_text(json.dumps(record))
        with pytest.raises(etl.EtlError, match="Upgrade"):
            small.append()


class TestSteps:
    def test_rows_that_a_step_drops_are_not_read_again(self, job):
        def run():
            odd = job.read().filter(pc.field("id").isin([1, 7])).select("note")
            result = odd.write_text(job.out, mode="append")
            return result.counters["MAP_INPUT_RECORDS"], result.rows

        assert run() == (5, 1)
        job.insert(*numbered([6]))
        assert [run(), run()] == [(1, 0), (0, 0)]
        job.insert((7, 10, "late"))
        assert run() == (1, 1)

    def test_a_function_may_see_no_rows_on_any_run(self, small):
        def run():
            doubled = small.read().flat_map(lambda row: [{"n": row["id"]}] * 2)
            return doubled.write_parquet(small.out, mode="append").rows

        small.delete("1 = 1")
        assert run() == 0
        small.insert(*numbered([1]))
        assert [run(), run()] == [2, 0]
        small.insert(*numbered([2]))
        assert run() == 2
        assert small.output == [(1,), (1,), (2,), (2,)]
        etl.verify(small.out)

    def test_groups_and_concatenations_keep_a_mark_for_each_table(self, small):
        other = Job(small.db, small.db.table(KEYED, numbered([100])), small.out)

        def run():
            both = etl.concat([small.read(), other.read()]).groupby().agg(n=("id", "size"))
            return both.write_parquet(small.out, mode="append").last_value

        assert run() == (50, 1000)
        small.insert(*numbered([6]))
        assert run() == (60, 1000)
        assert small.output == [(1,), (6,)]

    def test_schema_may_retype_the_cursor(self, job):
        job.insert(*numbered([10]))
        options = {"schema": {"stamp": pa.string()}, "last_value": 20}
        assert [job.append(**options).last_value for _ in range(2)] == [100, 100]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"incremental": "stmp"}, 'Did you mean "stamp"'),
        ({"incremental": ["id", "stamp"]}, "one column"),
        ({"incremental": None, "last_value": 0}, "go with incremental="),
        ({"lookback": -1}, "negative"),
        ({"lookback": "1 day"}, "timedelta"),
        ({"key": "nr"}, 'no column "nr"'),
    ],
)
def test_wrong_arguments_are_named(small, options, message):
    with pytest.raises(etl.UsageError, match=message):
        small.append(**options)
    assert not Path(small.out).parent.exists()


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_null_cursor_is_read_although_the_catalogue_says_not_null(
    postgres18, tmp_path, monkeypatch, mode
):
    monkeypatch.setattr("etl.sources.incremental.audit._FEWEST_ROWS", 2)
    rows = [(i, None if i % 4 == 0 else i, "") for i in range(1, 21)]
    job = job_on(postgres18, tmp_path, "id INTEGER, stamp INTEGER, note TEXT", rows, None)
    postgres18.index(job.table, "stamp")
    postgres18.run(f"ALTER TABLE {job.table} ADD NOT NULL stamp NOT VALID")
    for where in ("id > 10", None):
        getattr(job, mode)(key=["stamp", "id"], where=where, splits=3)
    assert job.output == job.source


def test_many_appends_do_not_leave_a_file_of_tokens_each(small, monkeypatch):
    monkeypatch.setattr("etl.sources.incremental.increment._MANY_FILES", 2)
    for n in range(6, 12):
        small.insert((n, 15, "late"))
        small.append()
    assert len(list(Path(small.out, "_bookmarks").iterdir())) <= 3
    assert (small.append().rows, small.output) == (0, small.source)


def test_a_table_and_files_keep_their_own_states_in_one_output(small, tmp_path):
    small.read(where="id < 3").write_parquet(tmp_path / "inbox")
    files = etl.read_parquet(tmp_path / "inbox", incremental=True)
    files.write_parquet(small.out, mode="append")
    with pytest.raises(etl.EtlError, match="Pass last_value="):
        small.append()
    assert small.append(last_value=20).rows == 3
    assert files.write_parquet(small.out, mode="append").rows == 0
    assert small.output == small.source
