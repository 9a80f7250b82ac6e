import sqlite3
from contextlib import closing
from pathlib import Path


def text(folder):
    return "".join(part.read_bytes().decode() for part in sorted(Path(folder).glob("part-*")))


def change(sql):
    with closing(sqlite3.connect("shop.db")) as database, database:
        database.executescript(sql)
