"""A table of (id, stamp, note) and the job that follows it, for the tests of incremental reads."""

from dataclasses import dataclass
from pathlib import Path

import etl
from tests.databases.backends import Database, rows_of

KEYED = "id INTEGER NOT NULL PRIMARY KEY, stamp INTEGER, note VARCHAR(20)"
KEYLESS = "id INTEGER, stamp INTEGER, note VARCHAR(20)"


def numbered(ids, stamp=None):
    return [(i, i * 10 if stamp is None else stamp, f"row {i}") for i in ids]


def files_in(folder):
    """Describe all that is in and beside a local output, so that any change shows."""
    paths = Path(folder).parent.rglob("*")
    return {p: (p.stat().st_mtime_ns, p.read_bytes()) for p in paths if p.is_file()}


@dataclass
class Job:
    db: Database
    table: str
    out: str
    key: tuple[str, ...] | None = None

    def read(self, **options):
        return self.db.read(self.table, **{"incremental": "stamp", "key": self.key, **options})

    def append(self, **options):
        return self.read(**options).write_parquet(self.out, mode="append")

    def merge(self, **options):
        return self.read(**options).write_parquet(self.out, mode="merge", key="id")

    def insert(self, *rows):
        self.db.insert(self.table, rows)

    def update(self, change, where):
        self.db.run(f"UPDATE {self.table} SET {change} WHERE {where}")

    def delete(self, where):
        self.db.run(f"DELETE FROM {self.table} WHERE {where}")

    @property
    def output(self):
        return sorted(rows_of(etl.read_parquet(self.out).to_arrow()), key=repr)

    @property
    def source(self):
        return sorted(rows_of(self.db.read(self.table).to_arrow()), key=repr)

    @property
    def ids(self):
        return sorted(row[0] for row in self.output)


def job_on(db, folder, columns=KEYED, rows=None, key=("id",)):
    rows = numbered(range(1, 6)) if rows is None else rows
    hidden = "PRIMARY KEY" in columns and "index catalogue" in db.backend.lacks
    return Job(db, db.table(columns, rows), f"{folder}/lake/out", key if hidden else None)
