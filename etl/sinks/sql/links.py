"""The foreign keys between tables that are published together, and the order that they ask for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from etl.databases.target_table import Reference
from etl.databases.writer import Place, Writer
from etl.sinks.sql.target import Found


@dataclass(frozen=True, eq=False)
class Links:
    """A table's `place`, and that of the table of each foreign key that refers to it."""

    place: Place
    children: Mapping[Reference, Place]

    @classmethod
    def of(cls, writer: Writer, found: Found) -> "Links":
        references = found.table.references if found.table else ()
        children = {each: writer.place(*writer.locate(each.table)) for each in references}
        return cls(writer.place(found.schema, found.name), children)

    def to(self, others: Sequence["Links"]) -> list[Reference]:
        """List the foreign keys by which some tables refer to this one."""
        places = {each.place for each in others}
        return [reference for reference, child in self.children.items() if child in places]


def connected(first: Links, tables: Sequence[Links]) -> list[Links]:
    """Gather the tables that foreign keys join to one, in either direction and through others."""
    group = [first]
    for member in group:  # It grows meanwhile.
        near = (each for each in tables if member.to([each]) or each.to([member]))
        group += [each for each in near if each not in group]
    return group


def parents_first(tables: Sequence[Links]) -> list[Links]:
    """Put each table before those that refer to it, except where that would close a circle."""
    children_first: list[Links] = []
    seen: set[Links] = set()

    def visit(table: Links) -> None:
        if table not in seen:
            seen.add(table)
            for child in (each for each in tables if table.to([each])):
                visit(child)
            children_first.append(table)

    for each in sorted(tables, key=lambda each: str(each.place)):
        visit(each)
    return children_first[::-1]
