"""Targets that are Iceberg tables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa

from etl.iceberg.catalog import CatalogAddress, table_identifier
from etl.sink import Sink
from etl.sinks.iceberg.options import IcebergArguments
from etl.sync.catalogs import Spelling, location_for, marks_of
from etl.sync.output import Existing, Kind, Opened, Output, Share, Write
from etl.sync.table_settings import TableSettings

if TYPE_CHECKING:
    from etl.sinks.iceberg.target import IcebergTarget

_SPELLING = Spelling("iceberg:", "catalog")
_PASSED_ON = ("properties", "allow_replaced", "flag_column")


@dataclass(frozen=True)
class IcebergOutput(Output):
    """A table in a catalog. `run` is the mark of a write that must not be repeated."""

    target: "IcebergTarget"
    run: str

    @classmethod
    def of(cls, table: str, settings: TableSettings, share: Share) -> "IcebergOutput":
        from etl.sinks.iceberg.target import IcebergTarget  # Only a run with Iceberg pays for it.

        with _SPELLING.name_for(table, settings) as name:
            table_identifier(name)
        given = {key: settings.get(key) or None for key in ("catalog", "warehouse")}
        with settings.blaming(next((key for key in given if key in settings), "target")):
            CatalogAddress.of(**given)
        given |= {key: settings[key] for key in _PASSED_ON if key in settings}
        given["location"] = location_for(table, settings)
        with settings.blaming("properties" if "properties" in settings else "location"):
            target = IcebergTarget.of(name, cast(IcebergArguments, given))
        return cls(replace(target, trial=share.dry_run), share.run)

    @property
    def url(self) -> str:
        return self.target.url

    def existing(self, key: tuple[str, ...]) -> Existing | None:
        if not (base := self.target.find_base()):
            return None
        can_merge = bool((merge := base.memory.kept_by) and merge.key == key)
        rows = None if base.seen.rows and base.is_another_tools else base.seen.rows
        return Existing(rows, base.seen.numbered.names, base.schema, can_merge)

    def as_stored(self, schema: pa.Schema, existing: Existing) -> pa.Schema:
        from etl.iceberg.types import storable

        return storable(schema, existing.schema)

    def partition_term(self, term: str, spelt: Callable[[str], str], names: list[str]) -> str:
        from etl.iceberg.transforms import parse_term

        transform, column = parse_term(term, names)
        return transform.spelt(spelt(column))

    def sink(self, write: Write, resume: bool) -> Sink[Any]:
        from etl.sinks.iceberg.sink import IcebergSink

        options = write.arguments(self.run)
        if write.mode == "overwrite":  # It replaces the columns too.
            options.pop("schema_change", None)
        return IcebergSink(replace(self.target, **options))


@contextmanager
def _open(share: Share) -> Iterator[Opened]:
    outputs = {table: IcebergOutput.of(table, each, share) for table, each in share.tables.items()}
    targets = {table: (each.target.address.label, each.target) for table, each in outputs.items()}
    yield outputs, marks_of(share, targets)


ICEBERG = Kind(
    noun="an Iceberg table",
    takes=_SPELLING.takes,
    check=_SPELLING.check,
    own_keys=("catalog", "warehouse", "location", "partition_by", *_PASSED_ON),
    lacks_modes=(),
    open=_open,
)
