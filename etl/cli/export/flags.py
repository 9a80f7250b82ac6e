"""Every flag of Sqoop 1.4.7's export tool: taken, accepted with a note, or refused."""

import re
from typing import Any

import click

from etl.cli import sqoop_flags
from etl.cli.common import (
    choice,
    count,
    given,
    json_option,
    note,
    one_character,
    option,
    scheduler_option,
    switch,
)
from etl.cli.hive import flags as hive
from etl.cli.import_options import DELIMITERS, MYSQL_DELIMITERS, Flags
from etl.cli.sqoop_command import ForeignFlags
from etl.cli.sqoop_syntax import java_string
from etl.errors import UsageError
from etl.formats.registry import FORMATS

_NOTED = {
    "is not needed: each database is written by its bulk path": "batch",
    "is not needed: every export is staged in a table of its own, and published in one "
    "transaction": "staging-table= clear-staging-table",
    "is not needed: every row that is read is written, or the export fails": "validate",
}
_REFUSED = {
    "Export to a table, and call the procedure from there in SQL or from a trigger.": "call=",
    "Leave it out. Each field is read as the type of its column.": """
        map-column-java= map-column-hive=""",
    "Leave it out. It steers only Sqoop's connector for SQL Server.": """
        table-hints= non-resilient identity-insert""",
}
# These are answered as in an import.
_AS_IN_IMPORT = """
    outdir bindir package-name class-name escape-mapping-column-names hadoop-mapred-home hadoop-home
    mapreduce-job-name skip-dist-cache throw-on-error temporary-rootdir jt
    password-alias connection-param-file connection-manager relaxed-isolation
    metadata-transaction-isolation-level oracle-escaping-disabled jar-file validator
    validation-threshold validation-failurehandler files archives conf"""
FOREIGN = ForeignFlags.of(_NOTED, _REFUSED).adding(sqoop_flags.FOREIGN, _AS_IN_IMPORT)
_NULLS = ("null_string", "null_non_string")
_ENCLOSERS = ("enclosed_by", "optionally_enclosed_by")
TEXT_FLAGS = (
    *(prefix + name for name in (*DELIMITERS, *_NULLS) for prefix in ("input_", "")),
    "mysql_delimiters",
)
_STATEMENT_PROPERTY = re.compile(r"(org\.apache\.)?sqoop\.export\.[\w.]+")


def _answer_properties(
    ctx: click.Context, param: click.Parameter, properties: tuple[str, ...]
) -> None:
    for each in properties:
        name = each.partition("=")[0]
        if name == "user.timezone":
            raise click.UsageError(f"-D {name} is not supported. Use --time-zone.")
        if _STATEMENT_PROPERTY.fullmatch(name):
            note(f"-D {name} steers only Sqoop's own statements.")
        elif sqoop_flags.hdfs_properties(ctx, param, (each,)):
            note(f"-D {name} has no effect, as an export writes no file.")


# No flag here could give the widths of fixed-width records.
_FORMATS = [name for name, each in FORMATS.items() if "widths" not in each.reads]
_own_flags = [
    choice("--from", _FORMATS, "The files' format, if their names won't tell."),
    switch("--recursive", help="Read subfolders too."),
    option("--encoding", of="NAME", help="The encoding of text, if not UTF-8."),
    option("--time-zone", of="ZONE", help="The zone of the Sqoop that wrote the files (UTC)."),
    option("--staging-schema", of="NAME", help="Where to stage the rows, if not beside the table."),
    choice("--schema-change", ["error", "evolve"], "If a column is too small (error)."),
    scheduler_option,
    json_option,
]
AFTER_DASHES = " ".join([sqoop_flags.AFTER_DASHES, *(each.opts[0] for each in _own_flags)])

export_flags = [
    *sqoop_flags.connection_flags,
    option("--export-dir", of="PATH", help="A folder, a file or a glob."),
    option("--table", of="NAME", required=True, help="The table, which must exist."),
    option("--columns", of="A,B", help="The column for each field in turn; - for none."),
    option("--update-key", of="A,B", help="Update the rows that have the same key."),
    choice("--update-mode", ["updateonly", "allowinsert"], "For a new key (updateonly)."),
    count("-m", "--num-mappers", help="Connections that load at once (4)."),
    switch("--direct", help="Not needed: each database is written by its bulk path."),
    one_character("--input-fields-terminated-by", "Between fields (a comma)."),
    one_character("--input-lines-terminated-by", "After each row (a line end)."),
    one_character("--input-enclosed-by", "Around every field."),
    one_character("--input-optionally-enclosed-by", "Around some fields."),
    one_character("--input-escaped-by", "Before special characters."),
    option("--input-null-string", of="TEXT", type=java_string, help="NULL in text columns (null)."),
    option("--input-null-non-string", of="TEXT", type=java_string, help="NULL in others (null)."),
    *(
        one_character(f"--{flag}", f"Stands in for --input-{flag}.")
        for flag in (name.replace("_", "-") for name in DELIMITERS)
    ),
    switch("--mysql-delimiters", help="Escaped by backslash, and optionally enclosed by '."),
    option("--null-string", of="TEXT", type=java_string, help="Use --input-null-string."),
    option("--null-non-string", of="TEXT", type=java_string, help="Use --input-null-non-string."),
    option(
        "-D",
        "properties",
        of="KEY=VALUE",
        multiple=True,
        callback=_answer_properties,
        help="Settings of MapReduce and of Sqoop's statements get a note.",
    ),
    *hive.hcatalog_flags,
    *hive.shared_flags,
    *_own_flags,
]


def check(flags: Flags) -> None:
    """Refuse the flags that Sqoop would ignore, where following them would give other rows."""
    if not flags.among("export_dir", "hcatalog_table"):
        raise UsageError("Name what to export, with --export-dir or --hcatalog-table.")
    if flags["update_mode"] == "allowinsert" and not flags["update_key"]:
        raise UsageError(
            "Sqoop ignores --update-mode without --update-key, and inserts every row. Leave it "
            "out for the same result, or name the key."
        )
    if len(both := flags.among(*(f"input_{name}" for name in _ENCLOSERS))) > 1:
        raise UsageError(f"{both[0]} and {both[1]} cannot be used together.")
    for name in _NULLS:
        if flags[name] not in (None, "null") and flags[f"input_{name}"] is None:
            [flag] = flags.among(name)
            raise UsageError(
                f"{flag} is for imports. To read that marker, give --input-{flag[2:]}."
            )


def text_options(flags: Flags) -> dict[str, Any]:
    """Return the options of `SqoopText` that are given. The output's stand in for the input's."""
    outer = dict(MYSQL_DELIMITERS) if flags["mysql_delimiters"] else {}
    outer |= given(**{name: flags[name] for name in DELIMITERS})
    inner = given(**{name: flags[f"input_{name}"] for name in DELIMITERS})
    inner = {name: mark for name, mark in inner.items() if mark != "\0" or name not in outer}
    if inner.keys() & _ENCLOSERS:
        outer = {name: mark for name, mark in outer.items() if name not in _ENCLOSERS}
    # NUL is Sqoop's way to say "none".
    marks = {
        name: None if mark == "\0" and "terminated" not in name else mark
        for name, mark in (outer | inner).items()
    }
    return marks | given(**{name: flags[f"input_{name}"] for name in _NULLS})
