"""Spark reads what every mode writes, in each kind of catalog and on each kind of storage."""

import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import etl
from etl.iceberg.catalog import CatalogAddress
from tests.sinks.iceberg.destination import Iceberg, InSpark
from tests.support import Numbers


@pytest.fixture(
    params=[
        ("sql", "hdfs"),
        ("sql", "s3"),
        ("iceberg_rest_url", "s3"),
        ("metastore", "hdfs"),
        ("metastore4", "local"),
    ],
    ids="-".join,
)
def anywhere(request, tmp_path):
    catalog, storage = request.param
    place, db = f"file://{tmp_path}", f"test_{uuid.uuid4().hex}"
    if storage == "hdfs":
        place = request.getfixturevalue("hdfs_dir")
    elif storage == "s3":
        place = f"{request.getfixturevalue('s3_url')}/{db}"
    if catalog == "sql":
        yield Iceberg.local(tmp_path, place)
        return
    out = Iceberg({"uri": request.getfixturevalue(catalog)}, f"{db}.t")
    if catalog == "iceberg_rest_url":
        out.options["location"] = f"{place}/t"
    else:
        out.catalog["warehouse"] = place
    yield out
    with CatalogAddress.of(out.catalog).open() as opened:
        opened.drop_table(out.name)
        opened.drop_namespace(db)


def within_reach(out, folder):
    """Iceberg's own client in Spark cannot ask Metastore 4, so name that table in SQLite too."""
    if out.catalog["uri"] != os.environ.get("ETL_METASTORE4_URL"):
        return out
    twin = Iceberg.local(folder)
    with CatalogAddress.of(twin.catalog).open(create=True) as catalog:
        catalog.create_namespace("db")
        catalog.register_table(twin.name, out.table.metadata_location)
    return twin


def test_every_mode_from_a_cluster(anywhere, orders, spark, client, tmp_path):
    out = anywhere
    (tmp_path / "fail-1").touch()
    with pytest.raises(RuntimeError):
        out.write(etl.read(Numbers(2, control=tmp_path)))
    assert out.table is None
    out.write({"id": [0], "gone": [0]}, partition_by="bucket(2, id)")
    orders.insert([1, 2])
    out.write(orders.read(), mode="overwrite", partition_by="truncate(10, id)")
    orders.insert([11, 21])
    assert out.add(orders.read()).rows == 2
    out.write(
        {"id": [2], "v": ["merged"], "more": [1]}, mode="merge", key="id", schema_change="evolve"
    )
    out.write({"id": [12], "v": ["filled"], "more": [2]}, mode="overwrite_partitions")
    expected = [(1, "v1", None), (2, "merged", 1), (12, "filled", 2), (21, "v21", None)]
    assert InSpark(spark, within_reach(out, tmp_path)).rows() == out.rows() == expected
    assert (len(out.table.snapshots()), out.orphans()) == (5, set())


def test_spark_sees_the_old_rows_or_the_new(out, in_spark):
    def write():
        for first in range(10, 50, 10):
            rows = etl.read(Numbers(3, first=first))
            out.write(rows, mode="overwrite")
            out.write(rows, mode="merge", key="n")

    out.write(etl.read(Numbers(3)))
    seen = []
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        while not (seen and writing.done()):
            seen += in_spark("SELECT count(n + 1), max(n) - min(n) FROM {t}")
        writing.result()
    assert set(seen) == {(30, 29)}


def test_format_version_3_is_refused(out, in_spark):
    out.write({"k": [1]})
    in_spark("ALTER TABLE {t} SET TBLPROPERTIES ('format-version' = '3')")
    with pytest.raises(etl.EtlError, match="format version 3"):
        out.write({"k": [2]}, mode="append")


@pytest.mark.parametrize(
    "options",
    [
        {"warehouse": "s3://ann:s3cr3t@bucket/lake"},
        {"location": "s3://ann:s3cr3t@bucket/lake/t"},
        {"properties": {"s3.secret-access-key": "s3cr3t"}},
    ],
)
def test_keys_never_go_into_a_tables_metadata(out, options, s3_url):
    with pytest.raises(etl.UsageError, match="every reader") as raised:
        out.write({"k": [1]}, **options)
    assert ("s3cr3t" in str(raised.value), out.table) == (False, None)


def test_a_name_that_the_metastore_refuses_leaves_no_rows(metastore, hive_database, tmp_path):
    with pytest.raises(etl.EtlError, match="not a valid object name") as raised:
        Iceberg({"uri": metastore}, f"{hive_database}.a-b").write({"k": [1]}, location=tmp_path)
    assert not hasattr(raised.value, "__notes__")
    assert not list(tmp_path.rglob("*.parquet"))


@pytest.mark.parametrize("partition_by", [None, "u"])
def test_spark_finds_each_uuid(out, in_spark, partition_by):
    values = [uuid.UUID(int=each) for each in (1, 2**126, 2**127 + 5)]
    rows = {"k": [1, 2, 3], "u": pa.array([each.bytes for each in values], pa.uuid())}
    out.write(rows, partition_by=partition_by)
    out.write(pa.table(rows).slice(1, 1), mode="merge", key="u")
    found = [in_spark(f"SELECT k FROM {{t}} WHERE u = '{each}'") for each in values]
    assert found == [[(1,)], [(2,)], [(3,)]]
    assert all(1 in each.lower_bounds for each in out.files())
    in_spark("DELETE FROM {t} WHERE k = 1")
    assert sorted(out.column("k")) == [2, 3]
