"""`etl wordcount`, `convert`, `plan`, `verify` and `compact`."""

from collections.abc import Sequence
from typing import Any

import click

import etl
from etl.cli.advice import AdvisingCommand
from etl.cli.common import (
    choice,
    comma_list,
    count,
    echo_json,
    echo_plan,
    flag_of,
    given,
    json_option,
    one_character,
    option,
    outer_parts,
    plan_record,
    report,
    scheduler_option,
    switch,
)
from etl.cli.database_output import database_options, prepare_write, refuse_database_options
from etl.cli.inputs import (
    endings,
    incremental_options,
    input_options,
    out_storage_option,
    read,
    reader_arguments,
    storage_option,
    text_options,
)
from etl.cli.tables import Table, folder_only, table_options, take_places
from etl.databases.registry import names_database
from etl.errors import UsageError
from etl.formats.registry import FORMATS, FORMATS_BY_ENDING, ONLY_READ, WRITTEN

_REPLACING = ["error", "overwrite"]
_OUTPUT = [
    click.Argument(["output"], metavar="OUT"),
    switch("--overwrite", help="Short for --mode overwrite."),
    switch("--single-file/--folder", help="Write exactly the file OUT, or not."),
    option("--compression", of="CODEC", help="Such as gzip or zstd."),
    out_storage_option,
    switch("--resume", help="Finish a run that was cut off."),
    scheduler_option,
    json_option,
]
_WORDCOUNT = [
    click.Argument(["inputs"], nargs=-1, required=True, metavar="IN..."),
    count("--partitions", help="Output parts (1)."),
    choice("--mode", [*_REPLACING, "append"], "If OUT exists (error)."),
]
_CONVERT = [
    choice("--to", WRITTEN, "The output's format, if its name won't tell (parquet)."),
    count("--parts", help="Concatenate into N files."),
    option("--partition-by", of="A,B", help="Columns that become Hive folders."),
    *table_options,
    one_character("--out-delimiter", "Text or CSV output."),
    option("--out-null", of="TEXT", help="Text or CSV output: stands for NULL."),
    one_character("--out-escape", "Text output: the escape."),
    option("--out-sheet", of="NAME", help="Excel output: the sheet's name."),
    choice(
        "--mode",
        [*_REPLACING, "append", "merge", "overwrite_partitions", "update"],
        "If OUT exists (error).",
    ),
    option("--key", of="A,B", multiple=True, help="For a merge: the columns by which rows match."),
    choice(
        "--deletes", ["keep", "remove", "flag"], "For a merge: rows that the input has lost (keep)."
    ),
    option(
        "--max-deletes",
        of="SHARE",
        type=float,
        help="The most of OUT's rows that may go, from 0 to 1 (0.5).",
    ),
    choice(
        "--schema-change", ["error", "evolve"], "If the input's columns differ from OUT's (error)."
    ),
]


@click.command(cls=AdvisingCommand, params=[*_WORDCOUNT, *text_options, *_OUTPUT])
def wordcount(
    inputs: tuple[str, ...], output: str, scheduler: str | None, as_json: bool, **settings: Any
) -> None:
    """Count words, with the same output as Hadoop's WordCount.

    \b
    Examples:
      etl wordcount books/ counts
      etl wordcount hdfs://nn:8020/user/root hdfs://nn:8020/output/wordcount --mode overwrite
    """
    writing = _take_write_arguments(settings) | _take_storage(settings, inputs, output)
    with etl.connect(scheduler):
        result = etl.wordcount(list(inputs), **reader_arguments(settings)).write_text(
            folder_only(output), **writing
        )
    report(result, as_json)


@click.command(
    cls=AdvisingCommand,
    params=[*input_options, *incremental_options, *_CONVERT, *database_options, *_OUTPUT],
)
def convert(
    output: str,
    to: str | None,
    parts: int | None,
    partition_by: str | None,
    key: tuple[str, ...],
    scheduler: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Read files or a table, and write them in another format or to a table.

    Formats follow the names' endings. An OUT with such an ending is one file, else a folder.

    \b
    Examples:
      etl convert 'sales/*.csv' sales.parquet
      etl convert events.jsonl.gz hdfs://nn:8020/events --to parquet --partition-by day
      etl convert sqlite:///shop.db --table orders orders.csv.gz
      etl convert 'inbox/*.csv' sales --incremental --mode append --with-path
      etl convert sqlite:///shop.db --table orders orders --incremental \\
          --mode merge --key id --deletes remove --schema-change evolve
      etl convert sales.csv sqlite:///mart.db --out-table sales
      etl convert hive:shop.orders iceberg:shop.orders --warehouse lake
    """
    places = settings["places"] = take_places(settings, [*settings["inputs"], output])
    writing = _take_write_arguments(settings)
    writing |= given(
        parts=parts, partition_by=comma_list(partition_by), key=comma_list(",".join(key) or None)
    )
    for_table = given(**{str(each.name): settings.pop(str(each.name)) for each in table_options})
    if table := Table.named(output):
        writing |= given(allow_emptied=settings["allow_emptied"])
        settings["allow_emptied"] = None
        refuse_database_options(settings)
        own = {name: settings.pop(name) for name in [*settings] if name.startswith("out_")}
        writing |= given(to=to, **own, **for_table)
        writing |= given(partition_by=partition_by and outer_parts(partition_by))
        write_table = table.writer(places, writing)
        with etl.connect(scheduler):
            report(write_table(read(**settings)), as_json)
        return
    for name in for_table:
        raise UsageError(f"{flag_of(name)} applies only where OUT is a Hive or an Iceberg table.")
    if names_database(output):
        write = prepare_write(output, writing | given(to=to), settings)
        with etl.connect(scheduler):
            report(write(), as_json)
        return
    refuse_database_options(settings)
    writing |= _take_storage(settings, settings["inputs"], output)
    ending, codec = endings(output)
    named = FORMATS_BY_ENDING.get(ending)
    if ending and (named not in WRITTEN or ending in ONLY_READ) and not to:
        raise UsageError(f"The ending of {output} names no format that is written. Give --to.")
    kind = to or named or "parquet"
    needs_folder = parts or partition_by or writing.get("mode", "error") not in _REPLACING
    writing.setdefault("single_file", bool(named) and not needs_folder)
    if codec and FORMATS[kind].compressed_inside:
        advice = "" if kind == "excel" else ", and use --compression"
        title = kind.upper() if kind == "orc" else kind.capitalize()
        raise UsageError(f"{title} is compressed inside. Leave out {codec}{advice}.")
    if ending == "tsv" and kind == named:
        writing["delimiter"] = "\t"
    for name in ("delimiter", "null", "escape", "sheet"):
        if (value := settings.pop(f"out_{name}")) is not None:
            if name not in FORMATS[kind].writes:
                raise UsageError(f"--out-{name} does not apply to {kind} output.")
            writing[name] = value
    with etl.connect(scheduler):
        result = getattr(read(**settings), f"write_{kind}")(output, **writing)
    report(result, as_json)


@click.command(cls=AdvisingCommand, params=[*input_options, json_option])
def plan(as_json: bool, **settings: Any) -> None:
    """Show how files or a table would be split.

    \b
    Examples:
      etl plan hdfs://nn:8020/logs --split-size 64MiB
      etl plan sqlite:///shop.db --table orders --rows-per-split 25
      etl plan hive:shop.orders --where "day = '2024-01-31'"
    """
    places = take_places(settings, settings["inputs"])
    splits = read(places=places, **settings).plan()
    if as_json:
        echo_json(plan_record(splits))
    else:
        echo_plan(splits)


@click.command(cls=AdvisingCommand, params=[storage_option, scheduler_option, json_option])
@click.argument("path")
def verify(path: str, scheduler: str | None, as_json: bool, **settings: Any) -> None:
    """Check an output against its manifest: every file, size and checksum.

    \b
    Example:
      etl verify hdfs://nn:8020/raw/orders
    """
    with etl.connect(scheduler):
        result = etl.verify(folder_only(path), **reader_arguments(settings))
    if as_json:
        report(result, as_json)
    else:
        found = f"rows: {result.rows:,}, files: {len(result.files):,}, bytes: {result.bytes:,}"
        click.echo(f"{result.path} matches its manifest ({found}).")


_PART_SIZE = option("--part-size", of="SIZE", help="About how large a joined part may be (128MiB).")


@click.command(
    cls=AdvisingCommand, params=[_PART_SIZE, storage_option, scheduler_option, json_option]
)
@click.argument("path")
def compact(path: str, scheduler: str | None, as_json: bool, **settings: Any) -> None:
    """Join an output's small parts. Incremental loads go on as before.

    \b
    Example:
      etl compact hdfs://nn:8020/raw/events --part-size 256MiB
    """
    with etl.connect(scheduler):
        result = etl.compact(folder_only(path), **reader_arguments(settings))
    report(result, as_json)


def _take_write_arguments(settings: dict[str, Any]) -> dict[str, Any]:
    """Move the writer's arguments out of `settings`."""
    names = (
        "mode",
        "single_file",
        "compression",
        "resume",
        "deletes",
        "max_deletes",
        "schema_change",
    )
    arguments = given(**{name: settings.pop(name, None) for name in names})
    if settings.pop("overwrite") and arguments.setdefault("mode", "overwrite") != "overwrite":
        raise UsageError("--overwrite and --mode cannot be used together.")
    return arguments


def _take_storage(settings: dict[str, Any], inputs: Sequence[str], output: str) -> dict[str, Any]:
    """Return the output's storage options. Those of the input may name the same S3 endpoint."""
    schemes = {each.partition("://")[0].lower() for each in (*inputs, output) if "://" in each}
    is_shared = output.lower().startswith(("s3://", "s3a://")) and schemes <= {"s3", "s3a", "file"}
    pairs = settings.pop("out_storage_option") or (settings["storage_option"] if is_shared else ())
    return given(storage_options=dict(pairs) or None)
