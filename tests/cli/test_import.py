import gzip
import json
import os
import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

import etl
from etl.cli import imports, sqoop_flags
from etl.cli.sqoop_syntax import character, java_string
from etl.sinks.folder.sink import FolderSink
from tests.cli.helpers import change, text


def test_the_defaults_are_sqoops(sqoop):
    sqoop("--table orders")
    visible = sorted(name for name in os.listdir("orders") if name != "_manifest.json")
    assert visible == ["_SUCCESS", *(f"part-m-0000{n}" for n in range(4))]
    assert Path("orders/part-m-00000").read_text() == "1,north,1\n2,null,2\n"
    assert 'mode="overwrite" is --delete-target-dir' in sqoop("--table orders", code=1).stderr


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--table orders --columns 'qty, id' --where 'id < 3' --m 1", "1,1\n2,2\n"),
        ("-table orders -columns id --where=id>6 -m2 --autoreset-to-one-mapper", "7\n8\n"),
        ("-e 'SELECT id FROM orders WHERE id > 6 AND $CONDITIONS' --split-by id", "7\n8\n"),
        ("-e 'SELECT o.id FROM orders o WHERE id > 6 AND $CONDITIONS' --split-by o.id", "7\n8\n"),
        ("--table orders --columns '\"id\",`qty`' --where id=1", "1,1\n"),
        (
            "--table orders --columns id --split-by qty --boundary-query 'SELECT NULL, NULL'",
            "3\n6\n",
        ),
        ("--table orders --columns id --boundary-query 'SELECT 3, 5'", "3\n4\n5\n"),
        (r"--table orders --where id=6 --null-string '\\N' --null-non-string ''", "6,\\N,\n"),
        (
            r"--table notes --fields-terminated-by '\001' --hive-drop-import-delims",
            "1\1a,b\n2\1cd\n",
        ),
        ("--table notes --mysql-delimiters --fetch-size -2147483648", "1,'a,b'\n2,'c\nd'\n"),
        (r"--table notes --escaped-by '\\' --enclosed-by '\0'", "1,a\\,b\n2,c\\\nd\n"),
        ("--table notes --as-csvfile -m 1 --validate", 'id,note\n1,"a,b"\n2,"c\nd"\n'),
    ],
)
def test_flags_shape_the_output(sqoop, flags, expected):
    sqoop(f"{flags} --target-dir out")
    assert text("out") == expected


def test_parquet_and_codecs(sqoop):
    sqoop("--table notes --as-parquetfile --warehouse-dir w --compression-codec zstd -m 1")
    (file,) = map(pq.ParquetFile, Path("w/notes").glob("part-m-00000*.parquet"))
    assert file.metadata.row_group(0).column(0).compression == "ZSTD"
    assert file.read()["note"].to_pylist() == ["a,b", "c\nd"]
    sqoop("--table orders -z -m 1")
    assert gzip.decompress(Path("orders/part-m-00000.gz").read_bytes()).startswith(b"1,north,1\n")
    codec = "org.apache.hadoop.io.compress.BZip2Codec"
    sqoop(f"--table orders --compress --compression-codec {codec} -m 1 --delete-target-dir")
    assert [part.name for part in Path("orders").glob("part*")] == ["part-m-00000.bz2"]


def test_a_value_that_sqoop_would_corrupt_keeps_the_old_output(sqoop):
    sqoop("--table orders --target-dir out")
    before = text("out")
    error = sqoop("--table notes --target-dir out --delete-target-dir -m 1", code=1).stderr
    assert '"note"' in error
    assert "--escaped-by" in error
    assert text("out") == before


def test_append_numbers_on(sqoop):
    for _ in range(2):
        sqoop("--table orders --columns id --where id=1 -m 1 --append")
    assert Path("orders/part-m-00001").read_text() == "1\n"


def test_incremental_append_takes_only_what_is_new(sqoop):
    flags = "--table orders --columns id --incremental append --check-column id --last-value 6"
    sqoop(flags)
    change("INSERT INTO orders VALUES (9, 'east', 1)")
    assert [json.loads(sqoop(f"{flags} --json").stdout)["rows"] for _ in range(2)] == [1, 0]
    assert text("orders") == "7\n8\n9\n"


def test_a_query_takes_a_qualified_check_column(sqoop):
    flags = "-e 'SELECT o.id FROM orders o' --target-dir out --split-by o.id --unique-key o.id"
    for _ in range(2):
        sqoop(f"{flags} --incremental append --check-column o.id --last-value 6")
    assert text("out") == "7\n8\n"


def test_an_incremental_load_starts_afresh_as_its_error_advises(sqoop):
    sqoop("--table orders")
    flags = "--table orders --incremental append --check-column id"
    assert "--delete-target-dir" in sqoop(flags, code=1).stderr
    sqoop(f"{flags} --delete-target-dir --last-value 6", code=2)
    sqoop(f"{flags} --delete-target-dir")
    change("INSERT INTO orders VALUES (9, 'east', 1)")
    sqoop(flags)
    assert len(text("orders").splitlines()) == 9
    assert "first run" in sqoop(f"{flags} --dry-run").stderr


def test_advice_on_types_does_not_offer_the_flag_for_a_database_schema(sqoop):
    sqoop("--table orders --columns id")
    assert not re.search("--schema(?!-)", sqoop("--table orders --append", code=1).stderr)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [("append --last-value 0.1", "0.7\n"), ("lastmodified --last-value 0.7", "0.7\n")],
)
def test_a_last_value_has_the_precision_of_its_column(
    run, postgres_url, postgres_schema, flags, expected
):
    schema, execute = postgres_schema
    execute("CREATE TABLE t (n real PRIMARY KEY); INSERT INTO t VALUES (0.1), (0.7)")
    source = ["--connect", postgres_url, "--schema", schema, "--table", "t"]
    run("import", *source, "--check-column", "n", "--incremental", *flags.split())
    assert text("t") == expected


def test_validate_allows_for_the_rows_that_a_merge_keeps(sqoop):
    sqoop("--table orders")
    sqoop("--table orders --where id=1 --merge-key id --validate")


@pytest.mark.parametrize("server", ["postgres", "mysql"])
def test_a_boundary_query_may_repeat_a_value(run, request, server):
    flags = ["-e", "SELECT 1 AS n UNION SELECT 2", "--split-by", "n", "--target-dir", "out"]
    url = request.getfixturevalue(f"{server}_url")
    run("import", "--connect", url, *flags, "--boundary-query", "SELECT 1, 1")
    assert text("out") == "1\n"


def test_lastmodified_merges_by_key(sqoop):
    change("""
        CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT, changed TIMESTAMP);
        INSERT INTO items VALUES (1, 'a', '2024-01-01 00:00:00'), (2, NULL, '2024-01-02 00:00:00');
    """)
    flags = "--table items --incremental lastmodified --check-column changed --merge-key id"
    sqoop(f"{flags} --last-value '2024-01-01 00:00:00'")
    assert len(text("items").splitlines()) == 2  # Sqoop's lower bound is inclusive here.
    change("UPDATE items SET name = 'b', changed = '2024-01-03 00:00:00' WHERE id = 1")
    sqoop(flags)
    assert sorted(text("items").splitlines()) == [
        "1,b,2024-01-03 00:00:00.0",
        "2,null,2024-01-02 00:00:00.0",
    ]


def test_validate_notices_a_table_that_changed(sqoop, monkeypatch):
    def verify(path):
        change("DELETE FROM orders WHERE id = 1")

    monkeypatch.setattr(etl, "verify", verify, raising=False)
    assert "source now has 7" in sqoop("--table orders --validate", code=1).stderr


def test_a_dry_run_writes_nothing(sqoop):
    assert "id >= 5" in sqoop("--table orders -m 2 --dry-run").stdout
    assert os.listdir() == ["shop.db"]


def test_an_options_file_may_hold_the_command(run, shop):
    lines = ["# nightly", "import", "", "--connect", shop, "--where", '"id > 6 \\', '  AND id < 8"']
    Path("options").write_text("\n".join(lines))
    run("--options-file", "options", "--table", "orders")
    assert text("orders") == "7,north,1\n"


def test_flags_for_java_and_mapreduce_get_a_note(sqoop):
    notes = sqoop("-Dmapreduce.job.queuename=etl --table orders --outdir src --direct").stderr
    assert all(flag in notes for flag in ("mapreduce.job.queuename", "--outdir", "--direct"))


def test_every_flag_without_its_effect_is_refused_by_name(sqoop):
    for flag in sqoop_flags.FOREIGN.refused:
        error = sqoop(f"--table orders {flag} --verbose", code=2).stderr
        assert f"{flag} is not supported" in error


def test_the_migration_page_names_every_flag():
    docs = Path(__file__).parents[2] / "docs"
    page = (docs / "sqoop.md").read_text() + (docs / "hive-import.md").read_text()
    commands = (imports.import_table, imports.import_all_tables)
    own = [flag for command in commands for option in command.params for flag in option.opts]
    flags = [*own, *sqoop_flags.FOREIGN.noted, *sqoop_flags.FOREIGN.refused]
    assert [flag for flag in flags if f"`{flag}`" not in page] == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "--table or --query"),
        ("--table orders --query x", "cannot be used together"),
        ("--table orders --append --delete-target-dir", "cannot be used together"),
        ("--table orders --incremental append", "needs --check-column"),
        ("--table orders --target-dir ''", "empty"),
        ("--table orders --warehouse-dir ''", "empty"),
        ("--table ../orders", "--target-dir"),
        ("--table orders --fields-terminated-by '||'", "not one character"),
        ("--table orders --compression-codec lzo", "Choose from: gzip"),
        ("--table orders --as-csvfile --enclosed-by x", "--enclosed-by does not apply"),
        ("-D mapreduce.output.basename=x --table orders", "mapreduce.output.basename"),
        ("--table orders --where id = 1", "Quote a value"),
        ("--table orders --tabel x", "--table"),
        ("--table orders --options-file nowhere", "nowhere"),
        ("--table orders --hive-ddl --enclosed-by x", "Hive would misread enclosed"),
        ("--table orders --hive-ddl --lines-terminated-by ';'", "Hive would misread rows"),
        ("--table orders --hive-ddl --null-non-string 0", 'misread NULL in column "id"'),
    ],
)
def test_bad_usage_is_named_and_writes_nothing(sqoop, flags, message):
    assert message in sqoop(flags, code=2).stderr
    assert os.listdir() == ["shop.db"]


def test_hive_ddl_refuses_a_line_break_even_when_escaped(sqoop):
    result = sqoop(r"--table notes --escaped-by '\\' --hive-ddl", code=1)
    assert "--hive-drop-import-delims" in result.stderr
    assert not result.stdout
    assert not os.path.exists("notes")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("|", "|"), (r"\t", "\t"), (r"\001", "\1"), (r"\0x1F", "\37"), (r"\0", "\0")],
)
def test_delimiters_are_spelt_as_in_sqoop(typed, meant):
    assert character(typed) == meant


def test_null_markers_are_java_literals():
    assert [java_string(s) for s in (r"\\N", r"\N", r"\001\u0002")] == ["\\N", "\\N", "\1\2"]


@pytest.mark.parametrize("way", ["--password", "-P", "--password-file"])
@pytest.mark.parametrize(("server", "scheme"), [("postgres", "postgresql"), ("mysql", "mysql")])
def test_a_jdbc_url_with_each_way_to_give_a_password(run, request, server, scheme, way):
    url = sa.make_url(request.getfixturevalue(f"{server}_url"))
    Path("secret").write_text(f"{url.password}\n")
    value = {"--password": [url.password], "-P": [], "--password-file": ["secret"]}[way]
    connect = f"jdbc:{scheme}://{url.host}:{url.port}/{url.database}"
    flags = ["--connect", connect, "--username", url.username, way, *value, "--target-dir", "out"]
    result = run("import", *flags, "-e", "SELECT 1 AS n", "-m", 1, input=f"{url.password}\n")
    assert text("out") == "1\n"
    assert url.password not in result.output + Path("out/_manifest.json").read_text()


def test_paths_without_a_scheme_follow_hadoops_default(
    sqoop, hdfs_url, hdfs_dir, hdfs_client, monkeypatch
):
    folder = hdfs_dir.removeprefix(hdfs_url)
    settings = {"fs.defaultFS": hdfs_url, "dfs.user.home.dir.prefix": folder}
    items = (
        f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items()
    )
    Path("core-site.xml").write_text(f"<configuration>{''.join(items)}</configuration>")
    monkeypatch.setenv("HADOOP_CONF_DIR", os.getcwd())
    home = json.loads(sqoop("--table orders --json").stdout)["path"]
    assert home.startswith(f"{hdfs_dir}/")
    sqoop(f"-D dfs.replication=1 -Ddfs.blocksize=1m --table orders --target-dir {folder}/exact")
    status = hdfs_client.get_file_info(f"{folder}/exact/part-m-00000")
    assert (status.replication, status.blocksize) == (1, 2**20)
    assert [etl.read_text(path).count() for path in (home, f"{hdfs_dir}/exact")] == [8, 8]
    sqoop(f"--table orders --target-dir file://{os.getcwd()}/local")
    assert text("local").count("\n") == 8


def test_a_boundary_query_needs_no_column_names(run, postgres_url, postgres_schema):
    schema, execute = postgres_schema
    execute("CREATE TABLE t AS SELECT * FROM (VALUES (1), (2), (NULL), (4)) AS v(n)")
    flags = ["--table", f"{schema}.t", "--split-by", "n", "--boundary-query", "SELECT 2, 3"]
    run("import", "--connect", postgres_url, *flags, "--target-dir", "out")
    assert sorted(text("out").split()) == ["2", "null"]


def test_all_tables_but_the_excluded(run, shop):
    flags = ["--connect", shop, "--warehouse-dir", "w"]
    assert 'Stopped at table "notes"' in run("import-all-tables", *flags, code=1).stderr
    result = run("import-all-tables", *flags, "--exclude-tables", "notes,gone", "--json")
    assert json.loads(result.stdout)["tables"]["orders"]["rows"] == 8
    assert '"gone"' in result.stderr
    assert os.listdir("w") == ["orders"]


@pytest.mark.parametrize(("flags", "parts"), [([], 1), (["-m", 4], 4)])
def test_all_tables_give_a_small_table_one_part_unless_told(run, shop, flags, parts):
    run("import-all-tables", "--connect", shop, "--as-parquetfile", "--validate", *flags)
    assert len(list(Path("orders").glob("part-*"))) == parts


def test_all_tables_takes_a_name_with_a_dot(run, postgres_url, postgres_schema):
    schema, execute = postgres_schema
    execute('CREATE TABLE "a.b" AS SELECT 1 AS n')
    run("import-all-tables", "--connect", postgres_url, "--schema", schema)
    assert text("a.b") == "1\n"


def test_all_tables_come_from_one_snapshot(run, postgres_url, postgres_schema, monkeypatch):
    schema, execute = postgres_schema
    execute("CREATE TABLE a AS SELECT 1 AS n; CREATE TABLE b AS SELECT 1 AS n")
    stage = FolderSink.before_commit

    def stage_then_change(*args):
        execute("UPDATE a SET n = 2; UPDATE b SET n = 2")
        return stage(*args)

    monkeypatch.setattr(FolderSink, "before_commit", stage_then_change)
    run("import-all-tables", "--connect", postgres_url, "-m", 2, "--", "--schema", schema)
    assert (text("a"), text("b")) == ("1\n", "1\n")
