"""`incremental=True` loads each file once, whatever happens to the inbox."""

import json
import os
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import dask
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from etl.storage.local import LocalStore
from tests.sources.files.inbox import FORMATS, Inbox, Rows


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "in").mkdir()
    return Inbox(str(tmp_path))


@pytest.fixture(params=FORMATS)
def any_inbox(request, inbox):
    return Inbox(inbox.top, request.param)


@pytest.fixture
def opened(monkeypatch, inbox):
    """The names of the inbox's files that are opened."""
    names, real = set(), LocalStore.open

    def watched(store, path):
        if path.startswith(inbox.path):
            names.add(os.path.basename(path))
        return real(store, path)

    monkeypatch.setattr(LocalStore, "open", watched)
    return names


def test_a_load_opens_only_the_new_files(any_inbox, opened):
    any_inbox.add("b", 1, 2)
    any_inbox.add("c", 3)
    assert any_inbox.load() == 3
    opened.clear()
    assert any_inbox.load() == 0
    os.utime(any_inbox.add("a", 4), (0, 0))  # It comes late, with an old name and an old time.
    assert any_inbox.load() == 1
    assert opened == {"a"}
    assert any_inbox.ids() == [1, 2, 3, 4]
    assert any_inbox.read().count() == 4
    etl.verify(any_inbox.out)


def test_it_works_on_a_cluster_and_on_hdfs(any_dir, client):
    inbox = Inbox(any_dir)
    inbox.add("a", *range(100))
    assert inbox.load(split_size=100) == 100
    inbox.add("a", *range(100))
    inbox.add("b", 100)
    result = inbox.read().write_parquet(inbox.out, mode="append")
    assert (result.rows, result.counters["FILES_LOADED"]) == (1, 1)
    inbox.add("b", 101)
    with pytest.raises(etl.EtlError, match="in/b changed after"):
        inbox.load()
    assert inbox.ids() == list(range(101))


def test_an_inbox_may_be_on_s3(s3_url, tmp_path):
    import s3fs

    inbox = Inbox(f"{s3_url}/{tmp_path.name}-{os.getpid()}")
    files = s3fs.S3FileSystem(skip_instance_cache=True)

    def load():
        return inbox.read().write_parquet(tmp_path / "out", mode="append").rows

    try:
        files.pipe(f"{inbox.path}/a", b"id\n1\n")
        assert load() == 1
        files.pipe({f"{inbox.path}/a": b"id\n1\n", f"{inbox.path}/b": b"id\n2\n"})
        assert load() == 1
        files.pipe(f"{inbox.path}/a", b"id\n3\n")
        with pytest.raises(etl.EtlError, match="changed after"):
            load()
    finally:
        files.rm(inbox.top, recursive=True)


def test_a_stateful_sink_takes_each_file_once(any_inbox):
    sink = Rows()
    for night in range(3):
        any_inbox.add(f"{night}", night)
        assert [any_inbox.read().write(sink).rows for _ in range(2)] == [1, 0]
    assert len(sink.rows) == 3
    assert all(schema == sink.schemas[0] for schema in sink.schemas)


def test_a_sink_without_state_is_refused(inbox):
    class Plain(etl.Sink):
        write = commit = print

    inbox.add("a", 1)
    with pytest.raises(etl.UsageError, match="keeps no state"):
        inbox.read().write(Plain())


def test_an_overwrite_starts_afresh(inbox):
    inbox.add("a", 1)
    inbox.add("b", 2)
    inbox.load()
    inbox.add("a", 7, 8)
    inbox.remove("b")
    assert inbox.read().write_parquet(inbox.out, mode="overwrite").rows == 2
    inbox.add("b", 2)
    assert inbox.load() == 1
    assert inbox.ids() == [2, 7, 8]


def test_a_touched_file_is_read_once_more_and_not_loaded(inbox, opened):
    path = inbox.add("a", *range(400_000))  # Its splits and the blocks of its digest differ.
    inbox.load(split_size=700_001)
    os.utime(path, (5, 5))
    assert inbox.load() == 0
    opened.clear()
    assert inbox.load() == 0
    assert not opened
    Path(path).write_bytes(Path(path).read_bytes()[:-2] + b"0\n")
    with pytest.raises(etl.EtlError, match="changed after"):
        inbox.load()


def test_an_archived_file_is_no_error_and_is_not_loaded_if_it_returns(any_inbox):
    paths = [any_inbox.add("a", 1), any_inbox.add("b", 2)]
    any_inbox.load()
    any_inbox.remove("a")
    any_inbox.remove("b")
    assert [any_inbox.load(each) for each in (None, paths, f"{any_inbox.path}/*")] == [0, 0, 0]
    any_inbox.add("c", 3)
    assert any_inbox.load() == 1
    any_inbox.add("a", 1)
    assert any_inbox.load() == 0


@pytest.mark.parametrize("name", ["nowhere", "nowhere/*.csv", "in/never.csv"])
def test_a_missing_input_is_still_an_error(inbox, name):
    inbox.add("a", 1)
    inbox.load()
    with pytest.raises(etl.EtlError, match=r"does not exist|matches no file"):
        inbox.load(f"{inbox.top}/{name}")


@pytest.mark.parametrize("now", [(5,), (1, 5)])
@pytest.mark.parametrize("way_out", ["skip", "reload", "restore"])
def test_a_changed_file_is_an_error_with_ways_out(inbox, now, way_out):
    inbox.add("a", 1)
    inbox.load()
    inbox.add("a", *now)
    inbox.add("b", 2)
    with pytest.raises(etl.EtlError, match=r'in/a changed after .*"skip".*"reload".*"overwrite"'):
        inbox.load()
    assert inbox.ids() == [1]
    if way_out == "restore":
        inbox.add("a", 1)
    inbox.load(on_change="error" if way_out == "restore" else way_out)
    assert inbox.load() == 0
    assert inbox.ids() == sorted([1, 2, *(now if way_out == "reload" else ())])


def test_in_a_merge_later_files_win_even_over_a_reloaded_one(inbox):
    inbox.write("a", "id,v\n1,a\n2,a\n")
    inbox.write("b", "id,v\n2,b\n3,b\n")
    inbox.merge()
    inbox.write("c", "id,v\n3,c\n")
    assert inbox.merge().counters["MAP_INPUT_RECORDS"] == 1
    inbox.write("a", "id,v\n1,A\n2,A\n")
    with pytest.raises(etl.EtlError, match="merge it again"):
        inbox.merge()
    inbox.merge(on_change="reload")
    assert inbox.merge().counters["MAP_INPUT_RECORDS"] == 0
    assert inbox.table().sort_by("id")["v"].to_pylist() == ["A", "b", "c"]


def test_a_file_that_had_no_rows_may_be_filled(any_inbox):
    any_inbox.add("a", 1)
    any_inbox.load()
    any_inbox.add("b")
    any_inbox.write("c", "")
    assert any_inbox.load() == 0
    any_inbox.add("b", 2)
    any_inbox.add("c", 3)
    assert any_inbox.load() == 2


@pytest.mark.parametrize("mode", [{"mode": "append"}, {"mode": "merge", "key": "id"}])
@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_the_first_nights_may_be_empty(inbox, format, mode):
    inbox = Inbox(inbox.top, format)

    def load():
        rows = inbox.read(f"{inbox.path}/*").filter(pc.field("id") > 0)
        return rows.write_parquet(inbox.out, **mode).counters["MAP_INPUT_RECORDS"]

    assert load() == 0
    inbox.add("a")
    assert load() == 0
    inbox.add("b", 1)
    assert load() == 1
    inbox.remove("a")
    inbox.remove("b")
    assert load() == 0
    assert inbox.table().to_pydict() == {"id": [1]}


def test_no_spelling_or_wider_glob_brings_a_file_twice(inbox, monkeypatch):
    inbox.add("a1", 1)
    inbox.add("b1", 2)
    inbox.add("c1", 3)
    monkeypatch.chdir(inbox.top)
    os.symlink("in", "link")
    spellings = ["in/a*", "link/../link/{a,b}1", ["./in/", "in/c1"], f"file://{inbox.path}"]
    assert [inbox.load(each) for each in spellings] == [1, 1, 1, 0]
    assert inbox.ids() == [1, 2, 3]


def test_a_link_to_a_file_is_that_file(inbox):
    link = Path(inbox.path, "latest")
    for name in "12":
        link.unlink(missing_ok=True)
        link.symlink_to(inbox.add(name, int(name)))
        assert inbox.load() == 1


def test_an_output_inside_the_inbox_is_never_loaded(inbox):
    def load(glob):
        return inbox.read(f"{inbox.path}/{glob}").write_csv(f"{inbox.path}/out", mode="append").rows

    inbox.add("a.csv", 1)
    assert load("**/*.csv") == 1
    with pytest.raises(etl.EtlError, match="lies in its own input"):
        load("**/*.csv")
    assert load("*.csv") == 0


@pytest.mark.parametrize(("on_change", "ids"), [("skip", [1, 2]), ("reload", [1, 1, 2])])
def test_an_inbox_that_moved_is_noticed(inbox, on_change, ids):
    inbox.add("a", 1)
    inbox.load()
    inbox.add("b", 2)
    moved = shutil.move(inbox.path, f"{inbox.top}/moved")
    with pytest.raises(etl.EtlError, match="moved/a has the name and the bytes"):
        inbox.load(moved)
    inbox.load(moved, on_change=on_change)
    assert inbox.load(moved) == 0
    assert inbox.ids() == ids


def test_equal_bytes_under_another_name_are_new_rows(inbox):
    for day in "12":
        inbox.add(f"{day}/stock", 1)
        assert inbox.load(recursive=True) == 1
        inbox.remove(day)


def test_an_output_whose_parts_were_rewritten_is_not_taken_for_new_rows(inbox):
    parts = Inbox(inbox.top, "parquet")

    def fill(name, **options):
        path = Inbox(f"{inbox.top}/raw").add(name, int(name))
        etl.read_csv(path).write_parquet(parts.path, **options)

    fill("1", mode="overwrite")
    assert parts.load() == 1
    fill("2", mode="append")
    assert parts.load() == 1
    fill("2", mode="merge", key="id")
    with pytest.raises(etl.EtlError, match="replaced parts"):
        parts.load()
    assert parts.load(on_change="skip") == 0
    fill("3", mode="append")
    assert parts.load() == 1
    assert parts.ids() == [1, 2, 3]


def test_an_output_with_rows_but_no_state_must_be_told_its_files(inbox):
    first = inbox.write("a", "id,zip\n1,01234\n")
    etl.read_csv(first).write_parquet(inbox.out)
    inbox.write("b", "id,zip\n2,90210\n")
    with pytest.raises(etl.EtlError, match=r"has rows, but no record.*loaded="):
        inbox.load()
    with pytest.raises(etl.EtlError, match="matches no file"):
        inbox.load(loaded=f"{inbox.path}/typo*")
    assert inbox.load(loaded=first) == 1
    inbox.write("c", "id,zip\n3,10001\n")
    assert inbox.load(loaded=inbox.path) == 1  # It counts only the first time.
    assert inbox.table()["zip"].to_pylist() == ["01234", "90210", "10001"]


def test_two_readers_in_a_concat_share_what_is_loaded(inbox):
    def load(*globs):
        readers = [inbox.read(f"{inbox.path}/{glob}") for glob in globs]
        return etl.concat(readers).write_parquet(inbox.out, mode="append").rows

    inbox.add("b1", 2)
    assert load("a*", "b*") == 1
    inbox.add("a1", 1)
    assert load("a*", "b*") == 1
    inbox.add("b2", 3)
    assert load("b*", "a*") == 1
    inbox.add("a2", 4)
    assert [inbox.load(), load("a*", "b*")] == [1, 0]
    assert inbox.ids() == [1, 2, 3, 4]


@pytest.mark.parametrize("mode", [{"mode": "append"}, {"mode": "merge", "key": "id"}])
def test_files_and_a_table_go_into_one_output(inbox, mode):
    with closing(sqlite3.connect(f"{inbox.top}/db", isolation_level=None)) as database:
        database.execute("CREATE TABLE t (id INTEGER PRIMARY KEY)")
        for night in range(1, 4):
            database.execute("INSERT INTO t VALUES (?)", [night])
            if night != 2:
                inbox.add(f"{night}", 10 * night)
            both = [inbox.read(), etl.read_sql(f"sqlite:///{inbox.top}/db", "t", incremental="id")]
            etl.concat(both[:: (-1) ** night]).write_parquet(inbox.out, **mode)
    assert inbox.ids() == [1, 2, 3, 10, 30]


def test_a_resume_leaves_later_arrivals_to_the_next_load(inbox):
    broken = Path(inbox.top, "broken")

    def fragile(table):
        if broken.exists() and 3 in table["id"].to_pylist():
            raise RuntimeError("broken")
        return table

    def load():
        rows = inbox.read().map_batches(fragile)
        return rows.write_parquet(inbox.out, mode="append", resume=True)

    inbox.add("0", 0)
    load()
    for name in range(1, 4):
        inbox.add(f"{name}", name)
    broken.touch()
    with pytest.raises(RuntimeError):
        load()
    broken.unlink()
    inbox.add("1b", 4)
    assert load().counters["RESUMED_TASKS"]
    assert inbox.ids() == [0, 1, 2, 3]
    os.utime(f"{inbox.path}/1", (5, 5))
    assert [load().rows, load().rows] == [1, 0]


def test_skipped_records_are_set_aside_once(inbox):
    inbox = Inbox(inbox.top, "jsonl")
    inbox.write("a", '{"id": 1}\nbad\n')
    inbox.write("b", "all bad\n")
    results = [inbox.read(on_error="skip").write_parquet(inbox.out, mode="append") for _ in "12"]
    assert [each.counters["REJECTED_RECORDS"] for each in results] == [2, 0]
    inbox.add("b", 2)
    assert inbox.load() == 1


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_folders_that_a_filter_ruled_out_come_when_it_widens(inbox, format):
    inbox = Inbox(inbox.top, format)
    inbox.add("day=1/a", 1)
    inbox.add("day=2/a", 2)
    late = inbox.read().filter(pc.field("day") > 1)
    assert [late.write_parquet(inbox.out, mode="append").rows for _ in "12"] == [1, 0]
    assert inbox.load() == 1
    assert inbox.ids() == [1, 2]


def test_a_groupby_appends_the_groups_of_the_new_files_and_cannot_merge(inbox):
    counts = inbox.read().groupby("id").agg(n=("id", "size"))
    for name in "ab":
        inbox.add(name, 1, 1)
        assert [counts.write_parquet(inbox.out, mode="append").rows for _ in "12"] == [1, 0]
    with pytest.raises(etl.UsageError, match="Cannot merge a groupby"):
        counts.write_parquet(f"{inbox.top}/other", mode="merge", key="id")


def test_a_backfill_is_refused(inbox):
    inbox.add("day=1/a", 1)
    with pytest.raises(etl.UsageError, match="Cannot overwrite partitions"):
        inbox.read().write_parquet(inbox.out, mode="overwrite_partitions", partition_by="day")


def test_a_changed_file_s_partition_can_be_redone_by_a_plain_read(inbox):
    def write(rows, mode):
        return rows.write_parquet(inbox.out, mode=mode, partition_by="day").rows

    inbox.add("day=1/a", 1)
    inbox.add("day=2/a", 2)
    write(inbox.read(), "append")
    inbox.add("day=1/a", 7, 8)
    write(etl.read_csv(f"{inbox.path}/day=[1]"), "overwrite_partitions")
    assert [write(inbox.read(on_change=each), "append") for each in ("skip", "error")] == [0, 0]
    assert inbox.ids() == [2, 7, 8]


def test_a_compaction_keeps_the_record(inbox):
    for night in range(3):
        inbox.add(f"{night}", night)
        inbox.load()
    etl.compact(inbox.out)
    inbox.add("3", 3)
    assert inbox.load() == 1


@pytest.mark.parametrize("nights", [0, 1])
def test_of_two_runs_that_overlap_only_one_adds_a_file(inbox, nights):
    started, go_on = threading.Event(), threading.Event()

    def slow(table):
        started.set()
        assert go_on.wait(60)
        return table

    for night in range(nights):
        inbox.add(f"{night}", night)
        inbox.load()
    inbox.add("new", 9)
    with ThreadPoolExecutor(1) as pool, dask.config.set(scheduler="synchronous"):
        first = pool.submit(inbox.read().map_batches(slow).write_parquet, inbox.out, mode="append")
        assert started.wait(60)
        try:
            assert inbox.load() == 1
        finally:
            go_on.set()
        with suppress(etl.EtlError):
            first.result()
    assert inbox.load() == 0
    assert inbox.ids() == [*range(nights), 9]


def test_deletes_are_refused(inbox):
    inbox.add("a", 1)
    with pytest.raises(etl.UsageError, match="does not say which rows are gone"):
        inbox.read().write_parquet(inbox.out, mode="merge", key="id", deletes="remove")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"incremental": "id"}, "need no cursor"),
        ({"on_change": "skip"}, "go with incremental"),
        ({"loaded": []}, "go with incremental"),
        ({"incremental": True, "on_change": "relaod"}, 'Did you mean "reload"'),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(etl.UsageError, match=message):
        etl.read_parquet("in", **options)


def test_a_later_or_damaged_state_is_refused(inbox):
    inbox.add("a", 1)
    inbox.load()
    (segment,) = Path(inbox.out, "_bookmarks").iterdir()
    segment.write_bytes(segment.read_bytes()[:-9])
    with pytest.raises(etl.EtlError, match=f"Restore {segment.name}"):
        inbox.load()
    manifest = json.loads((path := Path(inbox.out, "_manifest.json")).read_text())
    manifest["bookmarks"][0]["state"]["version"] = 99
    path.write_text(json.dumps(manifest))
    with pytest.raises(etl.EtlError, match="Upgrade"):
        inbox.load()


def test_many_nights_leave_few_segments(inbox):
    for night in range(24):
        inbox.add(f"{night}", night)
        inbox.load()
    (bookmark,) = json.loads(Path(inbox.out, "_manifest.json").read_text())["bookmarks"]
    assert len(bookmark["files"]) <= 4
    assert inbox.load() == 0


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(["add", "add", "remove", "load"]), st.integers(0, 5))))
def test_each_file_that_a_load_saw_is_there_once(tmp_path_factory, events):
    inbox, sink = Inbox(str(tmp_path_factory.mktemp("nights"))), Rows()
    os.mkdir(inbox.path)
    present, seen = set(), set()
    for event, number in [*events, ("load", 5)]:
        if event == "add":
            inbox.add(f"{number}", number)
            present.add(number)
        elif event == "remove":
            inbox.remove(f"{number}")
            present.discard(number)
        else:
            inbox.read(f"{inbox.path}/[0-{number}]").write(sink)
            seen |= {each for each in present if each <= number}
    assert sorted(row["id"] for row in sink.rows) == sorted(seen)
