"""The partition of each row, by a table's partition fields.

A partition is known by a name such as "placed_day=2024-01-31/id_bucket=3", from which its values
can be had back. No folder has that name: Iceberg finds partitions in its manifests.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa

from etl.errors import UsageError
from etl.iceberg.columns import plain_value
from etl.iceberg.transforms import CALENDAR_UNITS, Transform, parse_term
from etl.iceberg.types import field_id, to_json
from etl.sinks.files.partitioning import Folders, nested_folders, numbered_values
from etl.sinks.iceberg.field_ids import by_id, column_at, paths
from etl.values.arrays import Vector, whole
from etl.values.schema import require_columns
from etl.values.spelling import is_binary
from etl.values.times import has_ticks

if TYPE_CHECKING:
    from pyiceberg.typedef import Record

OLDER_SPEC = "<older spec>"
"""In place of a partition's name, for a file from before the table was partitioned as it is."""

_NULL = "<null>"  # No value is spelt so, as its brackets would be quoted.


@dataclass(frozen=True)
class PartitionField:
    """A transform of the column, or the field of a struct, with the id `source` and a `type`."""

    name: str
    transform: Transform
    source: int
    path: tuple[str, ...]
    type: pa.DataType

    @property
    def term(self) -> str:
        return self.transform.spelt(".".join(self.path))

    @property
    def _unit(self) -> str | None:
        """The NumPy unit of the values, if they are dates or timestamps."""
        if self.transform.name != "identity":
            return CALENDAR_UNITS.get(self.transform.name)
        is_timestamp = pa.types.is_timestamp(self.type)
        return "us" if is_timestamp else "D" if pa.types.is_date(self.type) else None

    def spell(self, value: Any) -> str:
        if value is None:
            text = _NULL
        elif unit := self._unit:
            text = str(np.array(value, f"M8[{unit}]"))
        elif isinstance(value, bytes):
            text = value.hex()
        else:
            text = quote(str(value), safe=" :")
        return f"{quote(self.name, safe=' ')}={text}"

    def value(self, spelt: str) -> Any:
        """Undo `spell`."""
        if (text := spelt.partition("=")[2]) == _NULL:
            return None
        text, type_, types = unquote(text), self.type, pa.types
        if unit := self._unit:
            return int(np.array(text, f"M8[{unit}]").astype(np.int64))
        if self.transform.name == "bucket" or types.is_integer(type_) or has_ticks(type_):
            return int(text)
        if is_binary(type_) or type_ == pa.uuid():
            return bytes.fromhex(text)
        if types.is_boolean(type_):
            return text == "True"
        if types.is_floating(type_):
            return float(text)
        return Decimal(text) if types.is_decimal(type_) else text

    def encode(self, table: pa.Table) -> tuple[Vector, list[str]]:
        """Return a number for each row, and the spelling that each number stands for."""
        column = column_at(table, self.path) if self.path else pa.nulls(len(table))
        codes, values = numbered_values(self.transform(whole(column)))
        names = list(map(self.spell, values.to_pylist()))
        if len(set(names)) < len(names):  # NaNs differ in their bits.
            distinct, places = np.unique(names, return_inverse=True)
            return places[codes], distinct.tolist()
        return codes, names


Spec = tuple[PartitionField, ...]


def partition_name(spec: Spec, values: "Record") -> str:
    return "/".join(field.spell(plain_value(values[index])) for index, field in enumerate(spec))


def partition_values(spec: Spec, name: str) -> list[Any]:
    return list(map(PartitionField.value, spec, name.split("/")))


def partitions(table: pa.Table, spec: Spec) -> Folders:
    return nested_folders(table, [field.encode(table) for field in spec])


def terms_of(spec: Spec) -> list[str]:
    """Spell a spec as `partition_by` would. A void field only holds a dropped one's place."""
    return [field.term for field in spec if field.transform.name != "void"]


def spec_of(terms: Sequence[str], schema: pa.Schema) -> Spec:
    """Make the partition fields for `partition_by`, given a schema with ids."""
    fields: list[PartitionField] = []
    for term in terms:
        field = _field_of(term, schema)
        for other in fields:
            both_times = {other.transform.name, field.transform.name} <= set(CALENDAR_UNITS)
            if other.name == field.name or (both_times and other.source == field.source):
                raise UsageError(
                    f'Cannot partition by both "{other.term}" and "{term}". Keep the finer one: '
                    "readers skip files by any condition on its column."
                )
        if field.name in schema.names and field.transform != Transform():
            taken = {*schema.names, *(each.name for each in fields)}
            names = (f"{field.name}_{number}" for number in range(2, len(taken) + 3))
            field = replace(field, name=next(name for name in names if name not in taken))
        fields.append(field)
    return tuple(fields)


def _field_of(term: str, schema: pa.Schema) -> PartitionField:
    places = {".".join(path): (number, path) for number, path in paths(schema).items()}
    places |= {field.name: (field_id(field), (field.name,)) for field in schema}
    transform, column = parse_term(term, list(places))
    require_columns([column], places)
    number, path = places[column]
    type_ = by_id(schema)[number].type
    if not transform.takes(type_):
        kind = to_json(type_)
        raise UsageError(
            f'Cannot partition by "{term}": Iceberg has no {transform.name} partitions of a '
            f"{kind if isinstance(kind, str) else kind['type']} column. Choose another transform, "
            "or change the column's type with cast."
        )
    return PartitionField(transform.field_name(column), transform, number, path, type_)


def is_name_in(spec: Spec, name: str) -> bool:
    """Whether a name is that of a partition of a spec."""
    fields = [level.partition("=")[0] for level in name.split("/") if level]
    return fields == [field.spell(None).partition("=")[0] for field in spec]
