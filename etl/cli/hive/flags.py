"""The flags that name a Hive table, and the combinations of them that are refused."""

import os
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import unquote_plus

from etl.cli import import_options
from etl.cli.common import flag_of, note, option, outer_parts, switch
from etl.cli.import_options import Flags, names_hive_table
from etl.cli.sqoop_command import Flag, SqoopCommand
from etl.cli.sqoop_syntax import character, java_string
from etl.errors import UsageError

if TYPE_CHECKING:
    from etl.hive.settings import Settings

_STANZA = re.compile(
    r"""(?ix) (?: row \s+ format \s+ delimited \s+ fields \s+ terminated \s+ by \s*
            (?P<quote>['"]) (?P<delimiter>.+?) (?P=quote) \s* )?
        stored \s+ as \s+ (?P<format> orc | parquet | text(?=file) ) (?:file)?
        (?: \s+ tblproperties \s* \( \s* ['"] (?P<owner> orc | parquet ) \.compress(?:ion)? ['"]
            \s* = \s* ['"] (?P<codec>\w+) ['"] \s* \) )?"""
)
_ONLY_HIVE_IMPORT = ("hive_overwrite", "create_hive_table", "external_table_dir")
_ONLY_HCATALOG = (
    *("create_hcatalog_table", "drop_and_create_hcatalog_table"),
    *("hcatalog_database", "hcatalog_storage_stanza", "hcatalog_partition_keys"),
)


@dataclass(frozen=True)
class Stanza:
    """What --hcatalog-storage-stanza says of a new table."""

    format: str
    codec: str | None = None
    delimiter: str | None = None


def _stanza(text: str) -> Stanza:
    if found := _STANZA.fullmatch(text.strip()):
        kind, delimiter = found["format"].lower(), found["delimiter"]
        if (found["owner"] or kind).lower() == kind and (kind == "text" or not delimiter):
            return Stanza(kind, found["codec"], delimiter and character(java_string(delimiter)))
    raise ValueError(
        "Write 'stored as orc', 'stored as parquet' or 'stored as textfile'. For a table with "
        "more settings, create it in Hive, and import without this flag."
    )


def _hive_types(text: str) -> dict[str, str]:
    """Read a=INT,b=DECIMAL(10,2). As in Sqoop, any character may also be URL-encoded."""
    pairs = [each.split("=") for each in outer_parts(text)]
    types = {unquote_plus(p[0]).strip(): unquote_plus(p[-1]).strip() for p in pairs if len(p) == 2}
    if len(types) < len(pairs) or not all([*types, *types.values()]):
        raise ValueError("Write COLUMN=TYPE once for each column, as in zip=STRING,n=DECIMAL(9,2).")
    return types


metastore_option = option(
    "--metastore", of="URL", help="The thrift:// URL of Hive's, if not that in hive-site.xml."
)
shared_flags = [
    metastore_option,
    option("--hive-home", of="FOLDER", help="Its conf/hive-site.xml names the metastore."),
    option("--hive-partition-key", of="NAME", help="The key of one partition of the Hive table."),
    option("--hive-partition-value", of="TEXT", help="The value of that key."),
]
hcatalog_flags = [
    option("--hcatalog-table", of="NAME", help="A Hive table, whose columns match by name."),
    option("--hcatalog-database", of="NAME", help="Its database (default)."),
    option("--hcatalog-home", of="FOLDER", help="Not needed: no HCatalog is run."),
    option("--hcatalog-partition-keys", of="A,B", help="The keys of one partition."),
    option("--hcatalog-partition-values", of="A,B", help="The values of those keys."),
]
import_flags = [
    switch("--hive-import", help="Add the rows to a Hive table, which is made if need be."),
    switch("--hive-overwrite", help="Replace the rows of that table, or of the partition."),
    switch("--create-hive-table", help="Fail if that table exists."),
    option("--hive-database", of="NAME", help="The database of the Hive table (default)."),
    option("--map-column-hive", of="A=TYPE,...", type=_hive_types, help="Types in a new table."),
    option("--time-zone", of="ZONE", help="The zone of the Sqoop that made the Hive table."),
    *shared_flags,
    switch("--hive-ddl", help="Import to a folder, and print its CREATE EXTERNAL TABLE."),
]
one_table_flags = [
    option("--hive-table", of="NAME", help="The Hive table, if not named as the source is."),
    option("--external-table-dir", of="PATH", help="The folder of a new, external Hive table."),
    switch("--allow-emptied", help="Go on incrementally, although the Hive table was emptied."),
    *hcatalog_flags,
    switch("--create-hcatalog-table", help="Make the --hcatalog-table, or fail if it exists."),
    switch("--drop-and-create-hcatalog-table", help="Replace it, once the rows are written."),
    option("--hcatalog-storage-stanza", of="SQL", type=_stanza, help="Such as 'stored as orc'."),
]


class HiveCommand(SqoopCommand):
    """Takes Hive's own property for the metastore as --metastore, which a job can save."""

    def spelled(self, flag: Flag) -> Flag:
        name, _, value = flag[-1].partition("=")
        return ["--metastore", value] if [flag[0], name] == ["-D", "hive.metastore.uris"] else flag


def check(flags: Flags) -> None:
    """Check a command line, and also refuse a flag that lacks the Hive table that it concerns."""
    import_options.check(flags)
    if not flags["hive_import"]:
        for flag in flags.among(*_ONLY_HIVE_IMPORT):
            beside = " Sqoop ignores it beside --hcatalog-table." * names_hive_table(flags)
            raise UsageError(f"{flag} needs --hive-import.{beside}")
    if flags["hcatalog_table"] is None:
        for flag in flags.among(*_ONLY_HCATALOG):
            raise UsageError(f"{flag} needs --hcatalog-table.")
    if names_hive_table(flags):
        _check_load(flags)
        partition(flags)
        return
    owners = [name for name in ("hive_import", "hcatalog_table") if name in flags.values]
    either = " or ".join(map(flag_of, owners))
    for flag in flags.among("hive_partition_key", "map_column_hive"):
        instead = " Without Hive, use --type COLUMN=TYPE." * (flag == "--map-column-hive")
        raise UsageError(f"{flag} needs {either}.{instead}")
    unused = ["metastore", "hive_home", "hcatalog_home", "allow_emptied"]
    unused += ["time_zone"] * ("hive_import" in flags.values)
    unused += ["hive_table", "hive_database"] * (not flags["hive_ddl"])
    for flag in flags.among(*unused):
        note(f"{flag} has no effect without {either}.")


def _check_load(flags: Flags) -> None:
    for flag in flags.among("as_avrodatafile", "as_csvfile"):
        raise UsageError(f"{flag} does not go into Hive. Leave it out, or use --as-parquetfile.")
    if flags["hcatalog_table"] is not None:
        for flag in flags.among("hive_table", "hive_database"):
            raise UsageError(f"Sqoop ignores {flag} beside --hcatalog-table. Leave out {flag}.")
        if flags["as_parquetfile"]:
            raise UsageError(
                "--as-parquetfile does not go with --hcatalog-table. Leave it out, and give a new "
                "table --hcatalog-storage-stanza 'stored as parquet'."
            )
    if flags["hive_import"] and flags["query"] and not flags["hive_table"]:
        raise UsageError("--query with --hive-import needs --hive-table.")
    if flags["hive_import"] and flags["lines_terminated_by"] not in (None, "\n"):
        raise UsageError("Hive's rows end in a line feed. Leave out --lines-terminated-by.")
    _check_mode(flags)


def _check_mode(flags: Flags) -> None:
    """Refuse flags that disagree on what becomes of the table's rows."""
    is_whole = not flags.among("hive_overwrite", "hive_partition_key", "hcatalog_partition_keys")
    by_changes, merging = flags["incremental"] == "lastmodified", merges(flags)
    if merging and not (by_changes and is_whole):
        raise UsageError(
            "--merge-key merges into a Hive table only with --incremental lastmodified, and "
            "without a partition or --hive-overwrite. Leave it out to get Sqoop's result."
        )
    if flags["incremental"] and flags["drop_and_create_hcatalog_table"]:
        raise UsageError(
            "--drop-and-create-hcatalog-table would drop the rows that --incremental builds on. "
            "Leave out one of them."
        )
    if by_changes and flags["hive_overwrite"]:
        raise UsageError("--incremental lastmodified and --hive-overwrite cannot be used together.")
    if by_changes and flags["hive_import"] and not (merging or flags["append"]):
        raise UsageError(
            "--incremental lastmodified needs --merge-key to replace the rows that have changed, "
            "or --append to keep every version of them."
        )
    if flags["append"] and flags["hive_overwrite"] and not flags["incremental"]:
        raise UsageError("--append and --hive-overwrite cannot be used together.")


def merges(flags: Flags) -> bool:
    return bool(flags["merge_key"] and not flags["append"])


def metastore(flags: Flags) -> "Settings":
    """Find the metastore by the flags, or else by the environment."""
    from etl.hive.settings import find_metastore

    home = flags["hive_home"]
    return find_metastore(flags["metastore"], home and os.path.join(home, "conf"))


def partition(flags: Flags) -> dict[str, str]:
    """Return the keys and values of the partition that the flags name, if any."""
    if flags.among("hcatalog_partition_keys"):
        keys, values = (
            [each.strip() for each in flags[f"hcatalog_partition_{part}"].split(",")]
            for part in ("keys", "values")
        )
    elif flags.among("hive_partition_key"):
        keys, values = [flags["hive_partition_key"]], [flags["hive_partition_value"]]
    else:
        return {}
    if not all([*keys, *values]):
        raise UsageError("A partition's key or value is empty. Is a shell variable not set?")
    if not len(values) == len(keys) == len({key.lower() for key in keys}):
        raise UsageError("Give each partition key once, and one value for each.")
    return {key.lower(): value for key, value in zip(keys, values, strict=True)}


def table_name(flags: Flags, source: list[str]) -> list[str]:
    """Return the Hive table's name, after its database if one is named.

    `source` is the name of the source's table in the same form, which serves if no flag does.
    """
    kind = "hive" if flags["hcatalog_table"] is None else "hcatalog"
    named, database = flags[f"{kind}_table"], flags[f"{kind}_database"]
    if "" in (named, database):
        raise UsageError("A name in Hive is empty. Is a shell variable not set?")
    # A name in Hive cannot hold a dot.
    names = named.split(".")[-2:] if named else [each.replace(".", "_") for each in source]
    if named and database and names_hive_table(flags) and names[-2:-1] not in ([], [database]):
        raise UsageError(f"--{kind}-table and --{kind}-database name two databases. Give only one.")
    return [database, names[-1]] if database else names
