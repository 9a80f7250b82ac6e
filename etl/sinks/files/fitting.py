"""Give new rows the columns of the output that they join, which may change to take them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from etl.errors import EtlError, SchemaMismatchError, UsageError
from etl.formats.parquet.geometry import coordinate_system, geometries
from etl.ops.merge import DELETED
from etl.sinks.files.base import Base
from etl.sinks.files.target import Target
from etl.values.arrays import to_arrow
from etl.values.schema import conform, empty_table, is_alike, require_columns, widen_type
from etl.values.spelling import is_text

_FLAG = pa.field(DELETED, pa.bool_())
_EVOLVE = 'Pass schema_change="evolve"'


@dataclass(frozen=True)
class Fitting:
    """What one write knows of its output's columns. It is sent to each task.

    `stored`, `guessing` and `widths` are the schema and those fields of the `Base`. The columns of
    `key` and `partition_by` cannot be dropped.
    """

    url: str
    stored: pa.Schema | None
    guessing: bool
    widths: frozenset[int]
    key: tuple[str, ...]
    partition_by: tuple[str, ...]
    evolves: bool
    flags: bool

    @classmethod
    def of(cls, target: Target, base: Base | None) -> "Fitting":
        stored, guessing = (base.schema, base.guessing) if base else (None, False)
        widths = base.widths if base else frozenset()
        evolves, flags = target.schema_change == "evolve", target.deletes == "flag"
        key, partition_by = target.key, target.partition_by
        return cls(target.url, stored, guessing, widths, key, partition_by, evolves, flags)

    def fit(self, table: pa.Table) -> pa.Table:
        """Give new rows the output's schema, if that holds them unchanged."""
        # A single column is whole lines, which may hold any delimiters.
        if self.widths and table.num_rows and table.num_columns not in {1, *self.widths}:
            raise EtlError(
                f"Cannot add to {self.url}: the new rows have {table.num_columns} columns, and "
                f"by this write's delimiter its lines have {min(self.widths)}. Write the same "
                "columns, with the same delimiter= or style=, as the tool that made it."
            )
        schema = self.schema_for(table.schema, has_rows=bool(table.num_rows))
        if not table.num_rows:
            return empty_table(schema)
        try:
            return conform_unflagged(table, schema)
        except EtlError as error:
            widens = "" if self.evolves else f" {_EVOLVE} to widen them."
            raise EtlError(
                f"Cannot add to {self.url}. {error} The output keeps the types of its first rows."
                f"{widens} Else name a type that holds every value with schema=, and write to "
                "another path."
            ) from None

    def schema_for(self, new: pa.Schema, *, has_rows: bool = True) -> pa.Schema:
        """Return the output's schema once it has taken new rows. Raise if it cannot take them."""
        if self.flags and DELETED in new.names:
            raise UsageError(
                f'deletes="flag" sets the column "{DELETED}", and the new rows have one already. '
                "Rename that, or leave it out."
            )
        old = new if self.stored is None else self.stored
        if self.flags and DELETED not in old.names:
            old = old.append(_FLAG)
        # A function that gave no rows has only guessed its columns.
        if self.stored is None or (self.guessing and not has_rows):
            return old
        if DELETED not in new.names and (self.flags or _FLAG in old):
            new = new.append(_FLAG)
        self._check_geometry(old, new)
        if new.equals(old):
            return old
        return self._evolved(old, new) if self.evolves else self._checked(old, new)

    def _check_geometry(self, old: pa.Schema, new: pa.Schema) -> None:
        twins = {field.name: field for field in geometries(old)}
        for field in geometries(new) if twins else ():
            here, there = (coordinate_system(f) for f in (field, twins.get(field.name, field)))
            if here != there:
                raise self._misfit(
                    f'Column "{field.name}" has coordinates in {there} there, and in {here} in the '
                    "new rows. Transform them"
                )

    def _checked(self, old: pa.Schema, new: pa.Schema) -> pa.Schema:
        for name in sorted(set(new.names) ^ set(old.names)):
            if name in old.names:
                raise self._misfit(
                    f'The new rows lack column "{name}". {_EVOLVE} to leave it NULL in them. Or '
                    "read it too"
                )
            raise self._misfit(
                f'The output lacks column "{name}". {_EVOLVE} to add it. Or leave it out with '
                "columns="
            )
        for field in old:
            type_ = new.field(field.name).type
            wider = wider_type(field.type, type_)
            # A function's types follow from its values, which the cast checks one by one.
            if wider != field.type and not (self.guessing and is_alike(field.type, type_)):
                remedy = f"{_EVOLVE} to widen it. Or give" if wider else _NO_WIDER
                raise self._other_type(field, type_, remedy)
        return old

    def _evolved(self, old: pa.Schema, new: pa.Schema) -> pa.Schema:
        require_columns([*self.key, *self.partition_by], new.names)
        fields = [self._widened(field, new) for field in old]
        spellings = {name.lower(): name for name in old.names}
        for field in new:
            if field.name in old.names:
                continue
            if (twin := spellings.get(field.name.lower())) and twin not in new.names:
                raise self._misfit(
                    f'Its column "{twin}" is spelt "{field.name}" in the new rows, and most tools '
                    "would take the two for one. Give it its earlier name"
                )
            fields.append(field.with_nullable(True))
        return pa.schema(fields, old.metadata)

    def _widened(self, field: pa.Field, new: pa.Schema) -> pa.Field:
        if field.name not in new.names:
            return field.with_nullable(True)
        other = new.field(field.name)
        if (wider := wider_type(field.type, other.type)) is None:
            raise self._other_type(field, other.type, _NO_WIDER)
        if field.name in self.partition_by and not _is_spelt_alike(field.type, wider):
            remedy = "Its partitions would get other names, so it cannot be widened. Give"
            raise self._other_type(field, other.type, remedy)
        return field.with_type(wider).with_nullable(field.nullable or other.nullable)

    def _other_type(self, field: pa.Field, type_: pa.DataType, remedy: str) -> EtlError:
        return self._misfit(
            f'Column "{field.name}" is {field.type} there, and {type_} in the new rows. {remedy} '
            "it the output's type with schema="
        )

    def _misfit(self, fault_and_remedy: str) -> EtlError:
        return SchemaMismatchError(
            f"Cannot add to {self.url}. {fault_and_remedy}, or write to another path."
        )


_NO_WIDER = 'No type holds both exactly, so schema_change="evolve" cannot widen it. Give'


def wider_type(old: pa.DataType, new: pa.DataType) -> pa.DataType | None:
    """Return the type that holds the values of both, if there is one. A date is its midnight."""
    if pa.types.is_date(old) and pa.types.is_timestamp(new) and new.tz is None:
        return new
    try:
        return widen_type("", old, new)
    except EtlError:
        return None


def _is_spelt_alike(old: pa.DataType, wider: pa.DataType) -> bool:
    """Whether each value has the same text in a wider type."""
    if pa.types.is_decimal(old):
        return bool(old.scale == wider.scale)
    tests = (pa.types.is_integer, is_text)
    return old in (wider, pa.null()) or any(test(old) and test(wider) for test in tests)


def conform_unflagged(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Conform rows to an output's schema. Those without a flag for deletion are not deleted."""
    if DELETED not in table.column_names and DELETED in schema.names and _FLAG in schema:
        table = table.append_column(_FLAG, to_arrow(np.zeros(table.num_rows, bool)))
    return conform(table, schema)
