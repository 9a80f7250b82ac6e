"""Targets that are databases. Each table goes to a table there, by the sink of `write_sql`."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from etl.cached import cached_property
from etl.databases import own_tables, reflection
from etl.databases.database import Database
from etl.databases.registry import names_database
from etl.databases.target_table import TargetTable
from etl.databases.writer import Place, Writer
from etl.databases.writing import writing
from etl.dataset import Dataset
from etl.errors import UsageError
from etl.sink import Sink
from etl.sinks.sql.joint import JointSink, Waiting
from etl.sinks.sql.matching import Key
from etl.sinks.sql.options import SqlArguments
from etl.sinks.sql.state import StateTable
from etl.sinks.sql.target import Found, SqlTarget
from etl.sources.sql.layout import find
from etl.sync import kinship
from etl.sync.origin import quoted_if_needed
from etl.sync.output import (
    TABLE,
    Existing,
    Kind,
    Opened,
    Output,
    Share,
    Write,
    check_placeholders,
    shared_place,
)
from etl.sync.table_settings import TableSettings

_LOGIN = {f"target_{name}": name for name in ("user", "password", "jars", "driver")}


def check_table_name(template: str) -> str:
    """Raise `ValueError` unless it is a name, or a schema and a name."""
    check_placeholders(template)
    if template and reflection.readings(template)[-1][0] is None and _has_bare_dot(template):
        raise ValueError(f'It takes a name, or a schema and a name, such as "raw.{TABLE}".')
    return template


def _has_bare_dot(template: str) -> bool:
    return "." in template and not template.startswith(('"', "`"))


def _check(url: str) -> None:
    if TABLE in url:
        raise ValueError(
            f"The URL of a database has no {TABLE}. Leave it out, and each table keeps its name. "
            f'To choose another, add target_table = "raw.{TABLE}".'
        )


def _name_for(table: str, template: str) -> str:
    """Fill a template in. The table's name stays a name, whatever dots and quotes it has."""
    schema, name = reflection.readings(template)[-1]
    parts = [each.replace(TABLE, table) for each in (schema, name) if each]
    if own_tables.is_own(parts[-1]):
        raise UsageError(
            f'The name "{parts[-1]}" is kept for staging and state. Choose another target_table.'
        )
    is_exact = template.endswith(('"', "`"))
    return ".".join(quoted_if_needed(each, always=is_exact) for each in parts)


@dataclass(frozen=True)
class DatabaseOutput(Output):
    """A table, as it was `found` when the run began."""

    share: Share
    table: str
    target: SqlTarget
    found: Found
    waiting: Waiting

    anew = (
        "To copy the table anew, drop the target's table, or change its columns with ALTER TABLE. "
        "Dropping it loses the flagged rows and dropped columns which only it has."
    )

    @property
    def url(self) -> str:
        return str(self.target)

    def existing(self, key: tuple[str, ...]) -> Existing | None:
        if not (table := self.found.table):
            return None
        replace(self.target, mode="append").check(self.found)
        with writing(self.target.database) as writer, writer.transaction():
            rows = writer.count(writer.qualify(table.schema, table.name))
            can_merge = bool(key) and _tells_rows_apart(writer, table, key)
        names = [column.name for column in table.columns if not column.generated]
        return Existing(rows, names, can_merge=can_merge)

    def writable(self, rows: Dataset) -> Dataset:
        table = self.found.table
        if not (table and (computed := [each.name for each in table.columns if each.generated])):
            return rows
        names = [name for name in rows.schema.names if reflection.match(name, computed)]
        return rows.drop(*names) if names else rows

    def sink(self, write: Write, resume: bool) -> Sink[Any]:
        options = dict(write.options)
        if write.mode == "overwrite":  # It follows the table's columns, as it does in a folder.
            options.setdefault("schema_change", "evolve")
        target = replace(
            self.target,
            mode=cast(Any, write.mode),
            key=write.key if write.mode == "merge" or not self.found.table else (),
            column_types=self._column_types(write),
            run=None if write.repeatable else self.share.run,
            **options,
        )
        return JointSink(target.seeing_what_it_needs(), self.waiting)

    def _column_types(self, write: Write) -> dict[str, str]:
        """Choose the types of the columns that the target lacks, or whose members may grow."""
        settings, relation = self.share.tables[self.table], write.source.layout.relation
        columns = self.found.table.columns if self.found.table else ()
        known = [each.name for each in columns if each.base not in ("enum", "set")]
        new = [name for name in write.source.schema.names if not reflection.match(name, known)]
        named = {find(relation, n).name: t for n, t in settings.get("column_types", {}).items()}
        converted = {find(relation, name).name for name in settings.get("types", ())}
        # A type that has no index in the source may be unable to have one.
        is_indexed = any(each.columns == write.key for each in relation.indexes)
        plain = set(new).difference(named, converted, () if is_indexed else write.key)
        place = self.share.origin.schema, self.table
        own = kinship.own_types(write.source, place, plain, self.target.database)
        return own | {name: type_ for name, type_ in named.items() if name in new}


def _tells_rows_apart(writer: Writer, table: TargetTable, key: tuple[str, ...]) -> bool:
    names = list(filter(None, (reflection.match(name, table.names) for name in key)))
    if len(names) < len(key):
        return False
    if any(set(each) <= set(names) for each in table.unique):
        return True
    columns = Key(writer, list(map(table.column, names)))
    return not columns.repeated(writer.qualify(table.schema, table.name))


@dataclass(frozen=True)
class _Notes:
    """Each write notes the run in its own transaction, so that no kill can come between."""

    run: str
    outputs: Mapping[str, DatabaseOutput]

    @cached_property
    def _by_database(self) -> dict[Database, dict[str, Found]]:
        found: dict[Database, dict[str, Found]] = {}
        for name, output in self.outputs.items():
            found.setdefault(output.target.database, {})[name] = output.found
        return found

    def load(self) -> set[str]:
        written = set()
        for database, tables in self._by_database.items():
            with writing(database) as writer, writer.transaction():
                written |= {n for n, t in tables.items() if StateTable(writer, t).has_run(self.run)}
        return written

    def save(self, tables: Collection[str]) -> None:
        return

    def remove(self) -> None:
        for database, tables in self._by_database.items():
            with writing(database) as writer:
                for found in {each.home: each for each in tables.values()}.values():
                    StateTable(writer, found).forget_run(self.run)


@contextmanager
def _open(share: Share) -> Iterator[Opened]:
    by_database: dict[Database, dict[str, SqlTarget]] = {}
    for table, settings in share.tables.items():
        target = _target(share, table, settings)
        by_database.setdefault(target.database, {})[table] = target
    outputs: dict[str, DatabaseOutput] = {}
    taken: dict[tuple[str, Place], str] = {}
    with ExitStack() as stack:
        for database, targets in by_database.items():
            stack.enter_context(_without_empty_files(database))
            sources, waiting = (
                kinship.sources_within(share.origin, share.chosen, database),
                Waiting(),
            )
            with writing(database) as writer, writer.transaction():
                for table, target in targets.items():
                    with _blaming_name(share.tables[table]):
                        found = target.find(writer)
                        place = writer.place(found.schema, found.name)
                        _refuse_source(table, target, sources.get(place))
                        other = taken.setdefault((database.address.identity, place), table)
                        if other != table:
                            raise shared_place(other, table, target, "target_table")
                    outputs[table] = DatabaseOutput(share, table, target, found, waiting)
        yield outputs, _Notes(share.run, outputs)


def _target(share: Share, table: str, settings: TableSettings) -> SqlTarget:
    names = _LOGIN | {name: name for name in ("staging_schema", "allow_emptied")}
    given = {argument: settings.get(key) or None for key, argument in names.items()}
    given["max_connections"] = share.origin.connections + 1  # One marks the run as alive.
    with _blaming_name(settings):
        name = _name_for(table, settings.get("target_table") or TABLE)
    with settings.blaming("target"):
        target = SqlTarget.of(settings["target"], name, cast(SqlArguments, given))
    return replace(target, trial=share.dry_run)


def _blaming_name(settings: TableSettings) -> AbstractContextManager[None]:
    return settings.blaming("target_table" if "target_table" in settings else "target")


def _refuse_source(table: str, target: SqlTarget, source: str | None) -> None:
    if source == table:
        raise UsageError(
            f'The table "{table}" would be written to itself, since {target} is the source\'s own. '
            f'Choose another database, or another schema, as in target_table = "raw.{TABLE}".'
        )
    if source:
        raise UsageError(
            f'The table "{table}" would be written to {target}, which this run also reads. If that '
            f'is only the copy, leave it out with exclude = ["{source}"].'
        )


@contextmanager
def _without_empty_files(database: Database) -> Iterator[None]:
    """Remove the file of a database that a block makes by connecting, if it gets no table."""
    missing = [Path(each) for each in database.transport.files() if not Path(each).exists()]
    try:
        yield
    finally:
        for file in missing:
            with suppress(OSError):
                if not file.stat().st_size:
                    file.unlink()


DATABASES = Kind(
    noun="a database",
    takes=names_database,
    check=_check,
    own_keys=("target_table", *_LOGIN, "staging_schema", "column_types", "allow_emptied"),
    lacks_modes=("overwrite_partitions",),
    open=_open,
)
