"""The library's messages name Python arguments. Say what to type in their place."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

import click

from etl.cli.column_types import from_python
from etl.errors import EtlError
from etl.formats.registry import FORMATS

_VALUE = (
    r"""\{"[^\n]*?": pa\.\w+\([^()\n]*\)\}|\[[^\]\n]*\]|"[^"\n]*"|True|False|None"""
    r"|\d+(?:\.\d+)?|N\b"
)
# "another null=" is the writer's argument. A name with an underscore needs no "=" to be one.
ARGUMENT = re.compile(
    rf"(?<![\w/?&;.$-])(?:(?P<name>(?:another (?=null))?[a-z_]+)=(?P<value>{_VALUE})?"
    r"|(?P<bare>(?:etl\.)?[a-z]+(?:_[a-z]+)+|select\b(?= or|\.)|paging|lookback)(?![\w/=]))"
)

# What stands for an argument, if not the flag of the same name. Of several, a command has one.
_FLAGS = {
    'mode="overwrite"': ["--delete-target-dir", "--overwrite"],
    'mode="append"': ["--append", "--mode append"],
    'mode="merge"': ["--merge-key", "--mode merge", "--update-mode allowinsert"],
    "incremental=True": ["--incremental"],
    "header=False": ["--no-header"],
    "dayfirst=False": ["--monthfirst"],
    "dayfirst=": ["--dayfirst or --monthfirst"],
    "loaded=[]": ["--loaded ''"],
    "quote=None": ["--quote ''"],
    "single_file=False": ["--folder"],
    "null=": ["--null, once for each text"],
    "another null=": ["--out-null"],
    r'escape="\\"': ["--out-escape '\\'"],
    "schema=": ["--type COLUMN=TYPE"],
    "column_types=": ["--column-type COLUMN=SQL"],
    "storage_options=": ["--storage-option KEY=VALUE"],
    "lines=False": ["--no-lines"],
    **{f"etl.read_{name}": [f"--from {name}"] for name in FORMATS},
    "etl.read_sql": ["--table, with the input as sqlite:///FILE"],
    "select": ["--columns"],
}
_RENAMED = {
    "key": ["--merge-key", "--key", "--update-key"],
    "splits": ["--num-mappers", "--splits"],
    "jars": ["-libjars", "--jars"],
    "bounds": ["--boundary-query"],
    "incremental": ["--incremental with --check-column"],
    "user": ["--username"],
    "location": ["--external-table-dir", "--location"],
}
_INTO_HIVE = ("hive_import", "hcatalog_table")
_NOT_WITH_OVERWRITE = ("append", "last_value")


class AdvisingCommand(click.Command):
    """A command whose errors end with the flags that stand for their advice."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EtlError as error:
            for line in as_flags("\n".join([str(error), *getattr(error, "__notes__", [])]), ctx):
                error.add_note(line)
            raise


def as_flags(message: str, ctx: click.Context) -> list[str]:
    """Say which of the command's flags stand for the arguments that a message names."""
    pairs, elsewhere, single = [], [], _single_import(ctx)
    sql = " ".join(str(ctx.params.get(name) or "") for name in ("query", "where"))
    for found in ARGUMENT.finditer(message):
        if found["value"] and found[0] in sql:  # The server has quoted it, and it may be a secret.
            continue
        if flags := _for_output(flags_for(found, ctx.command), found, ctx):
            pairs.append(f"{found[0]} is {flags}{_in_place_of(flags, ctx)}")
        elif single and (flags := flags_for(found, single)):
            elsewhere.append(f"{found[0]} is {flags}")
    lines = [f"On the command line, {'; '.join(dict.fromkeys(pairs))}."] if pairs else []
    if "this table's text cannot hold" in message and any(map(ctx.params.get, _INTO_HIVE)):
        lines.append("--hive-drop-import-delims drops line breaks and 0x01, as in Sqoop.")
    if "was backfilled" in message and any(map(ctx.params.get, _INTO_HIVE)):
        # An import into a partition cannot merge.
        lines = ["To go on above that partition's rows, give their highest value as --last-value."]
    lacking = flags_of(single) - flags_of(ctx.command) if single else set()
    if elsewhere or lacking.intersection(re.findall(r"--[a-z-]+", message)):
        where = f", where {'; '.join(dict.fromkeys(elsewhere))}" if elsewhere else ""
        lines.append(
            "To give one table flags of its own, leave it out with --exclude-tables and import it "
            f"with `etl import`{where}."
        )
    return lines


def _for_output(flags: str | None, argument: re.Match[str], ctx: click.Context) -> str | None:
    """An import into Hive has other flags for some things than one into a folder."""
    if ctx.command.name == "export" or not any(map(ctx.params.get, _INTO_HIVE)):
        return flags
    if argument["name"] == "column_types":
        return "--map-column-hive COLUMN=TYPE"
    if flags == "--delete-target-dir":
        return "--hive-overwrite" if ctx.params["hive_import"] else None
    return None if flags == "--append" and not ctx.params["incremental"] else flags


def flags_for(argument: re.Match[str], command: click.Command) -> str | None:
    """Return what to type for a match of `ARGUMENT`, if the command has a flag for it."""
    return next((each for each in _spellings(argument) if _is_offered(each, command)), None)


def _is_offered(spelling: str, command: click.Command) -> bool:
    """Commands share the names of some flags, such as --mode, but not all of their choices."""
    flag, *values = re.split("[ ,]", spelling)
    taken = next((each for each in command.params if flag in each.opts), None)
    if taken and isinstance(taken.type, click.Choice):
        if flag == "--incremental":  # Sqoop's takes a mode, and always needs a column.
            return values[:1] == ["with"]
        if flag == "--mode" and values:
            return values[0] in taken.type.choices
    return flag in flags_of(command)


def flags_of(command: click.Command) -> set[str]:
    """Return every flag that a command takes."""
    return {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}


def _spellings(argument: re.Match[str]) -> Iterator[str]:
    name, value = argument["name"] or argument["bare"], argument["value"] or ""
    if argument[0] in _FLAGS:
        yield from _FLAGS[argument[0]]
    elif name == "schema":  # --schema is Sqoop's flag for a schema of the database.
        yield "--type " + shlex.quote(from_python(value) or "COLUMN=TYPE")
    elif name == "key" and argument.string.startswith(" in read_sql", argument.end()):
        yield "--unique-key"
    elif name == "compression" and value.startswith('"'):  # Only readers advise a codec.
        yield "--in-compression " + value.strip('"')
    elif name == "incremental" and not value:
        yield "--incremental, with --check-column for a table's cursor"
        yield "--incremental with --check-column"
    elif name == "dayfirst":
        yield "--dayfirst, and False is --monthfirst"
    else:
        texts = re.findall(r'"([^"]*)"', value) or [value] * (value not in ("", "True"))
        dashed = name.replace("_", "-")  # An export has its delimiters under two names.
        for flag in _RENAMED.get(name, [f"--input-{dashed}", f"--{dashed}"]):
            yield " ".join(f"{flag} {shlex.quote(text)}" for text in texts) or flag


def _in_place_of(flags: str, ctx: click.Context) -> str:
    """Name the flags of this command line that the advised one cannot be added to."""
    if flags not in ("--delete-target-dir", "--hive-overwrite"):
        return ""
    typed = [f"--{name.replace('_', '-')}" for name in _NOT_WITH_OVERWRITE if ctx.params.get(name)]
    once = ", for one run" if typed or ctx.params.get("incremental") else ""
    return (f" in place of {' and '.join(typed)}" if typed else "") + once


def _single_import(ctx: click.Context) -> click.Command | None:
    """Return `import` for `import-all-tables`, which lacks the flags that concern one table."""
    group = ctx.find_root().command
    if ctx.command.name == "import-all-tables" and isinstance(group, click.Group):
        return group.commands["import"]
    return None
