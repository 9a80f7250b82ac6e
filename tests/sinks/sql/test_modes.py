"""What each mode leaves in a table, and that a refused write leaves it as it was."""

from dataclasses import replace

import pyarrow as pa
import pytest

import etl
from etl.errors import SchemaMismatchError, TooManyDeletesError
from tests.databases.backends import POSTGRES, open_database
from tests.sinks.sql.support import rows, staging_of, stored
from tests.support import from_table

OLD = [(1, "a"), (2, "b"), (3, "c")]


@pytest.fixture
def table(db):
    return db.table("id INTEGER NOT NULL PRIMARY KEY, v VARCHAR(5)", OLD)


def changes(result):
    return [result.counters[f"ROWS_{each}"] for each in ("INSERTED", "REPLACED", "REMOVED")]


def test_a_new_table_has_just_the_columns_and_the_key(db):
    name = db.fresh_name()
    assert db.write(rows(*OLD), name, key="id").rows == 3
    assert (stored(db, name), staging_of(db)) == (OLD, [])
    with pytest.raises(etl.EtlError, match="exists already"):
        db.write(rows(*OLD), name)
    with pytest.raises(etl.EtlError, match=r"(id = |id\)=\(|id: )2"):
        db.write(rows((4, "d"), (2, "x"), (5, "e")), name, mode="append")
    assert (stored(db, name), staging_of(db)) == (OLD, [])


def test_a_new_table_with_a_repeated_key_is_not_made(db):
    name = db.fresh_name()
    with pytest.raises(etl.EtlError, match='v = "b"'):
        db.write(rows(*OLD, (4, "b")), name, key="v")
    with pytest.raises(etl.EtlError, match='key column "v" is NULL'):
        db.write(rows(*OLD, (4, None)), name, key="v")
    assert name not in db.tables()


def test_columns_match_by_name_and_the_others_take_their_defaults(db):
    table = db.table("note VARCHAR(5) DEFAULT 'none', v VARCHAR(5), id INTEGER")
    db.write(rows(*OLD, names=("ID", "V")), table, mode="append")
    assert stored(db, table) == [("none", v, id) for id, v in OLD]
    with pytest.raises(SchemaMismatchError, match='no column "w"'):
        db.write(rows(*OLD, names=("id", "w")), table, mode="append")


def test_overwrite_keeps_the_constraints_and_the_views(db, table):
    view = db.create("VIEW", f"AS SELECT * FROM {table}")
    db.write(rows((7, "x"), (1, "y")), table, mode="overwrite")
    assert stored(db, view) == [(1, "y"), (7, "x")]
    with pytest.raises(etl.EtlError, match=r"(id = |id\)=\(|id: |key \")8"):
        db.write(rows((8, "x"), (9, "y"), (8, "z")), table, mode="overwrite")
    assert stored(db, view) == [(1, "y"), (7, "x")]
    with pytest.raises(etl.UsageError, match="it is a view"):
        db.write(rows((8, "x")), view, mode="append")


def test_a_table_can_be_overwritten_from_itself(db, table):
    db.write(
        db.read(table).filter(f"{db.read(table).schema.names[0]} > 1"), table, mode="overwrite"
    )
    assert stored(db, table) == OLD[1:]


@pytest.mark.parametrize("rule", ["", "ON DELETE CASCADE"])
def test_overwrite_spares_the_rows_that_refer_to_keys_which_stay(db, table, rule):
    if rule:
        db.needs("cascades")
    child = db.table(f"p INTEGER, FOREIGN KEY (p) REFERENCES {table} (id) {rule}", [(1,), (2,)])
    db.write(rows((1, "x"), (2, "y"), (4, "z")), table, mode="overwrite")
    assert (stored(db, table), stored(db, child)) == ([(1, "x"), (2, "y"), (4, "z")], [(1,), (2,)])
    if not rule:
        with pytest.raises(etl.EtlError, match=r"(id = |id\)=\(|p: )2"):
            db.write(rows((1, "x")), table, mode="overwrite")


def test_a_broken_constraint_shows_the_key(db, table):
    db.needs("key of a failed check")
    columns = "id INTEGER NOT NULL PRIMARY KEY, v INTEGER CHECK (v <> 3)"
    child = db.table(f"{columns}, FOREIGN KEY (v) REFERENCES {table} (id)")
    good = [(n, 1) for n in range(100, 111)]
    for bad, shown in ((3, r"id = 77|\(77, 3\)"), (9, r"id = 77|\(v\)=\(9\)|id: 9")):
        with pytest.raises(etl.EtlError, match=shown):
            db.write(rows(*good[:7], (77, bad), *good[7:]), child, mode="append")
    assert stored(db, child) == []


def test_merge_replaces_adds_and_removes(db, table):
    result = db.write(rows((2, "x"), (4, "y")), table, mode="merge", key="id")
    assert (stored(db, table), changes(result)) == ([OLD[0], (2, "x"), OLD[2], (4, "y")], [1, 1, 0])
    removing = {"mode": "merge", "key": "id", "deletes": "remove"}
    with pytest.raises(TooManyDeletesError, match="3 of the 4"):
        db.write(rows((2, "z")), table, **removing)
    result = db.write(rows((2, "z"), (5, None)), table, **removing, max_deletes=1)
    assert (stored(db, table), changes(result)) == ([(2, "z"), (5, None)], [1, 1, 3])


def test_merge_flags_rows_and_takes_the_flag_off_again(db, table):
    flagging = {"mode": "merge", "key": "id", "deletes": "flag"}
    assert db.write(rows(*OLD[:2]), table, **flagging).counters["ROWS_FLAGGED"] == 1
    assert [bool(row[2]) for row in stored(db, table)] == [False, False, True]
    assert db.write(rows(*OLD[:2]), table, **flagging).counters["ROWS_FLAGGED"] == 0
    assert changes(db.write(rows(*OLD[1:]), table, **flagging)) == [1, 1, 0]
    assert [bool(row[2]) for row in stored(db, table)] == [True, False, False]


def test_merge_refuses_a_key_that_several_rows_have(db):
    table = db.table("id INTEGER, v VARCHAR(5)", [*OLD, (3, "d")])
    with pytest.raises(etl.EtlError, match="several of the new rows have id = 5"):
        db.write(rows((5, "x"), (1, "y"), (5, "z")), table, mode="merge", key="id")
    with pytest.raises(etl.EtlError, match="several of its rows have id = 3"):
        db.write(rows((3, "x")), table, mode="merge", key="id")
    assert stored(db, table) == [*OLD, (3, "d")]


def test_keys_that_differ_in_case_or_spaces_are_different_keys(db):
    db.needs("trailing spaces")
    loose = {"sqlite": "TEXT COLLATE NOCASE"}.get(db.family, "VARCHAR(5)")
    table = db.table(f"id INTEGER, v {loose}", OLD)
    db.write(rows((7, "A"), (8, "a "), (9, "b"), (6, "B")), table, mode="merge", key="v")
    assert stored(db, table) == [(1, "a"), (3, "c"), (6, "B"), (7, "A"), (8, "a "), (9, "b")]


def test_update_adds_no_row(db, table):
    counters = db.write(rows((2, "x"), (4, "y")), table, mode="update", key="id").counters
    assert stored(db, table) == [OLD[0], (2, "x"), OLD[2]]
    assert (counters["ROWS_REPLACED"], counters["ROWS_UNMATCHED"]) == (1, 1)


def test_evolve_adds_columns_and_widens_only_those_that_a_value_outgrows(db):
    db.needs("widening")
    table = db.table("id INTEGER NOT NULL PRIMARY KEY, v VARCHAR(3) DEFAULT 'x', n INTEGER")
    before = db.read(table).schema
    new = rows((1, "longer", 2**40, 0.5), names=("id", "v", "n", "added"))
    with pytest.raises(etl.EtlError, match=r"(id = |id\)=\(|id: |key \")1"):
        db.write(etl.concat([new, new]), table, mode="append", schema_change="evolve")
    assert db.read(table).schema == before
    db.write(new, table, mode="append", schema_change="evolve")
    db.write(rows((2,), names=["id"]), table, mode="append")
    assert stored(db, table) == [(1, "longer", 2**40, 0.5), (2, "x", None, None)]
    assert db.read(table).schema[0].type == before[0].type


def test_types_that_a_function_decides_may_widen_from_task_to_task(db):
    name = db.fresh_name()
    dataset = rows(*((n, "") for n in range(8))).flat_map(
        lambda row: [{"id": row["id"], "v": None if row["id"] < 3 else row["id"] / 2}]
    )
    db.write(dataset.flat_map(lambda row: []), name)
    assert name not in db.tables()
    db.write(dataset, name, key="id")
    assert stored(db, name) == [(n, None if n < 3 else n / 2) for n in range(8)]
    db.write(dataset.flat_map(lambda row: []), name, mode="merge", key="id")
    assert len(stored(db, name)) == 8
    db.write(dataset.flat_map(lambda row: []), name, mode="overwrite")
    assert stored(db, name) == []


def test_names_and_values_stay_data(db):
    names = ["select", "a\"b`c'; DROP TABLE x; --", "100%s :x ?", "back\\slash {0}", "Größe"]
    texts = ["'); DROP TABLE x; --", "\\N", "NULL", "a\tb\nc\r\\", "%s ? :x {fn x} 😀", "\\.", ""]
    table = pa.table(dict.fromkeys(names, texts))
    name = f"{db.fresh_name()} 'o\"`%s{{x}}.y"
    db.made.append(name)
    for options in ({"key": names[1:3]}, {"key": names[2], "mode": "merge", "deletes": "remove"}):
        db.write(from_table(table, 3), db.quote(name), **options)
        assert stored(db, db.quote(name)) == sorted(((each,) * 5 for each in texts), key=repr)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"mode": "merge"}, "needs key="),
        ({"mode": "upsert"}, "no mode"),
        ({"mode": "append", "key": "id", "deletes": "remove"}, 'needs mode="merge"'),
        ({"key": "nr"}, 'no column "nr"'),
        ({"column_types": {"w": "TEXT"}}, 'no column "w"'),
        ({"max_connections": 0}, "from 1"),
        ({"resume": True}, 'no option "resume"'),
    ],
)
def test_wrong_options_are_refused(sqlite, options, said):
    with pytest.raises(etl.UsageError, match=said):
        sqlite.write(rows(*OLD), "t", **options)


def test_a_table_without_transactions_is_refused_with_the_reason(mariadb):
    table = mariadb.create("TABLE", "(id INT, v TEXT) ENGINE = MyISAM")
    with pytest.raises(etl.UsageError, match="MyISAM, has no transactions"):
        mariadb.write(rows(*OLD), table, mode="append")


def test_postgres_keeps_grants_takes_identities_and_refuses_what_it_computes(postgres):
    table = postgres.table(
        "id int GENERATED ALWAYS AS IDENTITY, v text, n int GENERATED ALWAYS AS (id * 2) STORED"
    )
    postgres.run(f"GRANT SELECT ON {table} TO PUBLIC")
    postgres.write(rows(*OLD), table, mode="overwrite")
    assert stored(postgres, table) == [(id, v, 2 * id) for id, v in OLD]
    assert postgres.run(f"SELECT has_table_privilege('public', '{table}', 'SELECT')") == [(True,)]
    with pytest.raises(etl.UsageError, match='computes its column "n"'):
        postgres.write(postgres.read(table), table, mode="overwrite")
    with pytest.raises(etl.UsageError, match="63 bytes"):
        postgres.write(rows(*OLD), "x" * 64)


def test_a_pooler_may_stand_between(request, pgbouncer_url):
    with open_database(replace(POSTGRES, url=lambda _: pgbouncer_url), request) as pooled:
        name = pooled.fresh_name()
        for mode in ("error", "merge"):
            pooled.write(rows(*OLD), name, mode=mode, key="id")
        assert stored(pooled, name) == OLD


def test_an_overwrite_is_refused_if_every_record_was_rejected(sqlite, tmp_path):
    table = sqlite.table("id INTEGER, v TEXT", OLD)
    (tmp_path / "in.csv").write_text("id,v\nx,y\n")
    dataset = etl.read_csv(tmp_path / "in.csv", schema={"id": pa.int64()}, on_error="skip")
    with pytest.raises(etl.EtlError, match="rejected every record"):
        sqlite.write(dataset, table, mode="overwrite")
    assert stored(sqlite, table) == OLD


@pytest.mark.parametrize("name", "cemnrst")
def test_a_table_may_have_a_name_of_one_letter(sqlite, name):
    sqlite.table("id INTEGER PRIMARY KEY, v TEXT", OLD, name)
    sqlite.write(rows((1, "x"), (2, "b"), (4, "y")), name, mode="merge", key="id", deletes="remove")
    assert stored(sqlite, name) == [(1, "x"), (2, "b"), (4, "y")]


def test_sqlite_matches_a_time_however_it_is_spelt(sqlite):
    spellings = ["2020-01-01 10:00:00.000000", "2020-01-02T10:00:00", "2020-01-03"]
    table = sqlite.table("at TIMESTAMP PRIMARY KEY, v INTEGER", [(each, 0) for each in spellings])
    sqlite.write(sqlite.read(table).with_columns(v="1"), table, mode="merge", key="at")
    assert sorted(sqlite.run(f"SELECT * FROM {table}")) == [(each, 1) for each in spellings]
