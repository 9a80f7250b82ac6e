"""Tell whether a staged job still fits a table that other jobs may have changed since."""

import posixpath
from collections.abc import Iterable
from typing import Any

from etl.errors import OvertakenError
from etl.hive.journal import CREATED
from etl.hive.metastore import TableName
from etl.sinks.hive import guards
from etl.sinks.hive.base import HiveBase
from etl.sinks.hive.ready import Ready
from etl.source import Source
from etl.sources.hive.source import HiveSource


def check_still_fits(ready: Ready, now: HiveBase | None) -> None:
    if reason := _conflict(ready, now):
        raise overtaken(ready.setup.target.name, reason)


def check_files_remain(then: HiveBase | None, now: HiveBase | None) -> None:
    if then and now and {each[1:] for each in _files(then)} - {each[1:] for each in _files(now)}:
        raise overtaken(then.table.name, "another job replaced files that this one reads")


def overtaken(name: TableName, reason: str) -> OvertakenError:
    return OvertakenError(
        f"Cannot commit to {name}: while this job ran, {reason}. This job published nothing. Run "
        "it again."
    )


def reads(name: TableName, source: Source[Any]) -> bool:
    return isinstance(source, HiveSource) and source.table_name == name


def _conflict(ready: Ready, now: HiveBase | None) -> str | None:
    target, then, staged = ready.setup.target, ready.setup.found, ready.staged
    if not (then and now):
        return "the table was made or dropped" if then or now else None
    if _definition(then) != _definition(now):
        return "the table's definition changed"
    changed = {posixpath.dirname(path) for path, *_ in set(_files(then)) ^ set(_files(now))}
    if changed and any(reads(target.name, source) for source in staged.job.sources):
        return "another job changed the table, which this one also reads"
    if target.replaces_all:
        return None
    if staged.watermarks and then.bookmarks != now.bookmarks:
        return "another incremental run committed"
    if changed and (target.key or now.differs_from(staged.schema)):
        return "another job changed the rows that this one rewrites"
    if both := changed & (staged.partitions if target.mode == "overwrite_partitions" else set()):
        return f"another job wrote to the partition {min(both)}"
    joined = {folder for folder, _ in ready.files} - ready.switched
    guards.check_folders(now, joined, ready.setup.layout, in_place=True)
    return None


def _definition(base: HiveBase) -> tuple[object, ...]:
    table = base.table
    columns = list(table.columns.items()), list(table.keys.items())
    return columns, table.layout, table.properties.get(CREATED)


def _files(base: HiveBase) -> Iterable[tuple[str, str, str]]:
    return ((path, file.path, file.version) for path, (_, file) in base.statuses.items())
