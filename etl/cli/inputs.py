"""The input of `convert` and `plan`: its flags, its format, and the reader that they make."""

import re
from collections.abc import Callable
from typing import Any, cast

import click

import etl
from etl.cli.column_types import type_option
from etl.cli.common import (
    choice,
    comma_list,
    count,
    given,
    one_character,
    option,
    sql_value_options,
    switch,
)
from etl.cli.passwords import take_password
from etl.cli.sqoop_flags import table_flags
from etl.cli.tables import Table, catalog_options, snapshot_options
from etl.databases.registry import DATABASE_URL
from etl.errors import UsageError
from etl.formats.options import FileArguments
from etl.formats.registry import FORMATS, FORMATS_BY_ENDING

_ENDING = re.compile(r"\.(\w+?)(\.(gz|bz2|zst|xz|snappy|lz4))?$", re.IGNORECASE)
# The readers' names for the flags that have others.
_ARGUMENTS = {
    "type": "schema",
    "in_compression": "compression",
    "storage_option": "storage_options",
    "check_column": "incremental",
    "unique_key": "key",
    "username": "user",
}
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "null": list,
    "storage_options": dict,
    "key": comma_list,
    "loaded": lambda globs: list(filter(None, globs)),
}


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ValueError("Write KEY=VALUE.")
    return key, value


def _widths(text: str) -> dict[str, int]:
    fields = [each.rpartition("=") for each in text.split(",")]
    widths = {name.strip(): int(width) for name, _, width in fields if width.strip().isdecimal()}
    if len(widths) < len(fields) or "" in widths:
        raise ValueError("Write NAME=WIDTH for each field, once, with commas between.")
    return widths


_SPLITTING = [
    option("--split-size", of="SIZE", help="Bytes in a split, such as 128MiB."),
    switch("--recursive", help="Read subfolders too."),
]
_RECORDS = [
    choice("--on-error", ["raise", "skip"], "For bad records."),
    option("--max-record-size", of="SIZE", help="The longest record to allow."),
]
_DECODING = [
    option("--encoding", of="NAME", help="The input's encoding, if not UTF-8."),
    choice(
        "--in-compression",
        ["gzip", "bzip2", "bz2", "zstd", "xz", "snappy", "lz4"],
        "The input's codec, if its name won't tell.",
    ),
]
storage_option = option(
    "--storage-option",
    of="KEY=VALUE",
    multiple=True,
    type=_setting,
    help="A setting of the input's storage.",
)
out_storage_option = option(
    "--out-storage-option",
    of="KEY=VALUE",
    multiple=True,
    type=_setting,
    help="A setting of the output folder's storage.",
)
_DELIMITED = [
    one_character("--delimiter", "CSV input: between fields."),
    one_character("--escape", "CSV input: the escape."),
    option("--quote", of="CHAR", help="CSV input: encloses a field; '' for none."),
]
_HEADED = [
    switch("--header/--no-header", help="CSV, Excel: starts with the names."),
    count("--header-rows", help="CSV, Excel: rows that make the names together."),
    count("--skip-after-header", least=0, help="CSV, Excel: rows to pass over below the header."),
    choice("--empty-rows", ["keep", "skip"], "CSV, Excel: rows without values."),
]
_FIELDS = [
    option("--null", of="TEXT", multiple=True, help="Input: stands for NULL."),
    count("--skip-rows", least=0, help="Input: rows to pass over at the start."),
    count("--skip-footer", least=0, help="Input: rows to pass over at the end."),
    choice("--decimal", [".", ","], "Input: the decimal mark."),
    switch("--dayfirst/--monthfirst", help="Input: how to read 01/02."),
    option("--earliest-year", of="YEAR", type=int, help="Input: for years of two digits."),
    option("--currency", of="SYMBOL", help="Input: to drop from amounts."),
]
_SHEETS = [option("--sheet", of="NAME", help="Excel input: the sheet (the first).")]
_WIDTHS = [
    option("--widths", of="A=8,B=4", type=_widths, help="Fixed-width input: the fields."),
    choice("--unit", ["characters", "bytes"], "Fixed-width input: what the widths count."),
    switch("--lines/--no-lines", help="Fixed-width input: has line ends."),
    switch("--pad", help="Fixed-width input: what a short line lacks is blank."),
]
_SQL = [
    option("--connect", of="URL", help="SQL: the database, in place of IN."),
    option("--table", of="NAME", help="SQL: the table or view."),
    option("--query", of="SQL", help="SQL: a SELECT."),
    option("--where", of="SQL", help="SQL, Hive, Iceberg: a condition on the rows."),
    option("--split-by", of="COLUMN", help="SQL: the column to split on."),
    count("--rows-per-split", help="SQL: rows in a split."),
    count("--splits", help="SQL: the number of splits."),
    count("--max-connections", help="SQL: the most that are open at once (5)."),
    count("--fetch-size", help="SQL: rows to fetch at a time."),
    count("--max-rows-per-second", help="SQL: read no faster, to spare the server."),
    choice("--paging", ["auto", "range", "offset"], "SQL: pages."),
    option("--username", of="NAME", help="SQL: the user."),
    option("--password-file", of="PATH", help="SQL: a file with the password."),
    option("--password-env", of="NAME", help="SQL: an environment variable with the password."),
    option("--jars", of="A,B", type=comma_list, help="SQL: the JDBC driver's jars."),
    option("--driver", of="CLASS", help="SQL: the JDBC driver."),
    *sql_value_options,
]
_WITH_PATH = switch("--with-path", help="Add the column path, with each row's file.")
_INCREMENTAL = switch("--incremental", help="Read only the files or rows that OUT lacks.")
_CURSOR = [
    option("--check-column", of="COLUMN", help="With --incremental: the cursor of a table."),
    option("--last-value", of="VALUE", help="Never read rows up to this value of the cursor."),
    switch("--include-last", help="Do read the rows that have --last-value itself."),
    *(each for each in table_flags if each.name in ("unique_key", "lookback")),
]
_NEW_FILES = [
    choice(
        "--on-change",
        ["error", "skip", "reload"],
        "For a file that changed after its load (error).",
    ),
    option(
        "--loaded",
        of="GLOB",
        multiple=True,
        help="Files that OUT has from other jobs; '' for none.",
    ),
]
incremental_options = [_INCREMENTAL, *_CURSOR, *_NEW_FILES]
text_options = [*_SPLITTING, *_DECODING, *_RECORDS, storage_option]
input_options = [
    click.Argument(["inputs"], nargs=-1, metavar="IN..."),
    choice("--from", list(FORMATS), "The input's format, if its name won't tell."),
    option("--columns", of="A,B", help="The columns to read, in order."),
    type_option,
    _WITH_PATH,
    *text_options,
    *_DELIMITED,
    *_HEADED,
    *_FIELDS,
    *_SHEETS,
    *_WIDTHS,
    *_SQL,
    *catalog_options,
    *snapshot_options,
]

# The options that an input may take, besides --columns. Each format names its groups.
_GROUPS = {
    "decoding": _DECODING,
    "records": _RECORDS,
    "typed": [type_option],
    "delimited": _DELIMITED,
    "headed": _HEADED,
    "fields": _FIELDS,
    "sheets": _SHEETS,
    "widths": _WIDTHS,
}
_LISTING = {each.name for each in (*_SPLITTING, storage_option)}
_ANY_FILES = _LISTING | {each.name for each in (_WITH_PATH, _INCREMENTAL, *_NEW_FILES)}
_TAKES = {
    name: _ANY_FILES | {each.name for group in entry.reads for each in _GROUPS[group]}
    for name, entry in FORMATS.items()
}
_TAKES["SQL"] = {each.name for each in (*_SQL, _INCREMENTAL, *_CURSOR, type_option)}
_ANY_TABLE = {"where", "split_size"}
_TAKES["Hive"] = _ANY_TABLE | {"max_record_size", type_option.name, storage_option.name}
_TAKES["Iceberg"] = _ANY_TABLE | {each.name for each in snapshot_options}


def endings(path: str) -> tuple[str, str]:
    """Return the endings of the format and the codec, as in ("csv", ".gz")."""
    match = _ENDING.search(path)
    return (match[1].lower(), match[2] or "") if match else ("", "")


def reader_arguments(settings: dict[str, Any]) -> dict[str, Any]:
    """Turn the flags that are set into a reader's arguments."""
    flags = given(**settings)
    if "check_column" in flags and not flags.pop("incremental", None):
        raise UsageError("--check-column goes with --incremental.")
    arguments = {_ARGUMENTS.get(name, name): value for name, value in flags.items()}
    for name, convert in _CONVERSIONS.items():
        if name in arguments:
            arguments[name] = convert(arguments[name])
    return arguments


def read(
    inputs: tuple[str, ...],
    connect: str | None,
    columns: str | None,
    places: dict[str, Any],
    **settings: Any,
) -> "etl.Dataset":
    """Return the dataset that the flags of `input_options` describe, after `take_places`."""
    kind = settings.pop("from")
    arguments, names = given(**settings), comma_list(columns)
    paths = [connect, *inputs] if connect else list(inputs)
    if not paths:
        raise UsageError("Name the input: files, or a database URL with --table.")
    if table := next(filter(None, map(Table.named, paths)), None):
        if paths[1:] or kind:
            raise UsageError("A Hive or Iceberg table must be the only input, and needs no --from.")
        kind = table.kind
    elif connect or DATABASE_URL.match(paths[0]) or arguments.keys() & {"table", "query"}:
        kind = "SQL"
    kind = kind or _format_of(paths, arguments)
    for name in arguments.keys() - _TAKES[kind]:
        raise UsageError(f"--{name.replace('_', '-')} does not apply to {kind} input.")
    if kind == "fixed_width" and "widths" not in arguments:
        raise UsageError("Name the fields, as in --widths name=8,qty=4.")
    arguments = reader_arguments(arguments)
    if table:
        return table.read(places, columns=names, **arguments)
    if kind == "SQL":
        if len(paths) + len(arguments.keys() & {"table", "query"}) != 2:
            cursor = " --incremental takes no value: name a cursor with --check-column."
            hint = cursor if arguments.get("incremental") is True and paths[1:] else ""
            raise UsageError(f"Name one database URL, and either --table or --query.{hint}")
        take_password(arguments)
        return etl.read_sql(*paths, columns=names, **arguments)
    read_files: Callable[..., etl.Dataset] = getattr(etl, f"read_{kind}")
    if "typed" in FORMATS[kind].reads:
        return read_files(paths, columns=names, **arguments)
    dataset = read_files(paths, **arguments)
    if names and arguments.get("with_path") and "path" not in names:
        names.append("path")
    return dataset.select(*names) if names else dataset


def _format_of(paths: list[str], arguments: dict[str, Any]) -> str:
    """Tell the format from the inputs' names or, for folders and globs, their files' names."""
    if "widths" in arguments:
        return "fixed_width"
    listing = reader_arguments({name: arguments[name] for name in arguments.keys() & _LISTING})
    found_endings = {endings(path)[0] for path in paths}
    if not found_endings <= FORMATS_BY_ENDING.keys():
        found_endings = {endings(file.path)[0] for file in etl.read_text(paths, **listing).plan()}
    kinds = {FORMATS_BY_ENDING.get(ending) for ending in found_endings}
    if found_endings == {"json"} and _begins_array(paths, arguments, listing):
        return "json"
    if "sheet" in arguments and kinds <= {None}:
        return "excel"
    if kinds <= {None, "text"}:  # Delimited files often have such names.
        return "csv" if arguments.keys() & (_TAKES["csv"] - _TAKES["text"]) else "text"
    if len(kinds) > 1:
        found = " and ".join(sorted(kind or "other" for kind in kinds))
        raise UsageError(f"The input mixes {found} files. Choose with a glob, or give --from.")
    return str(kinds.pop())


def _begins_array(paths: list[str], arguments: dict[str, Any], listing: dict[str, Any]) -> bool:
    """Whether the first file with any text begins as a JSON array does, and not as JSON Lines."""
    from etl.sources.files.peek import first_character

    options = listing | reader_arguments(
        {each.name: arguments.get(each.name) for each in _DECODING}
    )
    encoding = options.pop("encoding", "utf-8")
    return first_character(paths, cast(FileArguments, options), encoding) == "["
