"""Work a write out from its arguments, the table as it was found, and the rows' columns."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import pyarrow as pa

from etl.errors import UsageError
from etl.hive.formats import file_format, why_not_written
from etl.hive.layout import Layout
from etl.hive.types import Columns, required_type
from etl.sinks.hive import guards
from etl.sinks.hive.base import HiveBase, Memory, base_of, folder_names
from etl.sinks.hive.shaping import Shaping
from etl.sinks.hive.target import HiveTarget
from etl.write_job import WriteJob


@dataclass(frozen=True)
class Setup:
    """One write. While it runs, columns are spelt as in its rows, by which sources know them.

    Attributes
    ----------
    target
        The arguments, completed by what the table says.
    found
        The table, if there is one.
    base
        What the new rows have to fit. An overwrite has at most the table's columns here.
    """

    target: HiveTarget
    layout: Layout
    shaping: Shaping
    found: HiveBase | None
    base: HiveBase | None

    @classmethod
    def of(cls, given: HiveTarget, found: HiveBase | None, schema: pa.Schema | None) -> "Setup":
        table = found.table if found else None
        keys = list(table.keys) if table else guards.given_keys(given)
        if given.mode == "overwrite_partitions" and not keys:
            raise UsageError(
                'mode="overwrite_partitions" needs a partitioned table, or partition_by= for a new '
                'one. To replace all rows, pass mode="overwrite".'
            )
        if given.keep_location and keys:
            raise UsageError("keep_location=True is for a table without partitions. Leave it out.")
        names = [*(table.columns if table else ()), *keys, *given.partition_by, *given.key]
        spellings = {name.lower(): name for name in [*names, *(schema.names if schema else ())]}
        is_kept = table and not why_not_written(table.layout)
        layout = given.layout_over(table.layout if table and is_kept else None)
        is_partial = given.mode == "overwrite" and not given.replaces_all
        target = replace(
            given,
            format=file_format(layout, given.compression),
            mode="overwrite_partitions" if is_partial else given.mode,
            keep_location=guards.keeps_location(given, found),
            partition_by=tuple(spellings[name] for name in keys),
            key=tuple(spellings[name.lower()] for name in given.key),
        )
        found, base = respelt(found, spellings), None
        existing = dict(table.keys) if table else {}
        if found and not guards.redefines(given, found.table):
            existing |= found.table.columns
            base = replace(found, guessing=schema is None)
            base = replace(base, files=(), memory=Memory()) if given.replaces_all else base
        shaping = Shaping(
            table=target.url,
            existing=existing,
            declared=target.column_types,
            spellings=spellings,
            constants=target.partition,
            partition_by=target.partition_by,
            key=target.key,
            widens=target.schema_change == "evolve",
        )
        return cls(target, layout, shaping, found, base)

    def shaped(self, job: WriteJob) -> WriteJob:
        return cast(WriteJob, _ShapedJob(job, self.shaping))

    @property
    def covered(self) -> frozenset[str]:
        """The folder that `partition=` names in full. It is registered even without rows."""
        target = self.target
        is_whole = target.partition and len(target.partition) == len(target.partition_by)
        return frozenset(folder_names(self.shaping.constant_values()) if is_whole else ())

    @property
    def emptied(self) -> frozenset[str]:
        """The folders that are replaced even if no row falls in them."""
        return self.covered if self.target.mode == "overwrite_partitions" else frozenset()

    def paths_in(self, folders: frozenset[str]) -> frozenset[str]:
        paths = self.base.paths if self.base else ()
        return frozenset(path for path in paths if posixpath.dirname(path) in folders)

    def columns(self, rows: pa.Schema, whole: pa.Schema) -> tuple[Columns, Columns]:
        """Return the files' columns and the partition columns, once `rows` have made it `whole`."""
        chosen = {name.lower(): kind for name, kind in self.shaping.columns(rows).items()}
        known = {**self.shaping.existing, **chosen}
        keys = {n.lower(): known.get(n.lower(), "string") for n in self.target.partition_by}
        fields = {field.name.lower(): field for field in whole}
        return {
            n: known.get(n) or required_type(f) for n, f in fields.items() if n not in keys
        }, keys


def respelt(base: HiveBase | None, spellings: Mapping[str, str]) -> HiveBase | None:
    if base is None or all(name == spelt for name, spelt in spellings.items()):
        return base
    return base_of(base.snapshot, base.home, base.memory, spellings)


class _ShapedJob:
    """A job whose rows have the names and types of the table's columns."""

    def __init__(self, job: WriteJob, shaping: Shaping) -> None:
        self._job, self._shaping = job, shaping

    def __getattr__(self, name: str) -> Any:
        return getattr(self._job, name)

    @property
    def schema(self) -> pa.Schema | None:
        return None if self._job.schema is None else self._shaping.schema(self._job.schema)
