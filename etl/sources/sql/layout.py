"""What the user asked to read, and what the catalogue makes of it."""

import collections
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from etl.databases import reflection
from etl.databases.catalogue import Catalogue
from etl.databases.model import Column, Index, Relation, Select
from etl.databases.syntax import Syntax
from etl.errors import UsageError, unknown
from etl.values.schema import as_spelled_numbers

# Some databases name a column after the text of its expression, literals and all.
_HASH_WITH_LITERAL = re.compile(r"""(?is)(md5|sha\w*|hash\w*|hmac|crypt|crc32|digest)\s*\(.*['"]""")


@dataclass(frozen=True)
class Request:
    """A table or a query, with the columns, filter and types that the user gave."""

    table: str | None = None
    query: str | None = None
    columns: tuple[str, ...] | None = None
    where: str | None = None
    schema: pa.Schema | None = None
    split_by: tuple[str, ...] = ()
    bounds: tuple[Any, ...] | None = None
    place: tuple[str | None, str] | None = field(default=None, compare=False)
    """The table's exact schema and name, if a listing has given them."""

    @property
    def label(self) -> str:
        """What messages call it."""
        return self.table or "a query"


@dataclass(frozen=True)
class Layout:
    """A relation, its filters, the columns as they are read, and as they are delivered."""

    relation: Relation
    where: tuple[str, ...]
    columns: tuple[Column, ...]
    schema: pa.Schema

    @property
    def rows(self) -> Select:
        """Every row that the filters let through, with no columns chosen."""
        return Select(self.relation.sql, where=self.where)

    def select(self, names: Sequence[str]) -> "Layout":
        """Keep only the named columns."""
        places = [self.schema.get_field_index(name) for name in names]
        schema = pa.schema([self.schema.field(place) for place in places])
        return replace(self, columns=tuple(self.columns[p] for p in places), schema=schema)


def find(relation: Relation, name: str) -> Column:
    """Find a column that the user named.

    As in SQL, the name may be quoted or follow its table's, and letter case matters only to tell
    two apart.
    """
    names = [column.name for column in relation.columns]
    for _, bare in reflection.readings(name):
        if (found := reflection.match(bare, names)) is not None:
            return relation.column(found)
    raise UsageError(" ".join([unknown("column", name, names), *relation.notes]))


def look_up(catalogue: Catalogue, request: Request) -> Layout:
    """Resolve a request against the catalogue."""
    if request.query is not None:
        relation = catalogue.describe_query(request.query)
    else:
        relation = catalogue.describe_table(*request.place or catalogue.locate(request.label))
    for number, column in enumerate(relation.columns, 1):
        if request.query and _HASH_WITH_LITERAL.search(column.name):
            raise UsageError(
                f"Column {number} of the query is named after its expression, so its salt or key "
                "would be saved with the output. Give it a name with AS."
            )
    _require_distinct([column.name for column in relation.columns])
    relation = _usable(relation)
    chosen: Sequence[Column] = [column for column in relation.columns if not column.hidden]
    if request.columns is not None:
        chosen = [find(relation, name) for name in request.columns]
        _require_distinct([column.name for column in chosen])
    if not chosen:
        raise UsageError(f"{request.label} has no columns that this user may read.")

    # The line break ends a comment, which would otherwise swallow the rest of each statement.
    commented = request.where and ("--" in request.where or "#" in request.where)
    where: tuple[str, ...] = (
        (f"({request.where}{chr(10) if commented else ''})",) if request.where else ()
    )
    if request.bounds is not None:
        where = (*where, _within_bounds(catalogue.sql, relation, request.split_by, request.bounds))
    relation = catalogue.examine(relation, where)
    chosen = catalogue.refine(Select(relation.sql, where=where), chosen)

    wanted = {find(relation, each.name).name: each.type for each in request.schema or ()}
    # No field is declared NOT NULL: zero dates, outer joins and later appends can all bring one.
    schema = pa.schema([_field(c, wanted.get(c.name)) for c in chosen])
    columns = (catalogue.retype(c, wanted[c.name]) if c.name in wanted else c for c in chosen)
    return Layout(relation, where, tuple(columns), schema)


def _usable(relation: Relation) -> Relation:
    """Keep only the part of each index that this user may read, and no NOT NULL of a query."""
    if relation.definition:
        columns = tuple(replace(column, nullable=True) for column in relation.columns)
        relation = replace(relation, columns=columns)
    readable = {column.name for column in relation.columns}
    indexes = []
    for index in relation.indexes:
        if leading := tuple(itertools.takewhile(readable.__contains__, index.columns)):
            indexes.append(index if leading == index.columns else Index(leading, False))
    return replace(relation, indexes=tuple(indexes))


def _require_distinct(names: Sequence[str]) -> None:
    for name, times in collections.Counter(names).items():
        if times > 1:
            raise UsageError(
                f'The column "{name}" is selected {times} times. Select it once, or use AS to '
                "give each its own name."
            )


def _within_bounds(
    sql: Syntax, relation: Relation, split_by: Sequence[str], bounds: tuple[Any, ...]
) -> str:
    key = split_by or next((index.columns for index in relation.indexes if index.unique), ())
    if not key:
        raise UsageError("bounds= needs split_by, since there is no primary key.")
    name = sql.quote(find(relation, key[0]).name)
    if not bounds:
        return f"({sql.is_null(name)})"
    low, high = map(sql.constant, bounds)
    if low is None or high is None:
        raise UsageError(f"bounds= takes two numbers, dates, times or strings, not {bounds!r}.")
    return f"({name} >= {low} AND {name} <= {high} OR {sql.is_null(name)})"


def _field(column: Column, wanted: pa.DataType | None) -> pa.Field:
    field = pa.field(column.name, column.type if wanted is None else wanted)
    is_spelled = column.numeric and wanted is None and column.type == pa.string()
    return as_spelled_numbers(field) if is_spelled else field
