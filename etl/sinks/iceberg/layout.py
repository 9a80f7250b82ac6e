"""How new rows are laid out in a table: their types, field ids and partitions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa

from etl.errors import EtlError, SchemaMismatchError
from etl.iceberg.types import field_id, is_promotion, storable
from etl.ops.merge import DELETED
from etl.sinks.files.base import Base
from etl.sinks.files.fitting import Fitting, conform_unflagged
from etl.sinks.files.target import Target
from etl.sinks.iceberg.field_ids import by_id, numbered
from etl.sinks.iceberg.names import as_known, check_names
from etl.sinks.iceberg.partitions import Spec, spec_of
from etl.values.schema import empty_table

_TO_MICROSECONDS = (
    'Iceberg keeps microseconds. Cut the rest off, as with_columns(t="t::timestamp") does, '
    "or cast the column to text."
)
_TO_FIT = (
    'Change the value, or give the column a wider type with cast and pass schema_change="evolve".'
)


@dataclass(frozen=True)
class Layout:
    """What a task knows of the table. After a function, it learns the rest from its rows.

    Attributes
    ----------
    stored, last_id
        The table's schema with its ids, if there is a table, and the highest id that it ever gave.
    terms, kept_spec
        The `partition_by` of a new spec, or else the table's own.
    pinned
        The ids of the fields that the table cannot do without, each with its use.
    flag
        What the table calls the flag of deleted rows.
    """

    stored: pa.Schema | None = None
    last_id: int = 0
    terms: tuple[str, ...] = ()
    kept_spec: Spec = ()
    pinned: Mapping[int, str] = field(default_factory=dict)
    flag: str = DELETED

    def numbered(self, schema: pa.Schema) -> pa.Schema:
        return numbered(schema, self.stored, self.last_id)

    def spec(self, schema: pa.Schema) -> Spec:
        return spec_of(self.terms, self.numbered(schema)) if self.terms else self.kept_spec

    def lost(self, schema: pa.Schema) -> dict[int, pa.Field]:
        """Return the stored fields that a schema lacks, or has in a type that is no promotion."""
        kept = by_id(self.numbered(schema))
        return {n: each for n, each in by_id(self.stored or ()).items() if n not in kept}


@dataclass(frozen=True)
class IcebergFitting(Fitting):
    """Gives rows types that Iceberg has. `stored` is None if they replace the table's columns."""

    layout: Layout = field(default_factory=Layout)

    @classmethod
    def for_job(
        cls, target: Target, base: Base | None, layout: Layout, guessing: bool
    ) -> "IcebergFitting":
        usual = replace(Fitting.of(target, base), partition_by=(), guessing=guessing)
        return cls(**vars(usual), layout=layout)

    def fit(self, table: pa.Table) -> pa.Table:
        table = table.rename_columns(as_known(table.schema, self.layout.flag).names)
        schema = self.schema_for(table.schema, has_rows=bool(table.num_rows))
        for name in (each.name for each in schema if not each.nullable):
            if name in table.column_names and table[name].null_count:
                raise self._misfit(f'Column "{name}" is required, and is NULL in new rows. Fill it')
        try:
            return conform_unflagged(table, schema) if table.num_rows else empty_table(schema)
        except EtlError as error:
            remedy = _TO_MICROSECONDS if "not fit timestamp[us" in str(error) else _TO_FIT
            raise EtlError(f"Cannot write {self.url}. {error} {remedy}") from None

    def schema_for(self, new: pa.Schema, *, has_rows: bool = True) -> pa.Schema:
        table, new = self.layout.stored, as_known(new, self.layout.flag)
        if self.guessing and not has_rows:  # A function that gave no rows has only guessed.
            return new if table is None else storable(table, table)
        if self.stored is not None and not self.flags and new.equals(self.stored):
            return self.stored
        schema = super().schema_for(storable(new, table), has_rows=has_rows)
        check_names(self.layout.numbered(schema), table, self.layout.flag)
        if table is None:
            return schema
        schema = pa.schema(self._beside(each, table) for each in schema)
        for number, lost in self.layout.lost(schema).items():
            if use := self.layout.pinned.get(number):
                raise SchemaMismatchError(
                    f'Cannot write {self.url}: its column "{lost.name}" is part of its {use}, so '
                    f"it has to stay {lost.type}. Give the new rows that column in that type, or "
                    "write another table."
                )
        return schema

    def _beside(self, new: pa.Field, table: pa.Schema) -> pa.Field:
        """Check a column against the table's of the same name."""
        if (place := table.get_field_index(new.name)) < 0:
            return new
        old = table.field(place)
        if new.nullable and not old.nullable:
            raise self._misfit(f'The new rows lack column "{new.name}", which is required. Add it')
        if not storable(pa.schema([new]), pa.schema([old])).field(0).equals(new):
            raise self._misfit(
                f'Column "{new.name}" would have to become {new.type}, which Iceberg lacks. Give '
                f"it the table's type, {old.type}, with cast"
            )
        is_narrower = field_id(old) in self.layout.pinned and is_promotion(new.type, old.type)
        return new.with_type(old.type) if is_narrower else new

    def _misfit(self, fault_and_remedy: str) -> SchemaMismatchError:
        return SchemaMismatchError(
            f"Cannot add to {self.url}. {fault_and_remedy}, or write another table."
        )
