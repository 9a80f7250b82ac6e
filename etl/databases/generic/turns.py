"""Jobs take turns to publish, by locking their target's row in a small table."""

import time

import pyarrow as pa
import sqlalchemy as sa

from etl.databases.own_tables import TURNS as NAME
from etl.databases.writer import Writer
from etl.errors import TransientError
from etl.source import digest

_LONGEST_WAIT, _PAUSE = 600, 0.05  # seconds


def take(writer: Writer, home: str | None, schema: str | None, name: str) -> None:
    """Leave the writer in a new transaction that has the lock. The table is in the schema `home`."""
    number = int(digest([None if schema == home else schema, name])[:15], 16)
    deadline = time.monotonic() + _LONGEST_WAIT
    while True:
        try:
            with writer.database.errors():
                return _lock(writer, home, number)
        except TransientError:
            # Some databases wait for a lock only briefly, and some not at all.
            if writer.connection.invalidated or time.monotonic() > deadline:
                raise
            writer.connection.rollback()
            time.sleep(_PAUSE)


def _lock(writer: Writer, home: str | None, number: int) -> None:
    table, target, turns = writer.qualify(home, NAME), *map(writer.quote, ("target", "turns"))
    types = dict.fromkeys(("target", "turns"), writer.sql_type(pa.int64()))
    writer.ensure(home, NAME, lambda sql: writer.create(sql, types, ["target"]))
    while not writer.change(f"UPDATE {table} SET {turns} = {turns} + 1 WHERE {target} = {number}"):
        try:
            with writer.transaction():
                writer.run(f"INSERT INTO {table} ({target}, {turns}) VALUES ({number}, 0)")
        except sa.exc.DBAPIError:
            with writer.transaction():  # Another job may have added the row first.
                if not writer.count(f"{table} WHERE {target} = {number}"):
                    raise
