"""An incremental read leaves a table as it would leave a folder."""

import random
from dataclasses import replace

import pytest

import etl
from etl.sinks.sql import state
from etl.sinks.sql.sink import SqlSink
from tests.databases.backends import SQLITE, open_database, rows_of
from tests.sinks.sql.support import rows, staging_of, stored


@pytest.fixture
def shop(request, tmp_path_factory):
    """A source of its own, in another file than a SQLite target."""
    url = f"sqlite:///{tmp_path_factory.mktemp('shop')}/shop.db"
    with open_database(replace(SQLITE, url=lambda _: url), request) as database:
        database.table("id INTEGER PRIMARY KEY, v INTEGER, at INTEGER", name="t")
        yield database


def _change(shop, chance, clock):
    for _ in range(4):
        id = chance.randrange(12)
        shop.run(f"INSERT OR REPLACE INTO t VALUES ({id}, {chance.randrange(4)}, {clock})")
    shop.run(f"DELETE FROM t WHERE id = {chance.randrange(12)}")


_JOBS = {
    "by cursor": ("at", "keep", lambda rows: rows),
    "filtered": ("at", "keep", lambda rows: rows.filter("v > 0")),
    "removing": ("at", "remove", lambda rows: rows.filter("v > 0")),
    "flagging": (True, "flag", lambda rows: rows),
    "through a function": (True, "remove", lambda rows: rows.flat_map(_unless_zero)),
}


def _unless_zero(row):
    return [row] * bool(row["v"])


@pytest.mark.parametrize("job", _JOBS)
def test_a_merge_agrees_with_that_into_a_folder(db, shop, job, tmp_path):
    cursor, deletes, steps = _JOBS[job]
    options = {"mode": "merge", "key": "id", "deletes": deletes}
    options |= {} if deletes == "keep" else {"max_deletes": 1}
    name, chance = db.fresh_name(), random.Random(job)
    for clock in range(5):
        _change(shop, chance, clock)
        ours = db.write(steps(shop.read("t", incremental=cursor)), name, **options)
        theirs = steps(shop.read("t", incremental=cursor)).write_parquet(tmp_path / "o", **options)
        assert sorted(stored(db, name)) == sorted(
            rows_of(etl.read_parquet(tmp_path / "o").to_arrow())
        )
        for counter in ("ROWS_INSERTED", "ROWS_REPLACED", "ROWS_REMOVED", "ROWS_FLAGGED"):
            assert ours.counters[counter] == theirs.counters[counter]
        assert ours.counters["MAP_INPUT_RECORDS"] == theirs.counters["MAP_INPUT_RECORDS"]


def test_of_several_versions_of_a_row_the_newest_stays(db, shop):
    name = db.fresh_name()

    def merge(*versions):
        shop.insert("t", versions)
        db.write(shop.read("t", incremental="at"), name, mode="merge", key="v")
        return stored(db, name)

    assert merge((1, 7, 10), (2, 7, 30), (3, 7, 20), (4, 8, 10)) == [(2, 7, 30), (4, 8, 10)]
    assert merge((5, 8, 50), (6, 8, 40)) == [(2, 7, 30), (5, 8, 50)]


def test_new_files_are_appended_once(db, tmp_path, monkeypatch):
    monkeypatch.setattr(state, "_PIECE", 100)
    name, folder = db.fresh_name(), tmp_path / "in"
    folder.mkdir()
    for day in (1, 2):
        (folder / f"{day}.csv").write_text(f"id,v\n{day},a\n")
        loads = [
            db.write(etl.read_csv(folder, incremental=True), name, mode="append") for _ in "ab"
        ]
        assert [each.rows for each in loads] == [1, 0]
    assert stored(db, name) == [(1, "a"), (2, "a")]


def test_the_state_does_not_outlive_the_rows(db, shop):
    shop.insert("t", [(1, 1, 1), (2, 2, 2)])
    name = db.fresh_name()

    def load(mode="append", **options):
        return db.write(shop.read("t", incremental="id"), name, mode=mode, **options).rows

    assert (load(), load()) == (2, 0)
    db.run(f"DROP TABLE {name}")
    assert (load(), load()) == (2, 0)
    db.run(f"DELETE FROM {name}")
    with pytest.raises(etl.EtlError, match="allow_emptied"):
        load()
    assert (load(allow_emptied=True), load("merge", key="id")) == (0, 2)
    assert (load("overwrite"), load()) == (2, 0)
    db.write(rows((9, 9, 9), names=("id", "v", "at")), name, mode="overwrite")
    with pytest.raises(etl.EtlError, match="last_value"):
        load()


def test_a_mirror_notices_rows_that_others_have_deleted(db, shop):
    shop.insert("t", all := [(1, 1, 1), (2, 2, 2)])
    name, options = db.fresh_name(), {"mode": "merge", "key": "id", "deletes": "remove"}
    db.write(shop.read("t", incremental=True), name, **options)
    db.run(f"DELETE FROM {name} WHERE id = 1")
    db.write(shop.read("t", incremental=True), name, **options)
    assert stored(db, name) == all


def test_a_run_that_another_overtakes_repeats_no_row(db, shop):
    shop.insert("t", [(1, 1, 1)])
    name, overtaken = db.fresh_name(), []
    db.write(shop.read("t", incremental="id"), name, mode="append")
    shop.insert("t", [(2, 2, 2)])

    def overtake(table):
        if not overtaken:
            overtaken.append(True)
            db.write(shop.read("t", incremental="id"), name, mode="append")
        return table

    dataset = shop.read("t", incremental="id")
    db.write(dataset.map_batches(overtake, schema=dataset.schema), name, mode="append")
    assert stored(db, name) == [(1, 1, 1), (2, 2, 2)]


def test_of_several_new_files_with_one_key_the_last_wins(db, tmp_path):
    name, folder = db.fresh_name(), tmp_path / "in"
    folder.mkdir()
    for days in ([1, 2], [3, 4, 5]):
        for day in days:  # The earlier files are larger, and so may be read first or last.
            (folder / f"{day}.csv").write_text(f"id,v\n0,{day}\n" + f"{day},0\n" * (6 - day))
        new = etl.read_csv(folder, incremental=True, split_size=10)
        db.write(new, name, mode="merge", key="id")
        assert stored(db, name) == [(0, day), *((n, 0) for n in range(1, day + 1))]


def test_postgres_can_look_up_each_staged_key_and_keeps_no_such_index(postgres, shop, monkeypatch):
    """Without an index, a plan that rests on a low estimate takes quadratic time."""
    name, indexed, commit = postgres.fresh_name(), [], SqlSink.commit
    indexes = "SELECT count(*) FROM pg_indexes WHERE tablename = '{}'".format

    def look_and_commit(self, receipts):
        staged = (each for each in staging_of(postgres) if not each.endswith("_0"))
        indexed.append([postgres.run(indexes(each))[0][0] for each in staged])
        return commit(self, receipts)

    monkeypatch.setattr(SqlSink, "commit", look_and_commit)
    for id in (1, 2):
        shop.insert("t", [(id, id, id)])
        postgres.write(shop.read("t", incremental="at"), name, mode="merge", key="id")
    assert set(indexed[1]) == {1}
    assert postgres.run(indexes(name)) == [(1,)]
