"""Give rows the names and types of a table's columns, or raise if a value would change."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError, SchemaMismatchError, UsageError
from etl.formats.lines import excerpt
from etl.formats.parquet.names import align
from etl.hive.types import Columns, HiveType, arrow_schema, arrow_type, hive_type, required_type
from etl.sinks.files.fitting import wider_type
from etl.values.arrays import is_true
from etl.values.casting import cast
from etl.values.misfits import MisfitError, require_all
from etl.values.nested import map_leaves
from etl.values.schema import require_columns
from etl.values.spelling import is_moment, plain
from etl.values.strings import texts
from etl.values.times import within_calendar


@dataclass(frozen=True)
class Shaping:
    """What one write does to each batch. It is sent to each task.

    Attributes
    ----------
    existing, declared
        By lower-case name: the types that the table keeps, and those of `column_types=`.
    spellings
        By lower-case name: what a column is called while the job runs, if that is settled.
    constants
        The values of `partition=`.
    widens
        Whether a column's type may become wider. That of a partition column never does.
    """

    table: str
    existing: Columns
    declared: Columns
    spellings: Mapping[str, str]
    constants: Mapping[str, object]
    partition_by: tuple[str, ...]
    key: tuple[str, ...]
    widens: bool

    def columns(self, schema: pa.Schema) -> dict[str, str]:
        """Choose the name and the Hive type of each column of the new rows."""
        seen: dict[str, str] = {}
        for name in schema.names:
            if name.lower() in seen:
                raise UsageError(
                    f'Hive takes the columns "{seen[name.lower()]}" and "{name}" for one. Rename '
                    "one of them."
                )
            if name.lower() in self.constants:
                raise UsageError(
                    f'partition= gives "{name}" one value, and the rows have that column too. Drop '
                    "it from them, or name it in partition_by= instead."
                )
            if not name.strip() or name != name.strip() or set(name) & set(",:;.`\0"):
                raise UsageError(f'Hive cannot read a column that is named "{name}". Rename it.')
            seen[name.lower()] = name
        chosen = {self._spelt(field.name): self._type(field) for field in schema}
        return chosen | self._constant_types()

    def schema(self, schema: pa.Schema) -> pa.Schema:
        return arrow_schema(self.columns(schema))

    def check_declared(self, schema: pa.Schema) -> None:
        require_columns(self.declared, [name.lower() for name in schema.names])

    def constant_values(self) -> pa.Table:
        """Return the values of `partition=` as one row."""
        given = zip(self._constant_types().items(), self.constants.values(), strict=True)
        return pa.table({n: self._values(n, texts([str(v)]), kind) for (n, kind), v in given})

    def apply(self, table: pa.Table) -> pa.Table:
        chosen = self.columns(table.schema)
        columns = [
            pa.chunked_array([self._values(name, c, kind) for c in column.chunks], arrow_type(kind))
            for (name, kind), column in zip(chosen.items(), table.columns, strict=False)
        ]
        columns += [pa.repeat(each[0], len(table)) for each in self.constant_values().columns]
        return pa.Table.from_arrays(columns, schema=arrow_schema(chosen))

    def _spelt(self, name: str) -> str:
        return self.spellings.get(name.lower(), name)

    def _constant_types(self) -> dict[str, str]:
        known = {**self.declared, **self.existing}
        return {self._spelt(name): known.get(name, "string") for name in self.constants}

    def _type(self, field: pa.Field) -> str:
        name = field.name.lower()
        if (old := self.existing.get(name)) is None:
            return self.declared.get(name) or required_type(field)
        new = self.declared.get(name) or hive_type(field.type)
        is_fixed = self._spelt(name) in self.partition_by or pa.types.is_null(field.type)
        if not (self.widens and new) or is_fixed:
            return old
        (before,) = arrow_schema({name: old})
        (after,) = align(arrow_schema({name: new}), [before])
        wider = wider_type(before.type, after.type)
        return old if wider in (None, before.type) else hive_type(wider) or old

    def _values(self, name: str, values: pa.Array, kind: str) -> pa.Array:
        parsed = HiveType.parse(kind)
        leaves = iter(parsed.leaves())
        try:
            if values.type != parsed.arrow:
                values = _exactly(values, parsed.arrow)
            return map_leaves(values, lambda leaf: self._checked(name, leaf, next(leaves)))
        except MisfitError as error:
            widen = ' Pass schema_change="evolve" to widen it.' * (not self.widens)
            remedy = widen if name.lower() in self.existing else ""
            raise SchemaMismatchError(
                f'Column "{name}" of {self.table} is {kind}, and {error}.{remedy} Else convert the '
                "values first."
            ) from None

    def _checked(self, name: str, leaf: pa.Array, kind: HiveType) -> pa.Array:
        if is_moment(leaf.type):
            if (within := within_calendar(leaf)).null_count > leaf.null_count:
                raise EtlError(f'Column "{name}" has a year outside 1 to 9999, which Hive lacks.')
            return within
        if kind.name not in ("char", "varchar"):
            return leaf
        lengths, (most,) = pc.utf8_length(leaf), kind.sizes
        if (long := pc.greater(lengths, most)).true_count:
            raise EtlError(
                f'Column "{name}" of {self.table} is {kind}, and Hive would cut '
                f"{excerpt(leaf, long)}. Shorten the values, or widen the column in Hive."
            )
        # The source would list its keys without the spaces, and so find none of them here.
        if kind.name == "char" and name in self.key and is_true(pc.less(lengths, most)).any():
            raise EtlError(
                f'The key column "{name}" of {self.table} is {kind}, which would fill shorter '
                "values with spaces. Fill them first, as with rpad."
            )
        return kind.padded(leaf)


def _exactly(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Cast as `cast` does, but match members in any letter case, and let no float round."""
    values = map_leaves(plain(values), _without_zone)
    if values.type.num_fields:
        (twin,) = align([pa.field("", values.type)], [pa.field("", kind)])
        values = values if twin.type == values.type else values.view(twin.type)
    converted = cast(values, kind)
    if pa.types.is_float32(kind) and pa.types.is_float64(values.type):
        is_same = pc.or_(pc.equal(converted, values), pc.is_nan(values))
        require_all(values, pc.if_else(is_same, converted, pa.nulls(1, kind)[0]))
    return converted


def _without_zone(leaf: pa.Array) -> pa.Array:
    """Hive's timestamps have no zone, so an instant becomes what the clock reads in UTC."""
    has_zone = pa.types.is_timestamp(leaf.type) and leaf.type.tz
    return leaf.view(pa.timestamp(leaf.type.unit)) if has_zone else leaf
