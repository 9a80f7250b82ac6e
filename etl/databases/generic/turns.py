"""Jobs take turns to publish, by locking their target's row in a small table."""

import time
from collections.abc import Sequence

import pyarrow as pa
import sqlalchemy as sa

from etl.databases.own_tables import TURNS, number_for
from etl.databases.writer import Turn, Writer
from etl.errors import TransientError

_COLUMNS = ("target", "turns")
_LONGEST_WAIT, _PAUSE = 600, 0.05  # seconds


def take(writer: Writer, tables: Sequence[Turn]) -> None:
    """Leave the writer in a transaction that has the locks, and has changed nothing else."""
    rows = [
        (home, number_for([None if schema == home else schema, name]))
        for home, schema, name in tables
    ]
    deadline = time.monotonic() + _LONGEST_WAIT
    while True:
        try:
            with writer.database.errors():
                return _lock(writer, rows)
        except TransientError:
            # Some databases wait for a lock only briefly, and some not at all.
            if writer.connection.invalidated or time.monotonic() > deadline:
                raise
            writer.connection.rollback()
            time.sleep(_PAUSE)


def _lock(writer: Writer, rows: Sequence[tuple[str | None, int]]) -> None:
    for row in rows:
        _add(writer, *row)
    target, turns = map(writer.quote, _COLUMNS)
    for home, number in rows:
        adding = f"UPDATE {writer.qualify(home, TURNS)} SET {turns} = {turns} + 1"
        if not writer.change(f"{adding} WHERE {target} = {number}"):
            raise TransientError(f"A row of {TURNS} in {writer.database.address} was deleted.")


def _add(writer: Writer, home: str | None, number: int) -> None:
    """Commit a target's row, unless it is there, although others may be adding it too."""
    table, types = writer.qualify(home, TURNS), dict.fromkeys(_COLUMNS, writer.sql_type(pa.int64()))
    writer.ensure(home, TURNS, lambda sql: writer.create(sql, types, _COLUMNS[:1]))
    own = f"{table} WHERE {writer.quote(_COLUMNS[0])} = {number}"
    try:
        with writer.transaction():
            if not writer.count(own):
                writer.run(f"INSERT INTO {table} ({writer.listed(_COLUMNS)}) VALUES ({number}, 0)")
    except sa.exc.DBAPIError:
        with writer.transaction():
            if not writer.count(own):
                raise
