import datetime as dt
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from tests.databases.backends import rows_of
from tests.sources.incremental.jobs import KEYLESS, files_in, job_on
from tests.support import content, from_table, put


def test_a_merge_follows_inserts_and_updates(job):
    job.merge()
    job.update("stamp = 60, note = 'changed'", "id = 2")
    job.insert((6, 50, "tie"), (7, None, "null"), (8, 70, "new"))
    result = job.merge()
    assert (result.counters["ROWS_INSERTED"], result.counters["ROWS_REPLACED"]) == (3, 1)
    assert job.output == job.source
    etl.verify(job.out)


def test_an_update_that_leaves_the_cursor_or_lowers_it_arrives_too(job):
    job.merge()
    for change in ("note = 'quiet'", "stamp = 1", "note = 'row 3', stamp = 30"):
        job.update(change, "id = 3")
        assert job.merge().counters["ROWS_REPLACED"] == 1
        assert job.output == job.source


def test_an_update_from_one_to_null_in_the_first_row_arrives(sqlite, tmp_path):
    job = job_on(sqlite, tmp_path, rows=[(1, 1, "same")])
    job.merge()
    job.update("stamp = NULL", "id = 1")
    job.merge()
    assert job.output == job.source


def test_a_merge_with_nothing_new_changes_nothing(job):
    job.merge()
    before = files_in(job.out)
    assert job.merge().files == []
    assert files_in(job.out) == before


def test_of_several_versions_the_one_with_the_highest_cursor_wins(sqlite, tmp_path):
    job = job_on(sqlite, tmp_path, KEYLESS, [(1, 30, "newest"), (1, 10, "old"), (2, 5, "only")])
    job.merge()
    job.insert((1, 20, "late and older"), (2, 40, "newer"))
    job.merge()
    assert job.output == [(1, 30, "newest"), (2, 40, "newer")]


def test_without_a_key_an_append_notices_a_late_row_and_fails(db, tmp_path):
    job = job_on(db, tmp_path, KEYLESS)
    job.append()
    job.insert((6, 60, "new"))
    assert job.append().rows == 1
    job.delete("id = 2")
    job.insert((7, 20, "late"))
    before = files_in(job.out)
    with pytest.raises(etl.EtlError, match=r"1 row\(s\) that are not in.*no unique key"):
        job.append()
    assert files_in(job.out) == before


ROWS = {
    "id": [1, 2, 3],
    "text": ['a,"b"\t\n', None, ""],
    "price": [Decimal("1.10"), None, Decimal("-0.01")],
    "at": [dt.datetime(2024, 3, 10, 2, 30, 0, 1), None, dt.datetime.max],
    "part": ["x", "y", "x"],
}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("parquet", {}),
        ("parquet", {"partition_by": "part"}),
        ("csv", {"compression": "gzip"}),
        ("jsonl", {"parts": 2}),
        ("text", {"escape": "\\"}),
    ],
)
def test_a_merge_keeps_the_other_rows_exact_in_every_format(any_dir, kind, options):
    table = pa.table(ROWS)

    def merge(rows, name):
        write = getattr(from_table(rows), f"write_{kind}")
        return write(f"{any_dir}/{name}", mode="merge", key="id", **options)

    outdated = table[2:].set_column(4, "part", pa.array(["z"]))
    merge(pa.concat_tables([table[:2], outdated]), "twice")
    twice, once = merge(table[2:], "twice"), merge(table, "once")
    if kind == "parquet":
        assert etl.read_parquet(twice.path).to_arrow().sort_by("id") == table
    else:
        assert b"".join(map(content, twice.files)) == b"".join(map(content, once.files))
    etl.verify(twice.path)


@given(st.lists(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 99))), min_size=1, max_size=3))
@settings(max_examples=15)
def test_merges_equal_updates_of_a_dict(tmp_path_factory, runs):
    out, schema = tmp_path_factory.mktemp("merge") / "out", pa.schema({"k": "int8", "v": "int8"})
    for pairs in runs:
        rows = pa.Table.from_pylist([{"k": k, "v": v} for k, v in pairs], schema)
        from_table(rows).write_parquet(out, mode="merge", key="k")
    expected = dict(pair for pairs in runs for pair in pairs)
    assert sorted(rows_of(etl.read_parquet(out).to_arrow())) == sorted(expected.items())


def test_a_merge_on_a_cluster(small, client):
    small.merge(splits=3)
    small.update("stamp = stamp + 100", "id < 4")
    small.merge(splits=3)
    assert small.output == small.source


def test_a_null_key_is_refused(small):
    keyless = small.read().with_columns(id=pc.scalar(None).cast(pa.int64()))
    with pytest.raises(etl.EtlError, match='key column "id" is NULL'):
        keyless.write_parquet(small.out, mode="merge", key="id")


def test_a_merge_keeps_side_files_and_refuses_to_drop_a_strangers_part(small):
    small.merge()
    put(f"{small.out}/_README", b"mine")
    small.update("note = 'changed'", "id = 1")
    first = small.merge()
    assert content(f"{small.out}/_README") == b"mine"
    put(f"{small.out}/part-r-00009.parquet", Path(first.files[0]).read_bytes())
    small.update("note = 'again'", "id = 1")
    with pytest.raises(etl.EtlError, match=r"part-r-00009\.parquet is new"):
        small.merge()
