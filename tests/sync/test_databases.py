"""A sync whose target is a database."""

import json
import os
import subprocess
import sys
import uuid

import pytest
import sqlalchemy as sa
from click.testing import CliRunner

import etl
from etl.cli import main
from tests.databases.backends import MARIADB, MYSQL8, POSTGRES, SQLITE
from tests.sync.shop import on, statuses
from tests.sync.warehouse import KINDS, between, into


def changes(outcome):
    facts = outcome.facts()
    return tuple(facts[name] for name in ("inserted", "replaced", "removed"))


@between((POSTGRES, POSTGRES), (POSTGRES, MARIADB), (MARIADB, SQLITE), (SQLITE, POSTGRES))
def test_each_table_equals_its_source_after_every_run(shop, warehouse):
    shop.table("keyed")
    shop.table("keyless", "id INTEGER, v VARCHAR(20)", [(1, "a"), (1, "a"), (None, None), (2, "b")])
    shop.table("empty", rows=0)
    names = ["empty", "keyed", "keyless"]
    assert [each.action for each in shop.sync().values()] == ["mirror", "mirror", "copy"]
    warehouse.assert_mirrored(*names)
    assert [warehouse.key(name) for name in names] == [["id"], ["id"], []]

    for name in names:
        shop.run(
            f"UPDATE @{name} SET v = 'changed' WHERE id = 1",
            f"DELETE FROM @{name} WHERE id = 2",
            f"INSERT INTO @{name} VALUES (9, 'new')",
        )
    keyed = shop.sync()["keyed"]
    assert (keyed.result.rows, changes(keyed)) == (2, (1, 1, 1))
    warehouse.assert_mirrored(*names)

    for name in names:
        shop.run(f"ALTER TABLE @{name} ADD COLUMN n INTEGER DEFAULT 7")
    shop.sync()
    warehouse.assert_mirrored(*names)
    assert warehouse.tables() == sorted([*names, "etl_state"])


@into(*KINDS)
def test_a_table_that_others_filled_or_emptied_becomes_a_mirror(shop, warehouse):
    shop.table("t")
    warehouse.run(
        "CREATE TABLE t (id INTEGER, v VARCHAR(20), own INTEGER DEFAULT 5)",
        "INSERT INTO t (id, v) VALUES (1, 'x'), (1, 'y'), (NULL, 'z'), (8, 'w')",
    )
    assert shop.sync()["t"].action == "copy"
    warehouse.assert_mirrored("t")
    assert shop.sync()["t"].result.rows == 0
    warehouse.run("DELETE FROM t")
    shop.sync()
    assert warehouse.rows("t") == [(n, f"v{n}", 5) for n in range(4)]


@between((SQLITE, SQLITE), (POSTGRES, MARIADB))
def test_the_other_modes(shop, warehouse):
    names = ["append", "cursor", "error", "flag", "merge", "overwrite"]
    for name in names:
        shop.table(name)
    settings = "".join(f'[tables.@{n}]\nmode = "{n}"\n' for n in ("append", "merge", "overwrite"))
    settings += '[tables.@cursor]\nmode = "append"\nincremental = "id"\n'
    settings += '[tables.@flag]\ndeletes = "flag"\n[tables.@error]\nmode = "error"'
    shop.sync(settings)
    assert [name for name in names if not warehouse.key(name)] == ["append"]
    for name in names:
        shop.run(f"DELETE FROM @{name} WHERE id = 0", f"INSERT INTO @{name} VALUES (4, 'v4')")
    shop.fail(settings, 'error": .* exists already', keep_going=True)
    ids = {name: [row[0] for row in warehouse.rows(f"@{name}")] for name in names}
    assert ids == {name: [0, 1, 2, 3, 4] for name in ("cursor", "flag", "merge")} | {
        "append": [0, 1, 1, 2, 2, 3, 3, 4],
        "error": [0, 1, 2, 3],
        "overwrite": [1, 2, 3, 4],
    }
    assert warehouse.rows("@flag", ["id", "_deleted"])[:2] == [(0, True), (1, False)]


POSTGRES_TYPES = {
    "smallint": "1",
    "character varying(7)": "'é'",
    "character(3)": "'ab'",
    "numeric": "1.50",
    "numeric(9,2)": "1.5",
    "uuid": "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'",
    "jsonb": """'{"a": [1]}'""",
    "inet": "'10.0.0.1/8'",
    "integer[]": "'{1,NULL}'",
    "timestamp(3) with time zone": "'2024-02-29 01:02:03.456+02'",
    "interval": "'1 mon 2 days'",
    "bit(3)": "'101'",
    "money": "1.25",
    'text COLLATE "C"': "'x'",
}
MYSQL_TYPES = {
    "mediumint unsigned": "1",
    "tinyint(1)": "2",
    "varchar(7) CHARACTER SET latin1": "'é'",
    "varchar(9)": "'a '",
    "char(3)": "'ab'",
    "enum('a','it''s','b\\\\c')": "'it''s'",
    "set('a','b')": "'a,b'",
    "decimal(9,2)": "1.5",
    "timestamp(3) NULL": "'2024-02-29 01:02:03.456'",
    "time": "'-100:00:00'",
    "year": "2024",
    "bit(3)": "5",
    "varbinary(4)": "x'00ff'",
    "text": "'x'",
}
SQLITE_TYPES = {"VARCHAR(7)": "'é'", "DECIMAL(9,2)": "1.5", "DATETIME": "'2024-02-29 01:02:03'"}
SQLITE_TYPES |= {"NUMERIC": "2", "BIGINT": "3", "": "4"}


def declared(url, table):
    columns = sa.inspect(sa.create_engine(url, poolclass=sa.NullPool)).get_columns(table)
    return [(each["name"], repr(each["type"])) for each in columns]


@between(*zip(KINDS, KINDS, strict=True))
def test_a_database_of_the_same_kind_gets_the_sources_types(shop, warehouse):
    types = {"postgres": POSTGRES_TYPES, "mysql": MYSQL_TYPES, "sqlite": SQLITE_TYPES}
    types = types[shop.db.family]
    columns = ", ".join(f"c{n} {each}" for n, each in enumerate(types))
    shop.table("t", f"code VARCHAR(5), part SMALLINT, {columns}, PRIMARY KEY (part, code)", 0)
    shop.run(f"INSERT INTO @t VALUES ('a', 1, {', '.join(types.values())})")
    shop.sync()
    shop.run("ALTER TABLE @t ADD COLUMN later VARCHAR(11)")
    shop.sync()
    table = f"{shop.prefix}t"
    assert declared(warehouse.url, table) == declared(shop.url, table)
    assert warehouse.key("t") == ["part", "code"]
    assert warehouse.run("SELECT * FROM @t") == shop.run("SELECT * FROM @t")


@between((POSTGRES, POSTGRES))
def test_a_type_that_the_target_lacks_gives_way_to_a_plain_one(shop, warehouse):
    shop.db.create("TYPE", "AS ENUM ('sad', 'glad')", f"{shop.prefix}shared")
    shop.db.create("TYPE", "AS ENUM ('sad', 'glad')", f"{shop.prefix}mood")
    shop.db.create("DOMAIN", "AS integer NOT NULL", f"{shop.prefix}amount")
    warehouse.run("CREATE TYPE @shared AS ENUM ('sad', 'glad')")
    columns = "a @shared, b @mood, c @amount, d @mood[], e integer, f integer"
    shop.table("t", columns.replace("@", shop.prefix), [("sad", "glad", 1, "{sad}", 2, 3)])
    shop.sync('types = { e = "string" }\ncolumn_types = { F = "numeric(4,1)" }')
    (row,) = warehouse.run(f"SELECT {', '.join(f'pg_typeof({c})::text' for c in 'abcdef')} FROM @t")
    assert row == (f"{shop.prefix}shared", "text", "integer", "text[]", "text", "numeric")
    assert warehouse.run("SELECT * FROM @t") == [("sad", "glad", 1, ["sad"], "2", 3)]


@between((MARIADB, MYSQL8))
def test_mysql_lacks_some_types_and_collations_of_mariadb(shop, warehouse):
    columns = "id UUID PRIMARY KEY, v VARCHAR(9) CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin"
    shop.table("t", columns, [(str(uuid.uuid4()), "é ")])
    shop.sync()
    warehouse.assert_mirrored("t")
    assert "length=9" in declared(warehouse.url, f"{shop.prefix}t")[1][1]


def test_sqlite_keeps_a_value_that_is_not_of_its_columns_type(shop, warehouse):
    shop.table("t", "id INTEGER PRIMARY KEY, n INTEGER", [(1, "many"), (2, "few")])
    shop.sync()
    assert warehouse.run("SELECT * FROM t") == [(1, "many"), (2, "few")]


@between(*zip(KINDS, KINDS, strict=True))
def test_the_target_computes_its_generated_columns(shop, warehouse):
    columns = "id INTEGER PRIMARY KEY, n INTEGER, twice INTEGER GENERATED ALWAYS AS (2 * n) STORED"
    shop.table("t", columns, 0)
    warehouse.run(f"CREATE TABLE @t ({columns})")
    shop.run("INSERT INTO @t (id, n) VALUES (1, 1), (2, 2), (3, 3)")
    shop.sync()
    shop.run("UPDATE @t SET n = 9 WHERE id = 1", "DELETE FROM @t WHERE id = 2")
    assert changes(shop.sync()["t"]) == (0, 1, 1)
    warehouse.assert_mirrored("t")


@into(POSTGRES)
def test_target_table_chooses_the_schema_and_the_name(shop, warehouse):
    for name in ("a", "b", '"x.y ""z"";"'):
        shop.table(name)
    warehouse.run("CREATE SCHEMA raw", "CREATE SCHEMA work")
    settings = 'target_table = "raw.shop_{table}"\nstaging_schema = "work"\n'
    for _ in range(2):
        tables = shop.sync(settings + '[tables.b]\ntarget_table = "other"')
    assert {each.result.rows for each in tables.values()} == {0}
    names = {s: set(warehouse.inspector.get_table_names(s)) for s in ("raw", "public", "work")}
    assert names == {"raw": {"shop_a", 'shop_x.y "z";'}, "public": {"other"}, "work": {"etl_state"}}


def test_some_tables_may_go_to_folders_and_others_to_a_database(shop, warehouse):
    for name in "ab":
        shop.table(name)
    shop.target = None
    shop.sync(f"compression = 'gzip'\nmode = 'append'\n[tables.b]\ntarget = '{warehouse.url}'")
    shop.assert_mirrored("a")
    warehouse.assert_mirrored("b")
    assert os.listdir(shop.lake) == ["a"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('format = "csv"', "line 4: format has no meaning where the target is a database"),
        ('compression = "gzip"', "line 4: compression has no meaning"),
        ("parts = 2", "line 4: parts has no meaning"),
        ('storage_options = { a = "b" }', "line 4: storage_options has no meaning"),
        ('[tables.a]\npartition_by = "v"', r"line 5, in \[tables.a\]: partition_by has no meaning"),
        ('mode = "overwrite_partitions"', 'line 4: mode = "overwrite_partitions" has no meaning'),
        ('[tables.a]\ntarget = "x"\ntarget_user = "ann"', "line 6, .* target is a folder"),
        ('[tables.a]\ntarget = "sqlite:///{table}.db"', "line 5, .* add target_table"),
        ('target_schema = "raw"', 'line 4: .* Did you mean "target_table"'),
        ('target_table = "{tabel}"', r"line 4: .* Only \{table\}"),
        ('target_table = "a.b.{table}"', "line 4: .* a schema and a name"),
        ('target_table = "raw.{table}"', 'line 4: .* no schema "raw"'),
        ('target_table = "one"', 'line 4: The tables "a" and "b" would both go into one'),
        ('target_table = "etl_stage_{table}"', "line 4: .* kept for staging"),
        ('column_types = { vv = "TEXT" }', 'line 4: There is no column "vv"'),
    ],
)
def test_a_setting_that_cannot_work_is_refused_by_name(shop, warehouse, settings, message):
    for name in "ab":
        shop.table(name)
    with pytest.raises(etl.UsageError, match=rf"shop\.toml.*{message}"):
        shop.sync(settings)
    assert sorted(os.listdir(shop.folder)) == ["shop.toml", "source.db"]


@on(*KINDS)
def test_the_sources_own_table_is_refused_under_any_url(shop):
    shop.table("t")
    url = sa.make_url(shop.url)
    if shop.db.family == "sqlite":
        os.symlink(url.database, link := shop.folder / "link.db")
        alias = url.set(database=str(link))
    else:
        alias = url.set(host="localhost" if url.host != "localhost" else "127.0.0.1")
    own = {"postgres": "public.", "mysql": f"{url.database}.", "sqlite": ""}[shop.db.family]
    for target, settings in ((url, ""), (alias, f'target_table = "{own}{{table}}"')):
        shop.target = target.render_as_string(False)
        with pytest.raises(etl.UsageError, match="would be written to itself"):
            shop.sync(settings)

    shop.db.made.append(f"{shop.prefix}t_copy")
    shop.sync('target_table = "{table}_copy"')
    with pytest.raises(etl.UsageError, match=r'also reads.* exclude = \[".*t_copy"\]'):
        shop.sync('target_table = "{table}_copy"')


def test_the_tables_of_staging_and_state_are_no_source(shop, warehouse):
    shop.table("t")
    shop.sync()
    warehouse.run("CREATE TABLE etl_stage_0123_0 (id INTEGER)")
    shop.url, shop.target = warehouse.url, None
    assert list(shop.sync('include = ["*"]')) == ["t"]
    flags = ["--connect", warehouse.url, "--warehouse-dir", f"file://{shop.folder}/all"]
    assert CliRunner().invoke(main, ["import-all-tables", *flags]).exit_code == 0
    assert os.listdir(shop.folder / "all") == ["t"]


@into(*KINDS)
def test_a_dry_run_changes_nothing_and_foretells_the_run(shop, warehouse):
    shop.table("keyed")
    shop.table("keyless", "id INTEGER, v VARCHAR(20)")
    planned = shop.sync(dry_run=True)
    assert [(each.status, each.result.rows) for each in planned.values()] == [("planned", 4)] * 2
    assert sorted(os.listdir(shop.folder)) == ["shop.toml", "source.db"]
    assert warehouse.tables() == []

    shop.sync()
    shop.run("DELETE FROM keyed WHERE id = 0", "INSERT INTO keyed VALUES (7, 'a'), (8, 'b')")
    shop.run("ALTER TABLE keyed ADD COLUMN n INTEGER", "ALTER TABLE keyless ADD COLUMN n INTEGER")
    before = warehouse.contents()
    planned = shop.sync(dry_run=True)
    assert warehouse.contents() == before
    assert changes(planned["keyed"]) == changes(shop.sync()["keyed"]) == (2, 3, 1)


@into(*KINDS)
def test_nothing_is_published_if_a_table_is_refused(shop, warehouse):
    shop.table("a")
    shop.table("b")
    shop.table("c", "id INTEGER, v TEXT")
    shop.sync()
    before = warehouse.contents()
    shop.run("UPDATE a SET v = 'new'", "DELETE FROM b WHERE id > 0", "DELETE FROM c")
    tried = shop.fail(match=r"(?s)remove 3 of the 4 rows.*shrink .* from 4 rows", dry_run=True)
    assert statuses(tried) == {"a": "planned", "b": "failed", "c": "failed"}
    shop.fail(match="Nothing was published")
    assert warehouse.contents() == before
    assert shop.fail(keep_going=True)["a"].status == "published"
    shop.sync("max_deletes = 1")
    warehouse.assert_mirrored(*"abc")


KILLED = """
import os, sys, etl
from etl.sinks.sql import joint

publish = joint.publish

def dying(*args):
    publish(*args)
    os._exit(9)

joint.publish = dying
etl.sync(sys.argv[1])
"""


@into(*KINDS)
def test_resume_repeats_no_row_after_a_kill_between_commits(shop, warehouse):
    for name in "abc":
        shop.table(name)
    file = shop.write('mode = "append"')
    assert subprocess.run([sys.executable, "-c", KILLED, file]).returncode == 9
    assert len(set(warehouse.tables()) & set("abc")) == 1
    etl.sync(file, resume=True)
    warehouse.assert_mirrored(*"abc")
    assert warehouse.tables() == [*"abc", "etl_state"]
    assert not warehouse.rows("etl_state")


@between((POSTGRES, POSTGRES))
def test_a_large_table_on_a_cluster(shop, warehouse, client):
    shop.table("t", rows=40)
    shop.sync("rows_per_split = 10")
    shop.run("DELETE FROM @t WHERE id = 5", "UPDATE @t SET v = 'x' WHERE id > 30")
    assert changes(shop.sync("rows_per_split = 10")["t"]) == (0, 9, 1)
    warehouse.assert_mirrored("t")


@into(MARIADB)
@pytest.mark.parametrize("login", ["in the URL", "by its keys"])
def test_the_targets_password_may_hold_anything_and_is_never_shown(
    shop, warehouse, monkeypatch, login
):
    shop.table("t")
    url, user, password = sa.make_url(warehouse.url), f"u{uuid.uuid4().hex[:12]}", "p@s/w:#?&{x}"
    warehouse._run(f"CREATE USER {user} IDENTIFIED BY '{password}'")
    warehouse.run(f"GRANT ALL ON {url.database}.* TO {user}")
    place, settings = f"{url.host}:{url.port}/{url.database}", ""
    shop.target = f"{url.drivername}://{user}:${{WORD}}@{place}"
    if login == "by its keys":
        shop.target = f"{url.drivername}://{place}"
        settings = f'target_user = "{user}"\ntarget_password = "${{WORD}}"'
    command = ["sync", str(shop.write(settings)), "--json", "-vv"]
    try:
        for word, code in ((password + "!", 1), (password, 0)):
            monkeypatch.setenv("WORD", word)
            ran = CliRunner().invoke(main, command)
            assert ran.exit_code == code
            assert not any(part in ran.output for part in ("#?&", "%23"))
    finally:
        warehouse.run(f"DROP USER {user}")
    assert json.loads(ran.stdout)["tables"]["t"]["inserted"] == 4
