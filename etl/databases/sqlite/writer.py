"""Write to SQLite. Rows are staged in a file beside the database, which stays free meanwhile."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import cast

import pyarrow as pa

from etl.databases.database import Database
from etl.databases.sqlite import loading, targets
from etl.databases.sqlite.flavour import in_full
from etl.databases.sqlite.transport import Sqlite3
from etl.databases.target_table import TargetColumn, TargetTable
from etl.databases.writer import Place, UpdatingFrom
from etl.errors import EtlError

_ATTACHED = "attached"  # in `Connection.info`
_STAGING = "etl_staging"


class _Writable(Sqlite3):
    access = "rwc"
    lock_seconds = 600  # A commit waits for every reader, unless the database is in WAL mode.

    def probe(self) -> None:
        if not self.path.parent.is_dir():
            raise EtlError(
                f"There is no folder {self.path.parent} for the SQLite file. Three slashes start a "
                "relative path (sqlite:///shop.db), and four an absolute one."
            )


class SqliteWriter(UpdatingFrom):
    renames = widens = loads_in_parallel = False
    scans_without_index = True
    booleans = ("0", "1")
    # A table's own rule for conflicts could replace or skip rows.
    insert_words = "INSERT OR ABORT INTO {table} ({columns})"
    update_words = "UPDATE OR ABORT"

    @classmethod
    def adapt(cls, database: Database) -> Database:
        return replace(database, transport=_Writable(database.address))

    @property
    def _path(self) -> Path:
        return cast(Sqlite3, self.database.transport).path

    def set_up(self) -> None:
        self.run("PRAGMA foreign_keys = ON")
        self.run("PRAGMA cache_size = -65536")

    def begin(self) -> None:
        self.run("BEGIN")

    def take_turn(self, schema: str | None, name: str) -> None:
        self.run("ROLLBACK")  # One that has read cannot wait for the right to write.
        self.run("BEGIN IMMEDIATE")

    def locate(self, table: str) -> tuple[str | None, str]:
        # SQLite tells no two names apart by their letter case, even if they are quoted.
        _, name = super().locate(table)
        same = "SELECT name FROM sqlite_master WHERE name = ? COLLATE NOCASE AND type <> 'trigger'"
        return None, self.catalogue.run(same, (name,)).scalar() or name

    def describe(self, schema: str | None, name: str) -> TargetTable:
        return targets.describe(self.catalogue, schema, name)

    def sql_type(self, type_: pa.DataType, key: Sequence[pa.DataType] = ()) -> str:
        return targets.sql_type(type_)

    def compared(self, expression: str, column: TargetColumn) -> str:
        is_time = pa.types.is_timestamp(column.type) or pa.types.is_time(column.type)
        return in_full(expression, column.type) if is_time else expression

    def exactly(self, expression: str) -> str:
        return f"{expression} COLLATE BINARY"

    def staging_schema(self, schema: str | None, job: str) -> str | None:
        if job not in self.connection.info.get(_ATTACHED, ()):
            file = Path(f"{self._path}-{job}")
            file.touch(self._path.stat().st_mode & 0o777)  # Its rows are as private as the others.
            self.catalogue.run(f"ATTACH ? AS {_STAGING}", (file.as_uri(),))
            self.run(f"PRAGMA {_STAGING}.synchronous = OFF")
            self.connection.info[_ATTACHED] = {job}
        return _STAGING

    def gather_staging(self, jobs: Sequence[str]) -> None:
        # A connection can attach only ten files, so their tables are copied into the first.
        for job in jobs:
            self.catalogue.run("ATTACH ? AS other", (Path(f"{self._path}-{job}").as_uri(),))
            listed = "SELECT name, type, sql FROM other.sqlite_master WHERE sql IS NOT NULL"
            with self.transaction():
                for name, kind, sql in self.run(f"{listed} ORDER BY type DESC").all():
                    self.run(re.sub(r"^CREATE \w+ ", rf"\g<0>{_STAGING}.", sql))
                    if kind == "table":
                        copy, rows = (self.qualify(each, name) for each in (_STAGING, "other"))
                        self.run(f"INSERT INTO {copy} SELECT * FROM {rows}")
            self.run("DETACH other")
            self.connection.info[_ATTACHED].add(job)

    @contextmanager
    def deferring_keys(self, tables: Sequence[Place]) -> Iterator[None]:
        self.run("PRAGMA defer_foreign_keys = ON")  # It lasts until the commit, which checks them.
        yield

    def staged(self, schema: str | None) -> list[str]:
        files = self._path.parent.glob(f"{glob.escape(self._path.name)}-*")
        return [each.name.removeprefix(f"{self._path.name}-") for each in files]

    def drop_staged(self, schema: str | None, name: str) -> None:
        Path(f"{self._path}-{name}").unlink(missing_ok=True)

    def load(self, table: str, columns: Sequence[TargetColumn], arrays: Sequence[pa.Array]) -> None:
        loading.load(self, table, columns, arrays)

    def index(self, schema: str | None, name: str, key: Sequence[TargetColumn]) -> None:
        columns = ", ".join(self.compared(self.quote(each.name), each) for each in key)
        self.run(
            f"CREATE INDEX {self.qualify(schema, f'{name}_k')} ON {self.quote(name)} ({columns})"
        )


WRITER = SqliteWriter
