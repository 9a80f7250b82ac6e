"""Write to any other database with a JDBC driver."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import pyarrow as pa

from etl.databases.generic import read_back
from etl.databases.generic.type_choice import TypeChoice
from etl.databases.generic.writer import GenericWriter
from etl.databases.jdbc import binding, targets
from etl.databases.jdbc.catalogue import JdbcCatalogue
from etl.databases.target_table import TargetColumn, TargetTable
from etl.databases.transport import raw
from etl.databases.writer import Place

_READ_COMMITTED = 2


class JdbcWriter(GenericWriter):
    @property
    def catalogue(self) -> JdbcCatalogue:
        return cast(JdbcCatalogue, super().catalogue)

    def _tell(self, question: str, *arguments: int) -> Any:
        """Call a method of the driver's `DatabaseMetaData`."""
        with (link := raw(self.connection)).errors():
            return getattr(link.java.getMetaData(), question)(*arguments)

    def set_up(self) -> None:
        link = raw(self.connection)
        if not (link.has_transactions and self._tell("supportsTransactions")):
            self.refuse("its driver says that it has no transactions")
        # A stricter level would not see what another job committed while this one waited.
        if self._tell("supportsTransactionIsolationLevel", _READ_COMMITTED):
            with link.errors():
                link.java.setTransactionIsolation(_READ_COMMITTED)

    @cached_property
    def transactional_ddl(self) -> bool:  # type: ignore[override]
        is_mixed = self._tell("supportsDataDefinitionAndDataManipulationTransactions")
        return bool(is_mixed and not self._tell("dataDefinitionCausesTransactionCommit"))

    @cached_property
    def longest_name(self) -> int:  # type: ignore[override]
        return int(self._tell("getMaxColumnNameLength")) or super().longest_name

    @cached_property
    def _type_infos(self) -> list[targets.TypeInfo]:
        return targets.type_infos(self.catalogue)

    @cached_property
    def type_choice(self) -> TypeChoice:
        return targets.type_choice(self._type_infos, self.vendor)

    def place(self, schema: str | None, name: str) -> Place:
        catalog, schema = self.catalogue.place(schema)
        return schema or catalog, name

    def reflect(self, schema: str | None, name: str) -> TargetTable:
        return targets.describe(self.catalogue, self._type_infos, schema, name)

    def send(self, table: str, columns: Sequence[TargetColumn], arrays: Sequence[pa.Array]) -> None:
        setters = [
            binding.setter_for(each.type, each.base == read_back.FLOATING, each.code)
            for each in cast(Sequence[targets.JdbcColumn], columns)
        ]
        binding.execute(raw(self.connection), self.insertion(table, columns), setters, arrays)


WRITER = JdbcWriter
