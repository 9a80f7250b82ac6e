"""`read_hive` gives the rows that Spark gives, of tables that Spark and other tools wrote."""

import gzip
import shutil
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest

import etl
from etl.hive.layout import CLASSES
from etl.hive.metastore import Metastore
from tests.services.metastore import thrift_client
from tests.sinks.hive.destination import dataset, ordered
from tests.sinks.hive.test_with_spark import in_spark

VALUES = """
    SELECT true AS Flag, 1 AS small, 2L AS big, 0.5F AS half, 12.34BD AS price, 'é' AS text,
        X'00FF' AS bytes, DATE '1500-03-01' AS day,
        TIMESTAMP '2024-01-31 10:00:00.123456' AS moment,
        array(1, NULL) AS list, map('k', array('x', 'y')) AS map,
        named_struct('A', 1, 'b', 'x') AS rec
    UNION ALL SELECT NULL, NULL, NULL, NULL, NULL, '', NULL, NULL, NULL, array(), map(), NULL
"""


@pytest.mark.parametrize(
    "format",
    ["USING parquet", *(f"STORED AS {f}" for f in ("ORC", "TEXTFILE", "SEQUENCEFILE"))],
)
def test_a_table_that_spark_wrote(table, spark, format):
    spark.sql(f"CREATE TABLE {table} {format} AS {VALUES}")
    assert table.read().schema.field("price").type == pa.decimal128(4, 2)
    assert table.rows() == in_spark(spark, table)
    assert (table.read().count(), table.read(columns="big").to_arrow().num_columns) == (2, 1)


def test_an_avro_table(table, spark):
    spark.sql(f"CREATE TABLE {table} STORED AS AVRO AS SELECT 1 AS N, 1.5BD AS d, array('a') AS a")
    assert table.rows() == in_spark(spark, table)


def test_a_table_whose_columns_only_spark_knows(table, spark):
    spark.sql(f"CREATE TABLE {table} USING parquet AS SELECT TIMESTAMP_NTZ '2024-01-31 10:00' AS T")
    assert table.read().schema == pa.schema({"t": pa.timestamp("us")})
    assert table.rows() == in_spark(spark, table)


def test_partitions_anywhere_and_in_several_formats(any_metastore, table, spark, tmp_path):
    spark.sql(f"CREATE TABLE {table} (n INT) PARTITIONED BY (p STRING, m INT) STORED AS TEXTFILE")
    spark.sql(f"INSERT INTO {table} PARTITION (p='a/b: c', m=1) VALUES (1)")
    dataset({"N": [2]}).write_parquet(tmp_path / "far")
    spark.sql(f"ALTER TABLE {table} ADD PARTITION (p='far', m=2) LOCATION 'file:{tmp_path}/far'")
    spark.sql(f"ALTER TABLE {table} ADD PARTITION (p='gone', m=3) LOCATION 'file:{tmp_path}/gone'")
    spark.sql(f"ALTER TABLE {table} ADD PARTITION (p=NULL, m=4)")
    shutil.rmtree(tmp_path / "gone")
    found = table.partitions()
    far, null = found["far/2"], found["__HIVE_DEFAULT_PARTITION__/4"]
    far.sd.serdeInfo.serializationLib, far.sd.inputFormat, far.sd.outputFormat = CLASSES["parquet"]
    with thrift_client(table.metastore) as client:
        client.alter_partitions(far.dbName, far.tableName, [far])
    (union := Path(null.sd.location.removeprefix("file:"), "HIVE_UNION_SUBDIR_1")).mkdir()
    (union / "000000_0").write_text("4\n")
    assert table.rows() == [(1, "a/b: c", 1), (2, "far", 2), (4, None, 4)]
    assert table.read().filter("p is null").select("n").to_arrow()["n"].to_pylist() == [4]


def test_a_filter_rules_partitions_out_and_calls_do_not_grow_with_them(table, monkeypatch):
    calls, call = Counter(), Metastore._call

    def counted(metastore, method, *arguments):
        calls[method] += 1
        return call(metastore, method, *arguments)

    monkeypatch.setattr(Metastore, "_call", counted)
    files = table.write({"n": range(60), "p": range(60)}, partition_by="p").files
    assert table.read().count() == 60
    assert calls.total() < 40
    Path(files[0]).write_bytes(b"not Parquet")
    some = table.read().filter("p >= 58 and n <> 59")
    assert (ordered(some.to_arrow()), len(some.plan())) == ([(58, 58)], 2)


def text_table(table, spark, folder, columns, clauses="", properties="'a'='b'"):
    spark.sql(
        f"CREATE EXTERNAL TABLE {table} ({columns}) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' "
        f"{clauses} STORED AS TEXTFILE LOCATION 'file:{folder}' TBLPROPERTIES ({properties})"
    )


def test_untidy_text_reads_as_in_hive(table, spark, tmp_path):
    columns = "n INT, s STRING, b BOOLEAN, d DECIMAL(4,1), f DOUBLE, t TIMESTAMP, day DATE"
    text_table(table, spark, tmp_path, columns, "ESCAPED BY '\\\\'")
    lines = [
        r"1,a\,b\\,TRUE,1.25,1e3,2024-01-31 10:00:00.5,2024-01-31",
        r"null,null,null,null,null,null,null",
        r"\N,\N,1,-1.25,Infinity,2024-01-31 10:00:00.0,",
        r"2.9,\\N,false,12345,x,,,too,many",
        r"99999999999,line\nfeed\q",
        "",
        "+3",
    ]
    (tmp_path / "part-m-00000").write_text("\n".join(lines))
    (tmp_path / "part-m-00001.gz").write_bytes(gzip.compress(b"4,crlf\r\n"))
    (tmp_path / "_SUCCESS").write_text("5\n")
    assert len(table.rows()) == 8
    assert table.rows() == in_spark(spark, table)


@pytest.mark.parametrize("header", [1, 2])
def test_splits_of_text_together_equal_the_whole_without_its_header(table, spark, tmp_path, header):
    properties = f"'skip.header.line.count'='{header}', 'serialization.null.format'=''"
    text_table(table, spark, tmp_path, "n INT, s STRING", properties=properties)
    (tmp_path / "rows").write_text("n,s\n" * header + "".join(f"{n},\n" for n in range(20)))
    for size in (3, 17, 1000):
        rows = table.read(split_size=size).to_arrow().to_pydict()
        assert rows == {"n": list(range(20)), "s": [None] * 20}


def test_nanoseconds_are_never_cut(table, spark, tmp_path):
    text_table(table, spark, tmp_path, "t TIMESTAMP")
    (tmp_path / "rows").write_text("1970-01-01 00:00:00.000000001\n")
    with pytest.raises(etl.EtlError, match=r'rows: column "t" .* schema='):
        table.rows()
    assert table.read(schema={"t": pa.timestamp("ns")}).to_arrow()["t"][0].value == 1


def test_what_cannot_be_read_is_named(table, spark, hive_database):
    spark.sql(f"CREATE TABLE {table} (n INT) STORED AS RCFILE")
    for name, message in [
        (table.name, "it has the SerDe"),
        (f"{table}t", f'Did you mean "{table}"'),
        (f"{hive_database}x.t", "no Hive database"),
        ("a.b.c", "no name for a Hive table"),
    ]:
        with pytest.raises(etl.EtlError, match=message):
            etl.read_hive(name, metastore=table.metastore).count()


def test_a_dataset_reads_the_table_as_it_is_at_each_job_also_on_a_cluster(table, client):
    rows = table.read().filter("p = 'a'")
    for n in (1, 2):
        table.write({"n": [n, 0], "p": ["a", "b"]}, mode="overwrite", partition_by="p")
        assert ordered(rows.to_arrow()) == [(n, "a")]


def test_a_table_on_s3(table, spark, s3_url):
    s3_dir = f"{s3_url}/{table}"
    dataset({"n": [1, 2]}).write_parquet(f"{s3_dir}/t")
    spark.sql(f"CREATE EXTERNAL TABLE {table} (n BIGINT) STORED AS PARQUET LOCATION '{s3_dir}/t'")
    assert table.rows() == [(1,), (2,)]
    with pytest.raises(etl.EtlError, match="write_iceberg"):
        table.write({"n": [3]}, mode="append")


@pytest.mark.parametrize(
    ("option", "message"), [("incremental", "Filter on a partition"), ("recursive", "no option")]
)
def test_an_option_that_only_files_have_is_refused(option, message):
    with pytest.raises(etl.UsageError, match=message):
        etl.read_hive("db.t", **{option: True})
