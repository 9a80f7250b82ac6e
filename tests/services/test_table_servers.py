"""The metastores, the REST catalog and Spark do what the other suites rely on."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from hive_metastore import ttypes

from tests.services.metastore import new_database, thrift_client
from tests.services.spark import SparkError


@pytest.fixture(params=["local", "hdfs", "s3"])
def location(request, tmp_path):
    if request.param == "hdfs":
        return request.getfixturevalue("hdfs_dir")
    if request.param == "s3":
        return f"{request.getfixturevalue('s3_url')}/test-{uuid.uuid4().hex}"
    return f"file://{tmp_path}"


def lock_request(hive_database):
    table = ttypes.LockComponent(
        type=ttypes.LockType.EXCLUSIVE,
        level=ttypes.LockLevel.TABLE,
        dbname=hive_database,
        tablename="t",
    )
    return ttypes.LockRequest(component=[table], user="etl", hostname="here")


def test_rivals_each_get_the_lock_in_turn(any_metastore, hive_database):
    def take_and_release(_):
        with thrift_client(any_metastore) as client:
            lock = client.lock(lock_request(hive_database))
            while lock.state == ttypes.LockState.WAITING:
                lock = client.check_lock(ttypes.CheckLockRequest(lock.lockid))
            client.unlock(ttypes.UnlockRequest(lock.lockid))
            return lock.state

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(take_and_release, range(6))) == {ttypes.LockState.ACQUIRED}


def test_a_second_lock_waits_for_the_first(any_metastore, hive_database):
    request = lock_request(hive_database)
    with thrift_client(any_metastore) as client:
        first, second = client.lock(request), client.lock(request)
        assert (first.state, second.state) == (ttypes.LockState.ACQUIRED, ttypes.LockState.WAITING)
        client.unlock(ttypes.UnlockRequest(first.lockid))
        again = client.check_lock(ttypes.CheckLockRequest(second.lockid))
        assert again.state == ttypes.LockState.ACQUIRED
        client.unlock(ttypes.UnlockRequest(second.lockid))


def test_spark_keeps_its_tables_in_the_metastore_of_the_test(any_metastore, spark, location):
    with new_database(any_metastore, location) as db, thrift_client(any_metastore) as client:
        spark.sql(f"CREATE TABLE {db}.t (n INT) PARTITIONED BY (p STRING) STORED AS ORC")
        spark.sql(f"INSERT INTO {db}.t VALUES (1, 'a'), (2, 'é')")
        assert client.get_partition_names(db, "t", -1) == ["p=a", "p=é"]
        assert spark.sql(f"SELECT * FROM {db}.t WHERE p = 'é'") == [(2, "é")]


@pytest.mark.parametrize("kind", ["sql", "hive", "rest"])
def test_spark_and_pyiceberg_share_a_catalog(kind, location, spark, request, tmp_path):
    from pyiceberg.catalog import load_catalog

    properties = {"uri": f"sqlite:///{tmp_path}/catalog.db", "warehouse": location}
    if kind != "sql":
        fixture = {"hive": "metastore", "rest": "iceberg_rest_url"}[kind]
        properties = {"uri": request.getfixturevalue(fixture)}
    catalog, db = load_catalog("default", **properties), f"test_{uuid.uuid4().hex}"
    catalog.create_namespace(db)
    table = f"{spark.iceberg(properties)}.{db}.t"
    spark.sql(f"CREATE TABLE {table} USING iceberg LOCATION '{location}/t' AS SELECT 1 AS n")
    spark.sql(f"UPDATE {table} SET n = 2")
    assert spark.sql(f"SELECT n FROM {table}") == [(2,)]
    assert catalog.list_tables(db) == [(db, "t")]


def test_threads_share_a_session(spark):
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(spark.sql, [f"SELECT count(*) FROM range({n})" for n in range(4)]))
    assert answers == [[(0,)], [(1,)], [(2,)], [(3,)]]


def test_spark_passes_on_a_refusal(spark):
    with pytest.raises(SparkError, match="TABLE_OR_VIEW_NOT_FOUND"):
        spark.sql("SELECT * FROM missing")
