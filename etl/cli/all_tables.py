"""What `etl import-all-tables` does: Sqoop's flags, as the loads of a sync."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import click

from etl.cli import import_options
from etl.cli.common import comma_list, echo_json, flag_of, given, note
from etl.cli.hive.flags import metastore
from etl.cli.hive.load import HiveImport, name_of
from etl.cli.import_options import Flags
from etl.cli.table_import import MAPPERS, FolderImport, TableImport, folder_of, reading
from etl.databases.database import database_for
from etl.databases.reflection import match
from etl.engine.run.connect import current_executor
from etl.errors import UsageError, add_details
from etl.sinks.hive.options import HiveArguments
from etl.sinks.hive.target import HiveTarget
from etl.sync.catalogs import RunMarks
from etl.sync.folders import RunNote
from etl.sync.load import Load
from etl.sync.origin import ONE_STATEMENT, Origin, is_small, open_origin
from etl.sync.output import Note
from etl.sync.report import SyncError, SyncResult
from etl.sync.run import Run


def import_all(flags: Flags) -> None:
    """Import, or only plan, each table that is not excluded."""
    style = None if flags["hive_import"] else import_options.text_style(flags)
    excluded = comma_list(flags["exclude_tables"]) or []
    database, executor = (
        database_for(flags["connect"], **import_options.login(flags)),
        current_executor(),
    )
    # As in Sqoop: a connection for each mapper, and one for the client. Another holds the snapshot.
    caps = (
        (flags["num_mappers"] or MAPPERS) + 1 + database.flavour.snapshots,
        flags["max_rows_per_second"],
    )
    with open_origin(database, flags["schema"], *caps, on_cluster=bool(executor.client)) as origin:
        for name in excluded:
            if name not in origin.tables:
                note(f'--exclude-tables names "{name}", but there is no such table.')
        tables = [table for table in origin.tables if table not in excluded]
        outputs = (
            _hive_tables(flags, tables)
            if flags["hive_import"]
            else {t: folder_of(flags, t) for t in tables}
        )
        types, mapped = (
            _by_table(flags, flag, origin, tables) for flag in ("type", "map_column_hive")
        )
        name = f"import-all-tables {database.address.identity} {origin.schema}"
        imports: dict[str, TableImport] = {}

        def load(table: str) -> Load:
            options = reading(flags) | given(schema=types.get(table) or None)
            # With -m, each table has that many parts, as in Sqoop.
            small = is_small(origin.look_up(table, **options)) and flags["num_mappers"] in (None, 1)
            dataset = origin.read(table, **options | (ONE_STATEMENT if small else {}))
            job: TableImport
            if flags["hive_import"]:
                own = Flags(flags.values | {"map_column_hive": mapped.get(table)})
                mark = None if flags["hive_overwrite"] else name  # A second overwrite does no harm.
                job = HiveImport.of(dataset, own, [table], table, run=mark)
            else:
                job = FolderImport.of(dataset, flags, style, table, outputs[table])
            imports[table] = job
            return Load(job.mode, job.dataset, job.sink, small, repeatable=job.mode == "overwrite")

        records = {}
        if flags["dry_run"]:
            for table in tables:
                _announce(flags, table)
                load(table)
                records[table] = imports[table].show_plan()
        else:
            kept = _note(flags, name, outputs)
            run = Run(origin, executor, kept, bool(flags["keep_going"]), bool(flags["resume"]))
            try:
                result = run.of({table: partial(load, table) for table in tables})
            except SyncError as error:
                add_details(error, tables=_report(flags, error.result, imports))
                raise
            records = _report(flags, result, imports)
    if flags["as_json"]:
        echo_json({"tables": records})


def _hive_tables(flags: Flags, tables: Iterable[str]) -> dict[str, str]:
    """Name the Hive table of each."""
    sources: dict[str, str] = {}
    for table in tables:
        try:
            name = name_of(flags, [table])
        except UsageError as error:
            error.add_note(f'Import "{table}" with a --hive-table.')
            raise
        if (twin := sources.setdefault(name, table)) != table:
            raise UsageError(
                f'"{twin}" and "{table}" would both go into {name}. Give one a --hive-table.'
            )
    return {table: name for name, table in sources.items()}


def _note(flags: Flags, run: str, outputs: Mapping[str, str]) -> Note:
    """Return the record of the tables that a broken run has published."""
    if flags["hive_import"]:
        options = HiveArguments(
            metastore=metastore(flags), storage_options=flags["storage_options"] or None
        )
        return RunMarks(run, {t: HiveTarget.of(name, options) for t, name in outputs.items()})
    return RunNote.of(folder_of(flags, "{table}"), run, flags["storage_options"] or None)


def _announce(flags: Flags, table: str) -> None:
    if not flags["as_json"]:
        click.echo(f"{table}:", err=bool(flags["hive_ddl"]))


def _report(
    flags: Flags, result: SyncResult, imports: Mapping[str, TableImport]
) -> dict[str, dict[str, Any]]:
    records = {table: outcome.facts() for table, outcome in result.tables.items()}
    for table, outcome in result.tables.items():
        if outcome.status == "published" and outcome.result:
            _announce(flags, table)
            records[table] |= imports[table].report(outcome.result)
    return records


def _by_table(
    flags: Flags, flag: str, origin: Origin, tables: Iterable[str]
) -> dict[str, dict[str, Any]]:
    """Give each table those of a flag's types that name its columns, alone or as TABLE.COLUMN."""
    types = flags[flag] or {}
    found: dict[str, dict[str, Any]] = {}
    unused = dict(types)
    for table in tables if types else ():
        columns = origin.look_up(table, **reading(flags)).schema.names
        found[table] = {}
        for name in sorted(types, key=len):  # TABLE.COLUMN comes later, and wins.
            if column := match(name.removeprefix(f"{table}."), columns):
                found[table][column] = types[name]
                unused.pop(name, None)
    for name in unused:
        raise UsageError(
            f'{flag_of(flag)} names "{name}", but no table to import has such a column.'
        )
    return found
