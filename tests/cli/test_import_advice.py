"""The flags that an import's error advises are typed as shown, and lead to the right rows."""

import json
import os
import shlex
import shutil
import uuid
from pathlib import Path

import pytest
import sqlalchemy as sa

import etl
from tests.cli.helpers import change, text

INCREMENTAL = "--table orders --columns id --incremental append --check-column id"


def follow(sqoop, flags, advice, *, without=""):
    """Fail with `flags`, find `advice` in the error, and run again with it."""
    error = sqoop(flags, code=range(1, 3)).stderr
    assert advice in error
    return sqoop(f"{flags.replace(without, '')} {advice}")


def ids(folder="orders"):
    return sorted(map(int, text(folder).split()))


@pytest.mark.parametrize(
    ("value", "flags", "advice", "expected"),
    [
        ("a,b", "", r"--escaped-by '\\'", "a\\,b\n"),
        ("a\nb", "", r"--escaped-by '\\'", "a\\\nb\n"),
        ("a\nb", "", "--hive-drop-import-delims", "ab\n"),
        ("a\nb", "", "--as-csvfile", 'v\n"a\nb"\n'),
        ("a;b", "--lines-terminated-by ';'", r"--escaped-by '\\'", "a\\;b;"),
        ('"\r', "", r"""--enclosed-by '"' --escaped-by '\\'""", '"\\"\r"\n'),
        ("axb", "--enclosed-by x", r"--escaped-by '\\'", "xa\\xbx\n"),
        ("null", "", "--as-csvfile", 'v\n"null"\n'),
        ("a\nb", "--hive-ddl", "--hive-drop-import-delims", "ab\n"),
    ],
)
def test_text_that_would_break_a_record(sqoop, value, flags, advice, expected):
    change(f"CREATE TABLE t (v TEXT); INSERT INTO t VALUES ('{value}')")
    follow(sqoop, f"--table t {flags}", advice)
    assert text("t") == expected


@pytest.mark.parametrize(
    ("value", "flags", "useless"),
    [
        ("a,b", "--hive-ddl", "--as-csvfile"),
        ("a;b", "--lines-terminated-by ';'", "--hive-drop-import-delims"),
        ("a\rb", "--mysql-delimiters", "--enclosed-by"),
    ],
)
def test_a_flag_that_would_fail_in_turn_is_not_advised(sqoop, value, flags, useless):
    change(f"CREATE TABLE t (v TEXT); INSERT INTO t VALUES ('{value}')")
    assert useless not in sqoop(f"--table t {flags}", code=1).stderr
    follow(sqoop, f"--table t {flags}", "--as-parquetfile")
    assert etl.read_parquet("t").to_arrow()["v"].to_pylist() == [value]


@pytest.mark.parametrize(
    ("kind", "value", "flags", "advice", "expected"),
    [
        ("INTEGER", "'n/a'", "--type 'a b=int8'", "--type 'a b=string'", "n/a"),
        ("DATE", "'0000-00-00'", "--type 'a b=date32'", "--on-invalid null", None),
        ("TEXT", "CAST(x'ff' AS TEXT)", "", "--type 'a b=binary'", b"\xff"),
        ("TIME", "'01:02:03'", "--hive-ddl", "--type 'a b=string'", "01:02:03"),
    ],
)
def test_a_value_that_does_not_fit(sqoop, kind, value, flags, advice, expected):
    change(f'CREATE TABLE t ("a b" {kind}); INSERT INTO t VALUES ({value})')
    follow(sqoop, f"--table t --as-parquetfile {flags}", advice, without="--type 'a b=int8'")
    assert etl.read_parquet("t").to_arrow()["a b"].to_pylist() == [expected]


@pytest.fixture
def zero_dates(mysql_url):
    name, engine = f"cli_{uuid.uuid4().hex}", sa.create_engine(mysql_url, poolclass=sa.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql("SET sql_mode = ''")
        connection.exec_driver_sql(f"CREATE TABLE {name} (day DATE)")
        connection.exec_driver_sql(f"INSERT INTO {name} VALUES ('0000-00-00')")
    yield name
    with engine.begin() as connection:
        connection.exec_driver_sql(f"DROP TABLE {name}")


def test_a_zero_date(run, mysql_url, zero_dates):
    url = sa.make_url(mysql_url)

    def sqoop(flags, setting="", **checks):
        connect = f"jdbc:mysql://{url.host}:{url.port}/{url.database}{setting}"
        login = ["--connect", connect, "--username", url.username, "--password", url.password]
        output = ["--table", zero_dates, "--target-dir", "out", "--delete-target-dir"]
        return run("import", *login, *output, *shlex.split(flags), **checks)

    follow(sqoop, "", "--type day=string")
    assert text("out") == "0000-00-00\n"
    assert "INVALID_VALUES" in follow(sqoop, "", "--on-invalid null").stdout
    assert text("out") == "null\n"
    shutil.rmtree("out")
    sqoop("", "?zeroDateTimeBehavior=convertToNull")
    assert text("out") == "null\n"


def test_an_output_that_exists(sqoop):
    sqoop("--table orders --columns id --where 'id < 3'")
    follow(sqoop, "--table orders --columns id --where id=3", "--append")
    assert ids() == [1, 2, 3]
    follow(sqoop, "--table orders --columns id --where id=4", "--delete-target-dir")
    assert ids() == [4]


def test_a_lastmodified_import_into_an_output_that_exists(sqoop):
    flags = "--table orders --columns id,qty --incremental lastmodified --check-column qty"
    sqoop(flags)
    change("UPDATE orders SET qty = 9 WHERE id = 1")
    assert "--merge-key" in sqoop(flags, code=1).stderr
    sqoop(f"{flags} --merge-key id")
    assert [line for line in text("orders").split() if line[0] == "1"] == ["1,9"]


def test_a_merge_that_sqoop_would_ignore(sqoop):
    flags = f"{INCREMENTAL} --merge-key id"
    follow(sqoop, flags, "--incremental lastmodified", without="--incremental append")
    assert ids() == list(range(1, 9))


def test_an_output_without_a_record_of_its_rows(sqoop):
    sqoop("--table orders --columns id --where 'id <= 6'")
    assert "last_value= is --last-value" in sqoop(INCREMENTAL, code=1).stderr
    sqoop(f"{INCREMENTAL} --last-value 6")
    assert ids() == list(range(1, 9))


@pytest.mark.parametrize(
    ("flags", "replaced"),
    [
        ("--incremental append", ""),
        ("--incremental append --last-value 0", "--last-value 0"),
        ("--incremental lastmodified --append", "--append"),
        ("--incremental lastmodified --merge-key id", ""),
    ],
)
def test_an_incremental_load_starts_afresh_and_goes_on(sqoop, flags, replaced):
    flags = f"--table orders --columns id --check-column id {flags}"
    change("DELETE FROM orders WHERE id = 1")
    sqoop(flags)
    for path in Path("orders/_bookmarks").iterdir():
        path.write_bytes(b"damaged")
    change("INSERT INTO orders (id) VALUES (1), (9)")
    change("DELETE FROM orders WHERE id = 2")
    place = f" in place of {replaced.split()[0]}" if replaced else ""
    assert f"--delete-target-dir{place}, for one run" in sqoop(flags, code=1).stderr
    sqoop(f"{flags.replace(replaced, '')} --delete-target-dir")
    change("INSERT INTO orders (id) VALUES (10)")
    sqoop(flags)
    assert ids() == [1, *range(3, 11)]


def test_an_append_whose_columns_have_changed(sqoop):
    flags = "--table orders --as-parquetfile --append"
    sqoop(f"{flags} --columns id --type id=int8")
    assert "columns= is --columns" in sqoop(flags, code=1).stderr
    assert "schema= is --type" in sqoop(f"{flags} --columns id", code=1).stderr
    sqoop(f"{flags} --columns id --type id=int8")
    assert "is --schema-change evolve" in sqoop(flags, code=1).stderr
    sqoop(f"{flags} --schema-change evolve")
    assert etl.read_parquet("orders").count() == 24


def test_all_tables_are_published_together(run, shop):
    change("CREATE TABLE a (n INTEGER); INSERT INTO a VALUES (1)")
    command = ["import-all-tables", "--connect", shop, "--append"]
    assert "--resume" in run(*command, code=1).stderr
    assert not os.path.exists("a")
    run(*command, "--resume", "--escaped-by", "!")
    assert (text("a"), text("notes")) == ("1\n", "1,a!,b\n2,c!\nd\n")


@pytest.mark.parametrize("mode", [["--append"], []])
def test_all_tables_go_on_without_repeating_those_that_are_done(run, shop, mode):
    change("CREATE TABLE a (n INTEGER); INSERT INTO a VALUES (1)")
    command = ["import-all-tables", "--connect", shop, *mode]
    tables = json.loads(run(*command, "--keep-going", "--json", code=1).stdout)["tables"]
    assert [each["status"] for each in tables.values()] == ["published", "failed", "published"]
    run(*command, "--resume", "--escaped-by", "!")
    assert (text("a"), text("notes")) == ("1\n", "1,a!,b\n2,c!\nd\n")
    assert sorted(os.listdir()) == ["a", "notes", "orders", "shop.db"]


def test_all_tables_refer_to_import_for_a_flag_that_they_lack(run, sqoop, shop):
    change('CREATE TABLE a ("x.y" INTEGER); INSERT INTO a VALUES (1)')
    command = ["import-all-tables", "--connect", shop, "--hive-ddl", "--as-parquetfile"]
    assert "--exclude-tables and import it with `etl import`" in run(*command, code=2).stderr
    run(*command, "--exclude-tables", "a")
    assert "`x_y`" in sqoop("""-e 'SELECT "x.y" AS x_y FROM a' --target-dir a --hive-ddl""").stdout


def test_all_tables_read_a_childs_rows_once(run, postgres_url, postgres_schema):
    schema, execute = postgres_schema
    execute("""CREATE TABLE parent (n int); CREATE TABLE child () INHERITS (parent);
        INSERT INTO parent VALUES (1); INSERT INTO child VALUES (2)""")
    run("import-all-tables", "--connect", postgres_url, "--schema", schema, "--type", "n=int8")
    assert (text("parent"), text("child")) == ("1\n", "2\n")


@pytest.mark.parametrize(
    ("flags", "advice", "mended", "stored"),
    [
        ("--table b", "Use --as-parquetfile", "--table b --as-parquetfile", "PARQUET"),
        ("--table orders --fields-terminated-by 7", r"Use '\001'",
         r"--table orders --fields-terminated-by '\001'", "TEXTFILE"),
    ],
)  # fmt: skip
def test_text_that_hive_would_misread(sqoop, flags, advice, mended, stored):
    change("CREATE TABLE b (v BLOB); INSERT INTO b VALUES (x'ff')")
    assert advice in sqoop(f"--hive-ddl {flags}", code=range(1, 3)).stderr
    assert f"STORED AS {stored}" in sqoop(f"--hive-ddl {mended}").stdout
