"""Add columns to a table and widen others, and undo that where a rollback does not."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from operator import methodcaller

from etl.databases.target_table import TargetTable
from etl.databases.writer import Writer
from etl.errors import EtlError
from etl.sinks.sql.staging import Rows


@dataclass(frozen=True)
class Evolution:
    table: TargetTable
    _undoing: list[Callable[[Writer], None]] = field(default_factory=list)

    def apply(self, writer: Writer, rows: Rows, outgrown: Collection[str]) -> TargetTable:
        """Make room for the staged rows, and describe the table as it is then."""
        table = writer.qualify(self.table.schema, self.table.name)
        for each in rows.placements:
            if not each.existing:
                default = "" if each.given else f" DEFAULT {writer.booleans[0]}"
                writer.add_column(table, each.name, each.staged_type + default)
                self._undoing.append(methodcaller("drop_column", table, each.name))
            elif each.name in outgrown:
                wider = writer.sufficient(each.existing, each.staged_type, rows.sql(writer))
                writer.retype(table, each.name, wider)
                old = each.existing.sql_type + each.existing.collation
                self._undoing.append(methodcaller("retype", table, each.name, old))
        return writer.describe(self.table.schema, self.table.name) if self._undoing else self.table

    def undo(self, writer: Writer) -> None:
        """Call it only when the rows are known not to be published."""
        for step in () if writer.transactional_ddl else reversed(self._undoing):
            with suppress(EtlError), writer.database.errors(), writer.transaction():
                step(writer)
