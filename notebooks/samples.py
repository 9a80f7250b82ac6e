"""Sample data for the notebooks: on PostgreSQL and HDFS if `.services/env` is loaded, else here."""

import getpass
import os
import random
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import sqlalchemy as sa
from hdfs_native import Client, WriteOptions

SCRATCH = Path("scratch")
HDFS = os.environ.get("ETL_HDFS_URL")
HDFS_HOME = f"/user/{getpass.getuser()}/notebooks"

HOME = f"{HDFS}{HDFS_HOME}" if HDFS else str(SCRATCH)
"""Where the notebooks read and write files."""

_SHOP = os.environ.get("ETL_POSTGRES_URL", f"sqlite:///{SCRATCH}/shop.db")


def books() -> str:
    """Make three text files of different sizes, and return their folder."""
    chance = random.Random(0)
    words = "the a of row table split page is read once and every value stays exact".split()  # noqa: SIM905
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    lines = [" ".join(chance.choices(words, weights, k=10)) + "\n" for _ in range(20_000)]
    for name, count in [("long", 110_000), ("just-over", 27_000), ("short", 4_000)]:
        _save(f"books/{name}.txt", "".join(chance.choices(lines, k=count)))
    return f"{HOME}/books"


def sales() -> str:
    """Make a year of sales, saved by two people in two ways, and return the folder."""
    chance = random.Random(0)
    for month in range(1, 13):
        rows = [
            (
                f"2026-{month:02}-{chance.randint(1, 28):02}",
                chance.choices(["north", "south", "west"], [6, month, 3])[0],
                f"{chance.randint(1, 99999):05}",
                str(chance.randint(0, 9)),
                f"{chance.randint(1, 40)},{chance.randint(0, 99):02}",
            )
            for _ in range(5_000)
        ]
        table = [("day", "region", "zip", "qty", "price"), *rows]
        if month % 2:
            lines = [f"Sales in month {month}", "", *map(";".join, table), ";;;;"]
        else:
            lines = [" ; ".join(table[0][::-1]), *(";".join(row[::-1]) for row in rows)]
        _save(f"sales/2026-{month:02}.csv", "\r\n".join(lines) + "\r\n")
    return f"{HOME}/sales"


def regions() -> str:
    """Make the file of the regions in which the sales were made, and return its path."""
    _save("regions.csv", "name,seat,discount\nnorth,Leeds,0.05\nsouth,Bath,0.10\nwest,Bristol,0\n")
    return f"{HOME}/regions.csv"


def cells() -> str:
    """Make the table tpa_sts_cell_ne with a million rows, and return the database's URL."""
    SCRATCH.mkdir(exist_ok=True)
    url = os.environ.get("ETL_POSTGRES_URL", f"sqlite:///{SCRATCH}/cells.db")
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as database:
        if not sa.inspect(database).has_table("tpa_sts_cell_ne"):
            database.exec_driver_sql(
                "CREATE TABLE tpa_sts_cell_ne (int_id INTEGER PRIMARY KEY, name TEXT)"
            )
            database.exec_driver_sql(
                "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000) "
                "INSERT INTO tpa_sts_cell_ne SELECT i, 'cell ' || i FROM n"
            )
    return url


def shop() -> str:
    """Make a small shop anew, with no copy of it yet, and return the database's URL."""
    SCRATCH.mkdir(exist_ok=True)
    chance = random.Random(0)
    towns = ["Leeds", "York", "Hull"]
    customers = [(n, chance.choice(towns)) for n in range(1, 21)]
    orders = [(n, chance.randint(1, 20), chance.randint(1, 9), "paid") for n in range(1, 101)]
    for table, columns, rows in [
        ("shop_customers", "town TEXT", customers),
        ("shop_orders", "customer INTEGER, qty INTEGER, status TEXT", orders),
    ]:
        in_shop(
            f"DROP TABLE IF EXISTS {table}",
            f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, {columns})",
            f"INSERT INTO {table} VALUES {', '.join(map(repr, rows))}",
        )
    if HDFS:
        Client(HDFS).delete(f"{HDFS_HOME}/lake", recursive=True)
    else:
        shutil.rmtree(SCRATCH / "lake", ignore_errors=True)
    return _SHOP


def web_shop() -> str:
    """Make a SQLite shop anew, in an empty scratch/iceberg, and return the database's URL."""
    folder = SCRATCH / "iceberg"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    chance = random.Random(0)
    customers = [(n, chance.choice(["Leeds", "York", "Hull"])) for n in range(1, 51)]
    orders = [
        (
            n,
            chance.randint(1, 50),
            str(datetime(2026, 1, 1) + timedelta(hours=2 * n)),
            chance.randint(100, 9999) / 100,
            "paid",
        )
        for n in range(1, 1001)
    ]
    url = f"sqlite:///{folder}/shop.db"
    in_shop(
        "CREATE TABLE customers (id INTEGER PRIMARY KEY, town TEXT)",
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, placed TIMESTAMP, "
        "total DECIMAL(8, 2), status TEXT)",
        f"INSERT INTO customers VALUES {', '.join(map(repr, customers))}",
        f"INSERT INTO orders VALUES {', '.join(map(repr, orders))}",
        url=url,
    )
    return url


def in_shop(*statements: str, url: str = _SHOP) -> None:
    """Change the shop's tables, as a day's business would."""
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as database:
        for statement in statements:
            database.exec_driver_sql(statement)


def _save(name: str, text: str) -> None:
    if HDFS:
        # Small blocks, so that small files show how large ones are split.
        options = WriteOptions(block_size=2**20, replication=2, overwrite=True)
        with Client(HDFS).create(f"{HDFS_HOME}/{name}", options) as file:
            file.write(text.encode())
    else:
        (SCRATCH / name).parent.mkdir(parents=True, exist_ok=True)
        (SCRATCH / name).write_bytes(text.encode())
