"""Columns and indexes of a SQLite table, and the types that its values really have."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import sqlalchemy as sa

from etl.databases import reflection
from etl.databases.catalogue import Catalogue
from etl.databases.model import Column, Index, Relation, Select
from etl.databases.sql_text import words

# The first that matches a declared type counts. Those of SQLite's affinity rules keep its order.
_DECLARED = {
    "INT": pa.int64(),
    "CHAR|CLOB|TEXT": pa.string(),
    "BLOB": pa.binary(),
    "REAL|FLOA|DOUB": pa.float64(),
    "^BOOL": pa.bool_(),
    "^(DATETIME|TIMESTAMP)": pa.timestamp("us"),
    "^DATE": pa.date32(),
    "^TIME": pa.time64("us"),
    "^(NUM|DEC)": pa.int64(),
}

# With the word TEXT, SQLite keeps the digits that a float would lose.
_DECIMAL = re.compile(r"(?:NUMERIC|DECIMAL(?: TEXT)?)\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)")
_DIGITS = "CAST({0} AS TEXT)"

# The kinds of value that decide how a column widens.
INTEGER, LARGE_INTEGER, REAL, TEXT, BLOB = range(5)
# SQLite refuses an expression more than 1,000 levels deep.
_COLUMNS_PER_SCAN = 200


class SqliteCatalogue(Catalogue):
    def distinct_tables(self, schema: str | None) -> dict[str, str | None]:
        return dict.fromkeys(sa.inspect(self.connection).get_table_names(schema))

    def describe_table(self, schema: str | None, name: str) -> Relation:
        return _table(self.connection, "main", name, self.sql.quote(name))

    def describe_query(self, query: str) -> Relation:
        # Only a view gives a query's declared types. A temporary one is not in the file.
        self.run(f"CREATE TEMP VIEW etl_query AS {query}")
        view = _table(self.connection, "temp", "etl_query", self.sql.subquery(query))
        return replace(view, definition=query)

    def refine(self, rows: Select, columns: Sequence[Column]) -> Sequence[Column]:
        refined: list[Column] = []
        for start in range(0, len(columns), _COLUMNS_PER_SCAN):
            refined += self._widen(rows, columns[start : start + _COLUMNS_PER_SCAN])
        return refined

    def _widen(self, rows: Select, columns: Sequence[Column]) -> Sequence[Column]:
        """Scan for a value that its column's type cannot hold, and if there is one, for all."""
        names = [self.sql.quote(column.name) for column in columns]
        tests = [
            "1" if c.fetch == _DIGITS else _fits(name, c.type)  # The parser checks such digits.
            for name, c in zip(names, columns, strict=True)
        ]
        misfit = rows.narrowed(f"({' AND '.join(tests)}) IS NOT 1")
        if not self.run(self.sql.render(replace(misfit, columns=("1",), limit=1))).first():
            return [replace(c, type=pa.string()) if c.type == pa.null() else c for c in columns]
        survey = [f"max({test} IS NOT 1)" for test in tests]
        survey += [f"group_concat(DISTINCT {_storage_class(name)})" for name in names]
        found = self.run(self.sql.render(replace(rows, columns=tuple(survey)))).one()
        return [
            replace(
                column,
                type=_narrowest_type([int(k) for k in kinds or "" if k != ","]),
                comparable=False,
            )
            if misfits or column.type == pa.null()
            else column
            for column, misfits, kinds in zip(columns, found, found[len(columns) :], strict=False)
        ]

    def retype(self, column: Column, wanted: pa.DataType) -> Column:
        if pa.types.is_binary(wanted):
            return replace(column, type=wanted, fetch="CAST({0} AS BLOB)", comparable=False)
        return super().retype(column, wanted)


def _table(connection: sa.Connection, schema: str, name: str, sql: str) -> Relation:
    """Describe a table or view, taking its declared types at their word."""
    run = connection.exec_driver_sql
    info = run(
        'SELECT name, type, "notnull", pk FROM pragma_table_xinfo(?, ?) WHERE hidden <> 1',
        (name, schema),
    ).all()
    columns = [_column(each, declared, not required) for each, declared, required, _ in info]
    kind, definition = run(
        f"SELECT type, sql FROM {schema}.sqlite_master WHERE name = ? AND type <> 'trigger'",
        (name,),
    ).one()
    if kind == "view":
        nested = _nested_views(connection, definition)
        if re.search(r"(?i)\bunion\b", " ".join([definition, *nested])):
            # Each arm would convert a bound to its own type. A unary plus turns that off.
            columns = [replace(column, operand="+{0}", comparable=False) for column in columns]
        return Relation(sql, tuple(columns), definition=definition, nested=nested)

    indexes: list[Index] = []
    has_rowid = "VIRTUAL" not in definition.upper().split()[:2]
    listed = "SELECT name, \"unique\", origin = 'pk' FROM pragma_index_list(?, ?) WHERE NOT partial"
    for index, unique, primary in run(f"{listed} ORDER BY 3 DESC, 1", (name, schema)).all():
        parts = run("SELECT name, key, cid FROM pragma_index_xinfo(?, ?)", (index, schema)).all()
        if primary:
            has_rowid = parts[-1].cid == -1
        if all(names := [part.name for part in parts if part.key]):
            indexes.append(Index(tuple(names), unique, primary))
    key = [place for place, each in enumerate(info) if each.pk]
    if key and not any(index.primary for index in indexes):
        # A primary key without an index of its own is the rowid under another name.
        columns[key[0]] = replace(columns[key[0]], nullable=False)
        indexes.insert(0, Index((columns[key[0]].name,), unique=True, primary=True))
    taken = {column.name.lower() for column in columns}
    free = [each for each in ("rowid", "_rowid_", "oid") if has_rowid and each not in taken]
    address = Column(free[0], pa.int64(), nullable=False, bound="{0}") if free else None
    return Relation(sql, tuple(columns), tuple(indexes), address=address)


def _nested_views(connection: sa.Connection, definition: str) -> tuple[str, ...]:
    """Return the text of each view that a view names, at any depth."""
    listed = connection.exec_driver_sql("SELECT name, sql FROM sqlite_master WHERE type = 'view'")
    views = {name.lower(): text for name, text in listed if text != definition}
    texts = [definition]
    for text in texts:
        texts += [views.pop(name) for name in sorted(words(text.lower()) & views.keys())]
    return tuple(texts[1:])


def _column(name: str, declared: str, nullable: bool) -> Column:
    type_ = declared_type(declared)
    comparable = type_ in (pa.int64(), pa.string(), pa.date32())
    if pa.types.is_decimal(type_) and "TEXT" in declared.upper():
        return Column(name, type_, nullable, fetch=_DIGITS)  # It sorts as text, so it is no key.
    return Column(name, type_, nullable, bound="{0}", comparable=comparable)


def declared_type(declared: str) -> pa.DataType:
    """Return the type that a column is meant to hold, or the null type if its name tells none."""
    declared = declared.upper()
    if digits := _DECIMAL.match(declared):
        return reflection.decimal(int(digits[1]), int(digits[2] or 0))
    found = (type_ for pattern, type_ in _DECLARED.items() if re.search(pattern, declared))
    return next(found, pa.null())


def _fits(name: str, type_: pa.DataType) -> str:
    """Write a test that is true for NULL and for each value that the type holds exactly."""
    day = f"date(substr({name}, 1, 10), '+0 days') = substr({name}, 1, 10)"
    if pa.types.is_boolean(type_):
        test = f"typeof({name}) = 'integer' AND {name} IN (0, 1)"
    elif pa.types.is_decimal(type_):
        test = (
            f"(typeof({name}) = 'integer' OR typeof({name}) = 'real' AND round({name}, "
            f"{type_.scale}) = {name}) AND abs({name} + 0.0) < 1e{type_.precision - type_.scale}"
        )
    elif pa.types.is_date(type_):
        test = f"typeof({name}) = 'text' AND length({name}) = 10 AND {day}"
    elif pa.types.is_timestamp(type_):
        clock = f"substr({name}, 11, 1) IN (' ', 'T') AND {_is_time(f'substr({name}, 12)')}"
        test = f"typeof({name}) = 'text' AND {day} AND (length({name}) = 10 OR {clock})"
    elif pa.types.is_time(type_):
        test = f"typeof({name}) = 'text' AND {_is_time(name)}"
    else:
        stored = {pa.int64(): "integer", pa.float64(): "real", pa.string(): "text"}
        test = f"typeof({name}) = '{ {**stored, pa.binary(): 'blob'}.get(type_) }'"
    return f"({test} OR {name} IS NULL)"


def _is_time(text: str) -> str:
    fraction = f"substr({text}, 9) GLOB '.[0-9]*' AND substr({text}, 10) NOT GLOB '*[^0-9]*'"
    return (
        f"{text} < '24:' AND (length({text}) = 5 AND {text} GLOB '[0-2][0-9]:[0-5][0-9]' OR {text} "
        f"GLOB '[0-2][0-9]:[0-5][0-9]:[0-5][0-9]*' AND (length({text}) = 8 OR length({text}) <= 15 "
        f"AND {fraction}))"
    )


def _storage_class(name: str) -> str:
    """Write an expression that sorts a value into one of the kinds above."""
    return (
        f"CASE typeof({name}) WHEN 'integer' THEN CASE WHEN {name} BETWEEN {-(2**53)} AND {2**53} "
        f"THEN {INTEGER} ELSE {LARGE_INTEGER} END WHEN 'real' THEN {REAL} "
        f"WHEN 'text' THEN {TEXT} WHEN 'blob' THEN {BLOB} END"
    )


def _narrowest_type(kinds: Sequence[int]) -> pa.DataType:
    """Return the narrowest type that holds values of all these kinds."""
    for allowed, type_ in (
        ({INTEGER, LARGE_INTEGER}, pa.int64()),
        ({INTEGER, REAL}, pa.float64()),
        ({BLOB}, pa.binary()),
        ({TEXT, BLOB}, pa.binary() if BLOB in kinds else pa.string()),
    ):
        if kinds and set(kinds) <= allowed:
            return type_
    return pa.string()
