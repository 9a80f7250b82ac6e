"""A load that one driver began goes on through any other."""

import pytest
import sqlalchemy as sa

import etl
from tests.databases.jdbc import jars
from tests.databases.jdbc.backends import jdbc_url

COMMON = {
    "VARCHAR(9)": "é",
    "CHAR(4)": "a",
    "DECIMAL(9,2)": "1.50",
    "REAL": 0.1,
    "FLOAT": 0.1,
    "DATE": "2024-02-29",
    "TIME": "01:02:03",
    "BOOLEAN": True,
    "JSON": "[1]",
}
POSTGRES = COMMON | {"timestamptz": "2024-03-10 02:30:00.5+01", "int[]": "{1}", "bytea": "a"}
MYSQL = COMMON | {
    "TIMESTAMP(3) NULL": "2024-03-10 02:30:00.5",
    "DATETIME": "2024-03-10 02:30:00",
    "ENUM('a', 'b')": "b",
    "SET('a', 'b')": "a,b",
    "BIGINT UNSIGNED": 2**64 - 1,
    "DECIMAL(5) UNSIGNED": 7,
    "MEDIUMINT": -1,
    "BIT(1)": 1,
    "BIT(9)": 3,
    "YEAR": 2024,
    "BLOB": "a",
    "BINARY(2)": "a",
    "TEXT": "é",
}


def ways_to(db, request):
    """List the URL and the jars of each driver."""
    if db.family == "postgres":
        native, scheme, jar = (
            ["postgresql+psycopg2", "postgres+psycopg"],
            "postgresql",
            "postgresql",
        )
    else:
        native, scheme, jar = ["mysql+pymysql"], "mariadb", "mariadb-java-client"
    url, over_jdbc = sa.make_url(db.url), jdbc_url(db.url, scheme)
    ways = [(url.set(drivername=name), None) for name in native]
    return [
        *ways,
        (over_jdbc, jars.needed(request, jar)),
        (over_jdbc.replace("jdbc:mariadb", "jdbc:mysql"), None),
    ]


@pytest.mark.parametrize("first", [0, -2], ids=["native first", "JDBC first"])
@pytest.mark.parametrize("mode", ["append", "merge"])
@pytest.mark.parametrize("server", ["postgres", "mariadb", "mysql8"])
def test_each_night_may_use_another_driver(request, server, mode, first, tmp_path):
    db = request.getfixturevalue(server)
    values, ways = POSTGRES if server == "postgres" else MYSQL, ways_to(db, request)
    columns = ", ".join(f"c{number} {type_}" for number, type_ in enumerate(values))
    table = db.table(f"id INTEGER PRIMARY KEY, stamp INTEGER, {columns}")
    options = {"mode": mode, "key": "id" if mode == "merge" else None}
    for night, (url, jar) in enumerate([ways[first], *ways], 1):
        # One row is new, and the other is late.
        db.insert(table, [(night, night, *values.values()), (-night, 0, *[None] * len(values))])
        rows = etl.read_sql(url, table, incremental="stamp", jars=jar)
        assert rows.write_parquet(tmp_path / "out", **options).counters["MAP_INPUT_RECORDS"] == 2
    output = etl.read_parquet(tmp_path / "out").to_arrow()
    assert output.sort_by("id") == db.read(table).to_arrow().sort_by("id")
