"""`etl wordcount`, `convert`, `plan` and `verify`."""

import re
from typing import TYPE_CHECKING, Any

import click

import etl
from etl.cli.advice import as_flags
from etl.cli.common import (
    comma_list,
    echo_json,
    given,
    json_option,
    options,
    plan_record,
    report,
    scheduler_option,
)
from etl.cli.sqoop_syntax import character
from etl.errors import UsageError

if TYPE_CHECKING:
    from etl import Dataset

_FORMAT = click.Choice(["text", "csv", "jsonl", "parquet"])
_FORMATS_BY_ENDING = {
    "txt": "text",
    "csv": "csv",
    "tsv": "csv",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "jsonl",
    "parquet": "parquet",
    "pq": "parquet",
}
_ENDING = re.compile(r"\.(\w+?)(\.(gz|bz2|zst|xz))?$", re.IGNORECASE)
_DATABASE = re.compile(r"jdbc:|(sqlite|postgres(ql)?|mysql|mariadb|mssql|oracle|\w+\+\w+)://")

# The options that each kind of input takes, besides --columns.
_SPLITTING = {"split_size", "recursive"}
_DECODING = {*_SPLITTING, "encoding", "on_error"}
_CSV = {"delimiter", "header", "skip_rows", "null", "quote", "escape", "decimal", "dayfirst"}
_TAKES = {
    "text": _DECODING,
    "jsonl": _DECODING,
    "csv": {*_DECODING, *_CSV},
    "parquet": _SPLITTING,
    "SQL": {"table", "query", "where", "split_by", "rows_per_split", "paging"},
}

_text_options = options(
    click.option("--split-size", metavar="SIZE", help="Bytes in a split, such as 128MiB."),
    click.option("--recursive", is_flag=True, default=None, help="Read subfolders too."),
    click.option("--encoding", metavar="NAME", help="The input's encoding, if not UTF-8."),
    click.option("--on-error", type=click.Choice(["raise", "skip"]), help="For bad records."),
)
_input_options = options(
    click.argument("inputs", nargs=-1, metavar="IN..."),
    click.option(
        "--from", "kind", type=_FORMAT, help="The input's format, if its name won't tell."
    ),
    click.option("--columns", metavar="A,B", help="The columns to read, in order."),
    _text_options,
    click.option("--delimiter", metavar="CHAR", type=character, help="CSV input: between fields."),
    click.option("--header/--no-header", default=None, help="CSV input: starts with the names."),
    click.option("--null", metavar="TEXT", multiple=True, help="CSV input: stands for NULL."),
    click.option("--escape", metavar="CHAR", type=character, help="CSV input: the escape."),
    click.option("--quote", metavar="CHAR", help="CSV input: encloses a field; '' for none."),
    click.option("--skip-rows", metavar="N", type=int, help="CSV input: rows to pass over."),
    click.option("--decimal", type=click.Choice([".", ","]), help="CSV input: the decimal mark."),
    click.option("--dayfirst/--monthfirst", default=None, help="CSV input: how to read 01/02."),
    click.option("--connect", metavar="URL", help="SQL: the database, in place of IN."),
    click.option("--table", metavar="NAME", help="SQL: the table or view."),
    click.option("--query", metavar="SQL", help="SQL: a SELECT."),
    click.option("--where", metavar="SQL", help="SQL: a condition on the rows."),
    click.option("--split-by", metavar="COLUMN", help="SQL: the column to split on."),
    click.option("--rows-per-split", metavar="N", type=int, help="SQL: rows in a split."),
    click.option("--paging", type=click.Choice(["auto", "range", "offset"]), help="SQL: pages."),
)
_output_options = options(
    click.argument("output", metavar="OUT"),
    click.option(
        "--mode", type=click.Choice(["error", "overwrite", "append"]), help="If OUT exists (error)."
    ),
    click.option("--overwrite", is_flag=True, help="Short for --mode overwrite."),
    click.option(
        "--single-file/--folder", default=None, help="Write exactly the file OUT, or not."
    ),
    click.option("--compression", metavar="CODEC", help="Such as gzip or zstd."),
    click.option("--resume", is_flag=True, help="Finish a run that was cut off."),
    scheduler_option,
    json_option,
)


@click.command()
@click.argument("inputs", nargs=-1, required=True, metavar="IN...")
@click.option("--partitions", metavar="N", type=click.IntRange(1), help="Output parts (1).")
@_text_options
@_output_options
def wordcount(
    inputs: tuple[str, ...], output: str, scheduler: str | None, as_json: bool, **settings: Any
) -> None:
    """Count words, with the same output as Hadoop's WordCount.

    \b
    Examples:
      etl wordcount books/ counts
      etl wordcount hdfs://nn:8020/user/root hdfs://nn:8020/output/wordcount --mode overwrite
    """
    writing = _take_write_arguments(settings)
    with etl.connect(scheduler):
        result = etl.wordcount(list(inputs), **given(**settings)).write_text(output, **writing)
    report(result, as_json)


@click.command()
@_input_options
@click.option("--to", type=_FORMAT, help="The output's format, if its name won't tell (parquet).")
@click.option("--parts", metavar="N", type=click.IntRange(1), help="Concatenate into N files.")
@click.option("--partition-by", metavar="A,B", help="Columns that become Hive folders.")
@_output_options
def convert(
    output: str,
    to: str | None,
    parts: int | None,
    partition_by: str | None,
    scheduler: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Read files or a table, and write them in another format.

    Formats follow the names' endings. An OUT with such an ending is one file, else a folder.

    \b
    Examples:
      etl convert 'sales/*.csv' sales.parquet
      etl convert events.jsonl.gz hdfs://nn:8020/events --to parquet --partition-by day
      etl convert sqlite:///shop.db --table orders orders.csv.gz
    """
    writing = _take_write_arguments(settings)
    writing |= given(parts=parts, partition_by=comma_list(partition_by))
    ending, codec = _ending(output)
    named = _FORMATS_BY_ENDING.get(ending)
    if ending and not named and not to:
        raise UsageError(f"The ending of {output} names no format that is written. Give --to.")
    kind = to or named or "parquet"
    needs_folder = parts or partition_by or writing.get("mode") == "append"
    writing.setdefault("single_file", bool(named) and not needs_folder)
    if codec and kind == "parquet":
        raise UsageError(f"Parquet is compressed inside. Leave out {codec}, and use --compression.")
    if ending == "tsv" and kind == "csv":
        writing["delimiter"] = "\t"
    with etl.connect(scheduler):
        result = getattr(_read(**settings), f"write_{kind}")(output, **writing)
    report(result, as_json)


@click.command()
@_input_options
@json_option
def plan(as_json: bool, **settings: Any) -> None:
    """Show how files or a table would be split.

    \b
    Examples:
      etl plan hdfs://nn:8020/logs --split-size 64MiB
      etl plan sqlite:///shop.db --table orders --rows-per-split 25
    """
    splits = _read(**settings).plan()
    if as_json:
        echo_json(plan_record(splits))
    else:
        click.echo(splits)
        for line in as_flags(" ".join(splits.notes), click.get_current_context().command):
            click.echo(line)


@click.command()
@click.argument("path")
@scheduler_option
@json_option
def verify(path: str, scheduler: str | None, as_json: bool) -> None:
    """Check an output against its manifest: every file, size and checksum.

    \b
    Example:
      etl verify hdfs://nn:8020/raw/orders
    """
    with etl.connect(scheduler):
        result = etl.verify(path)
    if as_json:
        report(result, as_json)
    else:
        found = f"rows: {result.rows:,}, files: {len(result.files):,}, bytes: {result.bytes:,}"
        click.echo(f"{result.path} matches its manifest ({found}).")


def _take_write_arguments(settings: dict[str, Any]) -> dict[str, Any]:
    """Move the writer's arguments out of `settings`."""
    names = ("mode", "single_file", "compression", "resume")
    arguments = given(**{name: settings.pop(name) for name in names})
    if settings.pop("overwrite") and arguments.setdefault("mode", "overwrite") != "overwrite":
        raise UsageError("--overwrite and --mode cannot be used together.")
    return arguments


def _ending(path: str) -> tuple[str, str]:
    """Return the endings of the format and the codec, as in ("csv", ".gz")."""
    match = _ENDING.search(path)
    return (match[1].lower(), match[2] or "") if match else ("", "")


def _read(
    inputs: tuple[str, ...],
    connect: str | None,
    kind: str | None,
    columns: str | None,
    **settings: Any,
) -> "Dataset":
    arguments, names = given(**settings), comma_list(columns)
    paths = [connect, *inputs] if connect else list(inputs)
    if not paths:
        raise UsageError("Name the input: files, or a database URL with --table.")
    if connect or _DATABASE.match(paths[0]) or arguments.keys() & {"table", "query"}:
        kind = "SQL"
    kind = kind or _format_of(paths, arguments)
    for name in arguments.keys() - _TAKES[kind]:
        raise UsageError(f"--{name.replace('_', '-')} does not apply to {kind} input.")
    if kind == "SQL":
        if len(paths) + len(arguments.keys() & {"table", "query"}) != 2:
            raise UsageError("Name one database URL, and either --table or --query.")
        return etl.read_sql(*paths, columns=names, **arguments)
    if "null" in arguments:
        arguments["null"] = list(arguments["null"])
    if kind == "text":
        lines = etl.read_text(paths, **arguments)
        return lines.select(*names) if names else lines
    dataset: Dataset = getattr(etl, f"read_{kind}")(paths, columns=names, **arguments)
    return dataset


def _format_of(paths: list[str], arguments: dict[str, Any]) -> str:
    """Tell the format from the inputs' names or, for folders and globs, their files' names."""
    kinds = {_FORMATS_BY_ENDING.get(_ending(path)[0]) for path in paths}
    if None in kinds:
        files = etl.read_text(paths, recursive=bool(arguments.get("recursive"))).plan()
        kinds = {_FORMATS_BY_ENDING.get(_ending(file.path)[0]) for file in files}
    if kinds <= {None, "text"}:
        return "csv" if arguments.keys() & _CSV else "text"
    if len(kinds) > 1:
        found = " and ".join(sorted(kind or "other" for kind in kinds))
        raise UsageError(f"The input mixes {found} files. Choose with a glob, or give --from.")
    return str(kinds.pop())
