"""Tell the staging tables of live jobs from those of dead ones, and clear the latter.

While a process has jobs for a database, it holds a lock there, which ends when it does. A job's
tables are named after that lock. Where there are no such locks, the `Owner` in the name decides.
"""

import re
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from etl.databases.database import Database
from etl.databases.own_tables import STAGING_PREFIX as PREFIX
from etl.databases.writer import Writer
from etl.databases.writing import open_writer
from etl.errors import EtlError
from etl.sinks.owner import Owner

_NAME = re.compile(PREFIX + "".join(f"([0-9a-f]{{{width}}})" for width in (12, 6, 5, 8, 16)))
_HOUR = 3600
_FIRST = f"{1:012d}-"  # How the id of an `Owner` without earlier runs starts.


@dataclass
class _Lock:
    writer: Writer
    number: int
    jobs: int = 0


_locks: dict[Database, _Lock] = {}
_changing = threading.Lock()


@contextmanager
def present(database: Database) -> Iterator[int]:
    """Hold this process's lock during a block, and give its number."""
    database = database.with_row_security(False)  # Writes of all modes share the lock.
    with _changing:
        if database not in _locks:
            writer, number = open_writer(database), 1 + secrets.randbelow(2**32 - 1)
            with database.closing_on_error(writer.connection):
                writer.hold(number)
            _locks[database] = _Lock(writer, number)
        lock = _locks[database]
        lock.jobs += 1
    try:
        yield lock.number
    finally:
        with _changing:
            lock.jobs -= 1
            if not lock.jobs:
                _locks.pop(database).writer.close()


def name_of(owner: Owner, lock: int) -> str:
    """Return how the names of a job's tables start. One that holds no lock has the number 0."""
    run = owner.id.removeprefix(_FIRST)
    return f"{PREFIX}{owner.machine}{owner.pid:06x}{owner.started // _HOUR:05x}{lock:08x}{run}"


def clear_dead(writer: Writer, schema: str | None) -> None:
    with writer.transaction():
        found = filter(None, map(_NAME.match, writer.staged(schema)))
        dead = [each.string for each in found if _is_dead(writer, *each.groups())]
    drop(writer, schema, dead)


def drop(writer: Writer, schema: str | None, names: list[str]) -> list[EtlError]:
    """Drop what can be dropped now, and say why not the rest, which a later job will try again."""
    errors = []
    for name in sorted(names):
        try:
            with writer.database.errors(), writer.transaction():
                writer.drop_staged(schema, name)
        except EtlError as error:
            errors.append(error)
    return errors


def _is_dead(writer: Writer, machine: str, pid: str, hours: str, lock: str, run: str) -> bool:
    if int(lock, 16):
        return not writer.is_held(int(lock, 16))
    owner = Owner(_FIRST + run, started=int(hours, 16) * _HOUR, machine=machine, pid=int(pid, 16))
    return owner.is_dead or owner.has_expired
