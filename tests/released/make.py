"""Write the outputs in `0.1/`. They stand for users' data, so only that release may write them.

Run this file with the release on PYTHONPATH, the servers' URLs set, and POSTGRES_JAR naming the
JDBC driver. The tests build the same tables from the definitions here.
"""

import datetime as dt
import hashlib
import os
import shutil
import tempfile
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import sqlalchemy as sa

import etl

FOLDER = Path(__file__).with_name("0.1")
# The tests put their own table, server and file in the place of these.
TABLE, SERVER, FILE = "released_orders", "db1:7000", "/data/shop.db"

PLAIN = pa.table(
    {
        "id": [1, 2, 3],
        "note": ["é, b", None, "c"],
        "price": [Decimal("1.10"), None, Decimal("-0.01")],
        "at": [dt.datetime(2024, 3, 10, 2, 30, 0, 1), None, dt.datetime(1999, 12, 31)],
        "region": ["north", "south", "north"],
    }
)
PLAIN_OUTPUTS = {
    "parquet": ("parquet", {}),
    "partitioned": ("parquet", {"partition_by": "region"}),
    "csv": ("csv", {}),
    "jsonl": ("jsonl", {"compression": "gzip"}),
    "text": ("text", {}),
}

COLUMNS = (
    "id INTEGER NOT NULL {key}, stamp INTEGER, note VARCHAR(20), price DECIMAL(9, 2) NOT NULL, "
    "ratio DOUBLE PRECISION NOT NULL, weight FLOAT NOT NULL, day DATE NOT NULL, at {moment}"
)
MOMENTS = {"sqlite": "DATETIME", "postgresql": "TIMESTAMP", "mysql": "DATETIME(6)"}

# Each load by name: its database, whether the table has a key, and the mode.
LOADS = {
    "sqlite-append": ("sqlite", True, "append"),
    "sqlite-merge": ("sqlite", True, "merge"),
    "sqlite-keyless": ("sqlite", False, "append"),
    "sqlite-halves": ("sqlite", True, "append"),
    "sqlite-keyless-halves": ("sqlite", False, "append"),
    "postgres-append": ("postgres", True, "append"),
    "postgres-merge": ("postgres", True, "merge"),
    "mariadb-append": ("mariadb", True, "append"),
    "mariadb-merge": ("mariadb", True, "merge"),
    "mariadb-query": ("mariadb", False, "append"),
    "mysql8-query": ("mysql8", False, "append"),
    "postgres-jdbc": ("postgres", True, "append"),
}
HALVES = ("id % 2 = 0", "id % 2 = 1")


def columns(url, keyed):
    moment = MOMENTS[sa.make_url(url).get_backend_name()]
    return COLUMNS.format(key="PRIMARY KEY" if keyed else "", moment=moment)


def insert(table, i, stamp):
    """Write the statement for a row. That of id 3 has NULLs."""
    note, at = ("NULL", "NULL") if i == 3 else (f"'né {i}'", "'2024-03-10 02:30:00.000001'")
    values = f"{i}, {stamp}, {note}, {i}.25, {i}.1e-20, {i}.1, '2024-01-31', {at}"
    return f"INSERT INTO {table} VALUES ({values})"


def query(table):
    return f"SELECT * FROM {table}"


def digest(table):
    """Return what a state calls that query."""
    return hashlib.sha256(query(table).encode()).hexdigest()[:12]


def load(name, url, table, out, halves=HALVES, **options):
    """Run one night of a load."""
    rows = {"query": query(table)} if name.endswith("query") else {"table": table}
    parts = [
        etl.read_sql(url, **rows, where=where, incremental="stamp", **options)
        for where in (halves if name.endswith("halves") else [None])
    ]
    dataset, mode = etl.concat(parts) if len(parts) > 1 else parts[0], LOADS[name][2]
    return dataset.write_parquet(out, mode=mode, key="id" if mode == "merge" else None)


def jdbc_url(url):
    url = sa.make_url(url)
    login = f"user={url.username}&password={url.password}"
    return f"jdbc:postgresql://{url.host}:{url.port}/{url.database}?{login}"


def _make_load(name, url, keyed):
    reading, options = url, {}
    if name.endswith("jdbc"):
        reading, options = jdbc_url(url), {"jars": os.environ["POSTGRES_JAR"]}
    engine = sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE TABLE {TABLE} ({columns(url, keyed)})")
        try:
            for night in ([1, 2, 3], [4, 5]):
                for i in night:
                    connection.exec_driver_sql(insert(TABLE, i, "NULL" if i == 3 else i * 10))
                load(name, reading, TABLE, FOLDER / name, **options)
        finally:
            connection.exec_driver_sql(f"DROP TABLE {TABLE}")
    manifest = FOLDER / name / "_manifest.json"
    text = manifest.read_text().replace(f"{engine.url.host}:{engine.url.port}", SERVER)
    manifest.write_text(text.replace(os.path.abspath("shop.db"), FILE))


def main():
    shutil.rmtree(FOLDER, ignore_errors=True)
    urls = {
        "sqlite": "sqlite:///shop.db",
        "postgres": os.environ["ETL_POSTGRES_URL"],
        "mariadb": os.environ["ETL_MYSQL_URL"],
        "mysql8": os.environ["ETL_MYSQL8_URL"],
    }

    class Rows(etl.Source):
        schema = PLAIN.schema

        def plan(self):
            return [0, 2]

        def read(self, split):
            yield PLAIN.slice(split, 2)

    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name, (kind, options) in PLAIN_OUTPUTS.items():
            getattr(etl.read(Rows()), f"write_{kind}")(FOLDER / name, **options)
        for name, (database, keyed, _) in LOADS.items():
            _make_load(name, urls[database], keyed)


if __name__ == "__main__":
    main()
