"""`etl export`: it undoes an import, and answers for each of Sqoop's flags."""

import json
import shlex
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa
from pyarrow import orc

import etl
from etl.cli.export import command, flags
from tests.cli.helpers import change

NOTES = ["a,b", "c\nd\r\n", "\"e\", 'f'", "g\\", "\\n", "é中😀", "", " ", None]
# By the fixture of a database's URL: the type of each column, and two of its values in SQL.
COLUMNS = {
    "postgres_url": {
        "bigint": ("-9223372036854775807", "0"),
        "numeric(30, 10)": ("1e-10", "-12345678901234567890.5"),
        "numeric": ("1.50", "1e40"),
        "real": ("1.1", "'NaN'"),
        "float8": ("1e-300", "'-Infinity'"),
        "bool": ("true", "false"),
        "date": ("'0001-01-01'", "'9999-12-31'"),
        "time": ("'00:00'", "'23:59:59.999999'"),
        "timestamp": ("'1969-12-31 23:59:59.12'", "'2024-03-31 02:30'"),
        "timestamptz": ("'2024-01-01 00:00+05:30'", "'1900-01-01 00:00:00.000001Z'"),
        "interval": ("'1 month 2 days 3 seconds'", "'-1 microsecond'"),
        "bytea": (r"'\x00ff0a'", "''"),
        "uuid": ("gen_random_uuid()", "gen_random_uuid()"),
        "jsonb": ("""'{"a": [1, "b,c"]}'""", "'null'"),
        "int[]": ("'{1,NULL}'", "'{}'"),
        "text[]": ("""'{"a,b",""}'""", "'{NULL}'"),
        "char(3)": ("'a'", "'abc'"),
    },
    "mysql_url": {
        "bigint unsigned": ("18446744073709551615", "0"),
        "tinyint(1)": ("1", "-7"),
        "decimal(65, 30)": ("0.000000000000000000000000000001", "-12345678901234567890.5"),
        "float": ("1.1", "16777215"),
        "double": ("1e-300", "-12345678.9"),
        "date": ("'1000-01-01'", "'9999-12-31'"),
        "time(6)": ("'-838:59:59'", "'00:00:00.000001'"),
        "datetime(6)": ("'1969-12-31 23:59:59.12'", "'2024-03-31 02:30'"),
        "timestamp NULL": ("'1970-01-02'", "'2038-01-01 01:02:03'"),
        "year": ("1901", "2155"),
        "blob": ("x'00ff0a'", "''"),
        "bit(9)": ("b'100000001'", "0"),
        "enum('a,b', 'c')": ("'a,b'", "'c'"),
        "json": ("""'{"a": [1, "b,c"]}'""", "'null'"),
    },
    "shop": {
        "integer": ("-9223372036854775807", "0"),
        "real": ("1e-300", "0.1 + 0.2"),
        "decimal(12, 2)": ("1.5", "-9999999999.99"),
        "numeric": ("1.5", "2"),
        "boolean": ("1", "0"),
        "date": ("'0001-01-01'", "'9999-12-31'"),
        "timestamp": ("'1969-12-31 23:59:59.120000'", "'2024-03-31 02:30:00'"),
        "blob": ("x'00ff0a'", "x''"),
        "": ("1", "2"),
    },
}
COLUMNS["mysql8_url"] = COLUMNS["mysql_url"]
TEXT = r"""--enclosed-by '"' --escaped-by '\\' --{0}null-string '\\N' --{0}null-non-string '\\N'"""


@pytest.fixture(params=list(COLUMNS))
def tables(request):
    """A database's URL, a table of every type, and an empty one like it."""
    url, columns = request.getfixturevalue(request.param), COLUMNS[request.param]
    names = [f"export_{uuid.uuid4().hex}" for _ in range(2)]
    engine = sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
    types = ", ".join(f"c{n} {each}" for n, each in enumerate(columns))
    with engine.connect() as connection:
        for name in names:
            twice = "twice int GENERATED ALWAYS AS (id * 2) STORED"
            connection.exec_driver_sql(
                f"CREATE TABLE {name} (id int PRIMARY KEY, {twice}, note text, {types})"
            )
        listed = ", ".join(f"c{n}" for n in range(len(columns)))
        for n, note in enumerate(NOTES):
            values = ", ".join(each[n] if n < 2 else "NULL" for each in columns.values())
            insert = f"INSERT INTO {names[0]} (id, note, {listed}) VALUES ({n}, :note, {values})"
            connection.execute(
                sa.text(insert.replace(":", r"\:").replace(r"\:note", ":note")), {"note": note}
            )
        yield url, *names
        for name in names:
            connection.exec_driver_sql(f"DROP TABLE {name}")


@pytest.mark.parametrize(
    ("importing", "exporting"),
    [
        (TEXT.format(""), None),
        (TEXT.format("") + " -z", TEXT.format("input-")),
        ("--as-parquetfile", None),
        ("--as-csvfile", None),
        ("--as-avrodatafile", None),
    ],
    ids=["text", "text by its flags alone", "parquet", "csv", "avro"],
)
def test_an_export_undoes_an_import(run, tables, importing, exporting):
    url, source, target = tables
    if "avro" in importing and url.startswith(("mysql", "mariadb")):
        importing += " --type c6=string"  # Avro has no time outside the day.
    run("import", "--connect", url, "--table", source, "--target-dir", "d", *shlex.split(importing))
    if exporting:
        Path("d/_manifest.json").unlink()
    words = ["--table", target, "--export-dir", "d", *shlex.split(exporting or "")]
    run("export", "--connect", url, *words)
    before, after = (etl.read_sql(url, name).to_arrow().sort_by("id") for name in (source, target))
    if exporting and url.startswith("sqlite"):  # Only the manifest knows what had no type.
        before, after = (each.drop_columns("c8") for each in (before, after))
    assert len(after) == len(NOTES)
    assert repr(after.to_pylist()) == repr(before.to_pylist())


@pytest.fixture
def export(run, shop):
    def export(content, line="", name="in", table="orders", **checks):
        if content is not None:
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        words = ["--table", table, "--export-dir", name, *shlex.split(line)]
        return run("export", "--connect", shop, *words, **checks)

    return export


def rows(sql="SELECT * FROM orders WHERE id > 7"):
    with closing(sqlite3.connect("shop.db")) as database:
        return database.execute(sql).fetchall()


EIGHTH = (8, None, 2)


def test_an_update_leaves_out_new_keys_and_an_upsert_adds_them(export):
    result = export("5,8\n6,9\n", "--columns qty,ID --update-key Id --json")
    assert json.loads(result.stdout)["counters"]["ROWS_UNMATCHED"] == 1
    assert "--update-mode allowinsert" in result.stderr
    assert rows() == [(8, None, 5)]
    export("8,a,1\n9,b,\n", "--update-key id --update-mode allowinsert")
    assert rows() == [(8, "a", 1), (9, "b", None)]


@pytest.mark.parametrize(
    ("last", "message"),
    [("1,again,1", "id"), ("99,a,1.5", "line 51"), ("99,a,b,1", "4 fields"), ("99", "1 field")],
)
def test_one_bad_row_leaves_the_table_as_it_was(export, last, message):
    good = "".join(f"{n},a,1\n" for n in range(10, 60))
    assert message in export(good + last, code=1).stderr
    assert rows() == [EIGHTH]


def test_a_field_can_be_left_out(export):
    export("x|9|a|\n", "--columns -,id,region,- --input-fields-terminated-by '|'")
    assert rows() == [EIGHTH, (9, "a", None)]


def test_fields_in_another_order_than_the_tables_need_columns(export, sqoop):
    sqoop("--table orders --columns id,qty,region --target-dir in")
    before = rows("SELECT * FROM orders")
    change("DELETE FROM orders")
    assert "id,qty,region" in export(None, code=2).stderr
    export(None, "--columns id,qty,region")
    assert rows("SELECT * FROM orders") == before


def test_a_csv_file_is_sqoops_text_unless_it_has_a_header(export):
    export("9,007,1\n", name="a.csv")
    assert "--from csv" in export("QTY,id,region\n1,10,007\n", name="b.csv", code=1).stderr
    export(None, "--from csv", name="b.csv")
    assert rows() == [EIGHTH, (9, "007", 1), (10, "007", 1)]


def test_a_csv_folder_without_a_header_keeps_its_first_row(export):
    Path("a.csv").write_text("id,region\n9,a\n")
    etl.read_csv("a.csv").write_csv("in", header=False)
    export(None)
    assert rows() == [EIGHTH, (9, "a", None)]


def test_another_encoding_is_named(export):
    assert "--encoding" in export("9,é,1\n".encode("cp1252"), code=1).stderr
    export(None, "--encoding cp1252")
    assert rows() == [EIGHTH, (9, "é", 1)]


def test_other_formats_are_matched_by_name(export):
    pq.write_table(pa.table({"QTY": [1], "id": ["9"], "extra": [0]}), "a.parquet")
    assert '"extra"' in export(None, name="a.parquet", code=2).stderr
    assert '"region"' in export(None, "--columns id,region", name="a.parquet", code=2).stderr
    export(None, "--columns id,qty", name="a.parquet")
    export('{"region": "b", "id": 10}\n', name="b.jsonl")
    Path("c.csv").write_text("id\n11\n")
    etl.read_csv("c.csv").write_orc("c")
    export(None, name="c")
    assert rows() == [EIGHTH, (9, None, 1), (10, "b", None), (11, None, None)]


def test_a_name_that_avro_changed_finds_its_column(export, sqoop):
    change(
        """CREATE TABLE odd ("unit price" INTEGER, "1st" TEXT); INSERT INTO odd VALUES (1, 'a')"""
    )
    sqoop("--table odd --as-avrodatafile --target-dir in")
    export(None, table="odd")
    assert rows("SELECT * FROM odd") == [(1, "a"), (1, "a")]


def test_parquet_without_an_ending_is_named_with_from(export):
    pq.write_table(pa.table({"id": [9]}), "000000_0")
    assert "--from parquet" in export(None, name="000000_0", code=1).stderr
    export(None, "--from parquet", name="000000_0")
    assert rows() == [EIGHTH, (9, None, None)]


def test_sqoops_milliseconds_need_their_zone(export):
    change("CREATE TABLE times (day DATE, clock TIME, at TIMESTAMP)")
    midnight = 1704063600000  # 2024-01-01 in Berlin
    pq.write_table(pa.table({"day": [midnight], "clock": [0], "at": [midnight + 1000]}), "a.pq")
    assert "--time-zone" in export(None, name="a.pq", table="times", code=2).stderr
    assert '"day"' in export(None, "--time-zone UTC", name="a.pq", table="times", code=1).stderr
    export(None, "--time-zone Europe/Berlin", name="a.pq", table="times")
    found = rows("SELECT day, time(clock), datetime(at) FROM times")
    assert found == [("2024-01-01", "01:00:00", "2024-01-01 00:00:01")]


@pytest.mark.parametrize(
    ("milliseconds", "clock"),
    [
        (-62135773200000, "0001-01-01"),
        (-2840144400000, "1880-01-01"),
        (4118076000000, "2100-07-01"),
    ],
)
def test_sqoops_milliseconds_follow_javas_calendar_and_zone(export, milliseconds, clock):
    change("CREATE TABLE times (at TIMESTAMP)")
    pq.write_table(pa.table({"at": [milliseconds, None]}), "a.pq")
    export(None, "--time-zone Europe/Berlin", name="a.pq", table="times")
    assert rows("SELECT datetime(at) FROM times") == [(f"{clock} 00:00:00",), (None,)]


def test_json_that_goes_into_text_keeps_its_keys_and_digits(export):
    export('{"id": 9, "region": {"a":1}}\n{"id": 10, "region": {"b":2}}\n', name="a.jsonl")
    export('{"id": 11, "REGION": 1.50}\n{"id": 12, "REGION": 2}\n', name="b.jsonl")
    assert [row[1] for row in rows()[1:]] == ['{"a":1}', '{"b":2}', "1.50", "2"]


def test_a_code_in_a_workbook_stays_text(export):
    pq.write_table(pa.table({"id": [9, 10], "region": ["1.50", "1e3"]}), "a.parquet")
    etl.read_parquet("a.parquet").write_excel("a.xlsx")
    export(None, name="a.xlsx")
    assert rows() == [EIGHTH, (9, "1.50", None), (10, "1e3", None)]


@pytest.mark.parametrize("kind", ["jsonl", "orc", "avro"])
def test_an_empty_file_of_a_named_format_exports_no_rows(export, kind):
    assert json.loads(export("", f"--from {kind} --json").stdout)["rows"] == 0


def test_hives_orc_without_names_is_matched_by_position(export):
    Path("in/region=a").mkdir(parents=True)
    orc.write_table(pa.table({"_col0": [9], "_col1": [10]}), "in/region=a/000000_0")
    export(None, "--from orc")
    assert "2 columns without a name" in export(None, "--from orc --columns id", code=2).stderr
    export(None, "--from orc --columns -,id")
    assert rows() == [EIGHTH, (9, "a", 10), (10, None, None)]


def test_mysqls_times_of_day_go_through_avro(run, mysql_url):
    name = f"export_{uuid.uuid4().hex}"
    table = ["--connect", mysql_url, "--table", name]
    flags = "--as-avrodatafile --target-dir d --incremental append --check-column id"
    engine = sa.create_engine(mysql_url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        execute = connection.exec_driver_sql
        execute(f"CREATE TABLE {name} (id int PRIMARY KEY, `opens at` time(6))")
        try:
            for values in ("(1, '23:59:59.999999'), (2, NULL)", "(3, '00:00')"):
                execute(f"INSERT INTO {name} VALUES {values}")
                run("import", *table, *flags.split())
            before = execute(f"SELECT * FROM {name} ORDER BY id").all()
            for span in ("24:00:00", "-00:00:01"):
                execute(f"REPLACE INTO {name} VALUES (4, '{span}')")
                assert "=string" in run("import", *table, *flags.split(), code=1).stderr
            execute(f"DELETE FROM {name}")
            run("export", *table, "--export-dir", "d")
            assert execute(f"SELECT * FROM {name} ORDER BY id").all() == before
        finally:
            execute(f"DROP TABLE {name}")
    assert etl.read_avro("d").schema.field("opensat").type == pa.time64("us")


def test_hives_folders_give_their_columns(export):
    Path("in/REGION=a").mkdir(parents=True)
    Path("in/REGION=a/000000_0").write_text("9\x01\\N\n")
    export(None, r"--input-fields-terminated-by '\001' --input-null-non-string '\\N'")
    assert rows() == [EIGHTH, (9, "a", None)]


def test_a_folder_without_rows_exports_none(export, sqoop):
    Path("empty").mkdir()
    sqoop("--table orders --where 'id < 0' --as-parquetfile --target-dir none")
    for name in ("empty", "none"):
        assert json.loads(export(None, "--json", name=name).stdout)["rows"] == 0


def test_direct_refuses_text_that_a_databases_loader_reads_otherwise(export):
    export("9,a,1\n", "--direct")
    assert "Leave out --direct" in export("10,\\N,1\n", "--direct", code=1).stderr
    export(None, r"--direct --input-null-string '\\N'")
    assert rows() == [EIGHTH, (9, "a", 1), (10, None, 1)]


def test_needless_flags_get_a_note_and_the_users_staging_table_stays(export):
    line = "--batch --staging-table notes --clear-staging-table --validate --outdir x -m 1"
    said = export("9,a,1\n", f"-Dsqoop.export.records.per.statement=1 {line}").stderr
    assert all(each in said for each in ("--batch", "--staging-table", "--validate", "--outdir"))
    assert rows() == [EIGHTH, (9, "a", 1)]
    assert len(rows("SELECT * FROM notes")) == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        *((f"{flag} --verbose", f"{flag} is not supported") for flag in flags.FOREIGN.refused),
        ("--update-mode allowinsert", "without --update-key"),
        ("--update-key idd", 'Did you mean "id"'),
        ("--columns region --update-key id", "id"),
        ("--columns id,ID", "only once"),
        ("--null-string x", "--input-null-string"),
        ("--time-zone Nowhere", "Europe/Berlin"),
        ("--input-enclosed-by x --input-optionally-enclosed-by x", "together"),
        ("--input-escaped-by ,", "--input-escaped-by"),
        ("--from fixed_width", "takes one of"),
        ("--where x", "unknown"),
    ],
)
def test_bad_usage_says_what_to_do(export, line, message):
    assert message in export("9\n", line, code=2).stderr


def test_the_table_must_exist(export):
    assert "create the table" in export("1\n", table="order", code=1).stderr
    assert not rows("SELECT name FROM sqlite_master WHERE name = 'order'")


def test_a_saved_export_reads_hdfs_on_a_cluster(run, shop, hdfs_dir, cluster):
    run("import", "--connect", shop, "--table", "orders", "--target-dir", f"{hdfs_dir}/o")
    before = rows("SELECT * FROM orders")
    change("DELETE FROM orders")
    words = ["--connect", shop, "--table", "orders", "--export-dir", f"{hdfs_dir}/o"]
    run("job", "--meta-connect", "jobs", "--create", "j", "--", "export", *words)
    run(
        "job",
        "--meta-connect",
        "jobs",
        "--exec",
        "j",
        "--",
        "--scheduler",
        cluster.scheduler_address,
    )
    assert rows("SELECT * FROM orders ORDER BY id") == before


def test_the_page_names_every_flag():
    page = (Path(__file__).parents[2] / "docs/export.md").read_text()
    own = [flag for option in command.export.params for flag in option.opts]
    every = [*own, *flags.FOREIGN.noted, *flags.FOREIGN.refused]
    assert [flag for flag in every if f"`{flag}`" not in page] == []


def test_subfolders_are_read_as_advised(export):
    Path("in/below").mkdir(parents=True)
    Path("in/below/part").write_text("9,a,1\n")
    assert "recursive=True is --recursive" in export(None, code=1).stderr
    export(None, "--recursive")
    assert rows() == [EIGHTH, (9, "a", 1)]


def test_a_column_is_widened_as_advised(run, postgres_url, postgres_schema):
    schema, execute = postgres_schema
    execute("CREATE TABLE t (word varchar(2))")
    Path("in").write_text("long\n")
    words = ["export", "--connect", postgres_url, "--table", f"{schema}.t", "--export-dir", "in"]
    assert "is --schema-change evolve" in run(*words, code=1).stderr
    run(*words, "--schema-change", "evolve")
    assert etl.read_sql(postgres_url, f"{schema}.t").to_arrow().to_pylist() == [{"word": "long"}]
