"""What Spark writes reads back as Spark itself reads it."""

import re
from datetime import UTC, datetime
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl
from etl.iceberg.catalog import CatalogAddress
from tests.iceberg.tables import assert_as_in_spark, new_name, rows
from tests.services.metastore import new_database

FORMATS = ["parquet", "orc", "avro"]
MERGE_ON_READ = ", ".join(
    f"'write.{verb}.mode' = 'merge-on-read'" for verb in ("delete", "update", "merge")
)
# Each type, with three values that are not NULL.
TYPES = {
    "BOOLEAN": ("true", "false", "true"),
    "INT": ("-2147483648", "0", "2147483647"),
    "BIGINT": ("-9223372036854775808", "1", "9223372036854775807"),
    "FLOAT": ("'NaN'", "1.1", "'-Infinity'"),
    "DOUBLE": ("'NaN'", "'-0.0'", "1e308"),
    "DECIMAL(5, 2)": ("-1.28", "0", "999.99"),
    "DECIMAL(38, 10)": (f"'-{'9' * 28}.{'9' * 10}'", "0.0000000001", "1"),
    "DATE": ("'0001-01-01'", "'1582-10-10'", "'9999-12-31'"),
    "TIMESTAMP": ("'1000-01-01 01:02:03.000004'", "'1969-12-31 23:59:58.5'", "'2026-03-29 01:30'"),
    "TIMESTAMP_NTZ": ("'1500-03-01'", "'1900-01-01 00:00:00.000001'", "'9999-12-31 23:59:59.9'"),
    "STRING": ("''", "'a/b=c é😀'", "'null'"),
    "BINARY": ("X''", "X'00FF'", "X'61'"),
}
NESTED = {
    "ARRAY<STRUCT<a: INT, b: ARRAY<DATE>>>": (
        "array()",
        "array(NULL, struct(1, array(DATE'1200-01-01', NULL)))",
        "array(struct(NULL, NULL))",
    ),
    "MAP<STRING, DECIMAL(9, 1)>": ("map()", "map('a', NULL, 'b', 1.5)", "map('', 0)"),
    "MAP<INT, STRUCT<t: TIMESTAMP_NTZ>>": (
        "map()",
        "map(1, struct('2020-01-01 10:00'), 2, NULL)",
        "map(3, struct(NULL))",
    ),
}


@pytest.fixture
def t(lake, spark):
    """What Spark calls the table db.t."""
    return f"{spark.iceberg(lake.properties)}.db.t"


def select_values(types):
    def row(at):
        values = (f"CAST({[*v, 'NULL'][at]} AS {k}) c{i}" for i, (k, v) in enumerate(types.items()))
        return f"SELECT {', '.join(values)}"

    return " UNION ALL ".join(map(row, range(4)))


def create(spark, t, rest, *properties, partitions=""):
    listed = f"TBLPROPERTIES ({', '.join(properties)})" if properties else ""
    by = f"PARTITIONED BY ({partitions})" if partitions else ""
    columns, query = (rest, "") if rest.startswith("(") else ("", f"AS {rest}")
    spark.sql(f"CREATE TABLE {t} {columns} USING iceberg {by} {listed} {query}")


@pytest.mark.parametrize("format", FORMATS)
def test_every_type(lake, spark, t, format):
    create(spark, t, select_values(TYPES | NESTED), f"'write.format.default' = '{format}'")
    assert_as_in_spark(lake.read(), spark, f"SELECT * FROM {t}")
    assert lake.read().schema.types[7:12] == [
        *(pa.date32(), pa.timestamp("us", "UTC"), pa.timestamp("us"), pa.string(), pa.binary())
    ]


@pytest.mark.parametrize(
    "partitions",
    [
        ", ".join(f"c{at}" for at in range(len(TYPES))),
        ", ".join(f"bucket(64, c{at})" for at in (1, 2, 5, 6, 7, 8, 9, 10)),
        "truncate(10, c1), truncate(7, c2), truncate(50, c5), truncate(2, c10), "
        "months(c7), hours(c8), years(c9)",
    ],
    ids=["identity", "bucket", "ordered"],
)
def test_partitions_alone_find_each_value(lake, spark, t, partitions):
    no_statistics = "'write.metadata.metrics.default' = 'none'"
    create(spark, t, select_values(TYPES), no_statistics, partitions=partitions)
    whole = lake.read().to_arrow()
    for at in range(1, 11):
        column = pc.field(f"c{at}")
        for value in whole[at].drop_null():
            for filter in (column == value, column <= value, ~(column <= value)):
                assert lake.read().filter(filter).count() == whole.filter(filter).num_rows, filter
            if re.search(rf"c{at}\b", partitions) and value.as_py() == value.as_py():
                assert len(lake.read().filter(column == value).plan()) < 4


@pytest.mark.parametrize("format", FORMATS)
def test_columns_go_by_id_at_every_depth(lake, spark, t, format):
    columns = (
        "(id INT, a STRING, b STRING, f FLOAT, d DECIMAL(4, 1), s STRUCT<x: INT, y: STRING>, "
        "l ARRAY<STRUCT<p: INT, q: INT>>, m MAP<STRING, STRUCT<v: FLOAT>>)"
    )
    create(spark, t, columns, f"'write.format.default' = '{format}'")
    spark.sql(
        f"INSERT INTO {t} VALUES (1, 'a', 'b', 0.1, 1.5, struct(1, 'y'), array(struct(1, 2), NULL),"
        " map('k', struct(0.1))), (2, NULL, NULL, NULL, NULL, NULL, NULL, NULL)"
    )
    first = lake.catalog.load_table("db.t").current_snapshot().snapshot_id
    for change in [
        *("RENAME COLUMN a TO c", "RENAME COLUMN b TO a", "RENAME COLUMN c TO b"),
        *("ALTER COLUMN id TYPE BIGINT", "ALTER COLUMN f TYPE DOUBLE"),
        *("ALTER COLUMN d TYPE DECIMAL(20, 1)", "ALTER COLUMN s.x TYPE BIGINT"),
        *("DROP COLUMN s.y", "ADD COLUMNS (s.y INT FIRST, `new one` DATE FIRST)"),
        *("RENAME COLUMN l.element.p TO r", "RENAME COLUMN l.element.q TO p"),
        *("ALTER COLUMN m.value.v TYPE DOUBLE", "ADD COLUMN m.value.w INT"),
    ]:
        spark.sql(f"ALTER TABLE {t} {change}")
    spark.sql(f"INSERT INTO {t} (`new one`, id, s) VALUES (DATE'2020-01-01', 3, struct(4, 5))")
    assert_as_in_spark(lake.read(), spark, f"SELECT * FROM {t}")
    assert rows(lake.read().filter("b = 'a' AND id < 2 AND f > 0.1").select("a")) == [("b",)]
    earlier = f"SELECT * FROM {t} VERSION AS OF {first}"
    assert_as_in_spark(lake.read(snapshot_id=first), spark, earlier)


@pytest.mark.parametrize("version", [1, 2])
def test_each_file_is_pruned_by_the_partitions_of_its_time(lake, spark, t, version):
    def days(first):
        return (
            "SELECT id, CAST(id % 2 AS STRING) k, timestamp_seconds(id * 43200) ts "
            f"FROM range({first}, {first + 4})"
        )

    settings = f"'format-version' = '{version}'", "'write.metadata.metrics.default' = 'none'"
    create(spark, t, days(-4), *settings, partitions="k")
    spark.sql(f"ALTER TABLE {t} ADD PARTITION FIELD days(ts)")
    spark.sql(f"ALTER TABLE {t} DROP PARTITION FIELD k")
    spark.sql(f"INSERT INTO {t} {days(0)}")
    for condition, files in [("k = '0'", 3), ("ts >= TIMESTAMP '1970-01-02 00:00:00Z'", 3)]:
        chosen = lake.read().filter(condition)
        assert_as_in_spark(chosen, spark, f"SELECT * FROM {t} WHERE {condition}")
        assert len(chosen.plan()) == files


@pytest.mark.parametrize(
    ("version", "format", "granularity"),
    [
        (2, "parquet", "file"),
        (2, "parquet", "partition"),
        (2, "orc", "partition"),
        (2, "avro", "file"),
        (3, "parquet", "file"),
    ],
)
def test_merge_on_read(lake, spark, t, version, format, granularity):
    create(
        spark,
        t,
        "SELECT id, id % 2 k, md5(CAST(id AS STRING)) v FROM range(0, 2000, 1, 2)",
        MERGE_ON_READ,
        f"'format-version' = '{version}', 'write.format.default' = '{format}'",
        f"'write.delete.granularity' = '{granularity}', 'write.distribution-mode' = 'none'",
        "'write.parquet.row-group-size-bytes' = '2000'",
        partitions="k",
    )
    spark.sql(f"DELETE FROM {t} WHERE id % 7 = 0")
    spark.sql(f"UPDATE {t} SET v = 'new' WHERE id % 5 = 0")
    spark.sql(f"DELETE FROM {t} WHERE id % 11 = 0")
    assert "Deletes are applied" in " ".join(lake.read().plan().notes)
    assert_as_in_spark(lake.read(), spark, f"SELECT * FROM {t}")
    pieces = lake.read(split_size=1000, columns=["v", "id"]).filter("id > 700")
    assert_as_in_spark(pieces, spark, f"SELECT v, id FROM {t} WHERE id > 700")
    paths = [split.path for split in pieces.plan()]
    assert (len(paths) > len(set(paths))) == (format == "parquet")


def test_times_branches_and_tags(lake, spark, t):
    create(spark, t, "SELECT 1 n")
    spark.sql(f"ALTER TABLE {t} CREATE TAG first")
    spark.sql(f"ALTER TABLE {t} CREATE BRANCH side")
    then = datetime.now(UTC)
    spark.sql(f"INSERT INTO {t}.branch_side VALUES (2)")
    spark.sql(f"ALTER TABLE {t} ADD COLUMN later INT")
    spark.sql(f"INSERT INTO {t} VALUES (3, 3)")
    assert_as_in_spark(lake.read(tag="first"), spark, f"SELECT * FROM {t}.tag_first")
    assert_as_in_spark(lake.read(branch="side"), spark, f"SELECT * FROM {t}.branch_side")
    assert_as_in_spark(lake.read(as_of=then), spark, f"SELECT * FROM {t} TIMESTAMP AS OF '{then}'")
    assert rows(lake.read()) == [(1, None), (3, 3)]


@pytest.mark.parametrize("format", ["parquet", "orc"])
def test_migrated_files_get_their_ids_and_partition_values(lake, spark, t, format):
    query = "SELECT id, struct(id a) s, TIMESTAMP'2020-01-02 03:04:05.6' at, id % 2 k FROM range(4)"
    old = f"{lake.folder}/old"
    spark.sql(
        f"CREATE TABLE {(source := new_name())} USING {format} PARTITIONED BY (k) "
        f"LOCATION 'file://{old}' AS {query}"
    )
    expected = spark.arrow(f"SELECT id n, struct(s.a b) s, at, k FROM {source} ORDER BY 1")
    spark.sql(f"DROP TABLE {source}")
    create(spark, t, f"{query} LIMIT 0", partitions="k")
    spark.sql(f"CALL {t.split('.')[0]}.system.add_files('db.t', '`{format}`.`file://{old}`')")
    spark.sql(f"ALTER TABLE {t} RENAME COLUMN id TO n")
    spark.sql(f"ALTER TABLE {t} RENAME COLUMN s.a TO b")
    assert lake.read().to_arrow().sort_by("n").to_pylist() == expected.to_pylist()
    assert rows(lake.read(columns=["k"]).filter("k = 1")) == [(1,), (1,)]


def test_metastore_4(lake, spark, t, metastore4):
    """Iceberg's client in Spark cannot talk to this metastore, so the table is handed over."""
    create(spark, t, select_values(TYPES))
    with new_database(metastore4, lake.folder) as db, CatalogAddress.of(metastore4).open() as hive:
        hive.register_table(f"{db}.t", lake.catalog.load_table("db.t").metadata_location)
        table = etl.read_iceberg(f"{db}.t", catalog=metastore4)
        assert_as_in_spark(table, spark, f"SELECT * FROM {t}")


@pytest.mark.parametrize("format", FORMATS)
def test_uuids_and_fixed_bytes(lake, spark, t, format):
    """Spark cannot declare these types, but it fills them."""
    data = pa.table(
        {"id": pa.array([UUID(int=7).bytes], pa.uuid()), "f": pa.array([b"ab"], pa.binary(2))}
    )
    lake.catalog.create_table("db.t", data.schema, properties={"write.format.default": format})
    spark.sql(f"INSERT INTO {t} VALUES ('{UUID(int=7)}', X'6162')")
    assert lake.read().to_arrow() == data


def test_a_variant_is_refused_by_name(lake, spark, t):
    create(spark, t, "(v VARIANT)", "'format-version' = '3'")
    with pytest.raises(etl.EtlError, match=r"Cannot load db\.t .*variant"):
        lake.read().count()


@pytest.mark.parametrize(
    ("server", "storage"),
    [
        (None, "hdfs"),
        (None, "s3a"),
        ("metastore", "s3"),
        ("metastore", "hdfs"),
        ("iceberg_rest_url", "s3"),
        ("iceberg_rest_url", "local"),
    ],
)
def test_catalogs_and_stores_on_a_cluster(request, client, tmp_path, spark, server, storage):
    folder, db = f"file://{tmp_path}", new_name()
    if storage == "hdfs":
        folder = request.getfixturevalue("hdfs_dir")
    elif storage != "local":
        folder = f"{request.getfixturevalue('s3_url').replace('s3', storage, 1)}/{db}"
    uri = request.getfixturevalue(server) if server else f"sqlite:///{tmp_path}/catalog.db"
    with CatalogAddress.of(uri).open(create=True) as catalog:
        catalog.create_namespace(db)
        t = f"{spark.iceberg({'uri': uri})}.{db}.t"
        spark.sql(
            f"CREATE TABLE {t} USING iceberg PARTITIONED BY (k) LOCATION '{folder}/t' "
            f"TBLPROPERTIES ({MERGE_ON_READ}) AS SELECT id, concat('é #', id % 2) k FROM range(9)"
        )
        spark.sql(f"DELETE FROM {t} WHERE id = 4")
        table = etl.read_iceberg(f"{db}.t", catalog=uri)
        assert_as_in_spark(table, spark, f"SELECT * FROM {t}")
        assert all(bool(split.hosts) == (storage == "hdfs") for split in table.plan())
        catalog.drop_table(f"{db}.t")
        catalog.drop_namespace(db)


def test_two_partition_fields_of_one_decimal_type(lake, spark, t):
    create(spark, t, "SELECT 1 k, 1.5 a, 2.5 b UNION ALL SELECT 2, 3.5, 4.5", partitions="a, b")
    moved = lake.read().filter("a < 2").with_columns(b="a")
    moved.write_iceberg("db.t", warehouse=lake.folder, mode="merge", key="k")
    assert_as_in_spark(lake.read(), spark, f"SELECT * FROM {t}")
    assert spark.sql(f"SELECT k FROM {t} WHERE b = 1.5") == [(1,)]
