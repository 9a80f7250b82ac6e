import json
import logging
import os
from pathlib import Path

import pyarrow as pa
import pytest

import etl
from etl.counters import changes_of
from tests.databases.backends import DUCKDB, MYSQL8, POSTGRES, POSTGRES18, SQLITE
from tests.databases.informix.backends import INFORMIX
from tests.databases.jdbc import backends as jdbc
from tests.support import listing
from tests.sync.shop import on

KEYLESS = "id INTEGER, v VARCHAR(20)"


def three_nights(shop):
    shop.table("orders", rows=8)
    shop.table("notes", KEYLESS, [(1, "a"), (1, "a"), (None, None)])
    shop.table("codes", "v VARCHAR(20), code VARCHAR(9) NOT NULL UNIQUE", [(None, "x")])
    shop.table("empty", rows=0)
    names = "orders", "notes", "codes", "empty"
    actions = {name: each.action for name, each in shop.sync().items()}
    assert actions == {"orders": "mirror", "notes": "copy", "codes": "mirror", "empty": "mirror"}
    shop.assert_mirrored(*names)

    shop.run(
        "DELETE FROM @orders WHERE id = 1",
        "UPDATE @orders SET v = 'new' WHERE id = 2",
        "UPDATE @orders SET id = 30 WHERE id = 3",
        "DELETE FROM @notes WHERE id IS NULL",
    )
    changes = changes_of(shop.sync()["orders"].result.counters)
    assert changes == {"inserted": 1, "replaced": 1, "removed": 2, "flagged": 0}
    shop.assert_mirrored(*names)

    shop.run(
        "ALTER TABLE @orders ADD COLUMN qty INTEGER DEFAULT 7",
        "ALTER TABLE @notes DROP COLUMN v",
        "ALTER TABLE @codes DROP COLUMN v",
        "INSERT INTO @codes VALUES ('y')",
    )
    shop.sync()
    shop.assert_mirrored(*names)
    assert shop.output("codes", "code", "v") == [("x", None), ("y", None)]
    assert [sum(n.startswith("part-") for n in listing(shop.path(t))) for t in names] == [1] * 4
    assert listing(shop.lake) == sorted(shop.prefix + name for name in names)


def test_outputs_equal_their_tables_night_after_night(any_shop):
    three_nights(any_shop)


@on(POSTGRES18)
def test_so_they_do_on_hdfs(shop, hdfs_dir):
    shop.lake = f"{hdfs_dir}/lake"
    three_nights(shop)


@on(MYSQL8)
def test_so_they_do_on_a_cluster(shop, client):
    three_nights(shop)


@on(DUCKDB, INFORMIX, *jdbc.BACKENDS)
def test_other_drivers_serve_one_table_after_another(shop):
    for name in "abc":
        shop.table(name, "id INTEGER NOT NULL PRIMARY KEY, v VARCHAR(20)")
    if shop.db.backend.name.startswith("jdbc-") and not shop.url.startswith("jdbc:"):
        shop.url = jdbc.jdbc_url(
            shop.url, {"postgres": "postgresql", "mysql": "mariadb"}[shop.db.family]
        )
    options = shop.db.options | {"max_connections": 2}
    settings = "\n".join(f"{name} = {json.dumps(v, default=str)}" for name, v in options.items())
    shop.sync(settings)
    shop.run("DELETE FROM @b WHERE id = 1")
    shop.sync(settings)
    shop.assert_mirrored(*"abc")


@on(POSTGRES)
def test_a_table_may_gain_change_and_lose_its_key(shop):
    shop.table("t", KEYLESS, [(1, "a"), (1, "a"), (None, "b"), (3, "c"), (4, "d")])
    nights = [
        ("SELECT 1", "copy"),
        ("DELETE FROM @t WHERE v = 'a'; UPDATE @t SET id = 2 WHERE id IS NULL", "copy"),
        ("ALTER TABLE @t ADD CONSTRAINT @k PRIMARY KEY (id)", "copy"),
        ("UPDATE @t SET v = 'same'", "mirror"),
        ("ALTER TABLE @t DROP CONSTRAINT @k, ADD n serial CONSTRAINT @k PRIMARY KEY", "copy"),
        ("UPDATE @t SET id = 1", "mirror"),
        ("ALTER TABLE @t DROP CONSTRAINT @k; INSERT INTO @t SELECT * FROM @t", "copy"),
    ]
    for change, action in nights:
        shop.run(change)
        assert shop.sync()["t"].action == action
        shop.assert_mirrored("t")


def test_a_key_that_may_hold_null_is_no_key(shop):
    shop.table("unique_", "v TEXT UNIQUE", [(None,), (None,)])
    shop.table("with_null", "v TEXT PRIMARY KEY", [(None,), (None,)])
    shop.table("without", "v TEXT PRIMARY KEY", [("a",)])
    assert [each.action for each in shop.sync().values()] == ["copy", "copy", "mirror"]
    shop.assert_mirrored("unique_", "with_null", "without")


def test_a_given_key_must_tell_rows_apart(shop):
    shop.table("t", KEYLESS, [(1, "a"), (1, "b")])
    shop.fail('key = "id"', match=r"same key \(id\).* key = \[\]")
    assert shop.sync('key = ["ID", "v"]')["t"].action == "mirror"
    assert shop.sync("key = []")["t"].action == "copy"
    shop.assert_mirrored("t")


@pytest.mark.parametrize("columns", [KEYLESS, "id INTEGER PRIMARY KEY, v TEXT"])
def test_losing_over_half_of_the_rows_needs_max_deletes(shop, columns):
    shop.table("t", columns, 10)
    shop.sync()
    shop.run("DELETE FROM t WHERE id >= 4")
    shop.fail(match="max_deletes", dry_run=True)
    shop.fail(match="max_deletes")
    assert len(shop.output("t")) == 10
    shop.sync("max_deletes = 1", resume=True)
    shop.assert_mirrored("t")


def test_a_mirror_replaces_another_tools_files_only_if_told(shop):
    shop.table("t")
    os.makedirs(shop.path("t"))
    Path(shop.path("t"), "part-m-00000").write_text("theirs\n")
    shop.fail(match="another tool.* max_deletes = 1")
    shop.sync("max_deletes = 1")
    shop.assert_mirrored("t")


@on(POSTGRES)
def test_a_type_that_cannot_be_kept_fails_until_one_overwrite(shop):
    shop.table("t")
    shop.sync()
    shop.run("ALTER TABLE @t ALTER v TYPE date USING date '2024-01-01'")
    shop.fail(match='"v"')
    assert shop.output("t")[0] == (0, "v0")
    shop.sync('[tables."@t"]\nmode = "overwrite"')
    assert [shop.sync()["t"].action for _ in range(2)] == ["copy", "mirror"]
    shop.assert_mirrored("t")


def test_a_copy_can_be_held_to_its_columns(shop):
    shop.table("t", KEYLESS)
    shop.sync()
    shop.run("ALTER TABLE t ADD COLUMN qty INTEGER")
    shop.fail('schema_change = "error"', match='"qty" is missing')


def test_flagged_rows_need_a_key(shop):
    shop.table("keyed")
    shop.table("keyless", KEYLESS)
    shop.fail('deletes = "flag"', match='"keyless".* needs a key')
    settings = 'deletes = "flag"\n[tables.keyless]\ndeletes = "remove"'
    shop.sync(settings)
    shop.run("DELETE FROM keyed WHERE id = 0")
    shop.sync(settings)
    assert shop.output("keyed", "id", "_deleted")[:2] == [(0, True), (1, False)]


def test_a_new_table_is_taken_and_a_dropped_one_keeps_its_output(shop):
    shop.table("kept")
    shop.run("CREATE TABLE dropped AS SELECT 1 AS n")
    shop.sync()
    shop.run("DROP TABLE dropped")
    shop.table("new")
    assert list(shop.sync()) == ["kept", "new"]
    assert shop.output("dropped") == [(1,)]


def test_each_table_follows_its_own_settings(shop):
    for name in ("days", "events", "log_a", "log_b", "people", "tmp_x", "upserts"):
        shop.table(name)
    shop.run("CREATE VIEW few AS SELECT * FROM people WHERE id < 1", "CREATE VIEW no AS SELECT 1")
    settings = """
        include = ["*", "few"]
        exclude = ["tmp_*"]
        where = "id < 100"
        [tables.log_b]
        format = "jsonl"
        [tables."log_*"]
        mode = "append"
        format = "csv"
        compression = "gzip"
        [tables.events]
        mode = "append"
        incremental = "id"
        partition_by = ["v"]
        where = ""
        [tables.people]
        columns = ["id"]
        where = "id > 1"
        types = { id = "int8" }
        [tables.days]
        mode = "overwrite_partitions"
        partition_by = "v"
        [tables.upserts]
        mode = "merge"
    """
    shop.sync(settings)
    shop.run("INSERT INTO events VALUES (100, 'v0')", "DELETE FROM upserts WHERE id = 0")
    shop.run("DELETE FROM days WHERE id > 0", "UPDATE days SET id = 9")
    assert " ".join(shop.sync(settings)) == "days events few log_a log_b people upserts"
    assert shop.output("days", "id") == [(1,), (2,), (3,), (9,)]
    shop.assert_mirrored("events", "few")
    assert "v=v0" in listing(shop.path("events"))
    assert etl.read_csv(f"{shop.path('log_a')}/*.csv.gz").count() == 8
    assert etl.read_jsonl(f"{shop.path('log_b')}/*.jsonl.gz").count() == 8
    people = etl.read_parquet(shop.path("people")).to_arrow()
    assert people == pa.table({"id": pa.array([2, 3], pa.int8())})
    assert len(shop.output("upserts")) == 4


@on(SQLITE, POSTGRES)
def test_a_tables_name_stays_text(shop):
    names = ["../up", "a.b", 'q"uote', "it's 100%", "[x]*", "{table}"]
    for name in names:
        shop.db.table("id INTEGER PRIMARY KEY", [(1,)], shop.db.quote(shop.prefix + name))
    schema = 'schema = "public"' * (shop.db.family == "postgres")
    assert [each.result.rows for each in shop.sync(schema).values()] == [1] * len(names)
    assert len(listing(shop.lake)) == len(names)
    assert not any(name.startswith(".") for name in listing(shop.lake))


def test_two_tables_may_not_share_a_folder(shop):
    shop.table("a")
    shop.table("b")
    for target in (shop.path("a"), f"{shop.path('a')}/in"):
        with pytest.raises(etl.UsageError, match='"a" and "b" would both go into'):
            shop.sync(f"[tables.b]\ntarget = '{target}'")
    assert shop.files() is None


def test_each_table_is_logged(shop, caplog):
    shop.table("t")
    with caplog.at_level(logging.INFO, "etl.sync"):
        shop.sync()
    records = [(r.table, r.status, r.rows) for r in caplog.records if r.name == "etl.sync"]
    assert records == [("t", "staged", 4), ("t", "published", 4)]


def test_a_column_that_is_no_longer_chosen_does_not_stay_unasked(shop):
    shop.table("people")
    shop.sync()
    shop.fail('columns = ["id"]', match='leaves out "v"')
    shop.sync('columns = ["id"]\nschema_change = "evolve"')
    assert shop.output("people")[0] == (0, "v0")
    shop.sync('columns = ["id"]\nmode = "overwrite"')
    shop.sync('columns = ["id"]')
    assert shop.output("people")[0] == (0,)


def test_a_merge_goes_on_under_another_key_that_has_no_counter(shop):
    shop.table("t")
    shop.sync('mode = "merge"')
    shop.run("INSERT INTO t VALUES (9, 'v9')")
    shop.sync('mode = "merge"\nkey = ["v"]')
    shop.assert_mirrored("t")
