"""A sync whose targets are Hive or Iceberg tables."""

from dataclasses import dataclass
from pathlib import Path

import pytest

import etl
from etl.sync.catalogs import RunMarks
from tests.databases import backends
from tests.databases.backends import rows_of
from tests.sinks.hive.destination import HiveTable
from tests.sinks.iceberg.destination import Iceberg
from tests.sync.shop import Shop, on, statuses


@dataclass
class Lake:
    """The tables that a shop is synced to. `where` is the line of the file that leads there."""

    shop: Shop
    kind: str
    database: str
    place: str | dict
    where: str

    def sync(self, settings="", **options):
        return self.shop.sync(f"{self.where}\n{settings}", **options)

    def fail(self, settings="", match=None, **options):
        return self.shop.fail(f"{self.where}\n{settings}", match, **options)

    def table(self, name):
        name = f"{self.database}.{self.shop.prefix}{name}"
        return (HiveTable if self.kind == "hive" else Iceberg)(self.place, name)

    def rows(self, name):
        return sorted(rows_of(self.table(name).read().to_arrow()), key=repr)

    def assert_mirrored(self, *names):
        for name in names:
            source = self.shop.db.read(self.shop.prefix + name).to_arrow()
            assert self.rows(name) == sorted(rows_of(source), key=repr)


def only(kind):
    return pytest.mark.parametrize("lake", [kind], indirect=True)


@pytest.fixture(params=["hive", "iceberg"])
def lake(request, shop):
    if request.param == "hive":
        url, database = map(request.getfixturevalue, ("metastore", "hive_database"))
        lake = Lake(shop, "hive", database, url, f"metastore = '{url}'")
    else:
        catalog = {"uri": f"sqlite:///{shop.lake}/catalog.db"}
        lake = Lake(shop, "iceberg", "raw", catalog, f"warehouse = '{shop.lake}'")
    shop.target = f"{lake.kind}:{lake.database}.{{table}}"
    return lake


@on(backends.SQLITE, backends.POSTGRES)
def test_a_mirror_follows_rows_and_columns(shop, lake):
    shop.table("keyed", '"Id" INTEGER PRIMARY KEY, "V" VARCHAR(20)', rows=6)
    shop.table("keyless", "id INTEGER, v VARCHAR(20)")
    shop.table("empty", rows=0)
    assert set(statuses(lake.sync()).values()) == {"published"}
    lake.assert_mirrored("keyed", "keyless", "empty")

    shop.run('DELETE FROM @keyed WHERE "Id" = 0', """UPDATE @keyed SET "V" = 'x' WHERE "Id" = 1""")
    shop.run("INSERT INTO @keyless VALUES (1, 'v1')", "INSERT INTO @empty VALUES (1, NULL)")
    tables = lake.sync()
    assert [tables[name].action for name in ("keyed", "keyless")] == ["mirror", "copy"]
    assert tables["keyed"].result.counters["MAP_INPUT_RECORDS"] == 1
    lake.assert_mirrored("keyed", "keyless", "empty")

    shop.run(*(f"ALTER TABLE @{t} ADD n INTEGER DEFAULT 7" for t in ("keyed", "keyless")))
    lake.sync()
    lake.assert_mirrored("keyed", "keyless")
    assert lake.sync()["keyed"].result.rows == 0


def test_many_new_tables_commit_side_by_side(shop, lake):
    names = [f"t{n}" for n in range(12)]
    for name in names:
        shop.table(name)
    lake.sync()
    lake.assert_mirrored(*names)


def test_no_table_changes_if_one_fails_or_in_a_dry_run(shop, lake):
    shop.table("a")
    shop.table("b")
    assert set(statuses(lake.sync(dry_run=True)).values()) == {"planned"}
    assert shop.files() is None
    with pytest.raises(etl.EtlError, match="There is no"):
        lake.rows("a")

    lake.sync()
    before = lake.rows("a"), lake.rows("b")
    shop.run("UPDATE a SET v = 'new' WHERE id = 1")
    assert lake.sync(dry_run=True)["a"].result.counters["ROWS_REPLACED"] == 1
    shop.run("DELETE FROM b")
    assert lake.fail(match="max_deletes")["b"].status == "failed"
    assert (lake.rows("a"), lake.rows("b")) == before
    lake.sync("max_deletes = 1")
    lake.assert_mirrored("a", "b")


def test_a_resume_does_not_repeat_an_append_that_was_published(shop, lake):
    shop.table("events")

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RunMarks, "save", interrupt)
        with pytest.raises(KeyboardInterrupt):
            lake.sync("mode = 'append'")
    lake.sync("mode = 'append'", resume=True)
    assert len(lake.rows("events")) == 4
    lake.sync("mode = 'append'", resume=True)
    assert len(lake.rows("events")) == 8


def test_an_incremental_append_and_a_backfill_go_to_partitions(shop, lake):
    shop.table("t")
    lake.sync(settings := "mode = 'append'\nincremental = 'id'\npartition_by = 'V'")
    shop.run("INSERT INTO t VALUES (9, 'v1')")
    assert lake.sync(settings)["t"].result.rows == 1
    shop.run("DELETE FROM t WHERE id = 1")
    lake.sync("mode = 'overwrite_partitions'\nwhere = \"v = 'v1'\"")
    lake.assert_mirrored("t")


def test_a_copy_changes_no_column_if_that_is_forbidden(shop, lake):
    shop.table("t", "id SMALLINT, v VARCHAR(20)")
    for _ in range(2):
        lake.sync(strict := "schema_change = 'error'")
    shop.run("ALTER TABLE t ADD n INTEGER")
    lake.fail(strict, match='"n"')
    assert lake.table("t").read().schema.names == ["id", "v"]


def test_a_column_that_is_withheld_does_not_stay_unasked(shop, lake):
    shop.table("t", "id INTEGER PRIMARY KEY, Secret VARCHAR(20)")
    lake.sync()
    lake.fail("columns = ['id']", match="columns leaves out")
    lake.sync("columns = ['id']\nmode = 'overwrite'")
    assert lake.table("t").read().schema.names == ["id"]


def test_each_table_has_its_location(shop, lake):
    shop.table("a")
    shop.table("b")
    with pytest.raises(etl.UsageError, match=r"Put \{table} in location"):
        lake.sync(f"location = '{shop.folder}/own'")
    lake.sync(f"location = '{shop.folder}/own/{{table}}'")
    assert all(any(Path(shop.folder, "own", name).rglob("*.parquet")) for name in "ab")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("parts = 2", "line 5: parts has no meaning"),
        ("tables.a.target_table = 'x'", "target_table has no meaning"),
        ("tables.a.target = 'KIND://host/a'", "say where that is"),
        ("tables.a.target = 'KIND:DATABASE.b'", '"a" and "b" would both go into'),
        ("location = '{name}'", "Only {table} is filled in"),
    ],
)
def test_a_wrong_setting_is_named(shop, lake, settings, message):
    shop.table("a")
    shop.table("b")
    with pytest.raises(etl.UsageError, match=message):
        lake.sync(settings.replace("KIND", lake.kind).replace("DATABASE", lake.database))


@pytest.mark.parametrize("name", ["a.b", "../up"])
def test_a_name_never_leads_to_another_database_or_folder(shop, lake, name):
    shop.run(f'CREATE TABLE "{name}" (id INTEGER PRIMARY KEY)')
    with pytest.raises(etl.UsageError, match="a target of its own"):
        lake.sync()
    lake.sync(f"[tables.'{name}']\ntarget = '{lake.kind}:{lake.database}.plain'")
    assert lake.rows("plain") == []


@only("iceberg")
def test_iceberg_takes_transforms_properties_and_a_catalog_as_a_table(shop, lake, spark):
    shop.table("t")
    lake.where = f"catalog = {{ uri = 'sqlite:///{shop.folder}/c.db', warehouse = '{shop.lake}' }}"
    lake.place = {"uri": f"sqlite:///{shop.folder}/c.db", "warehouse": f"file://{shop.lake}"}
    for _ in range(2):
        lake.sync("partition_by = ['bucket(2, ID)']\nproperties = { comment = 'Shop' }")
    table = lake.table("t").table
    assert (str(table.spec().fields[0].transform), table.properties["comment"]) == (
        "bucket[2]",
        "Shop",
    )
    assert sorted(spark.sql(f"SELECT * FROM {spark.iceberg(lake.place)}.raw.t")) == lake.rows("t")
    lake.fail("partition_by = ['day(placed)']", match='line 5: There is no column "placed"')


@only("hive")
@pytest.mark.parametrize("format", ["text", "orc"])
def test_hive_takes_a_format_and_types(shop, lake, spark, format):
    shop.table("t")
    lake.sync(settings := f"format = '{format}'\ncolumn_types = {{ v = 'varchar(9)' }}")
    shop.run("UPDATE t SET v = NULL WHERE id = 1")
    lake.sync(settings)
    table = lake.table("t")
    assert (table.described().columns["v"], table.described().layout.format) == (
        "varchar(9)",
        format,
    )
    assert sorted(spark.sql(f"SELECT * FROM {table}")) == sorted(shop.run("SELECT * FROM t"))


def test_a_mirror_does_not_replace_another_tools_table_unasked(shop, lake, spark):
    shop.table("first")
    lake.sync()
    shop.table("t")
    table = f"{lake.database}.t STORED AS PARQUET"
    if lake.kind == "iceberg":
        table = f"{spark.iceberg(lake.place | {'warehouse': str(shop.lake)})}.raw.t USING iceberg"
    spark.sql(f"CREATE TABLE {table} AS SELECT 9L id, 'theirs' v")
    lake.fail(match="another tool wrote")
    lake.sync("max_deletes = 1")
    lake.assert_mirrored("t")


@only("iceberg")
def test_a_mirror_undoes_another_engines_changes_and_keeps_dropped_columns(shop, lake, spark):
    shop.table("t", "id INTEGER PRIMARY KEY, v TEXT, old TEXT", [(n, "v", "o") for n in range(4)])
    lake.sync()
    shop.run("ALTER TABLE t DROP old")
    lake.sync()
    table = f"{spark.iceberg(lake.place | {'warehouse': str(shop.lake)})}.raw.t"
    spark.sql(f"UPDATE {table} SET v = 'theirs' WHERE id = 1")
    spark.sql(f"INSERT INTO {table} VALUES (9, 'theirs', NULL), (1, 'twice', NULL)")
    assert lake.sync()["t"].action == "mirror"
    assert lake.rows("t") == [(n, "v", None if n == 1 else "o") for n in range(4)]


def test_names_that_differ_in_letter_case_do_not_share_a_table(shop, lake):
    shop.table("a")
    shop.table("b")
    own = f"tables.a.target = '{lake.kind}:{lake.database}.B'"
    with pytest.raises(etl.UsageError, match="would both go into"):
        lake.sync(own)


def test_a_copy_goes_on_after_a_middle_column_has_come_or_gone(shop, lake):
    for columns, row in [
        ("id INTEGER, v TEXT, n INTEGER", {"id": 1, "v": "a", "n": 2}),
        ("id INTEGER, n INTEGER", {"id": 1, "n": 3}),
        ("id INTEGER, w TEXT, m INTEGER, n INTEGER", {"id": 1, "w": "b", "m": 5, "n": 4}),
    ]:
        values = ", ".join(map(repr, row.values()))
        shop.run("DROP TABLE IF EXISTS t", f"CREATE TABLE t ({columns})")
        shop.run(f"INSERT INTO t VALUES ({values})")
        lake.sync()
        [found] = lake.table("t").read().to_arrow().to_pylist()
        assert {name: value for name, value in found.items() if value is not None} == row


def test_a_name_never_leads_out_of_the_locations_folder(shop, lake):
    shop.run('CREATE TABLE "../up" (id INTEGER)', 'INSERT INTO "../up" VALUES (1)')
    own = f"tables.'../up'.target = '{lake.kind}:{lake.database}.plain'"
    lake.sync(f"location = '{shop.folder}/own/{{table}}'\n{own}")
    assert lake.rows("plain") == [(1,)]
    assert not Path(shop.folder, "up").exists()


@only("hive")
def test_a_hive_table_can_keep_its_rows_in_its_folder(shop, lake):
    shop.table("t")
    lake.sync(settings := f"location = '{shop.folder}/own'\nkeep_location = true")
    shop.run("DELETE FROM t WHERE id = 1")
    lake.sync(settings)
    assert etl.read_parquet(f"{shop.folder}/own").count() == 3
