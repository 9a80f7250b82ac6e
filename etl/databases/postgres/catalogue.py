"""Columns, indexes and sizes from PostgreSQL's system tables."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from etl.databases import reflection
from etl.databases.catalogue import Catalogue
from etl.databases.model import Column, Index, Relation, Select, Size
from etl.databases.postgres import expansion, inheritance
from etl.databases.postgres.heap import FAMILY, Heap
from etl.databases.postgres.syntax import text
from etl.errors import TransientError

_TYPES = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "oid": pa.uint32(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "bytea": pa.binary(),
}
_COMPARABLE = {"int2", "int4", "int8", "date", "timestamp", "timestamptz", "text", "varchar"}
_NUMERIC_ARRAY = 1231
_LITERAL = "quote_literal({0})"
_ORDERED = {*_TYPES, "numeric", "uuid", "interval", "timetz", "inet", "cidr", "bit", "varbit"}

# Each type, followed through domains and at most one array down to a base type.
_BASE_TYPES = """
WITH RECURSIVE chain (start, oid, typmod, listed, depth) AS (
    SELECT oid, oid, -1, false, 0 FROM pg_catalog.pg_type WHERE oid IN ({oids})
    UNION ALL
    SELECT c.start, CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END,
           greatest(c.typmod, t.typtypmod), c.listed OR t.typtype <> 'd', c.depth + 1
    FROM chain c JOIN pg_catalog.pg_type t ON t.oid = c.oid
    WHERE t.typtype = 'd' OR NOT c.listed AND t.typdelim = ','
          AND t.typoutput = 'pg_catalog.array_out'::regproc
)
SELECT DISTINCT ON (c.start) c.start::int8, c.typmod, c.listed,
       CASE t.typnamespace WHEN 'pg_catalog'::regnamespace THEN t.typname::text END,
       t.typcategory = 'S' OR t.typtype = 'e' AND c.depth = 0, scale(0::money::numeric)
FROM chain c JOIN pg_catalog.pg_type t ON t.oid = c.oid ORDER BY c.start, c.depth DESC
"""

# A NOT NULL constraint that is NOT VALID says nothing of the rows from before it.
_COLUMNS = """
SELECT attname::text, atttypid::int8, atttypmod,
       NOT attnotnull OR EXISTS (
           SELECT FROM pg_catalog.pg_constraint
           WHERE conrelid = attrelid AND contype = 'n' AND conkey[1] = attnum AND NOT convalidated
       ),
       attndims, has_column_privilege(attrelid, attnum, 'SELECT')
FROM pg_catalog.pg_attribute WHERE attrelid = {table} AND attnum > 0 AND NOT attisdropped
ORDER BY attnum
"""

# Only an index in the column's own order and collation serves a range.
_INDEXES = """
SELECT array_agg(a.attname::text ORDER BY k.place), i.indisunique, i.indisprimary
FROM pg_catalog.pg_index i
CROSS JOIN generate_series(0, i.indnkeyatts - 1) k (place)
JOIN pg_catalog.pg_opclass o ON o.oid = i.indclass[k.place]
JOIN pg_catalog.pg_am m ON m.oid = o.opcmethod
LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[k.place]
WHERE i.indrelid = {table} AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
GROUP BY i.indexrelid, i.indisunique, i.indisprimary
HAVING bool_and(m.amname = 'btree' AND o.opcdefault AND a.attcollation = i.indcollation[k.place])
ORDER BY i.indisprimary DESC, count(*), i.indexrelid
"""

# The access method 2 is the heap. Others, such as columnar ones, may have no `ctid`.
_KIND = """
SELECT relkind::text, relhassubclass,
       CASE relkind WHEN 'v' THEN pg_get_viewdef(oid) WHEN 'f' THEN 'a foreign table' END,
       current_setting('server_version_num')::int >= 140000 AND has_table_privilege(oid, 'SELECT')
       AND (SELECT bool_and(relkind = 'p' OR relkind IN ('r', 'm') AND relam = 2)
            FROM pg_catalog.pg_class JOIN family USING (oid)),
       (SELECT bool_or(relkind = 'f') FROM pg_catalog.pg_class JOIN family USING (oid))
FROM pg_catalog.pg_class WHERE oid = {table}
"""

_SCHEMAS = "SELECT nspname::text FROM pg_catalog.pg_namespace WHERE nspname !~ '^pg_' ORDER BY 1"

_TABLES = """
SELECT relname::text FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND {which} ORDER BY 1
"""

# The snapshot shows each table's old entry, and the functions show its present one.
_CHANGED = """
SELECT present.identity
FROM pg_catalog.pg_locks LEFT JOIN pg_catalog.pg_class c ON c.oid = relation,
     LATERAL pg_identify_object('pg_catalog.pg_class'::regclass, relation, 0) present
WHERE pid = pg_backend_pid() AND locktype = 'relation' AND present.schema <> 'pg_catalog'
      AND present.type IN ('table', 'materialized view')
      AND (quote_ident(relname) IS DISTINCT FROM present.name
           OR relfilenode <> pg_relation_filenode(relation))
"""


class PostgresCatalogue(Catalogue):
    def _ask(self, template: str, table: str) -> Sequence[Any]:
        return self.run(template.format(table=f"{text(table)}::regclass")).all()

    def schemas(self) -> list[str]:
        return list(self.run(_SCHEMAS).scalars())

    def tables(self, schema: str | None) -> list[str]:
        which = f"nspname = {text(schema)}" if schema else "nspname = ANY (current_schemas(false))"
        return list(self.run(_TABLES.format(which=which)).scalars())

    def distinct_tables(self, schema: str | None) -> dict[str, str | None]:
        return inheritance.tables(self.connection, schema)

    def describe_table(self, schema: str | None, name: str) -> Relation:
        sql = self.sql.qualify(schema, name)
        if not (facts := self._ask(FAMILY + _KIND, sql)):
            raise _changed(sql)
        kind, has_children, definition, addressable, foreign = facts[0]
        # Neither uniqueness nor NOT NULL is sure to hold in a child table or a foreign one.
        enforced = not foreign and not (kind == "r" and has_children)
        found = self._ask(_COLUMNS, sql)
        attributes = [
            (name, oid, typmod, nullable or not enforced, dimensions)
            for name, oid, typmod, nullable, dimensions, granted in found
            if granted
        ]
        withheld = ", ".join(name for name, *_, granted in found if not granted)
        notes = (f"This user may not read these columns: {withheld}.",) if withheld else ()
        indexes = tuple(
            Index(tuple(names), unique and enforced, primary)
            for names, unique, primary in self._ask(_INDEXES, sql)
        )
        # Before version 14 a range of ctid is a scan of the whole table.
        address = Column("ctid", pa.string(), False, bound=_LITERAL) if addressable else None
        columns = _columns(self.connection, attributes)
        relation = Relation(sql, columns, indexes, definition or "", address, notes=notes)
        if foreign:
            relation = expansion.foreign(relation)
        if not (definition and columns):
            return relation
        # A user may have been granted only some of a view's columns.
        names = ", ".join(self.sql.quote(column.name) for column in columns)
        return expansion.examine(self.connection, relation, names)

    def header(self, source: str) -> tuple[Column, ...]:
        description = self.run(f"SELECT * FROM {source} LIMIT 0").cursor.description
        decode = self.connection.info.get("decode_name", str)  # `EncodedCopy` sets one.
        attributes = []
        for name, oid, _, length, precision, scale, *_ in description:
            typmod = -1
            if precision and 0 < precision <= 1000 and scale is not None:
                typmod = (precision << 16 | scale & 0x7FF) + 4
            elif oid == _NUMERIC_ARRAY and length and length > 0xFFFF:
                typmod = length + 4  # where psycopg2 leaves the modifier of a type it does not know
            attributes.append((decode(name), oid, typmod, True, 0))
        return _columns(self.connection, attributes)

    def describe_query(self, query: str) -> Relation:
        return expansion.examine(self.connection, super().describe_query(query), "*")

    def size(self, relation: Relation) -> Size:
        return Heap(self.connection, relation.sql).size(may_sample=bool(relation.address))

    def prefers_addresses(self, rows: Select, key: Sequence[str], size: Size) -> str | None:
        return Heap(self.connection, rows.source).why_scan(rows, key, size)

    def is_read_whole(self, rows: Select) -> bool:
        return Heap(self.connection, rows.source).is_read_whole(rows)

    def version(self, relation: Relation) -> str:
        return Heap(self.connection, relation.sql).version()

    def has_changed(self, rows: Select, version: str, count: int) -> bool:
        return Heap(self.connection, rows.source).has_changed(rows, version, count)


def require_unchanged(connection: sa.Connection) -> None:
    """Raise unless each table that this transaction has locked is the one in its snapshot."""
    if changed := connection.exec_driver_sql(_CHANGED).scalars().all():
        raise _changed(changed[0])


def _changed(table: str) -> TransientError:
    return TransientError(
        f"The table {table} was truncated, rewritten or replaced after the snapshot was taken, "
        "so its rows of that moment are gone. Run the job again."
    )


def _columns(connection: sa.Connection, attributes: Sequence[Sequence[Any]]) -> tuple[Column, ...]:
    return tuple(each.column for each in resolve_types(connection, attributes))


class Resolved(NamedTuple):
    """A column, and the type beneath its domains and its array. Only a built-in has a `base`."""

    column: Column
    base: str | None
    modifier: int
    is_array: bool
    is_text: bool


def resolve_types(connection: sa.Connection, attributes: Sequence[Sequence[Any]]) -> list[Resolved]:
    """Take each column's name, type number, modifier, whether it is nullable, and dimensions."""
    oids = ", ".join(str(int(each[1])) for each in attributes) or "0"
    bases = {oid: rest for oid, *rest in connection.exec_driver_sql(_BASE_TYPES.format(oids=oids))}
    columns = []
    for name, oid, own_typmod, nullable, dimensions in attributes:
        modifier, listed, base, is_text, money_scale = bases[oid]
        modifier = max(modifier, own_typmod)
        typmod = modifier - 4
        fetch, type_ = "{0}", _TYPES.get(base, pa.string())
        if base == "numeric" and typmod >= 0:
            # The scale is a signed number of eleven bits.
            type_ = reflection.decimal(typmod >> 16, ((typmod & 0x7FF) ^ 1024) - 1024)
        elif base == "money":
            fetch = "{0}::numeric[]" if listed else "{0}::numeric"
            type_ = pa.decimal128(19, money_scale)
        if listed:
            type_ = pa.list_(type_) if dimensions <= 1 else pa.string()
        ordered = not listed and (is_text or base in _ORDERED)
        bound = _LITERAL if ordered else None
        exact = base in _COMPARABLE or (base == "numeric" and pa.types.is_decimal(type_))
        comparable = exact and not listed
        numeric = base == "numeric" and not listed
        column = Column(name, type_, nullable, fetch, bound, comparable, numeric=numeric)
        columns.append(Resolved(column, base, modifier, listed, is_text))
    return columns
