"""Which values a table keeps, and which types a new one can have, as far as a driver tells."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from etl.databases.generic import read_back
from etl.databases.generic.type_choice import TypeChoice
from etl.databases.generic.vendors import Vendor
from etl.databases.generic.writer import usual_limits
from etl.databases.jdbc.catalogue import JdbcCatalogue
from etl.databases.jdbc.kinds import Field
from etl.databases.target_table import VIEW, Reference, TargetColumn, TargetTable

# The codes of java.sql.Types: those with a fixed length, with any length, and large objects.
_FIXED, _VARYING, _LARGE = (1, -15, -2), (12, -9, -3), (2004, 2005, 2011, -1, -4, -16)
_FLOAT = 6
# For each kind of new column, the codes that would do, best first.
_NEW_CODES = {
    "bool": (16, -7),
    "int16": (5,),
    "int32": (4,),
    "int64": (-5,),
    "float": (7,),
    "double": (8, 6),
    "decimal": (3, 2),
    "text": (2005, -1, 12),
    "binary": (2004, -4, -3),
    "short text": (12,),
    "short binary": (-3,),
    "date": (91,),
    "time": (92,),
    "timestamp": (93,),
    "instant": (2014,),
}
_AMPLE = 10**9  # A VARCHAR as long as this serves better than a large object.


@dataclass(frozen=True)
class JdbcColumn(TargetColumn):
    code: int = 0
    """That of java.sql.Types."""


@dataclass(frozen=True)
class TypeInfo:
    """A row of `getTypeInfo`."""

    name: str
    code: int
    precision: int
    has_parameters: bool
    most_scale: int

    def declared(self, *numbers: object) -> str:
        """Put the numbers where the name has room for them, or else after its first word."""
        if not (self.has_parameters and numbers):
            return self.name
        parameters = f"({', '.join(map(str, numbers))})"
        name, found = re.subn(r"\(\)|(?i:(?= WITH))", parameters, self.name, count=1)
        return name if found else name + parameters


def type_infos(catalogue: JdbcCatalogue) -> list[TypeInfo]:
    """List the types. Of those with one code, the nearest to it comes first."""
    return [
        TypeInfo(name, int(code), int(precision or 0), bool(parameters), int(scale or 0))
        for name, code, precision, parameters, scale in catalogue.ask(
            "getTypeInfo", (), 1, 2, 3, 6, 15
        )
    ]


def type_choice(infos: list[TypeInfo], vendor: Vendor) -> TypeChoice:
    first = {each.code: each for each in reversed(infos)}
    found = {
        kind: info
        for kind, codes in _NEW_CODES.items()
        if (info := next(filter(None, map(first.get, codes)), None))
    }
    for kind in ("text", "binary"):
        if (short := found.get(f"short {kind}")) and short.precision >= _AMPLE:
            found[kind] = short
    names = {kind: _template(kind, info) for kind, info in found.items()}
    digits = found["decimal"].precision if "decimal" in found else 0
    return TypeChoice({**names, **vendor.types}, digits or vendor.most_digits, vendor.key_length)


def _template(kind: str, info: TypeInfo) -> str:
    if kind == "decimal":
        return info.declared("{}", "{}")
    if kind.startswith("short"):
        return info.declared("{}")
    if kind in ("time", "timestamp", "instant"):
        return info.declared(min(6, info.most_scale))
    return info.declared(info.precision) if kind in ("text", "binary") else info.name


def describe(
    catalogue: JdbcCatalogue, infos: list[TypeInfo], schema: str | None, name: str
) -> TargetTable:
    if catalogue.is_view(schema, name):
        return TargetTable(schema, name, (), refusal=VIEW)
    place, by_name = (*catalogue.place(schema), name), {each.name.upper(): each for each in infos}
    # The names are taken as patterns, in which a backslash may escape and _ is any character.
    patterns = (place[0], *(each and each.replace("\\", "_") for each in place[1:]), "%")
    columns = (
        _column(facts, by_name)
        for owner, table, *facts in catalogue.ask("getColumns", patterns, 2, 3, *_FACTS)
        if table == name and place[1] in (None, owner)
    )
    keys = catalogue.ask("getExportedKeys", place, 12, 6, 7, 9, 8, 4)
    references = (
        (
            constraint,
            catalogue.sql.qualify(owner, table),
            own,
            ours,
            table == name and owner == place[1],
        )
        for constraint, owner, table, _, own, ours in sorted(keys, key=_by_constraint)
    )
    unique = (each.columns for each in catalogue.indexes(schema, name) if each.unique)
    return TargetTable(schema, name, tuple(columns), tuple(unique), Reference.grouped(references))


def _by_constraint(row: list[str]) -> tuple[str, int]:
    return str(row[:3]), int(row[3])


# The name, code, type, size, digits after the point, and whether it is nullable and computed.
_FACTS = (4, 5, 6, 7, 9, 11, "IS_GENERATEDCOLUMN")


def _column(facts: list[str], infos: Mapping[str, TypeInfo]) -> JdbcColumn:
    name, code, type_name, size, digits, nullable, generated = facts
    # A column that numbers its rows is staged as one that does not.
    type_name = re.sub(r"(?i)(\(\))? identity$", "", type_name)
    scale = -127 if digits is None else int(digits)
    field = Field(name, int(code), type_name, int(size or 0), scale, nullable != "0")
    sql_type = _declared(field, infos.get(type_name.upper()))
    is_sized = field.code in (*_FIXED, *_VARYING, *_LARGE) and type_name.lower() != "uuid"
    is_fixed = is_sized and field.code in _FIXED
    found = usual_limits(field.arrow, field.precision * is_sized, is_fixed, max(scale, 0))
    base = ""
    if field.arrow == pa.string():
        base = read_back.FLOATING if field.kind == "decimal" else read_back.PADDED * is_fixed
    return JdbcColumn(
        name,
        sql_type or type_name,
        field.arrow,
        tuple(found),
        field.nullable,
        generated == "YES",
        loose=field.kind == "text" and field.code in _VARYING,
        base=base if sql_type else read_back.UNKNOWN,
        code=field.code,
    )


def _declared(field: Field, info: TypeInfo | None) -> str | None:
    """Write a type that keeps just the same values, or return None if that is not known."""
    if re.search(r"\([^)]", field.type_name):
        return field.type_name
    if not info and field.kind == "decimal":  # A driver may list only one of DECIMAL and NUMERIC.
        info = TypeInfo(field.type_name, field.code, 0, True, 0)
    if not info:
        return None
    if field.kind == "decimal":
        is_floating = field.scale == -127 or field.type_name.lower() == "decfloat"
        numbers = [field.precision, field.scale][: 2 - is_floating]
        return info.declared(*numbers) if field.precision else info.name
    if field.kind in ("time", "timestamp", "instant"):
        return info.declared(max(field.scale, 0))
    if field.code in (*_FIXED, *_VARYING, *_LARGE, _FLOAT):
        is_unlimited = field.code in _VARYING and field.precision > info.precision > 0
        return info.declared("MAX" if is_unlimited else field.precision)
    # An interval's two numbers stand in the middle of its name.
    return None if field.type_name.upper().startswith("INTERVAL") else info.name
