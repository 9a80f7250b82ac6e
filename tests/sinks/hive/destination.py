"""A Hive table, for the tests of Hive and for the contract of every sink."""

from dataclasses import dataclass

import pyarrow as pa

import etl
from etl.hive.metastore import Metastore
from etl.hive.table import describe
from tests.services.metastore import thrift_client
from tests.sinks.destinations import CommitError


@dataclass(frozen=True)
class Rows(etl.Source):
    """An Arrow table, in so many splits."""

    table: pa.Table
    splits: int = 1

    @property
    def schema(self):
        return self.table.schema

    def plan(self):
        return range(self.splits)

    def read(self, split):
        size = -(-len(self.table) // self.splits)
        yield self.table.slice(split * size, size)


def dataset(rows, splits=1):
    return etl.read(Rows(pa.table(rows), splits))


def ordered(rows):
    """Put tuples, or a table's rows, in one order."""
    if isinstance(rows, pa.Table):
        rows = [tuple(row.values()) for row in rows.to_pylist()]
    return sorted(rows, key=repr)


def _fail(*arguments):
    raise CommitError


@dataclass
class HiveTable:
    metastore: str
    name: str

    def __str__(self):
        return self.name

    def write(self, rows, splits=1, **options):
        rows = rows if isinstance(rows, etl.Dataset) else dataset(rows, splits)
        return rows.write_hive(self.name, metastore=self.metastore, **options)

    def read(self, **options):
        return etl.read_hive(self.name, metastore=self.metastore, **options)

    def rows(self):
        """Return the rows in one order, or None if there is no table."""
        try:
            return ordered(self.read().to_arrow())
        except etl.UsageError as error:
            if "There is no Hive" not in str(error):
                raise
            return None

    def described(self):
        return describe(self.name, self.metastore)

    def partitions(self):
        with thrift_client(self.metastore) as client:
            names = client.get_partition_names(*self.name.split("."), -1)
            found = client.get_partitions_by_names(*self.name.split("."), names) if names else []
        return {"/".join(each.values): each for each in found}

    def drop(self):
        with thrift_client(self.metastore) as client:
            client.drop_table(*self.name.split("."), True)

    # What the contract asks for.

    def add(self, dataset):
        return self.write(dataset, mode="append")

    def numbers(self):
        return [] if self.rows() is None else self.read().to_arrow()["n"].to_pylist()

    def break_commit(self, patch):
        """Fail when the files are in the table's folder, and only the metastore's call is left."""
        alter = Metastore.alter_table

        def alter_unless_it_commits(metastore, table, expected):
            commits = table.parameters["etl.commit"] == table.parameters.get("etl.state")
            (_fail if commits else alter)(metastore, table, expected)

        patch.setattr(Metastore, "alter_table", alter_unless_it_commits)
        patch.setattr(Metastore, "create_table", _fail)
