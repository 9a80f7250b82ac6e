"""Write through any SQLAlchemy dialect, with the driver's `executemany`."""

from collections.abc import Sequence
from functools import cached_property

import pyarrow as pa
import sqlalchemy as sa

from etl.databases import new_types
from etl.databases.alchemy import targets
from etl.databases.alchemy.duckdb import DuckDbWriter
from etl.databases.database import Database
from etl.databases.generic.type_choice import TypeChoice
from etl.databases.generic.writer import GenericWriter, python_rows
from etl.databases.target_table import TargetColumn, TargetTable
from etl.databases.writer import Writer


class AlchemyWriter(GenericWriter):
    @classmethod
    def kind_for(cls, database: Database) -> type[Writer]:
        return DuckDbWriter if database.address.scheme == "duckdb" else cls

    @cached_property
    def longest_name(self) -> int:  # type: ignore[override]
        return self.connection.dialect.max_identifier_length

    @cached_property
    def type_choice(self) -> TypeChoice:
        return targets.type_choice(self.connection.dialect, self.vendor)

    def reflect(self, schema: str | None, name: str) -> TargetTable:
        return targets.describe(self.connection, self.database.sql, schema, name)

    def send(self, table: str, columns: Sequence[TargetColumn], arrays: Sequence[pa.Array]) -> None:
        # The dialect's types turn values into what its driver takes. Text needs no turning.
        keys = [f"c{number}" for number in range(len(columns))]
        types = (targets.TYPES.get(new_types.kind_of(each.type)) for each in columns)
        typed = (
            sa.Column(each.name, None if each.type == pa.string() else type_, key=key)
            for each, type_, key in zip(columns, types, keys, strict=True)
        )
        if self.connection.dialect.paramstyle in ("format", "pyformat"):
            table = table.replace("%", "%%")
        insert = sa.Table(sa.quoted_name(table, quote=False), sa.MetaData(), *typed).insert()
        for rows in python_rows(arrays):
            self.connection.execute(insert, [dict(zip(keys, row, strict=True)) for row in rows])


WRITER = AlchemyWriter
