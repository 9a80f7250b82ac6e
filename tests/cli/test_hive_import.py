"""`--hive-import` and `--hcatalog-table`, night after night, as Spark reads the tables."""

import datetime as dt
import json
import shlex
import time
from decimal import Decimal
from importlib import import_module
from pathlib import Path

import pytest

import etl
from etl.hive.table import describe
from etl.sinks.hive.sink import HiveSink
from tests.cli.helpers import change
from tests.services.hdfs import write_configuration

ORDERS = "--table orders --columns id"
IDS = [(n,) for n in range(1, 9)]


@pytest.fixture
def hive(run, shop, metastore, hive_database):
    """Run a command on the shop. In its flags, DB is the test's database."""

    def hive(flags, command="import", **checks):
        words = shlex.split(flags.replace("DB", hive_database))
        return run(*command.split(), "--connect", shop, "--metastore", metastore, *words, **checks)

    return hive


@pytest.fixture
def load(hive):
    return lambda flags, **checks: hive(f"--hive-import --hive-table DB.t {flags}", **checks)


@pytest.fixture
def hcatalog(hive):
    table = "--hcatalog-database DB --hcatalog-table t"
    return lambda flags, *command, **checks: hive(f"{table} {flags}", *command, **checks)


@pytest.fixture
def sql(spark, hive_database):
    spark.sql(f"USE {hive_database}")

    def sql(statement="SELECT * FROM t"):
        if statement.startswith("SELECT"):
            spark.sql(f"REFRESH TABLE {statement.partition('FROM ')[2].split()[0]}")
        return sorted(spark.sql(statement), key=lambda row: (str(row[0]).zfill(9), repr(row)))

    return sql


@pytest.fixture
def table(metastore, hive_database):
    return lambda: describe(f"{hive_database}.t", metastore)


@pytest.mark.parametrize(
    "flags",
    ["", "-z", "--as-parquetfile", "--fields-terminated-by , --compression-codec bzip2 -m 1"],
)
def test_every_value_is_exact(
    run, postgres_url, postgres_schema, metastore, hive_database, sql, flags
):
    schema, execute = postgres_schema
    execute(r"""CREATE TABLE "T" (id int, "Word" text, n numeric(30, 10), at timestamptz, day date,
        raw bytea, clock time, free numeric, list int[]);
        INSERT INTO "T" VALUES (1, E'a,\001\r\n\\N', 12345678901234567890.0000000001,
            '2010-05-01 01:02:03.000001+02', '1999-12-31', '\x00ff0a', '01:02:03', 1.10, '{1}');
        INSERT INTO "T" (id, "Word") VALUES (2, 'null'), (3, NULL), (4, ''), (5, '\N')""")
    line = f"--table T --hive-import --hive-database {hive_database} {flags} -- --schema {schema}"
    run("import", "--connect", postgres_url, f"-Dhive.metastore.uris={metastore}", *line.split())
    columns = "id, word, n, CAST(at AS STRING), day, raw, clock, free, CAST(list AS STRING)"
    first, *others = sql(f"SELECT {columns} FROM t")
    assert first == (
        *(1, "a,\x01\r\n\\N", Decimal("12345678901234567890.0000000001")),
        *("2010-04-30 23:02:03.000001", dt.date(1999, 12, 31), b"\0\xff\n", "01:02:03", "1.10"),
        "[1]",
    )
    assert [row[1:] for row in others] == [(w, *[None] * 7) for w in ("null", None, "", "\\N")]


def test_sqoops_staging_flags_leave_the_table_and_the_folder_alone(load, sql):
    Path("stage").mkdir()
    Path("stage/mine").touch()
    for flags in ("--target-dir stage --delete-target-dir", "--warehouse-dir stage", "--append"):
        load(f"{ORDERS} {flags} --validate")
    assert sql() == sorted(IDS * 3)
    assert [each.name for each in Path("stage").iterdir()] == ["mine"]


def test_an_external_table_keeps_its_rows_in_its_folder(load, sql):
    line = f"{ORDERS} --target-dir here --external-table-dir here"
    assert "--hive-overwrite" in load(f"{line} --delete-target-dir", code=2).stderr
    for where in ("id=1", "id=2"):
        load(f"{line} --delete-target-dir --hive-overwrite --where {where}")
    assert sql() == [(2,)]
    sql("DROP TABLE t")
    assert "".join(each.read_text() for each in Path("here").glob("[!_.]*")) == "2\n"
    load(f"{line} --where id=3")
    assert sql() == [(2,), (3,)]
    sql("DROP TABLE t")
    load(f"{line} --where id=4 --hive-overwrite")
    assert sql() == [(4,)]


def test_an_overwrite_replaces_one_partition_even_with_no_rows(load, sql):
    line = f"{ORDERS} --hive-partition-key Day --hive-overwrite --hive-partition-value"
    assert "--columns" in load(f"{line.replace('Day', 'id')} 1", code=2).stderr
    for day, where in (("a", "id=1"), ("b", "id=2"), ("c", "id=3"), ("a", "id=4"), ("b", "id=0")):
        load(f"{line} {day} --where {where}")
    assert sql() == [(3, "c"), (4, "a")]
    assert len(sql("SHOW PARTITIONS t")) == 3
    assert "--hive-partition-key day" in load(f"{ORDERS} --hive-overwrite", code=2).stderr
    assert 'not by "id"' in load(f"{line.replace('Day', 'id')} 1", code=2).stderr


def test_create_fails_until_the_table_is_dropped(load, sql):
    line = f"{ORDERS} --create-hive-table --hive-overwrite"
    load(line)
    assert "leave out --create-hive-table" in load(line, code=1).stderr
    sql("DROP TABLE t")
    load(f"{line} --where id=1")
    assert sql() == [(1,)]


def test_a_dry_run_tells_what_would_happen(load, table):
    assert "a new text table" in load(f"{ORDERS} --dry-run").stdout
    assert table() is None
    assert json.loads(load(f"{ORDERS} --json").stdout)["rows"] == 8
    assert (
        "replace"
        in json.loads(load(f"{ORDERS} --dry-run --hive-overwrite --json").stdout)["hive_action"]
    )


def test_mapped_types_hold_the_values_or_fail(load, table):
    assert "would cut" in load("--table orders --map-column-hive region=CHAR(2)", code=1).stderr
    assert table() is None
    load("--table orders --map-column-hive 'ID=string,region=VARCHAR(5),qty=DECIMAL(4,%201)'")
    assert table().columns == {"id": "string", "region": "varchar(5)", "qty": "decimal(4,1)"}
    assert "stays STRING" in load("--table orders --map-column-hive id=INT").stderr


def test_a_value_that_sqoops_table_would_change_fails_until_that_is_accepted(load, sql):
    sql("CREATE TABLE t (id INT, n DOUBLE, note STRING) STORED AS TEXTFILE")
    change("""CREATE TABLE s (id INTEGER, n TEXT, note TEXT);
        INSERT INTO s VALUES (1, '0.10', NULL), (2, '0.12345678901234567891', 'x'),
        (3, NULL, 'a' || char(10) || 'b')""")
    for kind in ("", "--type 'n=decimal(30,20)'"):
        assert "--map-column-hive n=DOUBLE" in load(f"--table s --where id<3 {kind}", code=1).stderr
    line = "--table s --map-column-hive n=DOUBLE"
    assert "--hive-drop-import-delims" in load(line, code=1).stderr
    assert sql() == []
    said = load(f"{line} --hive-drop-import-delims --null-string - --enclosed-by x").stderr
    assert "in place of --null-string, --enclosed-by" in said
    assert sql() == [(1, 0.1, None), (2, 0.12345678901234568, "x"), (3, None, "ab")]


def test_sqoops_parquet_table_gets_milliseconds_and_exports_them(load, hcatalog, sql, monkeypatch):
    sql("CREATE TABLE t (at BIGINT, day BIGINT, n STRING) STORED AS PARQUET")
    change("""CREATE TABLE s (at TIMESTAMP, day DATE, n DECIMAL(5, 2));
        INSERT INTO s VALUES ('2024-07-01 02:00:00.5', '1970-01-02', 1.5);
        CREATE TABLE back (at TIMESTAMP, day DATE, n DECIMAL(5, 2))""")
    monkeypatch.setattr(time, "timezone", -3600)
    assert "--time-zone" in load("--table s --as-parquetfile", code=2).stderr
    load("--table s --as-parquetfile --time-zone Europe/Berlin")
    assert sql() == [(1719792000500, 23 * 3_600_000, "1.50")]
    hcatalog("--table back --time-zone Europe/Berlin", "export")
    before, after = (etl.read_sql("sqlite:///shop.db", name).to_arrow() for name in ("s", "back"))
    assert after == before


def test_columns_match_by_name_or_else_as_sqoops_text_does(load, sql):
    sql("CREATE TABLE t (id INT, area STRING, qty INT) STORED AS TEXTFILE")
    assert '"region" into "area"' in load("--table orders --where id=1").stderr
    assert "NULL there" in load("--table orders --where id=2 --columns qty,id").stderr
    swapped = "--table orders --where id=5 --columns qty,region,id"
    assert "--schema-change evolve" in load(swapped, code=1).stderr
    load(f"{swapped} --schema-change evolve")
    assert sql() == [(1, "north", 1, None), (2, None, 2, None), (5, None, 2, "north")]


def test_an_incremental_import_goes_on_from_sqoops_last_value(load, sql):
    sql("CREATE TABLE t (id INT) PARTITIONED BY (day STRING) STORED AS TEXTFILE")
    sql("INSERT INTO t PARTITION (day='0') VALUES (7)")
    line = f"{ORDERS} --incremental append --check-column id --hive-partition-key day"
    assert "--last-value" in load(f"{line} --hive-partition-value 1", code=range(1, 3)).stderr
    for day in (1, 2, 3):
        load(f"{line} --hive-partition-value {day} --last-value 7 --delete-target-dir")
        change("INSERT OR IGNORE INTO orders (id) VALUES (9)")
    assert sql() == [(7, "0"), (8, "1"), (9, "2")]


def test_an_incremental_import_gets_past_a_partition_that_was_redone(load, sql):
    day = f"{ORDERS} --hive-partition-key day --hive-partition-value"
    nightly = "--incremental append --check-column id --last-value"
    load(f"{day} 1 {nightly} 0")
    change("INSERT INTO orders (id) VALUES (9)")
    load(f"{day} 1 --hive-overwrite")
    change("INSERT INTO orders (id) VALUES (10)")
    assert "as --last-value" in load(f"{day} 2 {nightly} 0", code=2).stderr
    load(f"{day} 2 {nightly} 9")
    assert sql("SELECT id FROM t") == [*IDS, (9,), (10,)]


@pytest.mark.parametrize("below", ["", "/day=1", "/*", "/day=*/etl-*"])
def test_an_export_never_takes_replaced_rows_from_a_tables_folder(load, hive, below):
    change("CREATE TABLE back (id INTEGER, day TEXT)")
    line = f"{ORDERS} --external-table-dir t --hive-partition-key day --hive-partition-value 1"
    for last in (2, 5):
        load(f"{line} --hive-overwrite --where id<={last}")
    refusal = hive(f"--table back --export-dir t{below}", "export", code=2).stderr
    assert "name the table with --hcatalog-database" in refusal


def test_changed_rows_are_merged(load, sql):
    change("""CREATE TABLE s (ID INTEGER PRIMARY KEY, at TIMESTAMP);
        INSERT INTO s VALUES (1, '2024-01-01 00:00:00'), (2, '2024-01-02 00:00:00')""")
    sql("CREATE TABLE t (id INT, at STRING) STORED AS TEXTFILE")
    for _ in range(2):
        load("--table s --incremental lastmodified --check-column at --merge-key ID")
        change("UPDATE s SET at = '2024-01-03 00:00:00' WHERE id = 1")
    assert sql() == [(1, "2024-01-03 00:00:00.0"), (2, "2024-01-02 00:00:00.0")]


@pytest.fixture
def job(run, hive):
    def create(flags):
        line = f"{ORDERS} --hive-import --hive-table DB.t --incremental append --check-column id"
        hive(f"{line} {flags}", "job --meta-connect jobs --create j -- import")
        words = ["job", "--meta-connect", "jobs", "--exec", "j", "--"]
        return lambda *more, **checks: run(*words, *more, **checks)

    return create


def test_a_saved_job_notices_that_its_table_was_dropped(run, job, sql):
    execute = job("--last-value 6")
    execute()
    change("INSERT INTO orders (id) VALUES (9)")
    execute()
    assert sql() == [(7,), (8,), (9,)]
    assert "last.value = 9" in run("job", "--meta-connect", "jobs", "--show", "j").stdout
    sql("DROP TABLE t")
    assert "`-- --hive-overwrite`" in execute(code=1).stderr
    execute("--hive-overwrite")
    change("INSERT INTO orders (id) VALUES (10)")
    execute()
    assert sql() == [*IDS, (9,), (10,)]


def test_a_saved_job_that_overwrites_keeps_the_newest_rows(job, sql):
    execute = job("--hive-overwrite")
    execute()
    change("INSERT INTO orders (id) VALUES (9)")
    execute()
    assert "no new rows" in execute().stderr
    assert sql() == [(9,)]


def test_all_tables_are_loaded_or_none(hive, sql):
    line = "--hive-import --hive-database DB --map-column-hive qty=STRING"
    sql("CREATE TABLE notes (id INT, note STRING) STORED AS TEXTFILE")
    hive(line, "import-all-tables", code=1)
    assert len(sql("SHOW TABLES")) == 1
    for flags in ("", "--hive-overwrite", "--delete-target-dir"):
        hive(f"{line} --hive-delims-replacement _ {flags}", "import-all-tables")
    assert sql("SELECT * FROM notes") == [(1, "a,b"), (1, "a,b"), (2, "c_d"), (2, "c_d")]
    assert sql("SELECT qty FROM orders WHERE id = 1") == [("1",), ("1",)]


@pytest.mark.parametrize(("error", "code"), [(etl.EtlError("Gone."), 1), (KeyboardInterrupt, 130)])
def test_a_resumed_run_adds_to_no_table_twice(hive, sql, monkeypatch, error, code):
    line, commit = "--hive-import --hive-database DB", HiveSink.commit

    def failing(sink, receipts):
        if sink.describe().endswith("orders"):
            raise error
        return commit(sink, receipts)

    with monkeypatch.context() as patched:
        patched.setattr(HiveSink, "commit", failing)
        patched.setattr(import_module("etl.sync.run"), "_COMMITS_AT_ONCE", 1)
        assert "--resume" in hive(line, "import-all-tables", code=code).stderr
    hive(f"{line} --resume", "import-all-tables")
    assert (sql("SELECT id FROM orders"), sql("SELECT id FROM notes")) == (IDS, IDS[:2])


def test_instants_keep_to_the_zone_of_sqoops_text_and_go_back(
    run, postgres_url, postgres_schema, metastore, hive_database, sql
):
    schema, execute = postgres_schema
    execute(r"""CREATE TABLE s (a timestamptz, raw bytea, b timestamptz);
        INSERT INTO s VALUES ('2024-07-01 00:00Z', '\x00ff', '2024-01-01 00:00Z');
        CREATE TABLE back (a timestamptz, raw bytea)""")
    sql("CREATE TABLE t (a STRING, raw STRING, b TIMESTAMP) STORED AS TEXTFILE")
    sql("INSERT INTO t VALUES ('null', 'null', NULL)")
    line = f"""--connect {postgres_url} --metastore {metastore} --time-zone Europe/Berlin
        --hcatalog-table {hive_database}.t --schema {schema} --table"""
    run("import", *line.split(), "s")
    found = sql("SELECT a, raw, CAST(b AS STRING) FROM t WHERE a <> 'null'")
    assert found == [("2024-07-01 02:00:00.0", "00 ff", "2024-01-01 01:00:00")]
    run("export", *line.split(), "back")
    assert etl.read_sql(postgres_url, f"{schema}.back").to_arrow().sort_by("a").to_pylist() == [
        {"a": dt.datetime(2024, 7, 1, tzinfo=dt.UTC), "raw": b"\0\xff"},
        {"a": None, "raw": None},
    ]


def test_hive_home_names_the_metastore(
    run, shop, any_metastore, hive_database, hdfs_dir, sql, cluster
):
    Path("hive").mkdir()
    write_configuration(Path("hive/conf/hive-site.xml"), {"hive.metastore.uris": any_metastore})
    line = f"""{ORDERS} --hive-import --hive-home hive --hive-table {hive_database}.t
        --external-table-dir {hdfs_dir}/t --scheduler {cluster.scheduler_address}"""
    run("import", "--connect", shop, *line.split(), "--map-column-hive", "id=STRING")
    assert sql() == [(str(n),) for (n,) in IDS]


@pytest.mark.parametrize(
    ("stanza", "format"),
    [
        ("STORED AS orcfile tblproperties (\"orc.compress\"=\"ZLIB\")", "orc"),
        ("stored as parquet", "parquet"),
        (r"row format delimited fields terminated by '\t' stored as textfile", "text"),
    ],
)  # fmt: skip
def test_an_hcatalog_table_is_made_only_if_asked_for(hcatalog, sql, table, stanza, format):
    line = f"{ORDERS} --where id=1 --hcatalog-partition-keys y,m --hcatalog-partition-values"
    assert "--create-hcatalog-table" in hcatalog(f"{line} 2024,1", code=1).stderr
    create = f"--create-hcatalog-table --hcatalog-storage-stanza {shlex.quote(stanza)}"
    hcatalog(f"{line} 2024,1 {create}")
    hcatalog(f"{line} 2024,2 {create}", code=1)
    hcatalog(f"{line} '2024, 2'")
    assert (sql(), table().layout.format) == ([(1, "2024", "1"), (1, "2024", "2")], format)


def test_a_table_is_dropped_only_once_its_successor_is_written(hcatalog, sql, table):
    line = "--drop-and-create-hcatalog-table --hive-partition-key day --hive-partition-value"
    hcatalog(f"{line} a --table orders --hcatalog-storage-stanza 'stored as textfile'")
    before = sql()
    hcatalog(f"{line} b --table notes --map-column-hive note=INT", code=1)
    assert (sql(), len(before)) == (before, 8)
    hcatalog(f"{line} b --table notes")
    assert (sql(), table().layout.format) == ([(1, "a,b", "b"), (2, "c\nd", "b")], "orc")


def test_sqoops_rcfile_table_can_be_replaced_but_not_added_to(hcatalog, sql):
    sql("CREATE TABLE t (id INT) STORED AS RCFILE")
    assert "RCFile" in hcatalog(ORDERS, code=1).stderr
    hcatalog(f"{ORDERS} --drop-and-create-hcatalog-table")
    assert sql() == IDS


def test_dynamic_partitions_come_from_the_rows_and_go_back(hcatalog, sql):
    sql("CREATE TABLE t (qty INT, id INT) PARTITIONED BY (y STRING, region STRING) STORED AS ORC")
    line = "--table orders --hcatalog-partition-keys y --hcatalog-partition-values"
    hcatalog(f"{line} 1 --where id<3")
    hcatalog(f"{line} 2 --where id=5")
    assert sql() == [(1, 1, "1", "north"), (2, 2, "1", None), (2, 5, "2", "north")]
    both = "--table orders --hcatalog-partition-keys region,y --hcatalog-partition-values north,3"
    assert "--where" in hcatalog(both, code=1).stderr
    hcatalog(f"{both} --where id=7")
    inner = "--hcatalog-partition-keys region --hcatalog-partition-values x"
    hcatalog(f"-e 'SELECT 9 AS id, 4 AS y' {inner}")
    assert sql("SELECT id, y, region FROM t WHERE id > 5") == [(7, "3", "north"), (9, "4", "x")]
    change("DELETE FROM orders")
    hcatalog(f"{line} 1", "export")
    back = etl.read_sql("sqlite:///shop.db", "orders").to_arrow().to_pylist()
    assert [tuple(row.values()) for row in back] == [(1, "north", 1), (2, None, 2)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--hive-overwrite", "needs --hive-import"),
        ("--hcatalog-table t --hive-overwrite", "Sqoop ignores it"),
        ("--create-hcatalog-table", "needs --hcatalog-table"),
        ("--map-column-hive id=INT", "--type"),
        ("--hive-import --hcatalog-table t", "together"),
        ("--hive-import --hive-ddl", "together"),
        ("--hive-import --as-avrodatafile", "--as-parquetfile"),
        ("--hive-import --lines-terminated-by ';'", "line feed"),
        ("--hive-import --hive-partition-key day", "needs --hive-partition-value"),
        ("--hive-import --hive-partition-key day --hive-partition-value ''", "empty"),
        ("--hive-import --hive-table a.t --hive-database b", "two databases"),
        ("--hive-import --hive-table ''", "empty"),
        ("--hive-import --merge-key id", "--incremental lastmodified"),
        ("--hive-import --append --hive-overwrite", "together"),
        ("--hive-import --incremental lastmodified --check-column id", "--merge-key"),
        ("--hive-import --hive-database DB --map-column-hive idd=INT", 'Did you mean "id"'),
        ("--hive-import --hive-database DB --map-column-hive id=WORD", "not a Hive type"),
        ("--hive-import --map-column-hive id", "COLUMN=TYPE"),
        ("--hcatalog-table t --hcatalog-storage-stanza 'stored as rcfile'", "stored as orc"),
        ("--hcatalog-table t --hcatalog-partition-keys a,b --hcatalog-partition-values 1", "each"),
    ],
)
def test_bad_usage_says_what_to_do(hive, flags, message):
    assert message in hive(f"--table orders {flags}", code=2).stderr
