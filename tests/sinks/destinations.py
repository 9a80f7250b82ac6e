"""Every kind of sink behind one face, for the contract: add rows, and see what a reader sees."""

import sqlite3
import uuid
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import etl
from etl.sinks.folder import commit
from etl.sinks.sql.staging import Staging
from tests.support import listing


class CommitError(etl.EtlError):
    pass


def _fail(*arguments):
    raise CommitError


@dataclass
class Folder:
    path: str
    format: str

    def add(self, dataset):
        return getattr(dataset, f"write_{self.format}")(self.path, mode="append")

    def numbers(self):
        if listing(self.path) is None:
            return []
        return getattr(etl, f"read_{self.format}")(self.path).to_arrow()["n"].to_pylist()

    def break_commit(self, patch):
        """Fail in the middle, when the output is set aside and its manifest has been moved out."""
        patch.setattr(commit, "_move_in", _fail)


class Table:
    """A table has no order of its own, so its numbers are read in theirs."""

    def __init__(self, db):
        self.db, self.name = db, db.fresh_name()

    def __getstate__(self):
        return {}  # Only the client looks at the table.

    def add(self, dataset):
        return self.db.write(dataset, self.name, mode="append")

    def numbers(self):
        if self.name not in self.db.tables():
            return []
        return [n for (n,) in self.db.run(f"SELECT n FROM {self.name} ORDER BY n")]

    def break_commit(self, patch):
        """Fail when the rows and the state are written, and only the COMMIT is left."""
        patch.setattr(Staging, "mark_published", _fail)


@dataclass
class SqliteSink(etl.StatefulSink):
    """A user's sink. Tasks stage Parquet files, and one transaction stores them and the state."""

    folder: Path

    def connect(self):
        database = sqlite3.connect(self.folder / "sink.db")
        database.executescript("CREATE TABLE IF NOT EXISTS t (n); CREATE TABLE IF NOT EXISTS s (s)")
        return closing(database)

    def load_state(self):
        with self.connect() as database:
            return database.execute("SELECT max(s) FROM s").fetchone()[0]

    def write(self, batches):
        path = self.folder / f"{uuid.uuid4().hex}.staged"
        pq.write_table(pa.concat_tables(batches), path)
        return path

    def commit(self, receipts, state):
        with self.connect() as database, database:
            for path in receipts:
                rows = zip(pq.read_table(path)["n"].to_pylist())
                database.executemany("INSERT INTO t VALUES (?)", rows)
            self.store(database, state)
        self.abort()

    def store(self, database, state):
        database.execute("DELETE FROM s")
        database.execute("INSERT INTO s VALUES (?)", [state])

    def abort(self):
        for path in self.folder.glob("*.staged"):
            path.unlink()


@dataclass
class Own:
    sink: SqliteSink

    def add(self, dataset):
        return dataset.write(self.sink)

    def numbers(self):
        with self.sink.connect() as database:
            return [n for (n,) in database.execute("SELECT n FROM t ORDER BY rowid")]

    def break_commit(self, patch):
        patch.setattr(SqliteSink, "store", _fail)
