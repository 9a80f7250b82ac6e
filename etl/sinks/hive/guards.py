"""Refuse a write that would spoil a table, or that contradicts it."""

import posixpath
from collections.abc import Iterable

from etl.errors import EtlError, SchemaMismatchError, UsageError
from etl.formats.registry import format_of_part
from etl.hive import spark
from etl.hive.formats import why_not_written
from etl.hive.journal import CREATED
from etl.hive.layout import Layout
from etl.hive.metastore import TYPE_CHECK, Metastore
from etl.hive.places import Place, home_of
from etl.hive.retired import retired_files
from etl.hive.table import Table
from etl.hive.types import Columns, HiveType, converts_implicitly
from etl.sinks.hive.base import AFRESH, HiveBase
from etl.sinks.hive.switch_back import in_the_way
from etl.sinks.hive.target import HiveTarget

_NEW_TABLE = "Write a new table, and have Hive insert its rows into this one."


def redefines(target: HiveTarget, table: Table) -> bool:
    """Whether the write gives the table the columns of its own rows."""
    is_own = CREATED in table.properties
    return target.replaces_all and (is_own if target.redefine is None else target.redefine)


def keeps_location(target: HiveTarget, base: HiveBase | None) -> bool:
    """Whether the rows come back to the table's own folder after a switch.

    Other tools count on that for their own tables. Spark remembers such a table's location, and
    would go on inserting there. Hive and Spark also make the table on that folder again.
    """
    if target.keep_location is not None:
        return target.keep_location
    if base is None or base.table.keys or CREATED in base.table.properties:
        return False
    return not in_the_way(base.home, base.snapshot.folders[0])


def check_table(target: HiveTarget, table: Table) -> None:
    if target.mode == "error":
        raise EtlError(
            f'The Hive table {target.name} exists. Pass mode="overwrite", "append" or "merge", or '
            "name another table."
        )
    is_anew = redefines(target, table)
    if reason := _why_unwritable(table) or (None if is_anew else _why_unfit(table)):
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
    if not is_anew and (asked := target.layout_over(table.layout)) != table.layout:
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
    storage = table.raw.sd
    if storage.bucketCols or "spark.sql.sources.schema.numBuckets" in table.properties:
        return "it is bucketed, and queries would miss rows that are not in their bucket's file"
    if storage.storedAsSubDirectories:
        return "it keeps skewed values in folders of their own"
    if table.is_for_spark_only:
        return "Spark keeps its columns in a form that only Spark knows"
    return None


def _why_unfit(table: Table) -> str | None:
    """Say why no file can be written as the table is defined."""
    if reason := why_not_written(table.layout):
        return reason
    for name, kind in table.columns.items():
        if not HiveType.parse(kind).is_writable:
            return f'column "{name}" is {kind}, which is only read'
    known = spark.columns_of(table.properties)
    if spark.PROVIDER in table.properties and list(known) != [*table.columns, *table.keys]:
        return "Spark and Hive know different columns in it"
    return None


def adopts_files(target: HiveTarget, home: Place) -> bool:
    """Whether a new table takes in the files that its folder has. Raise if they are in the way."""
    files = set(home.data_files_by_name())
    strays = files - retired_files(home) if files else files
    if not strays or (target.replaces_all and not target.keep_location):
        return False
    formats = {format_of_part(posixpath.basename(each)) for each in files}
    is_alike = strays == files and formats == {target.layout_over(None).format}
    if not (is_alike and (target.mode in ("append", "overwrite") or target.partition)):
        raise EtlError(
            f"Will not create {target.name} in {home}, which holds {min(strays)} already. Name "
            'another location=, or pass mode="overwrite" to leave such files out of the table. '
            'mode="append" takes in files of its own format.'
        )
    return True


def check_folders(
    base: HiveBase, names: Iterable[str], layout: Layout, *, in_place: bool = False
) -> None:
    """Raise unless new files can join those of some folders, `in_place` or in a copy."""
    system = base.home.store.identify(base.home.path)[0]
    for old in filter(None, map(base.folders.get, names)):
        if old.layout != layout:
            fault = "its files are not in the table's format, or have other settings"
        elif in_place and old.place.store.identify(old.place.path)[0] != system:
            fault = f"it lies in {old.place}, on another filesystem than the table"
        else:
            continue
        raise EtlError(
            f"Cannot add to the partition {old.name} of {base.url}: {fault}. Write it anew with "
            'mode="overwrite_partitions" first.'
        )


def check_new_columns(metastore: Metastore, table: Table, columns: Columns) -> None:
    """Raise now if the metastore would refuse the columns, which may be after the commit."""
    for (old, before), (new, after) in zip(table.columns.items(), columns.items(), strict=False):
        if not (converts_implicitly(before, after) or metastore.allow_any_column_types()):
            raise SchemaMismatchError(
                f'The metastore does not let {table.name} have "{new}" {after} in the place of '
                f'"{old}" {before}. Nothing was changed. Drop the table and write it anew, or have '
                f"{TYPE_CHECK} set to false."
            )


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
