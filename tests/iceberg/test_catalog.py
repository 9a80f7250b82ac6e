"""Which catalog the arguments mean, and what opening it does."""

import json
import os
import socket
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import cloudpickle
import pyarrow as pa
import pytest
import sqlalchemy
from pyiceberg.catalog import load_catalog

import etl
from etl.iceberg.catalog import CatalogAddress, MissingTableError
from tests.iceberg.tables import Lake, new_name, rows

ROWS = pa.table({"n": [1], "at": pa.array([None], pa.timestamp("us", "UTC"))})
SECRET = "s3cr3t-value"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield unheard.getsockname()[1]


def fill(address, name="db.t"):
    with address.open(create=True) as catalog:
        catalog.create_namespace_if_not_exists(name.split(".")[0])
        (table := catalog.create_table(name, ROWS.schema)).append(ROWS)
    return table


def test_reading_makes_no_warehouse_and_writing_does():
    with pytest.raises(MissingTableError, match=r"warehouse/catalog\.db has not been made"):
        etl.read_iceberg("db.t").count()
    assert not os.listdir()
    fill(CatalogAddress.of())
    assert rows(etl.read_iceberg("db.t")) == [(1, None)]


def test_a_warehouse_may_have_any_name_and_stays_where_it_was(monkeypatch):
    fill(CatalogAddress.of(warehouse="a b?c#d%20"))
    dataset = etl.read_iceberg("db.t", warehouse="a b?c#d%20")
    assert os.listdir() == ["a b?c#d%20"]
    monkeypatch.chdir("/")
    assert rows(dataset) == [(1, None)]


def test_jobs_may_make_one_catalog_at_the_same_time():
    def make(_):
        with CatalogAddress.of().open(create=True) as catalog:
            return catalog.list_namespaces()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(make, range(4))) == [[]] * 4


def test_a_catalog_in_postgresql_is_made_only_by_a_writer(postgres_url):
    engine, schema = (
        sqlalchemy.create_engine(postgres_url, isolation_level="AUTOCOMMIT"),
        new_name(),
    )
    uri = f"{postgres_url}?options=-csearch_path%3D{schema}"
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE SCHEMA {schema}")
        try:
            with pytest.raises(MissingTableError) as raised:
                etl.read_iceberg("db.t", catalog=uri).count()
            assert engine.url.password not in str(raised.value)
            assert not sqlalchemy.inspect(connection).get_table_names(schema)
            fill(CatalogAddress.of(uri, "lake"))
            assert etl.read_iceberg("db.t", catalog=uri).count() == 1
        finally:
            connection.exec_driver_sql(f"DROP SCHEMA {schema} CASCADE")
    engine.dispose()


def test_a_configured_catalog_comes_first(tmp_path):
    lake = Lake(tmp_path)
    lake.create(ROWS)
    settings = f"catalog:\n  default:\n    uri: {lake.properties['uri']}\n    token: {SECRET}\n"
    (tmp_path / ".pyiceberg.yaml").write_text(settings)
    for catalog in (None, "default", {"name": "default"}, lake.properties, lake.catalog):
        assert etl.read_iceberg("db.t", catalog=catalog).count() == 1
    assert "token" not in CatalogAddress.of("http://127.0.0.1:1").properties
    with pytest.raises(etl.UsageError, match='Did you mean "default"'):
        CatalogAddress.of("defualt")


@pytest.mark.parametrize(
    ("catalog", "warehouse", "words"),
    [
        (None, "s3://bucket/lake", "Only a local warehouse"),
        (7, None, "not int"),
        ({"token": SECRET}, None, 'needs a "uri"'),
        ({"type": "hive"}, None, 'needs the property "uri"'),
        (f"ftp://ann:{SECRET}@host", None, r"ftp://ann:\*\*\*@host"),
    ],
)
def test_mistakes_are_explained(catalog, warehouse, words):
    with pytest.raises(etl.EtlError, match=words) as raised:
        CatalogAddress.of(catalog, warehouse).load_table("db.t")
    assert SECRET not in str(raised.value)


def test_a_missing_pyiceberg_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyiceberg", None)
    with pytest.raises(etl.EtlError, match=r"dask-etl\[iceberg\]"):
        etl.read_iceberg("db.t")


@pytest.mark.parametrize("start", ["http://", "thrift://", f"postgresql+psycopg2://ann:{SECRET}@"])
def test_a_server_that_is_down_is_named(closed_port, start):
    with pytest.raises(etl.EtlError, match=rf'127.0.0.1:{closed_port}(?s:.*)"uri"') as raised:
        CatalogAddress.of(f"{start}127.0.0.1:{closed_port}").load_table("db.t")
    assert SECRET not in "".join(traceback.format_exception(raised.value))


@contextmanager
def rest_server(answer):
    """Yield the URI of a server that answers each request with a status and a JSON value."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_token_that_the_server_quotes_is_blanked_out():
    def refuse(request):
        message = f"Bad {request.headers['Authorization']}"
        return 403, {"error": {"message": message, "type": "Forbidden", "code": 403}}

    with rest_server(refuse) as uri, pytest.raises(etl.EtlError, match=r'Bearer \*\*\*.*"token"'):
        etl.read_iceberg("db.t", catalog={"uri": uri, "token": SECRET}).count()


def test_keys_that_a_rest_catalog_vends_are_used(s3_url, monkeypatch):
    table = fill(CatalogAddress.of("sqlite:///catalog.db", f"{s3_url}/{new_name()}"))
    keys = {"s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"]}
    keys["s3.secret-access-key"] = os.environ["AWS_SECRET_ACCESS_KEY"]
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    answer = {
        "defaults": {},
        "overrides": {},
        "metadata-location": table.metadata_location,
        "metadata": json.loads(table.metadata.model_dump_json()),
        "storage-credentials": [{"prefix": table.location(), "config": keys}],
    }
    with rest_server(lambda _: (200, answer)) as uri:
        assert rows(etl.read_iceberg("db.t", catalog=uri)) == [(1, None)]
        keys["s3.secret-access-key"] = SECRET
        with pytest.raises(etl.EtlError, match="s3://") as raised:
            etl.read_iceberg("db.t", catalog=uri).count()
    assert SECRET not in "".join(traceback.format_exception(raised.value))


def test_the_users_own_catalog_reaches_hdfs_and_is_left_as_it_was(hdfs_dir):
    properties = {"uri": "sqlite:///own.db", "warehouse": hdfs_dir}
    with load_catalog("own", **properties) as own:
        table = fill(CatalogAddress.of(own))
        assert rows(etl.read_iceberg("db.t", catalog=own)) == [(1, None)]
        assert own.properties == properties
    assert "StoreFileIO" not in table.io.new_input(table.metadata_location).open().read().decode()


def test_keys_from_the_catalog_reach_s3_and_no_output(s3_url, monkeypatch, tmp_path, caplog):
    secret = os.environ["AWS_SECRET_ACCESS_KEY"]
    catalog = {
        "uri": "sqlite:///catalog.db",
        "warehouse": f"{s3_url}/{new_name()}",
        "s3.endpoint": os.environ["AWS_ENDPOINT_URL"],
        "s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"],
        "s3.secret-access-key": secret,
        "s3.region": "us-east-1",
        "token": SECRET,
    }
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    caplog.set_level("DEBUG", "etl")
    table = fill(address := CatalogAddress.of(catalog))
    dataset = etl.read_iceberg("db.t", catalog=catalog)
    result = dataset.write_parquet("out")
    assert result.rows == 1
    shown = [address, dataset, dataset.plan(), list(dataset.plan()), result, table.metadata]
    stored = [path.read_bytes() for path in (tmp_path / "out").iterdir() if path.is_file()]
    assert secret not in repr(shown + stored) + caplog.text
    [source] = dataset._afresh().sources
    assert SECRET.encode() not in cloudpickle.dumps(source)


def test_either_metastore_serves(any_metastore, hive_database, closed_port, spark):
    uri, name = f"thrift://127.0.0.1:{closed_port},{any_metastore}", f"{hive_database}.t"
    fill(CatalogAddress.of(uri), name)
    for catalog in (uri, load_catalog("own", uri=any_metastore)):
        assert rows(etl.read_iceberg(name, catalog=catalog)) == [(1, None)]
    with pytest.raises(MissingTableError, match=f'Did you mean "{name}"'):
        etl.read_iceberg(name + "t", catalog=uri).count()
    spark.sql(f"CREATE TABLE {hive_database}.plain (n INT) STORED AS ORC")
    with pytest.raises(etl.EtlError, match="read_hive"):
        etl.read_iceberg(f"{hive_database}.plain", catalog=uri).count()


@pytest.mark.parametrize("scheme", ["http", "thrift"])
def test_a_server_that_never_answers_is_given_up(scheme, monkeypatch):
    monkeypatch.setattr("etl.iceberg.rest_catalog._ANSWER_SECONDS", 0.1)
    monkeypatch.setattr("etl.iceberg.hive_catalog._ANSWER_MILLISECONDS", 100)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"{scheme}://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(etl.EtlError, match=r"(?i)time(d )?out"):
            CatalogAddress.of(uri).load_table("db.t")


def test_an_incremental_read_is_refused():
    with pytest.raises(etl.UsageError, match="no incremental read"):
        etl.read_iceberg("db.t", incremental=True)
