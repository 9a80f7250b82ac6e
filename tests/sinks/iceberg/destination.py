"""An Iceberg table in the tests: write it, and see it as PyIceberg and Spark do."""

import posixpath
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field

import pyarrow as pa

import etl
from etl.iceberg.catalog import CatalogAddress
from etl.sinks.iceberg.snapshot import SnapshotWriter
from etl.storage import resolve
from tests.sinks.destinations import CommitError
from tests.support import from_table


def _fail(*arguments, **options):
    raise CommitError


@dataclass
class Iceberg:
    """`catalog` has the properties of a catalog, and `options` go to every write."""

    catalog: dict
    name: str = "db.t"
    options: dict = field(default_factory=dict)

    @classmethod
    def local(cls, folder, warehouse=None):
        """A SQLite catalog in a folder, which is also the warehouse unless another is named."""
        warehouse = warehouse or f"file://{folder}/warehouse"
        return cls({"uri": f"sqlite:///{folder}/catalog.db", "warehouse": warehouse})

    # What the contract suite needs.

    def add(self, dataset):
        return self.write(dataset, mode="append")

    def numbers(self):
        return self.column("n") if self.table else []

    def break_commit(self, patch):
        """Fail when the data files and the state are written."""
        patch.setattr(SnapshotWriter, "write", _fail)

    # What the other tests need.

    def write(self, rows, **options):
        dataset = rows if isinstance(rows, etl.Dataset) else from_table(pa.table(rows))
        return dataset.write_iceberg(self.name, catalog=self.catalog, **self.options | options)

    def read(self):
        return etl.read_iceberg(self.name, catalog=self.catalog)

    def column(self, name):
        return self.read().to_arrow()[name].to_pylist()

    def rows(self):
        return sorted(tuple(row.values()) for row in self.read().to_arrow().to_pylist())

    @property
    def table(self):
        address = CatalogAddress.of(self.catalog)
        with address.open() as catalog:
            return address.find_table(catalog, self.name)

    def files(self):
        """Return the current data files, as PyIceberg plans them."""
        return [task.file for task in self.table.scan().plan_files()]

    def paths(self):
        return {file.file_path for file in self.files()}

    def stored(self):
        """Name every file in the table's folder."""

        def walk(path):
            for status in store.listdir(path):
                yield from walk(status.path) if status.is_dir else [status.path]

        store, root = resolve(self.table.location())
        return {posixpath.relpath(path, root) for path in walk(root)}

    def orphans(self):
        """Name the files that no snapshot has, apart from states and metadata.json."""
        table, used = self.table, set()
        for snapshot in table.snapshots():
            used.add(snapshot.manifest_list)
            for manifest in snapshot.manifests(table.io):
                entries = manifest.fetch_manifest_entry(table.io)
                used |= {manifest.manifest_path, *(each.data_file.file_path for each in entries)}
        names = set(map(posixpath.basename, used))
        unused = (path for path in self.stored() if posixpath.basename(path) not in names)
        return {path for path in unused if not path.endswith((".zip", ".metadata.json", ".crc"))}


class InSpark:
    """Runs statements in which {t} is the table, and {call} precedes a procedure's name."""

    def __init__(self, spark, out):
        self._spark, self._name = spark, out.name
        self._catalog = spark.iceberg(out.catalog)

    def _spelt(self, statement):
        names = {"t": f"{self._catalog}.{self._name}", "call": f"CALL {self._catalog}.system"}
        return statement.format(**names, name=f"'{self._name}'")

    def __call__(self, statement):
        return self._spark.sql(self._spelt(statement))

    def arrow(self, statement):
        return self._spark.arrow(self._spelt(statement))

    def rows(self):
        return sorted(self("SELECT * FROM {t}"))


@dataclass
class Orders:
    """A SQLite table that changes between loads."""

    path: object

    def run(self, statement, rows=((),)):
        with closing(sqlite3.connect(self.path)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, v TEXT)")
            database.executemany(statement, rows)

    def insert(self, ids):
        self.run("INSERT INTO orders VALUES (?, ?)", [(each, f"v{each}") for each in ids])

    def read(self, incremental="id"):
        return etl.read_sql(f"sqlite:///{self.path}", "orders", incremental=incremental)
