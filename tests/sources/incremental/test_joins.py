"""An incremental read beside a lookup table: each new row once, or a refusal."""

import pyarrow as pa
import pytest

import etl
from etl.engine.plan import join_stages
from tests.databases.backends import rows_of
from tests.sources.incremental.jobs import files_in, job_on, numbered
from tests.support import from_table

NAMES = from_table(pa.table({"id": [1, 2, 2, 6, 9], "note": ["a", "b", "c", "d", "e"]}))

JOINS = {
    "inner": lambda read: read.join(NAMES, on="id"),
    "left": lambda read: read.join(NAMES, on="id", how="left"),
    "semi": lambda read: read.join(NAMES, on="id", how="semi"),
    "anti": lambda read: read.join(NAMES, on="id", how="anti"),
    "inner, on the right": lambda read: NAMES.join(read, on="id"),
    "right": lambda read: NAMES.join(read, on="id", how="right"),
}


def rows(dataset):
    return sorted(rows_of(dataset.to_arrow()), key=repr)


@pytest.mark.parametrize("name", JOINS)
@pytest.mark.parametrize("most", [join_stages.BROADCAST_BYTES, -1], ids=["broadcast", "shuffled"])
def test_each_new_row_is_appended_once(small, monkeypatch, name, most):
    monkeypatch.setattr(join_stages, "BROADCAST_BYTES", most)
    for new, read in (([], 5), ([0, 6, 7], 3), ([], 0)):
        small.insert(*numbered(new))
        result = JOINS[name](small.read()).write_parquet(small.out, mode="append")
        assert result.counters["MAP_INPUT_RECORDS"] == read + 5
        assert small.output == rows(JOINS[name](small.db.read(small.table)))


def test_a_night_without_new_rows_adds_no_total(small):
    for _ in range(2):
        totals = small.read().join(NAMES, on="id").groupby().agg(rows=("id", "size"))
        totals.write_parquet(small.out, mode="append")
    assert small.output == [(3,)]


@pytest.mark.parametrize(
    ("how", "key"), [("inner", "id"), ("left", "id"), ("inner", ("id", "part"))]
)
def test_a_merge_reads_changed_rows_and_replaces_all_that_they_gave(sqlite, tmp_path, how, key):
    columns = "id INTEGER PRIMARY KEY, stamp INTEGER, kit INTEGER"
    job = job_on(sqlite, tmp_path, columns, [(n, n, n % 3) for n in range(1, 9)])
    parts = pa.table({"kit": [0, 1, 1], "part": ["a", "b", "c"]})
    lookup = from_table(parts[:2] if key == "id" else parts)

    def night():
        joined = job.read().join(lookup, on="kit", how=how)
        result = joined.write_parquet(job.out, mode="merge", key=key)
        assert job.output == rows(sqlite.read(job.table).join(lookup, on="kit", how=how))
        return result.counters["MAP_INPUT_RECORDS"] - lookup.count()

    assert night() == 8
    job.update("kit = kit + 1, stamp = 20", "id IN (1, 3)")
    job.update("kit = 0, stamp = 21", "id = 4")
    assert night() == 3


def test_a_mirror_follows_its_lookup_table_too(small):
    names = small.db.table("id INTEGER, name TEXT", [(n, "old") for n in range(1, 6)])
    joined = small.read().join(small.db.read(names), on="id").select("id", "name")
    joined.write_parquet(small.out, mode="merge", key="id", deletes="remove")
    small.db.run(f"UPDATE {names} SET name = 'new' WHERE id = 2")
    small.db.run(f"DELETE FROM {names} WHERE id = 5")
    joined.write_parquet(small.out, mode="merge", key="id", deletes="remove")
    assert small.output == [(1, "old"), (2, "new"), (3, "old"), (4, "old")]


def test_new_files_are_joined_once(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name, number in (("a", 1), ("b", 6), (None, None)):
        if name:
            (folder / f"{name}.csv").write_text(f"id,qty\n{number},5\n")
        joined = etl.read_csv(folder, incremental=True).join(NAMES, on="id", how="left")
        joined.write_parquet(tmp_path / "out", mode="append")
    assert rows(etl.read_parquet(tmp_path / "out")) == [(1, 5, "a"), (6, 5, "d")]


def test_a_lookup_table_is_never_older_than_the_new_rows(postgres, tmp_path, monkeypatch):
    job = job_on(postgres, tmp_path)
    names = postgres.table("id INTEGER", [(n,) for n in range(1, 6)])
    joined = postgres.read(names).join(job.read(), on="id")
    source = type(joined._query.sources[1])
    session = source.session

    def after_a_sale(self):
        postgres.run(f"INSERT INTO {names} VALUES (6); INSERT INTO {job.table} VALUES (6, 60, '')")
        return session(self)

    monkeypatch.setattr(source, "session", after_a_sale)
    joined.write_parquet(job.out, mode="append")
    assert job.ids == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("mode", ["append", "merge"])
@pytest.mark.parametrize(
    "build",
    [
        lambda read: read.join(read, on="id"),
        lambda read: read.join(NAMES, on="id", how="right"),
        lambda read: read.join(NAMES, on="id", how="full"),
        lambda read: NAMES.join(read, on="id", how="left"),
        lambda read: NAMES.join(read, on="id", how="semi"),
        lambda read: NAMES.join(read, on="id", how="anti"),
        lambda read: etl.concat([read, read.select("id", "note", "stamp")]).join(read, on="id"),
    ],
)
def test_a_join_that_new_rows_alone_would_get_wrong_is_refused(small, mode, build):
    build(small.read()).write_parquet(small.out, mode="overwrite")
    before = files_in(small.out)
    with pytest.raises(etl.UsageError, match=r"[Ll]eave out incremental="):
        build(small.read()).write_parquet(
            small.out, mode=mode, key="id" if mode == "merge" else None
        )
    assert files_in(small.out) == before


def test_an_append_that_looks_at_its_own_output_runs_again_after_a_rival(tmp_path):
    out, keys = tmp_path / "out", from_table(pa.table({"id": [1, 2, 3]}))
    keys.limit(1).write_parquet(out)
    rivals = [lambda: keys.filter("id = 2").write_parquet(out, mode="append")]

    def beside_a_rival(table):
        while rivals:
            rivals.pop()()
        return table

    new = keys.join(etl.read_parquet(out), on="id", how="anti").map_batches(beside_a_rival)
    assert new.write_parquet(out, mode="append").rows == 1
    assert rows(etl.read_parquet(out)) == [(1,), (2,), (3,)]


def test_a_merge_may_look_up_its_own_output_but_not_filter_by_it(small):
    small.merge()
    small.update("stamp = 99", "id = 1")
    own = etl.read_parquet(small.out).select("id")
    with pytest.raises(etl.UsageError, match='mode="append"'):
        small.read().join(own, on="id", how="anti").write_parquet(small.out, mode="merge", key="id")
    small.read().join(own, on="id", how="left").write_parquet(small.out, mode="merge", key="id")
    assert small.output == small.source


def test_a_filter_on_the_time_cannot_hold_rows_back_for_good(small):
    held = small.read().filter("stamp < year(now())")
    for options in ({"mode": "append"}, {"mode": "merge", "key": "id"}):
        with pytest.raises(etl.UsageError, match="where="):
            held.write_parquet(small.out, **options)
    assert held.write_parquet(small.out, mode="merge", key="id", deletes="remove").rows == 5
    small.insert((6, 60, "later"))
    for most in (60, 61):
        small.read(where=f"stamp < {most}").write_parquet(f"{small.out}2", mode="append")
    assert etl.read_parquet(f"{small.out}2").count() == 6


def test_a_lookup_table_s_rows_do_not_hide_that_every_record_was_rejected(tmp_path):
    (path := tmp_path / "bad.csv").write_text("id,qty\nx,1\ny,2\n")
    NAMES.write_parquet(out := tmp_path / "out")
    facts = etl.read_csv(path, schema={"id": "int64"}, on_error="skip")
    with pytest.raises(etl.EtlError, match="rejected"):
        facts.join(NAMES, on="id", how="left").write_parquet(out, mode="overwrite")
    assert etl.read_parquet(out).count() == 5
