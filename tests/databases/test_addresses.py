"""What tells databases apart, and that no spelling of a password shows."""

import itertools
import traceback
from urllib.parse import quote

import pytest
import sqlalchemy as sa

import etl
from etl.databases.database import database_for
from tests.databases.jdbc import jars


def identity(url):
    return database_for(url, jars="driver.jar" if url.startswith("jdbc") else None).address.identity


DATABASES = [
    [
        "postgresql://ann:a@db1/shop",
        "postgresql+psycopg://bob:b@db1:5432/shop?sslmode=require",
        "jdbc:postgresql://db1:5432/shop?user=cy&password=c&ssl=true",
    ],
    ["postgresql://db1/stock", "jdbc:postgresql://db1/stock"],
    ["postgresql://db1:5433/shop", "jdbc:postgresql://db1:5433/shop"],
    [
        "postgresql://db1/shop?options=-c search_path=a",
        "jdbc:postgresql://db1/shop?currentSchema=a",
    ],
    ["postgresql:///shop?host=/run/one"],
    ["postgresql:///shop?host=/run/two"],
    ["mysql://db2/shop", "jdbc:mariadb://db2:3306/shop?zeroDateTimeBehavior=round"],
    ["jdbc:sqlserver://db1;databaseName=a", "jdbc:sqlserver://db1;encrypt=true;DATABASENAME=a"],
    ["jdbc:sqlserver://db1;databaseName=b"],
    ["jdbc:oracle:thin:ann/a@//db1/shop", "jdbc:oracle:thin:ANN/b@//db1/shop"],
    ["jdbc:oracle:thin:bob/a@//db1/shop"],
    ["mssql+pyodbc:///?odbc_connect=SERVER=db1;PWD=a", "mssql:///?odbc_connect=PWD=b;SERVER=db1"],
    ["mssql+pyodbc:///?odbc_connect=SERVER=db2;PWD=a"],
    ["informix://db1/a?INFORMIXSERVER=one", "jdbc:informix-sqli://db1:9088/a:INFORMIXSERVER=one"],
]


def test_urls_have_one_identity_exactly_when_they_name_one_database():
    found = [set(map(identity, urls)) for urls in DATABASES]
    assert [len(each) for each in found] == [1] * len(DATABASES)
    assert len(set.union(*found)) == len(DATABASES)


MARKS = [*"@:/?#&;=, %+\\'\"{}()[]ä\n", "%40", "://"]
PLACES = [
    "postgresql://ann:{}@127.0.0.1:1/shop?sslmode=disable",
    "postgresql://127.0.0.1:1/shop?user=ann&password={}",
    "postgresql://127.0.0.1:1/shop?user=ann;password={}",
    "postgresql://127.0.0.1:1/shop;password={}",
    "jdbc:postgresql://127.0.0.1:1/shop?user=ann&password={}",
    "jdbc:postgresql://127.0.0.1:1/shop&password={}",
    "jdbc:mariadb://ann:{}@127.0.0.1:1/shop?useSSL=false",
    "jdbc:mariadb://address=(host=127.0.0.1)(port=1)(password={})/shop",
    "jdbc:oracle:thin:ann/{}@//127.0.0.1:1/shop",
    "jdbc:sqlserver://127.0.0.1:1;user=ann;pwd={};databaseName=shop",
    "informix://ann:{}@127.0.0.1:1/shop?INFORMIXSERVER=one",
]


def shows_secret(text):
    return any(part in text.lower() for part in ("qzx", "wvu", "kjh", "60417"))


@pytest.mark.parametrize("place", PLACES)
def test_no_mark_in_a_password_brings_part_of_it_into_view(place):
    passwords = [f"{head}{mark}Wvu" for head in ("Qzx", "60417") for mark in MARKS]
    passwords += [f"Qzx{one}Wvu{two}Kjh" for one, two in itertools.product(MARKS, repeat=2)]
    for password in passwords:
        try:
            database = database_for(place.format(password))
            shown = f"{database!r} {database.address.identity}"
        except etl.UsageError as error:
            shown = str(error)
        assert not shows_secret(shown), password


@pytest.mark.parametrize("place", [*PLACES[:8], "jdbc:mariadb://127.0.0.1:1/a?sslMode=x;pwd={}"])
def test_no_driver_repeats_a_password(request, place):
    drivers = [None]
    if place.startswith("jdbc"):
        drivers.append(jars.needed(request, "postgresql", "mariadb-java-client"))
    for password, driver in itertools.product(["Qzx%Wvu", "Qzx%2fWvu\\ä", "Qzx;Wvu"], drivers):
        with pytest.raises(etl.EtlError) as caught:
            etl.read_sql(place.format(password), "orders", jars=driver).count()
        assert not shows_secret("".join(traceback.format_exception(caught.value))), password


def test_a_password_that_works_is_in_no_plan_result_or_file(postgres, tmp_path):
    table, password = postgres.table("n int PRIMARY KEY", [(1,), (2,)]), "Qzx@/?#Wvu"
    postgres.create("ROLE", f"LOGIN PASSWORD '{password}' IN ROLE pg_read_all_data", f"r{table}")
    url = sa.make_url(postgres.url)
    server, encoded = f"{url.host}:{url.port}/{url.database}", quote(password, safe="")
    for number, spelling in enumerate(
        [
            f"postgresql://r{table}:{password}@{server}",
            f"postgresql://{server}?user=r{table}&password={encoded}",
            f"jdbc:postgresql://{server}?user=r{table}&password={password}",
        ]
    ):
        dataset = etl.read_sql(spelling, table, incremental="n", splits=2)
        result = dataset.write_parquet(tmp_path / str(number), mode="append")
        assert result.rows == 2
        shown = [dataset, dataset.plan(), result]
        assert not shows_secret(" ".join(f"{x} {x!r} {x._repr_html_()}" for x in shown))
    for manifest in tmp_path.glob("*/_*.json"):
        assert not shows_secret(manifest.read_text())
    assert len(list(tmp_path.glob("*/_*.json"))) >= 3
