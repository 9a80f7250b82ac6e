"""Targets that are Hive tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa

from etl.databases.reflection import match
from etl.errors import SchemaMismatchError
from etl.hive.settings import find_metastore
from etl.sink import Sink
from etl.sinks.hive.options import HiveArguments
from etl.sync.catalogs import Spelling, location_for, marks_of
from etl.sync.output import Existing, Kind, Opened, Output, Share, Write, rows_in
from etl.sync.table_settings import TableSettings

if TYPE_CHECKING:
    from etl.sinks.hive.target import HiveTarget

_SPELLING = Spelling("hive:", "metastore")
_PASSED_ON = (
    *("format", "compression", "column_types", "external", "keep_replaced"),
    *("keep_location", "allow_emptied", "storage_options"),
)


@dataclass(frozen=True)
class HiveOutput(Output):
    """A table in a metastore. `run` is the mark of a write that must not be repeated."""

    target: "HiveTarget"
    run: str
    is_mirror: bool

    @classmethod
    def of(cls, table: str, settings: TableSettings, share: Share) -> "HiveOutput":
        # A run without Hive does not pay for these imports.
        from etl.hive.metastore import TableName
        from etl.sinks.hive.target import HiveTarget

        with _SPELLING.name_for(table, settings) as name:
            TableName.parse(name)
        with settings.blaming("metastore" if "metastore" in settings else "target"):
            given: dict[str, Any] = {"metastore": find_metastore(settings.get("metastore") or None)}
        given["location"] = location_for(table, settings)
        target = HiveTarget.of(name, cast(HiveArguments, given))
        for key in (key for key in _PASSED_ON if key in settings):  # So that each gets its blame.
            given[key] = settings[key]
            with settings.blaming(key):
                target = HiveTarget.of(name, cast(HiveArguments, given))
        is_mirror = settings.get("mode", "mirror") == "mirror"
        return cls(replace(target, trial=share.dry_run), share.run, is_mirror)

    @property
    def url(self) -> str:
        return self.target.url

    def existing(self, key: tuple[str, ...]) -> Existing | None:
        if not (base := self.target.find_base()):
            return None
        merged_by = base.last_merge.key if base.last_merge else ()
        can_merge = bool(key) and tuple(match(name, key) for name in merged_by) == key
        names = [*base.table.columns, *base.table.keys]
        return Existing(rows_in(base.files), names, can_merge=can_merge)

    def sink(self, write: Write, resume: bool) -> Sink[Any]:
        from etl.sinks.hive.sink import HiveSink

        options = write.arguments(self.run)
        # An overwrite follows the source's columns, in a table that another tool defined too.
        if write.mode == "overwrite":
            is_strict = options.setdefault("schema_change", "evolve") == "error"
            if is_strict or (self.is_mirror and not self._could_have(write.source.schema)):
                options["redefine"] = False
        return HiveSink(replace(self.target, **options))

    def _could_have(self, schema: pa.Schema) -> bool:
        """Metastore 2.3 compares types by position, so a middle column can seldom come or go."""
        from etl.hive.metastore import Metastore
        from etl.hive.table import Table
        from etl.hive.types import hive_type
        from etl.sinks.hive.guards import check_new_columns

        columns = {field.name.lower(): hive_type(field.type) or "string" for field in schema}
        with Metastore(self.target.metastore) as metastore:
            if table := Table.load(metastore, self.target.name):
                columns |= self.target.column_types
                in_files = {name: kind for name, kind in columns.items() if name not in table.keys}
                try:
                    check_new_columns(metastore, table, in_files)
                except SchemaMismatchError:
                    return False
        return True


@contextmanager
def _open(share: Share) -> Iterator[Opened]:
    outputs = {table: HiveOutput.of(table, each, share) for table, each in share.tables.items()}
    targets = {table: (each.target.metastore, each.target) for table, each in outputs.items()}
    yield outputs, marks_of(share, targets)


HIVE = Kind(
    noun="a Hive table",
    takes=_SPELLING.takes,
    check=_SPELLING.check,
    own_keys=("metastore", "location", "partition_by", *_PASSED_ON),
    lacks_modes=(),
    open=_open,
)
