"""Fixtures that every suite shares: real servers, a real cluster, and Hadoop as the oracle."""

import gc
import importlib
import os
import pkgutil
import signal
import uuid
from collections import Counter

import pytest
from hypothesis import HealthCheck, settings

import etl
from tests.services import java
from tests.services.metastore import new_database
from tests.services.oracle import Hadoop
from tests.services.servers import SERVERS
from tests.services.spark import Spark

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# Hypothesis also draws on the constants of the project's loaded modules. Were some loaded only on
# first use, its examples would depend on which tests ran before.
for module in pkgutil.walk_packages(etl.__path__, "etl."):
    if module.name != "etl.__main__":
        importlib.import_module(module.name)


# PyMySQL loads every trusted certificate for each connection, and no server here has such a one.
os.environ["SSL_CERT_FILE"] = os.devnull


def pytest_collection_finish():
    gc.freeze()  # Spare the collector from walking through every module and test, time and again.


def _require(condition, what, how):
    __tracebackhide__ = True
    if condition:
        return
    reason = f"Needs {what}: {how}"
    if os.environ.get("ETL_REQUIRE_SERVERS") == "1":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    if reasons:
        terminalreporter.section("suites that did not run", yellow=True)
    for reason, count in sorted(reasons.items()):
        terminalreporter.line(f"{count:5} skipped. {reason}")


@pytest.fixture(scope="session")
def require():
    """`require(condition, what, how)` skips a test, or fails it if ETL_REQUIRE_SERVERS=1."""
    return _require


def _server_url(name, variable):
    server = SERVERS[name]
    how = "run `make test`, or `make services` and `. .services/env`"
    if not server.installed():
        how = f"{server.install}, then run `make test`"
    _require(os.environ.get(variable), server.title, how)
    return os.environ[variable]


@pytest.fixture(scope="session")
def postgres_url():
    return _server_url("postgres", "ETL_POSTGRES_URL")


@pytest.fixture(scope="session")
def mysql_url():
    return _server_url("mariadb", "ETL_MYSQL_URL")


@pytest.fixture(scope="session")
def mysql8_url():
    return _server_url("mysql8", "ETL_MYSQL8_URL")


@pytest.fixture(scope="session")
def postgres18_url():
    return _server_url("postgres18", "ETL_POSTGRES18_URL")


@pytest.fixture(scope="session")
def standby_url():
    return _server_url("standby", "ETL_STANDBY_URL")


@pytest.fixture(scope="session")
def pgbouncer_url():
    return _server_url("pgbouncer", "ETL_PGBOUNCER_URL")


@pytest.fixture(scope="session")
def s3_url():
    return _server_url("s3", "ETL_S3_URL")


@pytest.fixture(scope="session")
def metastore():
    """The thrift:// URL of Hive Metastore 2.3."""
    return _server_url("metastore", "ETL_METASTORE_URL")


@pytest.fixture(scope="session")
def metastore4():
    return _server_url("metastore4", "ETL_METASTORE4_URL")


@pytest.fixture(scope="session")
def iceberg_rest_url():
    return _server_url("iceberg-rest", "ETL_ICEBERG_REST_URL")


@pytest.fixture(params=["metastore", "metastore4"])
def any_metastore(request):
    """A metastore's URL: once of version 2.3, and once of version 4."""
    return request.getfixturevalue(request.param)


def _metastore_of(request):
    either = "any_metastore" in request.fixturenames
    return request.getfixturevalue("any_metastore" if either else "metastore")


@pytest.fixture
def hive_database(request, tmp_path_factory):
    """The name of a new, empty database in the test's metastore, with a local folder."""
    with new_database(_metastore_of(request), tmp_path_factory.mktemp("hive")) as name:
        yield name


@pytest.fixture
def spark(request):
    """A new session of the one Spark. Its tables are those of the test's metastore."""
    return Spark(_server_url("spark", "ETL_SPARK_URL"), _metastore_of(request))


@pytest.fixture(scope="session")
def hdfs_url():
    return _server_url("hdfs", "ETL_HDFS_URL").rstrip("/")


@pytest.fixture(scope="session")
def hdfs_client(hdfs_url):
    """A plain `hdfs_native.Client`, to set up and inspect HDFS without the code under test."""
    from hdfs_native import Client

    return Client(hdfs_url)


@pytest.fixture
def hdfs_dir(hdfs_url, hdfs_client):
    """The URL of a new, empty folder on HDFS."""
    path = f"/tmp/test-{uuid.uuid4().hex}"
    hdfs_client.mkdirs(path, create_parent=True)
    yield hdfs_url + path
    hdfs_client.delete(path, recursive=True)


@pytest.fixture(params=["local", "hdfs"])
def any_dir(request, tmp_path_factory):
    """A new, empty folder: once on the local disk, and once on HDFS."""
    if request.param == "hdfs":
        return request.getfixturevalue("hdfs_dir")
    return str(tmp_path_factory.mktemp("local"))


@pytest.fixture(scope="session")
def cluster():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """A `distributed.Client` on two worker processes, current for this test only."""
    from distributed import Client

    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture(scope="session")
def hadoop(tmp_path_factory):
    _require(java.installed(), "Hadoop as the oracle", f"`apt-get install {java.PACKAGES}`")
    oracle = Hadoop(tmp_path_factory.mktemp("hadoop"))
    yield oracle
    oracle.close()


@pytest.fixture
def checked_kernels(monkeypatch):
    """Have kernels raise IndexError where they would read or write outside an array."""
    monkeypatch.setattr("etl.kernels.calling.CHECK_BOUNDS", True)


@pytest.fixture(params=["checked", "unchecked"])
def either_kernels(request):
    """Run a test with `checked_kernels`, and again with the kernels that users get."""
    if request.param == "checked":
        request.getfixturevalue("checked_kernels")


@pytest.fixture
def hears_ctrl_c():
    """A background job starts with SIGINT ignored, and Polars' handler wakes no waiting thread."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)
