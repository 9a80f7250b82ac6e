"""A merge removes the old versions of a row, and no other row."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl
from tests.databases.backends import rows_of
from tests.sources.incremental.jobs import KEYLESS, files_in, job_on, numbered
from tests.support import from_table

ACTIVE = pc.field("note") != "inactive"
NOT_VERSIONS = "no cursor shows them to be versions of one row"


def merge_active(job, key="id", **options):
    return job.read(**options).filter(ACTIVE).write_parquet(job.out, mode="merge", key=key)


def test_a_row_that_turns_inactive_goes_and_may_come_back(job):
    merge_active(job)
    job.update("note = 'inactive'", "id = 2")
    job.delete("id = 3")
    assert merge_active(job).counters["ROWS_REMOVED"] == 1
    assert job.ids == [1, 3, 4, 5]
    job.update("note = 'row 2'", "id = 2")
    assert merge_active(job).counters["ROWS_INSERTED"] == 1


@pytest.mark.parametrize("options", [{}, {"partition_by": "stamp"}, {"parts": 2}])
@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_every_row_may_go(small, kind, options):
    def merge():
        write = getattr(small.read().filter(ACTIVE), f"write_{kind}")
        write(small.out, mode="merge", key="id", **options)
        etl.verify(small.out)
        return getattr(etl, f"read_{kind}")(small.out).count()

    merge()
    small.update("note = 'inactive'", "1 = 1")
    assert merge() == 0
    small.update("note = 'back'", "id = 1")
    assert merge() == 1


def test_a_function_may_drop_a_row_on_a_cluster(small, client, hdfs_dir):
    def merge():
        rows = small.read(splits=2).map_batches(lambda t: t.filter(pc.field("note") != "inactive"))
        return rows.write_parquet(f"{hdfs_dir}/out", mode="merge", key="id").rows

    merge()
    small.update("note = 'inactive'", "id = 2")
    small.insert(*numbered([6, 7]))
    assert merge() == 6


def test_a_new_row_that_is_dropped_rewrites_nothing(small):
    parts = merge_active(small).files
    small.insert((6, 60, "inactive"))
    assert merge_active(small).files == []
    assert etl.read_parquet(parts).count() == 5
    assert merge_active(small).counters["MAP_INPUT_RECORDS"] == 0


def test_a_row_beyond_the_lookback_goes_once_its_cursor_moves(small):
    merge_active(small, lookback=5)
    small.insert(*numbered([6]))
    merge_active(small, lookback=5)
    small.update("note = 'inactive', stamp = 70", "id = 1")
    merge_active(small, lookback=5)
    assert small.ids == [2, 3, 4, 5, 6]


def test_without_an_index_the_key_may_still_be_unique(sqlite, tmp_path):
    job = job_on(sqlite, tmp_path, KEYLESS)
    merge_active(job)
    job.update("note = 'inactive'", "id = 2")
    merge_active(job)
    assert job.ids == [1, 3, 4, 5]


def test_a_dropped_row_does_not_take_another_row_of_its_key_along(sqlite, tmp_path):
    events = job_on(sqlite, tmp_path, KEYLESS, [(1, 10, "login"), (2, 20, "login")])
    merge_active(events)
    events.insert((1, 30, "inactive"), (2, 40, "login"))
    merge_active(events)
    assert events.output == [(1, 10, "login"), (2, 40, "login")]


def test_the_way_out_of_a_key_that_changes_is_the_key_of_the_table(small):
    def merge(key):
        rows = small.read().with_columns(code=pc.utf8_upper(pc.field("note")))
        rows.write_parquet(small.out, mode="merge", key=key)

    merge("code")
    small.update("note = 'renamed'", "id = 1")
    with pytest.raises(etl.EtlError, match="key= that is unique in the table"):
        merge("code")
    merge("id")
    assert [row[:3] for row in small.output] == small.source


def test_a_function_that_starts_to_change_the_key_removes_no_row_of_another(small):
    def merge(shift):
        rows = small.read().flat_map(lambda row: {**row, "id": row["id"] + shift})
        rows.write_parquet(small.out, mode="merge", key="id")

    merge(0)
    small.update("note = 'changed'", "id = 1")
    with pytest.raises(etl.EtlError, match="old versions could stay"):
        merge(100)
    assert small.output == numbered(range(1, 6))


def test_a_total_is_merged_whole_without_incremental(small):
    def merge(**options):
        totals = small.read(**options).groupby("note").agg(total=("stamp", "sum"))
        totals.write_parquet(small.out, mode="merge", key="note")

    with pytest.raises(etl.UsageError, match="Leave out incremental="):
        merge()
    merge(incremental=None)
    small.insert((6, 5, "row 3"))
    merge(incremental=None)
    assert ("row 3", 35) in small.output


def test_appended_groups_are_those_of_each_runs_new_rows(small):
    def append():
        small.read().groupby().agg(n=("id", "size")).write_parquet(small.out, mode="append")

    append()
    append()
    small.insert(*numbered([6]))
    append()
    assert small.output == [(1,), (5,)]


class TestAfterAnotherMode:
    @pytest.mark.parametrize("mode", ["overwrite", "append"])
    def test_a_merge_sees_an_update_that_left_the_cursor_alone(self, small, mode):
        small.read().write_parquet(small.out, mode=mode)
        for note in ("before the first merge", "after it"):
            small.update(f"note = '{note}'", "id = 2")
            result = small.merge()
            assert small.output == small.source
        assert result.counters["MAP_INPUT_RECORDS"] == 1

    @pytest.mark.parametrize("first", ["append", "merge"])
    def test_a_merge_with_nothing_new_removes_the_versions_that_an_append_left(self, small, first):
        getattr(small, first)()
        small.update("stamp = 60", "id = 2")
        assert small.append().rows == 1
        assert small.merge().counters["ROWS_REMOVED"] == 1
        assert small.output == small.source

    def test_an_append_after_a_merge_leaves_changed_rows_to_a_merge(self, small):
        small.merge()
        small.update("note = 'quiet'", "id = 2")
        with pytest.raises(etl.EtlError, match='Take them with mode="merge"'):
            small.append()
        small.merge()
        assert (small.append().rows, small.output) == (0, small.source)


def test_a_merge_sees_changes_in_a_column_that_was_added_since(small):
    def merge():
        rows = small.read().map_batches(
            lambda t: t.filter(pc.field("hidden") == 0) if "hidden" in t.column_names else t
        )
        rows.select("id").write_parquet(small.out, mode="merge", key="id")

    merge()
    small.db.run(f"ALTER TABLE {small.table} ADD hidden INTEGER DEFAULT 0")
    small.update("hidden = 1", "id = 2")
    merge()
    assert small.ids == [1, 3, 4, 5]


class TestOntoRowsThatShareAKey:
    NEW = from_table(pa.table({"day": [3], "n": [30]}))

    @pytest.fixture
    def out(self, tmp_path):
        days = pa.table({"day": [i // 10 for i in range(30)], "n": range(30)})
        return from_table(days).write_parquet(tmp_path / "lake" / "days").path

    def test_a_merge_without_a_cursor_is_refused(self, out):
        before = files_in(out)
        with pytest.raises(etl.EtlError, match=NOT_VERSIONS):
            self.NEW.write_parquet(out, mode="merge", key="day")
        assert files_in(out) == before

    @pytest.mark.parametrize("way", [{"mode": "append"}, {"mode": "merge", "key": ["day", "n"]}])
    def test_the_ways_out_keep_every_row(self, out, way):
        self.NEW.write_parquet(out, **way)
        assert sorted(n for _, n in rows_of(etl.read_parquet(out).to_arrow())) == list(range(31))

    def test_a_cursor_that_ties_shows_nothing(self, sqlite, tmp_path):
        job = job_on(sqlite, tmp_path, rows=numbered([1, 2], stamp=10))
        job.append()
        job.insert(*numbered([3]))
        with pytest.raises(etl.EtlError, match=NOT_VERSIONS):
            job.read().write_parquet(job.out, mode="merge", key="stamp")
        assert job.ids == [1, 2]

    def test_a_cursor_shows_the_versions_of_a_row_that_was_deleted_since(self, small):
        small.append()
        small.update("stamp = 60", "id = 2")
        small.append()
        newest = small.source
        small.delete("id = 2")
        small.merge()
        assert small.output == newest


def test_a_row_that_one_read_drops_and_another_keeps_stays(small):
    def merge():
        odd = small.read().filter(pc.field("note") == "odd").select("id", "stamp")
        both = etl.concat([odd, small.read(columns=["id", "stamp"])])
        both.write_parquet(small.out, mode="merge", key="id")

    merge()
    small.update("note = 'only the first read sees this'", "id = 2")
    merge()
    assert small.ids == [1, 2, 3, 4, 5]


def test_reads_that_cannot_disagree_stay_incremental(small):
    halves = [small.read(where="id < 3"), small.read(where="id >= 3")]
    shards = [half.filter(ACTIVE).with_columns(shard=i) for i, half in enumerate(halves)]
    for rows, key in [(etl.concat(halves).filter(ACTIVE), "id"), (etl.concat(shards), "shard id")]:
        out = f"{small.out} by {key}"
        runs = [rows.write_parquet(out, mode="merge", key=key.split()) for _ in range(2)]
        assert [run.counters["MAP_INPUT_RECORDS"] for run in runs] == [5, 0]
