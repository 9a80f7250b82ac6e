"""`etl import` and `etl import-all-tables`: Sqoop's command lines."""

import shlex
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

import etl
from etl.cli import import_options
from etl.cli.common import comma_list, echo_json, echo_plan, given, note, plan_record, result_record
from etl.cli.import_options import Flags, qualify
from etl.cli.sqoop_flags import SqoopCommand, connection_flags, output_flags, table_flags
from etl.errors import EtlError, UsageError

if TYPE_CHECKING:
    from etl import Dataset, Result, SqoopText
    from etl.sources.sql.snapshot import Snapshot

_MAPPERS = 4
_EXCLUDE = click.Option(["--exclude-tables"], metavar="A,B", help="Tables to leave out.")


@click.command("import", cls=SqoopCommand, params=[*connection_flags, *table_flags, *output_flags])
def import_table(**values: Any) -> None:
    """Import a table or a query, with Sqoop's flags.

    \b
    Examples:
      etl import --connect jdbc:postgresql://db/shop --username ann -P --table orders
      etl import --connect sqlite:///shop.db --table orders --target-dir orders --as-parquetfile
      etl import --options-file shop.txt --table orders --incremental append --check-column id
    """
    flags = Flags(values)
    import_options.check(flags)
    if not flags.among("table", "query"):
        raise UsageError("Name what to import, with --table or --query.")
    style, table = import_options.text_style(flags), flags["table"]
    folder = _folder(flags, table)
    url, login = flags["connect"], import_options.login(flags)
    query = flags["query"] and flags["query"].replace("$CONDITIONS", "(1 = 1)")
    with etl.connect(None if flags["dry_run"] else flags["scheduler"]):
        dataset = etl.read_sql(
            url,
            _in_schema(flags, table) if table else None,
            bounds=_bounds(
                url, login | given(row_security=flags["row_security"]), flags["boundary_query"]
            ),
            **login,
            **_reading(flags),
            **given(
                schema=flags["type"],
                query=query,
                columns=comma_list(flags["columns"]),
                where=flags["where"],
                split_by=flags["split_by"],
                incremental=flags["check_column"],
                last_value=flags["last_value"],
                include_last=flags["incremental"] == "lastmodified" or None,
                key=comma_list(flags["unique_key"]),
                lookback=flags["lookback"],
            ),
        )
        if flags["query"] and flags["columns"]:
            _check_leading(dataset, etl.read_sql(url, query=query, **login, **_reading(flags)))
        name = _bare(_in_schema(flags, table)) if table else folder.rpartition("/")[2]
        record = _run(dataset, flags, style, name, folder)
    if flags["as_json"]:
        echo_json(record)


@click.command(
    "import-all-tables", cls=SqoopCommand, params=[*connection_flags, _EXCLUDE, *output_flags]
)
def import_all_tables(**values: Any) -> None:
    """Import every table, each into a folder of its name.

    On PostgreSQL, all tables are read as of one moment. The first failure stops the command.

    \b
    Examples:
      etl import-all-tables --connect sqlite:///shop.db --warehouse-dir warehouse
      etl import-all-tables --connect jdbc:postgresql://db/shop --username ann -P \\
          --warehouse-dir /raw/shop --exclude-tables sessions,audit --as-parquetfile
    """
    flags = Flags(values)
    import_options.check(flags)
    style, excluded = import_options.text_style(flags), comma_list(flags["exclude_tables"]) or []
    records = {}
    with (
        etl.connect(None if flags["dry_run"] else flags["scheduler"]),
        etl.snapshot(flags["connect"], **import_options.login(flags)) as snapshot,
    ):
        tables = snapshot.tables(**given(schema=flags["schema"]))
        for name in excluded:
            if name not in tables:
                note(f'--exclude-tables names "{name}", but there is no such table.')
        folders = {table: _folder(flags, table) for table in tables if table not in excluded}
        types = _types_by_table(flags, snapshot, folders)
        for table, folder in folders.items():
            if not flags["as_json"]:
                click.echo(f"{table}:", err=bool(flags["hive_ddl"]))
            try:
                name, schema = _in_schema(flags, table), types.get(table) or None
                dataset = etl.read_sql(snapshot, name, schema=schema, **_reading(flags))
                records[table] = _run(dataset, flags, style, table, folder)
            except EtlError as error:
                error.add_note(f'Stopped at table "{table}".')
                if records and not flags["dry_run"]:
                    done = shlex.quote(",".join([*excluded, *records]))
                    error.add_note(
                        "The tables before it are done. To go on without importing them again, "
                        f"give --exclude-tables {done}"
                    )
                raise
    if flags["as_json"]:
        echo_json({"tables": records})


def _check_leading(chosen: "Dataset", whole: "Dataset") -> None:
    names = chosen.schema.names
    if names != whole.schema.names[: len(names)]:
        raise UsageError(
            "Beside --query, Sqoop takes as many columns from the left as --columns names, "
            "whatever their names. Leave out --columns, and choose the columns in the query."
        )


def _types_by_table(
    flags: Flags, snapshot: "Snapshot", tables: Iterable[str]
) -> dict[str, dict[str, Any]]:
    """Give each table those of the --type flags that name its columns, alone or as TABLE.COLUMN."""
    from etl.databases.reflection import match

    types = flags["type"] or {}
    found: dict[str, dict[str, Any]] = {}
    unused = dict(types)
    for table in tables if types else ():
        columns = etl.read_sql(snapshot, _in_schema(flags, table), **_reading(flags)).schema.names
        found[table] = {}
        for name in sorted(types, key=len):  # TABLE.COLUMN comes later, and wins.
            if column := match(name.removeprefix(f"{table}."), columns):
                found[table][column] = types[name]
                unused.pop(name, None)
    for name in unused:
        raise UsageError(f'--type names "{name}", but no table to import has such a column.')
    return found


def _in_schema(flags: Flags, table: str) -> str:
    if not flags["schema"]:
        return table
    if "." in table and table[0] not in '"`':  # The dot is part of the name.
        table = '"' + table.replace('"', '""') + '"'
    return f"{flags['schema']}.{table}"


def _bare(table: str) -> str:
    """Drop the quotes, and the schema, which is no database of Hive's."""
    from etl.databases.reflection import readings

    return readings(table)[-1][1]


def _hive_name(flags: Flags, table: str) -> list[str]:
    # A name in Hive cannot hold a dot.
    names = (
        flags["hive_table"].split(".")[-2:] if flags["hive_table"] else [table.replace(".", "_")]
    )
    return [flags["hive_database"], names[-1]] if flags["hive_database"] else names


def _merge_key(flags: Flags, dataset: "Dataset") -> list[str] | None:
    """Spell the key as the source does. As in --columns, a name may be quoted or in any case."""
    from etl.databases.reflection import match, readings

    def spelled(name: str) -> str:
        found = (match(bare, dataset.schema.names) for _, bare in readings(name))
        return next(filter(None, found), name)

    key = comma_list(flags["merge_key"]) if import_options.mode(flags) == "merge" else None
    return key and [spelled(name) for name in key]


def _reading(flags: Flags) -> dict[str, Any]:
    # As in Sqoop: a connection for each mapper, and one for the client.
    mappers, fetch_size = flags["num_mappers"] or _MAPPERS, flags["fetch_size"] or 0
    options = {"max_connections": mappers + 1}
    if not flags["query"] or flags.among("num_mappers", "split_by"):
        options["splits"] = mappers
    passed_on = ("on_invalid", "row_security", "max_rows_per_second")
    options |= given(**{name: flags[name] for name in passed_on})
    # Some JDBC drivers are told to stream by a negative size.
    return options | {"fetch_size": fetch_size} if fetch_size > 0 else options


def _bounds(
    url: str, login: dict[str, Any], query: str | None
) -> tuple[Any, Any] | tuple[()] | None:
    if query is None:
        return None
    try:
        rows = etl.read_sql(url, query=query, splits=1, **login).to_arrow()
    except EtlError as error:
        # Both columns of `SELECT 1, 1` may have one name, which we or the server then refuse.
        if not isinstance(error, UsageError) and "duplicate column" not in str(error).lower():
            raise
        named = f"WITH bounds (low, high) AS ({query.rstrip('; ')}) SELECT low, high FROM bounds"
        rows = etl.read_sql(url, query=named, splits=1, **login).to_arrow()
    if rows.shape != (1, 2):
        raise UsageError("--boundary-query must give one row: the lowest and the highest value.")
    low, high = rows[0][0].as_py(), rows[1][0].as_py()
    if low is None and high is None:  # MIN and MAX of no rows
        note("--boundary-query gave NULL, so only rows whose split value is NULL are read.")
        return ()
    if low is None or high is None:
        raise UsageError("--boundary-query gave NULL for only one of its two values.")
    return low, high


def _folder(flags: Flags, table: str) -> str:
    """Return the URL of the output, by Sqoop's rules."""
    if flags["target_dir"] is not None:
        return qualify(flags["target_dir"])
    if "/" in table or table in (".", "..") or table.startswith("~") or not table:
        raise UsageError(f'"{table}" cannot name a folder. Import that table with --target-dir.')
    parent = flags["warehouse_dir"]
    return qualify(table) if parent is None else f"{qualify(parent).rstrip('/')}/{table}"


def _run(
    dataset: "Dataset", flags: Flags, style: "SqoopText | None", name: str, folder: str
) -> dict[str, Any]:
    """Write or plan one table. Print the outcome, unless it is wanted as JSON."""
    from etl.cli import hive

    codec, statement = import_options.compression(flags), None
    if flags["hive_ddl"]:
        dataset = hive.with_hive_types(dataset)
        statement = hive.create_table(_hive_name(flags, name), dataset.schema, style, folder)
    aside = statement is not None  # The statement can be piped on its own.
    if flags["dry_run"]:
        plan = dataset.plan()
        record = plan_record(plan)
        if not flags["as_json"]:
            echo_plan(plan, err=aside)
        if flags["incremental"]:
            note("this is the plan of a first run. A later one reads only what its output lacks.")
    else:
        _check_lastmodified(flags, folder)
        arguments = given(
            mode=import_options.mode(flags),
            key=_merge_key(flags, dataset),
            storage_options=flags["storage_options"] or None,
        )
        if style:
            result = dataset.write_text(folder, style=style, **arguments, **codec)
        else:
            write = dataset.write_csv if flags["as_csvfile"] else dataset.write_parquet
            result = write(folder, **arguments, **codec)
        if flags["validate"]:
            # An increment is less than the source, and a merge may be more.
            count = not flags["incremental"] and arguments["mode"] != "merge"
            _validate(dataset, result, folder, count)
        record = result_record(result)
        if not flags["as_json"]:
            click.echo(result, err=aside)
        if flags["incremental"] and result.last_value is not None:
            record["last_value"] = str(result.last_value)
            note(
                f"the last value is {result.last_value}. It is saved with the output, so run the "
                "same command next time: a higher --last-value would give up rows that commit late."
            )
    if statement and not flags["as_json"]:
        click.echo(statement)
    return record | given(hive_ddl=statement)


def _check_lastmodified(flags: Flags, folder: str) -> None:
    """The library would advise an append, which keeps the old version of each changed row."""
    from etl.storage import resolve

    if flags["incremental"] == "lastmodified" and import_options.mode(flags) == "error":
        store, path = resolve(folder)
        if store.stat(path):
            raise EtlError(
                f"{folder} exists already. Give --merge-key to replace the rows that have changed, "
                "or --append to keep every version of them."
            )


def _validate(dataset: "Dataset", result: "Result", folder: str, count: bool) -> None:
    etl.verify(folder)
    if count and (rows := dataset.count()) != result.rows:
        raise EtlError(
            f"--validate: {result.rows:,} rows were written to {folder}, but the source now has "
            f"{rows:,}. The output stays in place. Was the table changed during the import?"
        )
    note("--validate passed.")
