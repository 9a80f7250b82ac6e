"""The input of `convert` and `plan`: its flags, its format, and the reader that they make."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import etl
from etl.cli.column_types import type_option
from etl.cli.common import comma_list, given, options, sql_value_options
from etl.cli.sqoop_syntax import character
from etl.databases.registry import DATABASE_URL
from etl.errors import UsageError
from etl.formats.registry import FORMATS, FORMATS_BY_ENDING

if TYPE_CHECKING:
    from etl import Dataset

FORMAT = click.Choice(list(FORMATS))
_ENDING = re.compile(r"\.(\w+?)(\.(gz|bz2|zst|xz))?$", re.IGNORECASE)

# The options that an input may take, besides --columns. Each format names its groups.
_SPLITTING = {"split_size", "recursive", "storage_option"}
_GROUPS = {
    "decoding": {"encoding", "on_error", "in_compression", "max_record_size"},
    "typed": {"type"},
    "delimited": {
        *("delimiter", "header", "header_rows", "quote", "escape", "null"),
        *("skip_rows", "skip_after_header", "skip_footer", "empty_rows"),
        *("decimal", "dayfirst", "earliest_year", "currency"),
    },
}
_SQL = {
    *("table", "query", "where", "split_by", "rows_per_split", "splits", "paging"),
    *("max_connections", "on_invalid", "row_security", "jars", "driver", "fetch_size"),
}
_TAKES = {name: _SPLITTING.union(*map(_GROUPS.__getitem__, f.reads)) for name, f in FORMATS.items()}
_TAKES["SQL"] = {*_SQL, "type"}
# The readers' names for the flags that have others.
_ARGUMENTS = {
    "type": "schema",
    "in_compression": "compression",
    "storage_option": "storage_options",
}


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ValueError("Write KEY=VALUE.")
    return key, value


def _count(name: str, help: str, least: int = 0) -> Callable[[Any], Any]:
    return click.option(name, metavar="N", type=click.IntRange(least), help=help)


text_options = options(
    click.option("--split-size", metavar="SIZE", help="Bytes in a split, such as 128MiB."),
    click.option("--recursive", is_flag=True, default=None, help="Read subfolders too."),
    click.option("--encoding", metavar="NAME", help="The input's encoding, if not UTF-8."),
    click.option("--on-error", type=click.Choice(["raise", "skip"]), help="For bad records."),
    click.option("--max-record-size", metavar="SIZE", help="The longest record to allow."),
    click.option(
        "--in-compression",
        type=click.Choice(["gzip", "bzip2", "zstd", "xz"]),
        help="The input's codec, if its name won't tell.",
    ),
    click.option(
        "--storage-option",
        metavar="KEY=VALUE",
        multiple=True,
        type=_setting,
        help="A setting of the input's storage.",
    ),
)
input_options = options(
    click.argument("inputs", nargs=-1, metavar="IN..."),
    click.option("--from", "kind", type=FORMAT, help="The input's format, if its name won't tell."),
    click.option("--columns", metavar="A,B", help="The columns to read, in order."),
    type_option,
    text_options,
    click.option("--delimiter", metavar="CHAR", type=character, help="CSV input: between fields."),
    click.option("--header/--no-header", default=None, help="CSV input: starts with the names."),
    click.option("--null", metavar="TEXT", multiple=True, help="CSV input: stands for NULL."),
    click.option("--escape", metavar="CHAR", type=character, help="CSV input: the escape."),
    click.option("--quote", metavar="CHAR", help="CSV input: encloses a field; '' for none."),
    _count("--skip-rows", "CSV input: rows to pass over at the start."),
    _count("--header-rows", "CSV input: rows that make the names together.", 1),
    _count("--skip-after-header", "CSV input: rows to pass over below the header."),
    _count("--skip-footer", "CSV input: rows to pass over at the end."),
    click.option(
        "--empty-rows", type=click.Choice(["keep", "skip"]), help="CSV input: bare delimiters."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="CSV input: the decimal mark."),
    click.option("--dayfirst/--monthfirst", default=None, help="CSV input: how to read 01/02."),
    click.option(
        "--earliest-year", metavar="YEAR", type=int, help="CSV input: for years of two digits."
    ),
    click.option("--currency", metavar="SYMBOL", help="CSV input: to drop from amounts."),
    click.option("--connect", metavar="URL", help="SQL: the database, in place of IN."),
    click.option("--table", metavar="NAME", help="SQL: the table or view."),
    click.option("--query", metavar="SQL", help="SQL: a SELECT."),
    click.option("--where", metavar="SQL", help="SQL: a condition on the rows."),
    click.option("--split-by", metavar="COLUMN", help="SQL: the column to split on."),
    _count("--rows-per-split", "SQL: rows in a split.", 1),
    _count("--splits", "SQL: the number of splits.", 1),
    _count("--max-connections", "SQL: the most that are open at once (5).", 1),
    _count("--fetch-size", "SQL: rows to fetch at a time.", 1),
    click.option("--paging", type=click.Choice(["auto", "range", "offset"]), help="SQL: pages."),
    click.option("--jars", metavar="A,B", type=comma_list, help="SQL: the JDBC driver's jars."),
    click.option("--driver", metavar="CLASS", help="SQL: the JDBC driver."),
    sql_value_options,
)


def endings(path: str) -> tuple[str, str]:
    """Return the endings of the format and the codec, as in ("csv", ".gz")."""
    match = _ENDING.search(path)
    return (match[1].lower(), match[2] or "") if match else ("", "")


def reader_arguments(settings: dict[str, Any]) -> dict[str, Any]:
    """Turn the flags that are set into a reader's arguments."""
    arguments = {_ARGUMENTS.get(name, name): value for name, value in given(**settings).items()}
    for name, kind in (("null", list), ("storage_options", dict)):
        if name in arguments:
            arguments[name] = kind(arguments[name])
    return arguments


def read(
    inputs: tuple[str, ...],
    connect: str | None,
    kind: str | None,
    columns: str | None,
    **settings: Any,
) -> "Dataset":
    """Return the dataset that the flags of `input_options` describe."""
    arguments, names = given(**settings), comma_list(columns)
    paths = [connect, *inputs] if connect else list(inputs)
    if not paths:
        raise UsageError("Name the input: files, or a database URL with --table.")
    if connect or DATABASE_URL.match(paths[0]) or arguments.keys() & {"table", "query"}:
        kind = "SQL"
    kind = kind or _format_of(paths, arguments)
    for name in arguments.keys() - _TAKES[kind]:
        raise UsageError(f"--{name.replace('_', '-')} does not apply to {kind} input.")
    arguments = reader_arguments(arguments)
    if kind == "SQL":
        if len(paths) + len(arguments.keys() & {"table", "query"}) != 2:
            raise UsageError("Name one database URL, and either --table or --query.")
        return etl.read_sql(*paths, columns=names, **arguments)
    read_files: Callable[..., Dataset] = getattr(etl, f"read_{kind}")
    if "typed" in FORMATS[kind].reads:
        return read_files(paths, columns=names, **arguments)
    dataset = read_files(paths, **arguments)
    return dataset.select(*names) if names else dataset


def _format_of(paths: list[str], arguments: dict[str, Any]) -> str:
    """Tell the format from the inputs' names or, for folders and globs, their files' names."""
    kinds = {FORMATS_BY_ENDING.get(endings(path)[0]) for path in paths}
    if None in kinds:
        listing = {name: arguments[name] for name in arguments.keys() & _SPLITTING}
        files = etl.read_text(paths, **reader_arguments(listing)).plan()
        kinds = {FORMATS_BY_ENDING.get(endings(file.path)[0]) for file in files}
    if kinds <= {None, "text"}:  # Delimited files often have such names.
        return "csv" if arguments.keys() & (_TAKES["csv"] - _TAKES["text"]) else "text"
    if len(kinds) > 1:
        found = " and ".join(sorted(kind or "other" for kind in kinds))
        raise UsageError(f"The input mixes {found} files. Choose with a glob, or give --from.")
    return str(kinds.pop())
