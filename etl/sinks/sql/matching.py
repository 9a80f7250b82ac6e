"""Write the SQL by which rows match by key, exactly, whatever the columns' collations are."""

from collections.abc import Sequence
from dataclasses import dataclass

from etl.databases.target_table import TargetColumn, TargetTable
from etl.databases.writer import Writer

MATCH = "etl_match"
"""An alias that stands beside the target's own name has to be unlike that of any user's table."""


@dataclass(frozen=True)
class Key:
    """Some columns that several tables have. A table is given as SQL, or by its alias."""

    writer: Writer
    columns: Sequence[TargetColumn]

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.columns]

    def terms(self, table: str) -> list[str]:
        """The plain columns let an index serve, and the exact ones decide."""
        quote, compared = self.writer.quote, self.writer.compared
        plain = [compared(f"{table}.{quote(each.name)}", each) for each in self.columns]
        pairs = zip(plain, self.columns, strict=True)
        return plain + [self.writer.exactly(term) for term, column in pairs if column.loose]

    def is_unique_in(self, table: TargetTable) -> bool:
        """Tell whether a table has a unique index that serves this key."""
        as_stored = {each.name for each in self.columns if self.writer.compared("", each) == ""}
        return any(set(each) <= as_stored for each in table.unique)

    def equal(self, one: str, other: str) -> str:
        pairs = zip(self.terms(one), self.terms(other), strict=True)
        return " AND ".join(f"{left} = {right}" for left, right in pairs)

    def is_in(self, row: str, table: str, *conditions: str) -> str:
        """Write the test for a row of `table`, called `MATCH`, that has the key of a `row`."""
        tests = " AND ".join([self.equal(MATCH, row), *conditions])
        return f"EXISTS (SELECT 1 FROM {table} {MATCH} WHERE {tests})"

    def repeated(self, table: str, condition: str = "1 = 1") -> str | None:
        """Show a key that several rows of a table, called `r`, have."""
        grouped = f"GROUP BY {', '.join(self.terms('r'))} HAVING COUNT(*) > 1"
        return self.show("r", f"{table} r WHERE {condition} {grouped}")

    def show(self, table: str, rows: str) -> str | None:
        """Put the key of one of some `rows`, which are what follows FROM, into words."""
        found = self.writer.first(self.writer.listed(self.names, table), rows)
        pairs = zip(self.names, found or (), strict=False)
        return ", ".join(f"{name} = {_shown(value)}" for name, value in pairs) or None


def _shown(value: object) -> str:
    value = bytes(value) if isinstance(value, memoryview) else value
    text = "NULL" if value is None else f'"{value}"' if isinstance(value, str) else str(value)
    return text if len(text) <= 200 else f"{text[:197]}..."
