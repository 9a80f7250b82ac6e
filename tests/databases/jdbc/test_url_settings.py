"""A setting in a JDBC URL that bears on rows or values is followed or named."""

import datetime as dt

import pyarrow.compute as pc
import pytest

import etl
from etl.databases.database import database_for
from tests.databases.backends import rows_of
from tests.databases.jdbc import jars
from tests.databases.jdbc.backends import jdbc_url


@pytest.fixture(params=["native", "driver"])
def read(request, mariadb):
    """`read(settings, ...)` is `read_sql` on MariaDB's JDBC URL, without and with its driver."""
    driver = jars.needed(request, "mariadb-java-client") if request.param == "driver" else None
    url = jdbc_url(mariadb.url, "mariadb" if driver else "mysql")
    return lambda settings, *table, **options: etl.read_sql(
        f"{url}&{settings}", *table, jars=driver, **options
    )


def test_zero_dates_become_what_the_url_says(mariadb, read):
    day, first = dt.datetime(2024, 5, 6), dt.datetime.min
    columns = "n INT PRIMARY KEY, d DATE NOT NULL, t DATETIME(3), s TIMESTAMP NULL"
    table = mariadb.table(columns, [(1, *["0000-00-00"] * 3), (2, *["2024-05-06"] * 3)])
    usual = (2, day.date(), day, day.replace(tzinfo=dt.UTC))
    for word in ("convertToNull", "CONVERT_TO_NULL"):
        dataset = read(f"zeroDateTimeBehavior={word}", table, split_by="d", splits=2)
        assert sorted(rows_of(dataset.to_arrow())) == [(1, None, None, None), usual]
    rounded = read("zeroDateTimeBehavior=ROUND", table)
    earliest = (1, first.date(), first, first.replace(tzinfo=dt.UTC))
    assert rows_of(rounded.filter(pc.field("d") == first.date()).to_arrow()) == [earliest]
    with pytest.raises(etl.EtlError, match=r'column "d".*0000-00-00'):
        read("zeroDateTimeBehavior=exception", table).to_arrow()
    # The setting is about zero dates alone.
    mariadb.insert(table, [(3, "2024-00-06", None, None)])
    with pytest.raises(etl.EtlError, match=r'column "d".*2024-00-06'):
        read("zeroDateTimeBehavior=convertToNull", table).to_arrow()


@pytest.mark.parametrize(("word", "mode"), [("convertToNull", "append"), ("round", "merge")])
def test_a_row_whose_cursor_is_a_zero_date_is_loaded_once(mariadb, read, word, mode, tmp_path):
    table = mariadb.table("n INT PRIMARY KEY, t DATETIME NOT NULL")
    options = {"mode": mode, "key": "n" if mode == "merge" else None}
    for n, moment in enumerate(["2024-01-01", "0000-00-00", "2024-01-02"], 1):
        mariadb.insert(table, [(n, moment)])
        dataset = read(f"zeroDateTimeBehavior={word}", table, incremental="t")
        dataset.write_parquet(tmp_path / "out", **options)
        assert etl.read_parquet(tmp_path / "out").count() == n


def test_session_variables_are_set(read):
    query = "SELECT @@group_concat_max_len AS a, @@div_precision_increment AS b"
    settings = "sessionVariables=group_concat_max_len=77;div_precision_increment=9"
    assert rows_of(read(settings, query=query).to_arrow()) == [(77, 9)]
    found = read("initSql=SET group_concat_max_len=78", query=query).to_arrow()
    assert found["a"].to_pylist() == [78]


def test_settings_that_would_spoil_values_do_not_and_the_plan_says_so(mariadb, read):
    row = (7, 2024, "中😀")
    table = mariadb.table("b TINYINT(1), y YEAR, s VARCHAR(9) CHARACTER SET utf8mb4", [row])
    settings = "tinyInt1isBit=true&yearIsDateType=true&characterEncoding=GBK"
    dataset = read(f"{settings}&sessionVariables=time_zone='+08:00'", table, where="s = '中😀'")
    assert rows_of(dataset.to_arrow()) == [row]
    notes = " ".join(dataset.plan().notes)
    assert all(word in notes for word in ("tinyInt1isBit", "yearIsDateType", "+08:00"))


@pytest.mark.parametrize("jar", [None, "driver.jar"])
@pytest.mark.parametrize(
    "setting",
    ["maxRows=10", "padCharsWithSpace=true", "blobsAreStrings=true", "zeroDateTimeBehavior=null"],
)
def test_a_setting_that_cannot_be_followed_is_named(setting, jar):
    with pytest.raises(etl.UsageError, match=setting.partition("=")[0]):
        database_for(f"jdbc:mysql://127.0.0.1:1/shop?{setting}", jars=jar)


def test_a_database_that_a_setting_names_is_the_one_read(postgres):
    url = jdbc_url(postgres.url, "postgresql") + "&dbname=postgres"
    found = etl.read_sql(url, query="SELECT current_database()::text AS name").to_arrow()
    assert rows_of(found) == [("postgres",)]


def test_binary_transfer_does_not_change_values(request, postgres):
    table = postgres.table("t timestamp, r real, a int[]", [("1582-10-10 01:02:03", 0.1, "{1}")])
    url = jdbc_url(postgres.url, "postgresql") + "&binaryTransfer=true&prepareThreshold=-1"
    found = etl.read_sql(url, table, jars=jars.needed(request, "postgresql")).to_arrow()
    assert found == postgres.read(table).to_arrow()


def test_the_default_login_of_mysql_8_works_through_a_driver_without_tls(request, mysql8):
    table = mysql8.table("n INT", [(1,)])
    # A user's first login is the one that needs the server's key.
    user = mysql8.create("USER", "IDENTIFIED BY 'secret'")
    mysql8.run(f"GRANT SELECT ON {table} TO {user}")
    url, driver = jdbc_url(mysql8.url, "mariadb"), jars.needed(request, "mariadb-java-client")
    assert etl.read_sql(url, table, user=user, password="secret", jars=driver).count() == 1
