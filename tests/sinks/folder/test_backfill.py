"""mode="overwrite_partitions" replaces the partitions that a job has rows for, and no others."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from etl.sinks.files.target import Target
from tests.sinks.folder.test_overlap import overtaken_by
from tests.sources.incremental.jobs import files_in, job_on
from tests.support import Tables, from_table, put

MODE = "overwrite_partitions"
SCHEMA = pa.schema({"n": pa.int64(), "year": pa.int64(), "kind": pa.string()})


def backfill(out, rows, format="parquet", **options):
    tables = [
        [pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True))], SCHEMA)] for row in rows
    ]
    write = getattr(etl.read(Tables(tables or [[SCHEMA.empty_table()]])), f"write_{format}")
    return write(out, mode=MODE, partition_by=["year", "kind"], **options)


def numbers(out, format="parquet"):
    etl.verify(out)
    table = getattr(etl, f"read_{format}")(out).to_arrow()
    return sorted(map(int, table.column(0).to_pylist()))


@settings(max_examples=12)
@given(
    runs=st.lists(
        st.lists(st.tuples(st.sampled_from([1, 11, None]), st.sampled_from(["a", "a/b", None]))),
        min_size=2,
        max_size=3,
    ),
    format=st.sampled_from(["parquet", "csv", "jsonl", "text"]),
    parts=st.sampled_from([None, 1]),
)
def test_each_partition_holds_the_rows_of_the_last_job_that_had_any(
    tmp_path_factory, runs, format, parts
):
    out, expected = tmp_path_factory.mktemp("backfill") / "out", {}
    for run, keys in enumerate([[(1, "a"), (11, "a")], *runs]):
        rows = [(1000 * run + i, *key) for i, key in enumerate(keys)]
        assert backfill(out, rows, format, parts=parts).rows == len(rows)
        expected |= {key: [row[0] for row in rows if row[1:] == key] for key in keys}
        assert numbers(out, format) == sorted(n for each in expected.values() for n in each)


def test_other_partitions_and_hidden_files_are_untouched(any_dir):
    first = backfill(out := f"{any_dir}/out", [(1, 2020, "a"), (2, 2020, "b"), (3, 2020, "b")])
    put(f"{out}/year=2020/kind=b/_README")
    store, path = etl.storage.resolve(first.files[0])
    before = store.stat(path)
    second = backfill(out, [(4, 2020, "b")])
    assert etl.verify(out).files == [first.files[0], *second.files]
    assert (numbers(out), store.stat(path)) == ([1, 4], before)
    assert store.stat(path.replace("kind=a", "kind=b").rpartition("/")[0] + "/_README")
    assert etl.history(out)[0].parts_removed == 2


def test_more_partitions_than_files_can_be_open_meet_a_rival_all_the_same(tmp_path):
    def write(first):
        rows = from_table(pa.table({"n": range(first, first + 40), "year": range(40)}))
        rows.with_columns(kind=pc.scalar("a")).write_parquet(out, **options)

    out, options = tmp_path / "out", {"mode": MODE, "partition_by": ["year", "kind"]}
    write(0)
    with overtaken_by(lambda: backfill(out, [(-1, 40, "a")])):
        write(100)
    assert numbers(out) == [-1, *range(100, 140)]
    backfill(out := tmp_path / "other", [])
    with (
        overtaken_by(lambda: backfill(out, [(-1, 39, "a")])),
        pytest.raises(etl.EtlError, match="wrote to the partition year=39"),
    ):
        write(0)


def test_a_job_without_rows_changes_nothing(tmp_path):
    backfill(out := tmp_path / "out", [(1, 2020, "a")])
    before = files_in(out)
    assert backfill(out, []).rows == 0
    assert files_in(out) == before


def test_a_partition_stays_if_all_its_new_records_are_rejected(tmp_path):
    def load(text):
        (tmp_path / "in.csv").write_text(f"n,day\n{text}")
        rows = etl.read_csv(tmp_path / "in.csv", on_error="skip", schema={"n": "int64"})
        return rows.write_parquet(tmp_path / "out", mode=MODE, partition_by="day")

    results = [load("1,a\n2,b\nx,b\n"), load("3,a\ny,b\n")]
    assert numbers(tmp_path / "out") == [2, 3]
    assert [(tmp_path / each.rejected).read_text().count("\n") for each in results] == [1, 1]


def test_the_schema_may_evolve_in_a_backfill(tmp_path):
    backfill(out := tmp_path / "out", [(1, 2020, "a"), (2, 2021, "a")])
    wider = from_table(pa.table({"n": [3], "s": ["x"], "year": [2021], "kind": ["a"]}))
    wider.write_parquet(out, mode=MODE, partition_by=["year", "kind"], schema_change="evolve")
    assert numbers(out) == [1, 3]
    assert etl.read_parquet(out).to_arrow()["s"].to_pylist() == [None, "x"]


def test_what_cannot_be_done_is_refused_and_changes_nothing(tmp_path):
    backfill(out := tmp_path / "lake/out", [(1, 2020, "a"), (2, 2021, "a")])
    (out / "year=2021").rename(tmp_path / "elsewhere")
    (out / "year=2021").symlink_to(tmp_path / "elsewhere")
    rows, both = from_table(pa.table({"n": [3], "year": [2021], "kind": ["a"]})), ["year", "kind"]
    for dataset, partition_by, message in [
        (rows, None, "needs partition_by="),
        (rows, "year", "its partition_by is"),
        (etl.read_parquet(out), both, "an input of this job"),
        (rows, both, "it is a link"),
    ]:
        with pytest.raises(etl.EtlError, match=message):
            dataset.write_parquet(out, mode=MODE, partition_by=partition_by)
        assert numbers(out) == [1, 2]


@pytest.fixture
def job(sqlite, tmp_path):
    return job_on(sqlite, tmp_path, rows=[(1, 10, "mon"), (2, 20, "tue")])


def load(job, steps=lambda rows: rows, **options):
    return steps(job.read(**options)).write_parquet(job.out, mode="append", partition_by="note")


def without_tuesday(rows):
    return rows.map_batches(lambda table: table.filter(pc.field("note") != "tue"))


def redo(job, day):
    rows = job.db.read(job.table, where=f"note = '{day}'")
    return rows.write_parquet(job.out, mode=MODE, partition_by="note")


class TestBesideAnIncrementalAppend:
    def test_the_load_goes_on_with_rows_that_came_after_the_backfill(self, job):
        load(job)
        redo(job, "tue")
        job.insert((3, 30, "tue"), (4, 5, "mon"))
        assert load(job).rows == 2
        job.insert((5, 15, "tue"))
        assert load(job).rows == 1
        assert job.output == job.source

    @pytest.mark.parametrize("stamp", [30, 15, None], ids=["new", "late", "no cursor"])
    @pytest.mark.parametrize("way_out", ["merge", "filter"])
    def test_a_row_that_the_backfill_brought_is_not_added_again(self, job, stamp, way_out):
        load(job)
        job.insert((3, stamp, "tue"), (4, 40, "wed"))
        redo(job, "tue")
        with pytest.raises(etl.EtlError, match=r'note=tue was backfilled.*"merge".*map_b'):
            load(job)
        assert job.ids == [1, 2, 3]
        job.insert((5, 50, "tue"))
        if way_out == "merge":
            job.read().write_parquet(job.out, mode="merge", key="id", partition_by="note")
        else:
            load(job, without_tuesday)
            redo(job, "tue")
        job.insert((6, 60, "tue"))
        load(job)
        assert job.output == job.source

    def test_runs_that_pass_over_the_partition_by_where_do_not_lift_the_refusal(self, job):
        load(job)
        job.insert((3, 30, "tue"))
        redo(job, "tue")
        for i in (4, 5):
            job.insert((i, 10 * i, "wed"))
            load(job, where="note <> 'tue'")
        with pytest.raises(etl.EtlError, match="was backfilled"):
            load(job)
        assert job.output == job.source

    @pytest.mark.parametrize("is_first_run", [False, True])
    def test_nor_by_a_load_that_had_begun_before(self, job, is_first_run):
        if not is_first_run:
            load(job)
        job.insert((3, 30, "tue"))
        with (
            overtaken_by(lambda: redo(job, "tue")),
            pytest.raises(etl.EtlError, match="no record of" if is_first_run else "backfilled"),
        ):
            load(job)
        assert job.ids == [1, 2, 3][is_first_run:]

    def test_nor_by_a_load_of_files_whose_filter_left_a_file_for_later(self, tmp_path):
        def load_files(steps=lambda rows: rows):
            rows = steps(etl.read_csv(tmp_path / "in", incremental=True))
            rows.write_parquet(out, mode="append", partition_by="note")

        out = tmp_path / "out"
        put(f"{tmp_path}/in/note=mon/1.csv", b"id\n1\n")
        load_files()
        put(f"{tmp_path}/in/note=tue/2.csv", b"id\n2\n")
        etl.read_csv(tmp_path / "in").write_parquet(out, mode=MODE, partition_by="note")
        put(f"{tmp_path}/in/note=wed/3.csv", b"id\n3\n")
        load_files(lambda rows: rows.filter(pc.field("note") != "tue"))
        with pytest.raises(etl.EtlError, match="note=tue was backfilled"):
            load_files()
        load_files(without_tuesday)
        put(f"{tmp_path}/in/note=tue/4.csv", b"id\n4\n")
        load_files(without_tuesday)
        etl.read_csv(tmp_path / "in").write_parquet(out, mode=MODE, partition_by="note")
        load_files()
        assert numbers(out) == [1, 2, 3, 4]


def test_a_row_that_was_backfilled_and_has_moved_is_not_loaded_again(sqlite, tmp_path):
    job = job_on(sqlite, tmp_path)
    job.read().write_parquet(job.out, mode="append", partition_by="note")
    job.insert((6, 60, "here"))
    plain = job.read(incremental=None, where="id = 6")
    plain.write_parquet(job.out, mode=MODE, partition_by="note")
    job.update("note = 'there'", "id = 6")
    with pytest.raises(etl.EtlError, match="may hold some of its new rows"):
        job.read().write_parquet(job.out, mode="append", partition_by="note")
    job.read().write_parquet(job.out, mode="merge", key="id", partition_by="note")
    assert job.output == job.source


def test_rows_that_a_plain_merge_brought_are_not_appended_again(sqlite, tmp_path):
    job = job_on(sqlite, tmp_path)
    job.append()
    from_table(pa.table({"id": [0], "stamp": [0], "note": ["by hand"]})).write_parquet(
        job.out, mode="merge", key="id"
    )
    job.insert((6, 60, "new"))
    assert job.append().rows == 1
    job.insert((7, 70, "merged"))
    job.merge(incremental=None)
    with pytest.raises(etl.EtlError, match='Run the load with mode="merge"'):
        job.append()
    job.merge()
    assert job.output[1:] == job.source


def test_a_partition_column_widens_only_if_its_folders_keep_their_names(tmp_path):
    def write(values, kind):
        rows = from_table(pa.table({"n": values, "p": pa.array(values, kind)}))
        rows.write_parquet(tmp_path / "out", mode=MODE, partition_by="p", schema_change="evolve")

    write([1, 2], pa.int8())
    write([2, 300], pa.int16())
    with pytest.raises(etl.EtlError, match="would get other names"):
        write([2], pa.decimal128(22, 2))
    assert numbers(tmp_path / "out") == [1, 2, 300]


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("rival", ["compacts", "evolves"])
@pytest.mark.parametrize("mode", ["append", MODE])
def test_an_evolving_job_runs_again_if_another_has_rewritten_the_output(
    tmp_path, mode, rival, late
):
    out, options = tmp_path / "out", {"partition_by": "p", "schema_change": "evolve"}

    def write(mode, **columns):
        from_table(pa.table(columns)).write_parquet(out, mode=mode, **options)

    def overtake():
        etl.compact(out) if rival == "compacts" else write(mode, n=[9], p=[9], other=[True])

    write("append", n=[1, 2], p=[1, 2])
    write("append", n=[3, 4], p=[1, 2])
    with overtaken_by(overtake, *[] if late else [Target, "parts_of"]):
        write(mode, n=[5], p=[1], new=["x"])
    expected = [2, 4, 5, *[1, 3] * (mode == "append"), *[9] * (rival == "evolves")]
    assert numbers(out) == sorted(expected)
