"""What is particular to JDBC. The shared suite holds its rows and values."""

import datetime as dt
import os
import subprocess
import sys
from contextlib import closing
from decimal import Decimal

import pyarrow as pa
import pytest
import sqlalchemy as sa

import etl
from etl.databases.database import database_for
from etl.databases.jdbc import address, dbapi
from tests.databases import backends
from tests.databases.backends import rows_of
from tests.databases.jdbc import jars
from tests.databases.jdbc.backends import DERBY, MARIADB, POSTGRES, jdbc_runner, jdbc_url

PASSWORD = "p@ss?w#rd"


@pytest.mark.parametrize("backend", [POSTGRES, DERBY], ids=lambda backend: backend.name)
def test_workers_read_exact_decimals_and_fractions(request, backend, client, tmp_path):
    moment = dt.datetime(2024, 3, 10, 2, 30, 0, 1001)
    rows = [(n, Decimal("1234567890123.123456789012345678"), moment) for n in range(8)]
    with backends.open_database(backend, request) as db:
        table = db.table("n INTEGER NOT NULL PRIMARY KEY, d DECIMAL(31,18), t TIMESTAMP", rows)
        result = db.read(table, splits=4).write_parquet(tmp_path / "out")
    assert result.consistency == ("snapshot" if backend is POSTGRES else "key ranges")
    assert rows_of(etl.read_parquet(tmp_path / "out").to_arrow()) == rows


def test_nanoseconds_are_an_error_or_are_kept(request):
    with backends.open_database(DERBY, request) as db:
        table = db.table("t TIMESTAMP", [("2024-01-01 00:00:00.000000001",)])
        with pytest.raises(etl.EtlError, match=r'column "t".*does not fit timestamp\[us\]'):
            db.read(table).to_arrow()
        kept = db.read(table, schema={"t": pa.timestamp("ns")}).to_arrow()["t"]
    assert kept.cast(pa.int64()).to_pylist() == [1704067200_000000001]


@pytest.mark.parametrize(
    ("name", "scheme"),
    [("postgres", "postgresql"), ("mariadb", "mysql"), ("mariadb", "mariadb"), ("sqlite", None)],
)
def test_without_jars_a_known_database_takes_its_native_reader(request, name, scheme):
    db = request.getfixturevalue(name)
    url = jdbc_url(db.url, scheme) if scheme else f"jdbc:sqlite:{sa.make_url(db.url).database}"
    assert type(database_for(url).transport) is type(database_for(db.url).transport)
    assert etl.read_sql(url, db.table("n INTEGER", [(1,), (2,)])).count() == 2


def test_a_setting_that_guards_the_connection_is_never_dropped():
    secured = database_for("jdbc:postgresql://db1/shop?ssl=true&prepareThreshold=0")
    assert dict(secured.address.url.query) == {"sslmode": "verify-full"}
    with pytest.raises(etl.EtlError, match=r'"truststore".*jars='):
        database_for("jdbc:mariadb://db1/shop?trustStore=/etc/store.jks")


@pytest.mark.parametrize(
    ("url", "rest"),
    [
        ("jdbc:h2:tcp://db1/shop;USER=ann;PASSWORD={};A=1", "jdbc:h2:tcp://db1/shop;A=1"),
        ("jdbc:postgresql://db1/shop?user=ann&password={}", "jdbc:postgresql://db1/shop"),
        ("jdbc:mysql://ann:{}@db1:3306/shop", "jdbc:mysql://db1:3306/shop"),
        ("jdbc:mysql://ann:{}@db1/shop?key=/a@b/c", "jdbc:mysql://db1/shop?key=/a@b/c"),
        (
            "jdbc:informix-sqli://db1:9088/shop@one:A=1;user=ann;password={}",
            "jdbc:informix-sqli://db1:9088/shop@one:A=1",
        ),
        ("jdbc:oracle:thin:ann/{}@//db1:1521/shop", "jdbc:oracle:thin:@//db1:1521/shop"),
        ("jdbc:db2://db1:50000/shop:user=ann;password={};", "jdbc:db2://db1:50000/shop"),
        ("jdbc:sqlserver://db1;user=ann;password={{{}}};a=1", "jdbc:sqlserver://db1;a=1"),
    ],
)
def test_the_login_is_taken_out_of_the_url(url, rest):
    parsed = address.parse(url.format(PASSWORD))
    assert (parsed.text, parsed.url.username, parsed.url.password) == (rest, "ann", PASSWORD)
    assert "w#rd" not in f"{parsed} {parsed!r}"


def test_a_missing_or_wrong_jar_says_what_to_get(request, tmp_path):
    url, advice = "jdbc:informix-sqli://127.0.0.1:1/db:INFORMIXSERVER=one", "com.ibm.informix:jdbc"
    other = jars.needed(request, "postgresql")
    for options, message in [
        ({"jars": tmp_path / "ifx.jar"}, r"no jar at .*ifx\.jar"),
        ({"jars": other}, "No JDBC driver in"),
        ({"jars": other, "driver": "com.informix.Typo"}, '"com.informix.Typo" cannot be loaded'),
        ({}, "No JDBC driver in CLASSPATH"),
    ]:
        with pytest.raises(etl.EtlError, match=f"{message}.*{advice}.*every worker"):
            etl.read_sql(url, "t", **options).count()


@pytest.mark.parametrize(
    ("harm", "advice"),
    [
        ("sys.modules['jpype'] = None", "pip install JPype1"),
        ("import jpype; jpype._core.getDefaultJVMPath = lambda: '/none'", "default-jre-headless"),
    ],
)
def test_a_missing_jpype_or_jvm_says_what_to_install(harm, advice):
    job = "etl.cli.main(['plan', 'jdbc:derby:memory:x', '--table', 't'])"
    command = [sys.executable, "-c", f"import sys, etl.cli; {harm}; {job}"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ)
    assert done.returncode == 1
    assert advice in done.stderr
    assert "Traceback" not in done.stderr


SLOW_EXIT = """
import time
from etl.databases.jdbc.jvm import java

class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(1)

slow = Slow()
java("java.lang.String")
"""


def test_a_collection_in_java_while_python_exits_does_no_harm(request):
    jars.needed(request)
    often = {"JAVA_TOOL_OPTIONS": "-XX:+UseG1GC -XX:G1PeriodicGCInterval=50"}
    done = subprocess.run([sys.executable, "-c", SLOW_EXIT], env=os.environ | often)
    assert done.returncode == 0


@pytest.fixture
def h2(request, tmp_path):
    """A URL of H2, whose driver has `java.time`, the driver's jar, and a way to run SQL."""
    url, jar = f"jdbc:h2:mem:{tmp_path.name}", jars.needed(request, "h2")
    with jdbc_runner(url, jars=jar) as run:
        yield url, jar, run


def test_a_driver_with_the_modern_calendar_gives_all_of_october_1582(h2):
    url, jar, run = h2
    run("CREATE TABLE days AS SELECT DATE '1582-09-30' + CAST(x AS INT) d FROM SYSTEM_RANGE(1, 31)")
    found = etl.read_sql(url, "days", jars=jar, splits=6).to_arrow()["D"].to_pylist()
    assert sorted(found) == [dt.date(1582, 10, day) for day in range(1, 32)]


def test_uncommitted_rows_are_not_read_where_a_driver_would_by_default(h2):
    url, jar, run = h2
    run("CREATE TABLE t (n INT)")
    dirty = (
        f"{url};INIT=SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ UNCOMMITTED"
    )
    with closing(dbapi.connect(address.parse(url, jars=jar))) as writer:
        writer.cursor().execute("INSERT INTO t VALUES (1)")
        with jdbc_runner(dirty, jars=jar) as peek:
            assert peek("SELECT n FROM t") == [(1,)]
        assert etl.read_sql(dirty, "t", jars=jar).to_arrow().num_rows == 0


CALLERS_JVM = """
import sys, jpype, etl
from etl.databases.jdbc import address, dbapi

jpype.startJVM("-Duser.timezone=America/New_York")
url, jars = "jdbc:h2:mem:own", sys.argv[1:]
link = dbapi.connect(address.parse(url, jars=jars))
link.cursor().execute("CREATE TABLE t AS SELECT 1 n, TIMESTAMP '2024-03-10 02:30:00' moment")
print(etl.read_sql(url, "t", jars=jars, columns=["n"]).count())
zones = jpype.JClass("java.util.TimeZone")
try:
    etl.read_sql(url, "t", jars=jars).to_arrow()
except etl.EtlError as error:
    print("-Duser.timezone=UTC" in str(error), zones.getDefault().getID())
zones.setDefault(zones.getTimeZone("UTC"))
print(etl.read_sql(url, "t", jars=jars).to_arrow()["MOMENT"][0].as_py().time())
"""


def test_the_callers_jvm_keeps_its_zone_and_shifts_no_time(request):
    command = [sys.executable, "-c", CALLERS_JVM, *jars.needed(request, "h2")]
    printed = subprocess.check_output(command, text=True, timeout=120).split()
    assert printed == ["1", "True", "America/New_York", "02:30:00"]


@pytest.mark.parametrize("backend", [POSTGRES, MARIADB], ids=lambda backend: backend.name)
def test_a_backslash_in_a_sqlalchemy_filter_means_itself(request, backend):
    with backends.open_database(backend, request) as db:
        table = db.table("v VARCHAR(9)", [("a\\b%",), ("a\\\\b%",)])
        found = db.read(table, where=sa.column("v", sa.String) == "a\\b%").to_arrow()
    assert rows_of(found) == [("a\\b%",)]
