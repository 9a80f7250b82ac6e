"""Spark reads what is written, as files and through --hive-ddl. One JVM serves every test."""

import importlib.util
import shlex
import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal

import pyarrow as pa
import pytest
from click.testing import CliRunner

import etl
from etl.cli import main
from tests.formats.tables import SAMPLE, dataset, exact


@pytest.fixture(scope="module")
def spark(require, tmp_path_factory):
    installed = importlib.util.find_spec("pyspark") and shutil.which("java")
    require(installed, "Spark as a reader", "`pip install pyspark`, and Java 17")
    from pyspark.sql import SparkSession

    home = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": f"-XX:TieredStopAtLevel=1 -Duser.timezone=UTC "
        f"-Dderby.system.home={home}",
        "spark.hadoop.fs.defaultFS": "file:///",
        "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:hive;create=true",
        "spark.sql.warehouse.dir": str(home),
        "spark.sql.codegen.wholeStage": "false",
        "spark.ui.enabled": "false",
    }
    builder = SparkSession.builder.master("local[1]").config(map=settings)
    with builder.enableHiveSupport().getOrCreate() as session:
        yield session


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_spark_reads_the_same_values(spark, tmp_path, kind):
    from pyspark.sql.pandas.types import from_arrow_schema

    table = SAMPLE.append_column("odd", [[float("nan"), None, float("inf"), -float("inf"), 0, 1]])
    table = table.append_column("region", [["a/b", None, "é %", "a/b", "x=y", "a/b"]])
    if kind != "csv":  # Spark's CSV has no such types.
        table = table.append_column("raw", [[b"\0\xff", None, b"", b"a", b"ab", b"abc"]])
        table = table.append_column("items", [[[{"a": 1}], None, [], [None], [{"a": None}], []]])
    out = tmp_path / "out"
    getattr(dataset(table, 2), f"write_{kind}")(out, partition_by="region", compression="gzip")

    reader = spark.read
    if kind != "parquet":
        reader = reader.schema(from_arrow_schema(table.schema, prefer_timestamp_ntz=True))
    if kind == "csv":
        # With its own default marker, Spark takes "" for NULL too.
        reader = reader.options(header=True, multiLine=True, escape='"', nullValue="\0")
    back = reader.format(kind.removesuffix("l")).load(str(out)).toArrow()
    assert exact(back.select(table.column_names).cast(table.schema).sort_by("id")) == exact(table)


@pytest.mark.parametrize("options", [{"mode": "append"}, {"mode": "merge", "key": "id"}])
def test_spark_sees_one_schema_after_it_has_evolved(spark, tmp_path, options):
    first = pa.table({"id": pa.array([1], pa.int32()), "old": ["kept"], "price": [Decimal("1.5")]})
    later = pa.table({"id": [2**40], "price": [Decimal("12345678901.25")], "new": [True]})
    for table in (first, later):
        dataset(table, 1).write_parquet(tmp_path / "out", schema_change="evolve", **options)
    assert sorted(map(tuple, spark.read.parquet(str(tmp_path / "out")).collect())) == [
        (1, "kept", Decimal("1.5"), None),
        (2**40, None, Decimal("12345678901.25"), True),
    ]


@pytest.fixture
def through_hive(spark, tmp_path):
    def read(url, table, flags):
        target = f"file://{tmp_path}/it's; here"
        arguments = ["--connect", url, "--table", table, "--target-dir", target, "--hive-ddl"]
        result = CliRunner().invoke(main, ["import", *arguments, *shlex.split(flags)])
        assert result.exit_code == 0, result.output
        spark.sql(result.stdout)
        try:
            return spark.table(table).toArrow().sort_by("id")
        finally:
            spark.sql(f"DROP TABLE {table}")

    return read


@pytest.mark.parametrize(
    ("flags", "notes"),
    [
        ("", ["a b", "", None, "\\N"]),
        (r"--escaped-by '\\' --null-string '\\N' -z", ["a,b", "c\\", None, "null"]),
        (r"--fields-terminated-by '\001' --null-string '' --null-non-string ''", ["a,b", None]),
        ("--as-parquetfile", ["a\nb", "", None, "null"]),
    ],
)
def test_the_hive_statement_reads_the_import(through_hive, tmp_path, flags, notes):
    with closing(sqlite3.connect(tmp_path / "db")) as database, database:
        database.execute("""CREATE TABLE t (id INTEGER PRIMARY KEY, "the note" TEXT, ratio REAL,
            price DECIMAL(12, 2), flag BOOLEAN, day DATE, at TIMESTAMP)""")
        rest = [1e-5, "1.25", 1, "2024-02-29", "2024-03-10 02:30:00.000001"]
        rows = [[n, note, *(rest if n else [None] * 5)] for n, note in enumerate(notes)]
        database.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    url = f"sqlite:///{tmp_path}/db"
    table, back = etl.read_sql(url, "t").to_arrow(), through_hive(url, "t", flags)
    assert back["the note"].to_pylist() == notes
    assert back.cast(table.schema).to_pydict() == table.to_pydict()


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_listing_from_before_an_overwrite_opens_no_new_part(spark, tmp_path, kind):
    out = str(tmp_path / "out")
    getattr(dataset(SAMPLE.select([0]).slice(0, 1)), f"write_{kind}")(out)
    listed = spark.read.load(out, kind)
    getattr(dataset(SAMPLE.select([0])), f"write_{kind}")(out, mode="overwrite")
    with pytest.raises(Exception, match="FILE_NOT_EXIST"):
        listed.collect()
