"""Refuse a write that would spoil a table, or that contradicts it."""

from etl.errors import EtlError, UsageError
from etl.hive import spark
from etl.hive.formats import CODECS
from etl.hive.places import Place, home_of
from etl.hive.table import Table
from etl.hive.types import HiveType
from etl.sinks.hive.base import AFRESH, CREATED, HiveBase
from etl.sinks.hive.target import HiveTarget

_NEW_TABLE = "Write a new table, and have Hive insert its rows into this one."


def redefines(target: HiveTarget, table: Table) -> bool:
    """Whether the write gives the table the columns of its own rows."""
    is_own = CREATED in table.properties
    return target.replaces_all and (is_own if target.redefine is None else target.redefine)


def check_table(target: HiveTarget, table: Table) -> None:
    if target.mode == "error":
        raise EtlError(
            f'The Hive table {target.name} exists. Pass mode="overwrite", "append" or "merge", or '
            "name another table."
        )
    if reason := _why_unwritable(table):
        raise EtlError(f"Cannot write to the Hive table {target.name}: {reason}. {_NEW_TABLE}")
    keys, given = list(table.keys), given_keys(target)
    if given and given != (keys if target.partition_by else keys[: len(given)]):
        raise UsageError(
            f"{target.name} is partitioned by {', '.join(keys) or 'nothing'}, and this write by "
            f"{', '.join(given)}. The metastore cannot change that. Write it as it is partitioned, "
            "or drop the table first."
        )
    home, options = home_of(table.location, target.storage_options), target.storage_options
    if target.location and home_of(target.location, options).below(home) != "":
        raise UsageError(
            f"{target.name} lies in {home}, and not in {Place.of(target.location, options)}. Leave "
            "out location=, or drop the table first."
        )
    if not redefines(target, table) and (asked := target.layout_over(table.layout)) != table.layout:
        has = table.layout
        what = f"is {has.format}, not {asked.format}"
        if has.text and asked.text:
            option = next(o for o in target.text if getattr(has.text, o) != getattr(asked.text, o))
            what = f"has the {option} {getattr(has.text, option)!r}, not {target.text[option]!r}"
        raise UsageError(
            f"{target.name} {what}. Leave that option out, or replace the table with "
            'mode="overwrite" and redefine=True.'
        )


def given_keys(target: HiveTarget) -> list[str]:
    """List the partition columns that the arguments name."""
    rest = (name.lower() for name in target.partition_by)
    return [*target.partition, *(name for name in rest if name not in target.partition)]


def _why_unwritable(table: Table) -> str | None:
    storage, text = table.raw.sd, table.layout.text
    if storage.bucketCols or "spark.sql.sources.schema.numBuckets" in table.properties:
        return "it is bucketed, and queries would miss rows that are not in their bucket's file"
    if storage.storedAsSubDirectories:
        return "it keeps skewed values in folders of their own"
    if table.is_for_spark_only:
        return "Spark keeps its columns in a form that only Spark knows"
    if table.layout.format not in CODECS:
        return f"it is {table.layout.format}, which is only read"
    if text and (text.header_lines or text.encoding != "utf-8"):
        return "its text has header lines, or is not UTF-8"
    for name, kind in table.columns.items():
        if not HiveType.parse(kind).is_writable:
            return f'column "{name}" is {kind}, which is only read'
    known = spark.columns_of(table.properties)
    if spark.PROVIDER in table.properties and list(known) != [*table.columns, *table.keys]:
        return "Spark and Hive know different columns in it"
    return None


def check_state(target: HiveTarget, base: HiveBase) -> None:
    """Raise if an incremental read could not tell which rows the table lacks."""
    if base.memory.is_lost:
        raise EtlError(
            f"What {target.name} remembers of its incremental reads is missing or damaged. Another "
            f"tool may have replaced its folder. {AFRESH}"
        )
    state = base.memory.state
    if state.bookmarks and state.has_rows and not (base.has_rows or target.allow_emptied):
        raise EtlError(
            f"{target.name} has been emptied since its last run, so an incremental read would "
            f"leave out the earlier rows. {AFRESH} Or pass allow_emptied=True to go on."
        )
