"""Spark reads what `write_hive` writes, also into its own tables and while a write goes on."""

import datetime as dt
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pytest

import etl
from tests.services.metastore import thrift_client
from tests.services.spark import SparkError
from tests.sinks.hive.destination import ordered

MOMENTS = [
    dt.datetime(1, 1, 1, 0, 0, 0, 1),
    dt.datetime(1500, 3, 1, 12),
    dt.datetime(1969, 12, 31, 23, 59, 58, 500000),
    dt.datetime(9999, 12, 31, 23, 59, 59, 999999),
]
FLAT = {
    "Id": pa.array([1, 2, 3, 4, 5], pa.uint8()),
    "big": pa.array([2**64 - 1, 0, 1, 2, None], pa.uint64()),
    "flag": [True, False, True, False, None],
    "ratio": [0.1, 1e300, float("inf"), -5e-324, None],
    "price": pa.array([*map(Decimal, ["0.01", "-999.99", "0", "1"]), None], pa.decimal128(5, 2)),
    "text": ["a\x01b\\", "line\nfeed\r", "\\N", "", None],
    "bytes": [b"\x00\xff", b"", b"abcd", b"\n", None],
    "day": [*(each.date() for each in MOMENTS), None],
    "moment": [*MOMENTS, None],
}
NESTED = {
    "list": [[1, None], [], [2], [3], None],
    "record": [{"a": 1, "b": ["x"]}] * 4 + [None],
    "map": pa.array([[("k", 1)], [], [("n", None)], [], None], pa.map_(pa.string(), pa.int32())),
}


def in_spark(spark, table, query="SELECT * FROM {}"):
    spark.sql(f"REFRESH TABLE {table}")
    rows = spark.arrow(query.format(table))
    naive = [
        f.with_type(pa.timestamp("us")) if pa.types.is_timestamp(f.type) else f for f in rows.schema
    ]
    return ordered(rows.cast(pa.schema(naive)))


@pytest.mark.parametrize("format", ["parquet", "orc", "text"])
def test_every_type_reads_back_in_spark(table, spark, format):
    rows = pa.table(FLAT if format == "text" else FLAT | NESTED)
    table.write(rows, format=format, compression="gzip" if format == "text" else "snappy")
    expected = ordered(rows.set_column(1, "big", rows["big"].cast(pa.decimal128(20))))
    assert table.rows() == expected
    assert in_spark(spark, table) == expected


def test_hives_own_serde_reads_our_parquet(table, spark):
    rows = pa.table(FLAT | NESTED).drop_columns(["big"])[2:]
    table.write(rows)
    spark.sql("SET spark.sql.hive.convertMetastoreParquet=false")
    assert in_spark(spark, table) == ordered(rows)


def test_types_that_hive_lacks_are_widened_or_refused(table):
    id, berlin = uuid.UUID(int=7), pa.timestamp("ns", "Europe/Berlin")
    rows = {
        "id": pa.array([id.bytes], pa.uuid()),
        "clock": [dt.time(1, 2, 3)],
        "instant": pa.array([3_600_000_000_000], berlin),
        "kind": pa.array(["a"]).dictionary_encode(),
        "nothing": [None],
        "record": [{"Inner": 1}],
    }
    table.write(rows)
    one = dt.datetime(1970, 1, 1, 1)
    assert table.rows() == [(str(id), "01:02:03.000000", one, "a", None, {"inner": 1})]
    for values, message in [
        (pa.array([1], pa.timestamp("ns")), "does not fit"),
        (pa.array([3_000_000], pa.date32()), "year outside"),
        (pa.array([1], pa.decimal256(50)), "Hive has no type"),
    ]:
        with pytest.raises(etl.EtlError, match=message):
            table.write({"v": values}, mode="overwrite")


def test_partition_values_of_every_kind_read_back(any_metastore, table, spark):
    rows = {
        "n": [1, 2, 3],
        "Text": ["a/b=c: 5%", "é #?", None],
        "day": [dt.date(2024, 1, 31), None, dt.date(1969, 1, 1)],
        "moment": [dt.datetime(2024, 1, 1, 10), dt.datetime(2024, 1, 1, 0, 0, 0, 500000), None],
        "flag": [True, False, None],
        "price": [Decimal("1.50"), Decimal("10.00"), None],
    }
    table.write(rows, partition_by=list(rows)[1:])
    table.write(rows, mode="overwrite_partitions")
    spark.sql(f"MSCK REPAIR TABLE {table}")
    assert in_spark(spark, table) == table.rows() == ordered(pa.table(rows))


@pytest.mark.parametrize(
    "clauses",
    [
        "USING parquet",
        "USING orc PARTITIONED BY (Part)",
        "STORED AS PARQUET PARTITIONED BY (Part)",
        "ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' STORED AS TEXTFILE",
    ],
)
def test_sparks_own_table_takes_every_change(table, spark, clauses):
    spark.sql(f"CREATE TABLE {table} (Id INT, Code CHAR(3), Part INT) {clauses}")
    spark.sql(
        f"INSERT INTO {table} PARTITION (Part=1) VALUES (1, 'a'), (2, 'b')"
        if "PARTITIONED" in clauses
        else f"INSERT INTO {table} VALUES (1, 'a', 1), (2, 'b', 1)"
    )
    spark.sql(f"ANALYZE TABLE {table} COMPUTE STATISTICS")
    table.write({"part": [1], "CODE": ["c"], "id": [3]}, mode="append")
    table.write({"id": [1], "code": ["d"], "part": [2]}, mode="merge", key="id")
    rows = [(1, "d  ", 2), (2, "b  ", 1), (3, "c  ", 1)]
    assert in_spark(spark, table) == table.rows() == rows
    assert not [key for key in table.described().properties if "statistics" in key or "Rows" in key]

    evolve = {"mode": "append", "schema_change": "evolve"}
    table.write({"id": pa.array([4], pa.int32()), "part": [1], "note": ["new"]}, **evolve)
    table.write({"id": [2**40], "part": [3]}, **evolve)
    expected = [*((*row, None) for row in rows), (4, None, 1, "new"), (2**40, None, 3, None)]
    assert in_spark(spark, table, "SELECT Id, Code, Part, note FROM {}") == ordered(expected)
    assert spark.arrow(f"SELECT * FROM {table}").column_names[0] == "Id"


def test_a_value_that_its_column_would_change_is_refused(table, spark):
    spark.sql(
        f"CREATE TABLE {table} (n INT, s VARCHAR(3), f FLOAT, d DECIMAL(4,1)) "
        "ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' STORED AS TEXTFILE"
    )
    good = {"n": [1], "s": ["abc"], "f": [0.5], "d": [Decimal("1.50")]}
    for change, message in [
        ({"n": [2**31]}, 'Column "n" .* is int'),
        ({"s": ["abcd"]}, "would cut 'abcd'"),
        ({"s": ["a,b"]}, "delimiter or line break"),
        ({"s": ["a\nb"]}, "delimiter or line break"),
        ({"s": ["\\N"]}, "marker for NULL"),
        ({"f": [0.1]}, 'Column "f" .* is float'),
        ({"d": [Decimal("1.55")]}, 'Column "d"'),
        ({"more": [1]}, 'lacks column "more"'),
        ({"N": [1]}, "for one"),
    ]:
        with pytest.raises(etl.EtlError, match=message):
            table.write(good | change, mode="overwrite")
    table.write(good, mode="overwrite")
    assert in_spark(spark, table) == [(1, "abc", 0.5, Decimal("1.5"))]


@pytest.mark.parametrize("partition_by", [None, "p"])
def test_an_overwrite_redefines_our_own_table(any_metastore, table, spark, partition_by):
    table.write({"a": ["x"], "b": [1], "p": ["1"]}, partition_by=partition_by)
    table.write({"b": [0.5], "p": ["1"]}, mode="overwrite", format="orc")
    assert in_spark(spark, table) == table.rows() == [(0.5, "1")]


def test_only_metastore_2_refuses_a_type_of_another_kind(any_metastore, metastore4, table):
    table.write({"a": ["x"], "p": ["1"]}, partition_by="p")
    if any_metastore == metastore4:
        table.write({"a": [[1]], "p": ["1"]}, mode="overwrite")
    else:
        with pytest.raises(etl.EtlError, match="Drop the table"):
            table.write({"a": [[1]], "p": ["1"]}, mode="overwrite")
    assert table.rows() == [([1] if any_metastore == metastore4 else "x", "1")]


def test_repair_insert_and_drop_behave_after_an_overwrite(any_metastore, table, spark):
    table.write({"n": [1, 2], "p": ["a", "b"]}, partition_by="p")
    table.write({"n": [3, 4], "p": ["a", "c"]}, mode="overwrite")
    live = table.write({"n": [3], "p": ["d"]}, mode="merge", key="n").files
    spark.sql(f"MSCK REPAIR TABLE {table}")
    spark.sql(f"INSERT INTO {table} PARTITION (p='d') VALUES (5)")
    spark.sql(f"INSERT INTO {table} PARTITION (p='e') VALUES (6)")
    assert in_spark(spark, table) == table.rows() == [(3, "d"), (4, "c"), (5, "d"), (6, "e")]
    spark.sql(f"DROP TABLE {table}")
    with pytest.raises(etl.EtlError, match="does not exist"):
        etl.read_parquet(live).count()


@pytest.mark.parametrize(
    "options", [{"partition_by": "p"}, {"format": "text"}, {"keep_location": True}], ids=str
)
def test_spark_counts_the_old_rows_or_the_new_during_writes(table, spark, options):
    def rows(count):
        return {"n": range(count), "p": [n % (count // 10) for n in range(count)]}

    def write():
        for _ in range(3):
            table.write(rows(50), 3, mode="overwrite", **options)
            table.write(rows(30), 3, mode="merge", key="n", deletes="remove", **options)
            table.write(rows(30), 3, mode="overwrite", **options)

    table.write(rows(30), **options)
    counts = set()
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        while not (counts and writing.done()):
            try:
                counts.add(spark.sql(f"SELECT count(*) FROM {table}")[0][0])
            except SparkError:
                assert "keep_location" in options, "replaced files stay for running queries"
                spark.sql(f"REFRESH TABLE {table}")
        writing.result()
    assert counts <= {30, 50}


def test_hives_statistics_are_dropped(any_metastore, table):
    table.write({"n": [1], "p": ["a"]}, partition_by="p")
    (partition,) = table.partitions().values()
    partition.parameters |= {"numRows": "1", "COLUMN_STATS_ACCURATE": '{"BASIC_STATS":"true"}'}
    with thrift_client(table.metastore) as client:
        client.alter_partitions(partition.dbName, partition.tableName, [partition])
    assert "numRows" in table.partitions()["a"].parameters
    table.write({"n": [2], "p": ["a"]}, mode="append")
    assert not {"numRows", "COLUMN_STATS_ACCURATE"} & set(table.partitions()["a"].parameters)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("VIEW {} AS SELECT 1 AS n", "is a view"),
        ("TABLE {} (n INT) CLUSTERED BY (n) INTO 2 BUCKETS STORED AS ORC", "bucketed"),
        ("TABLE {} (n INT) USING parquet CLUSTERED BY (n) INTO 2 BUCKETS", "bucketed"),
        ("TABLE {} (n INT) USING json", "format json"),
        ("TABLE {} (n INT) STORED AS RCFILE", "has the SerDe"),
        ("TABLE {} (n INT) STORED AS AVRO", "only read"),
        (
            "TABLE {} (n INT) CLUSTERED BY (n) INTO 2 BUCKETS STORED AS ORC "
            "TBLPROPERTIES ('transactional'='true')",
            "transactional",
        ),
    ],
)
def test_tables_that_a_write_would_spoil_are_refused(table, spark, statement, message):
    spark.sql("CREATE " + statement.format(table))
    with pytest.raises(etl.EtlError, match=message):
        table.write({"n": [1]}, mode="overwrite")


def test_redefine_replaces_a_table_of_a_format_that_is_not_written(table, spark):
    spark.sql(f"CREATE TABLE {table} (n INT) STORED AS RCFILE")
    spark.sql(f"INSERT INTO {table} VALUES (1)")
    table.write({"n": [2], "m": ["a"]}, mode="overwrite", redefine=True, format="text")
    assert in_spark(spark, table) == table.rows() == [(2, "a")]


@pytest.mark.parametrize(
    ("properties", "message"),
    [({"table_type": "ICEBERG"}, "write_iceberg"), ({"storage_handler": "x.Y"}, "handler x.Y")],
)
def test_tables_that_another_library_keeps_are_refused(table, properties, message):
    table.write({"n": [1]})
    raw = table.described().raw
    raw.parameters |= properties
    with thrift_client(table.metastore) as client:
        client.alter_table(raw.dbName, raw.tableName, raw)
    for use in (table.rows, lambda: table.write({"n": [1]}, mode="append")):
        with pytest.raises(etl.EtlError, match=message):
            use()


@pytest.mark.parametrize("clause", ["USING parquet", "STORED AS PARQUET"])
def test_a_session_that_outlives_the_replaced_files_never_counts_zero(table, spark, clause):
    spark.sql(f"CREATE TABLE {table} {clause} AS SELECT 1 AS n")
    assert spark.sql(f"SELECT count(*) FROM {table}") == [(1,)]
    table.write({"n": [2, 3]}, mode="overwrite", keep_replaced=0)
    with suppress(SparkError):
        assert spark.sql(f"SELECT count(*) FROM {table}") == [(2,)]
    assert in_spark(spark, table) == [(2,), (3,)]
