"""The keys of a sync file, the values that each takes, and which of them hold for a table."""

import fnmatch
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from etl.errors import UsageError, unknown
from etl.incremental import Deletes
from etl.sinks.changes import SchemaChange
from etl.sinks.files.target import Mode
from etl.sync.databases import check_table_name
from etl.sync.document import Document, Key
from etl.sync.folders import FORMATS
from etl.sync.output import check_placeholders
from etl.sync.table_settings import TableSettings, Values
from etl.sync.targets import check_target
from etl.values.notation import parse_span, parse_type

Check = Callable[[Any], Any]
"""Returns a value as the library takes it, or raises a `ValueError` that does not repeat it."""


def _kind(words: str, test: Callable[[Any], object]) -> Check:
    def check(value: Any) -> Any:
        if not test(value):
            raise ValueError(f"It takes {words}.")
        return value

    return check


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


_text = _kind("text in quotes", lambda value: isinstance(value, str))
_switch = _kind("true or false", lambda value: isinstance(value, bool))
_count = _kind("a whole number from 1", lambda value: type(value) is int and value >= 1)
_rate = _kind("a number above 0", lambda value: _is_number(value) and value > 0)
_share = _kind("a share from 0 to 1", lambda value: _is_number(value) and 0 <= value <= 1)
_seconds = _kind("a number of seconds", lambda value: _is_number(value) and value >= 0)
_catalog = _kind("a name, a URI or a table", lambda value: isinstance(value, str | dict))
_table = _kind('a table, such as { name = "value" }', lambda value: isinstance(value, dict))
_cursor = _kind("a column's name, true or false", lambda value: isinstance(value, str | bool))
_scalar = _kind("a number, a date or text", lambda value: not isinstance(value, list | dict | bool))


def _names(value: Any) -> tuple[str, ...]:
    names = value if isinstance(value, list) else [value]
    if not all(isinstance(each, str) and each for each in names):
        raise ValueError('It takes a name or a list of names, such as ["a", "b"].')
    return tuple(names)


def _one_of(*choices: str) -> Check:
    def check(value: Any) -> Any:
        if _text(value) not in choices:
            raise ValueError(unknown("choice", value, choices))
        return value

    return check


def _template(value: Any) -> Any:
    check_placeholders(_text(value))
    return value


def _types(value: Any) -> dict[str, Any]:
    return {column: parse_type(_text(name)) for column, name in _table(value).items()}


def _lookback(value: Any) -> Any:
    return value if _is_number(value) else parse_span(_text(value))


_OF_RUN: dict[str, Check] = {
    "source": _text,
    "user": _text,
    "password": _text,
    "jars": _names,
    "driver": _text,
    "schema": _text,
    "include": _names,
    "exclude": _names,
    "max_connections": _count,
    "max_rows_per_second": _rate,
}
_OF_TABLE: dict[str, Check] = {
    "target": lambda value: check_target(_text(value)),
    "target_table": lambda value: check_table_name(_text(value)),
    "target_user": _text,
    "target_password": _text,
    "target_jars": _names,
    "target_driver": _text,
    "staging_schema": _text,
    "column_types": lambda value: {name: _text(each) for name, each in _table(value).items()},
    "allow_emptied": _switch,
    "metastore": _text,
    "external": _switch,
    "keep_replaced": _seconds,
    "keep_location": _switch,
    "catalog": _catalog,
    "warehouse": _text,
    "properties": _table,
    "allow_replaced": _switch,
    "flag_column": _text,
    "location": _template,
    "mode": _one_of("mirror", *get_args(Mode)),
    "columns": _names,
    "where": _text,
    "incremental": _cursor,
    "last_value": _scalar,
    "lookback": _lookback,
    "key": _names,
    "deletes": _one_of(*get_args(Deletes)),
    "max_deletes": _share,
    "schema_change": _one_of(*get_args(SchemaChange)),
    "partition_by": _names,
    "parts": _count,
    "format": _one_of(*FORMATS, "text"),
    "compression": _text,
    "storage_options": _table,
    "types": _types,
    "on_invalid": _one_of("error", "null"),
    "row_security": _switch,
    "split_by": _names,
    "rows_per_split": _count,
    "splits": _count,
    "fetch_size": _count,
    "max_rows_per_second": _rate,
}
_OTHER_NAMES = {
    "cursor": "incremental",
    "check_column": "incremental",
    "primary_key": "key",
    "merge_key": "key",
    "filter": "where",
    "url": "source",
    "destination": "target",
    "target_schema": "target_table",
}


@dataclass(frozen=True, repr=False)
class Settings:
    """What a file says of the `run`, of every table by default, and in each of its `sections`."""

    document: Document
    run: Values
    defaults: Values
    sections: Mapping[str, Values]

    @classmethod
    def of(cls, document: Document) -> "Settings":
        top = dict(document.values)
        tables = top.pop("tables", {})
        if not (isinstance(tables, dict) and all(isinstance(t, dict) for t in tables.values())):
            raise document.error(
                ("tables",),
                "Give each table's settings a section, such as [tables.orders]. To choose tables, "
                'write include = ["orders"].',
            )
        values = _checked(document, (), top, _OF_RUN | _OF_TABLE)
        for name, example in (("source", "postgresql://db/shop"), ("target", "lake/{table}")):
            if name not in values:
                raise UsageError(f'{document.path} has no {name}. Add {name} = "{example}".')
        run = {name: values.pop(name) for name in _OF_RUN if name in values}
        sections = {n: _checked(document, ("tables", n), s, _OF_TABLE) for n, s in tables.items()}
        return cls(document, run, values, sections)

    def choose(self, tables: Sequence[str], views: Collection[str]) -> list[str]:
        """Pick the tables to sync. A view counts only where `include` has its very name."""
        include = self.run.get("include", ("*",))
        known = [*tables, *(name for name in include if name in views)]
        places: list[tuple[Key, str]] = [(("include",), p) for p in self.run.get("include", ())]
        for key, pattern in [*places, *((("tables", each), each) for each in self.sections)]:
            if pattern in views and pattern not in known:
                raise self.document.error(key, f'"{pattern}" is a view. Name it in include too.')
            if not _matching([pattern], known):
                raise self.document.error(key, unknown("table", pattern, known))
        chosen = _matching(include, known) - _matching(self.run.get("exclude", ()), known)
        if not chosen:
            why = "include and exclude leave none" if known else "its source or schema has none"
            raise UsageError(f"{self.document.path} has no table to sync: {why}.")
        return sorted(chosen)

    def of_tables(self, names: Sequence[str]) -> dict[str, TableSettings]:
        """Lay the patterns over the defaults, in the file's order, and a table's own over both."""
        found = {name: TableSettings(self.document, self.defaults) for name in names}
        for pattern in sorted(self.sections, key=found.__contains__):
            for name in _matching([pattern], found):
                found[name].take(pattern, self.sections[pattern])
        for name, section in self.sections.items():
            mode = found.get(name, section).get("mode", "mirror")
            # An overwrite is how to start a mirror afresh, so it passes over a mirror's settings.
            if mode not in ("mirror", "merge", "overwrite"):
                for key in section.keys() & {"deletes", "max_deletes"}:
                    message = f'{key} goes with mode = "mirror" or "merge", and not "{mode}".'
                    raise self.document.error(("tables", name, key), message)
        return found


def _matching(patterns: Sequence[str], names: Collection[str]) -> set[str]:
    """A table's own name is no pattern, whatever characters it has."""
    wild = [each for each in patterns if each not in names]
    matched = {name for each in wild for name in names if fnmatch.fnmatchcase(name, each)}
    return matched | set(patterns).difference(wild)


def _checked(
    document: Document, section: Key, given: Values, checks: Mapping[str, Check]
) -> dict[str, Any]:
    values = {}
    for name, written in given.items():
        key = (*section, name)
        if name not in checks:
            raise document.error(key, _misplaced(key, written, checks))
        value = document.expanded(key, written)
        try:
            values[name] = checks[name](value)
        except ValueError as error:
            reason = str(error).replace(f'"{value}"', f'"{written}"')
            raise document.error(key, f"{name} has a wrong value. {reason}") from None
    return values


def _misplaced(key: Key, value: Any, known: Collection[str]) -> str:
    name = key[-1]
    if name in _OF_RUN:
        types = " For the types of columns, use types." * (name == "schema")
        return f"{name} holds for the whole run, so it goes above the first [section].{types}"
    if _OTHER_NAMES.get(name) in known:
        return f'There is no key "{name}". Did you mean "{_OTHER_NAMES[name]}"?'
    message = unknown("key", name, [*known, "tables"] if len(key) == 1 else known)
    if len(key) > 1 and isinstance(value, dict):
        return f'{message} Quote a name with a dot: [tables."{key[1]}.{name}"].'
    return message
