"""The changes to a table's metadata that go with a snapshot: its creation, schema and spec."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.transforms import parse_transform

from etl.iceberg.types import Json, to_json
from etl.sinks.iceberg.partitions import Spec

_BEFORE_FIRST_PARTITION_ID = 999
_JUST_ADDED = -1


@dataclass(frozen=True)
class Evolution:
    """The schema and spec that a table is to have, how it gets them, and on what conditions.

    Updates and requirements are spelt as Iceberg's REST protocol has them.
    """

    schema: Schema
    spec: PartitionSpec
    updates: list[Json] = field(default_factory=list)
    requirements: list[Json] = field(default_factory=list)

    def update(self, action: str, **values: object) -> None:
        self.updates.append({"action": action, **_hyphenated(values)})

    def require(self, assertion: str, **values: object) -> None:
        self.requirements.append({"type": f"assert-{assertion}", **_hyphenated(values)})


def _hyphenated(values: Mapping[str, object]) -> dict[str, object]:
    return {name.replace("_", "-"): value for name, value in values.items()}


def creation(staged: Table, numbered: pa.Schema, fields: Spec) -> Evolution:
    metadata = staged.metadata
    schema = Schema.model_validate(to_json(pa.struct(numbered)))
    spec = PartitionSpec(*_partition_fields(fields, [], _BEFORE_FIRST_PARTITION_ID))
    made = Evolution(schema, spec)
    made.require("create")
    made.update("assign-uuid", uuid=metadata.table_uuid)
    made.update("upgrade-format-version", format_version=metadata.format_version)
    made.update("add-schema", schema=schema)
    made.update("set-current-schema", schema_id=_JUST_ADDED)
    made.update("add-spec", spec=spec)
    made.update("set-default-spec", spec_id=_JUST_ADDED)
    made.update("add-sort-order", sort_order=UNSORTED_SORT_ORDER)
    made.update("set-default-sort-order", sort_order_id=_JUST_ADDED)
    made.update("set-location", location=metadata.location)
    made.update("set-properties", updates=metadata.properties)
    return made


def evolution(table: Table, numbered: pa.Schema, new_fields: Spec) -> Evolution:
    """Give a table a schema with ids, and any `new_fields` in place of its partition fields."""
    metadata = table.metadata
    spec = _spec(metadata, new_fields) if new_fields else metadata.spec()
    made = Evolution(schema := _schema(metadata, numbered), spec)
    made.require("table-uuid", uuid=metadata.table_uuid)
    made.require("current-schema-id", current_schema_id=metadata.current_schema_id)
    made.require("default-spec-id", default_spec_id=metadata.default_spec_id)
    if metadata.schema_by_id(schema.schema_id) is None:
        made.require("last-assigned-field-id", last_assigned_field_id=metadata.last_column_id)
        made.update("add-schema", schema=schema)
    if schema.schema_id != metadata.current_schema_id:
        made.update("set-current-schema", schema_id=schema.schema_id)
    if spec.spec_id not in metadata.specs():
        last = metadata.last_partition_id
        made.require("last-assigned-partition-id", last_assigned_partition_id=last)
        made.update("add-spec", spec=spec)
    if spec.spec_id != metadata.default_spec_id:
        made.update("set-default-spec", spec_id=spec.spec_id)
    return made


def _schema(metadata: TableMetadata, numbered: pa.Schema) -> Schema:
    """Return one of the table's schemas if it is the same, as a catalog would choose it anyway."""
    current, described = metadata.schema(), to_json(pa.struct(numbered))
    earlier = {each["id"]: each for each in _fields_in(current.model_dump(mode="json"))}
    for each in _fields_in(described):  # A column keeps its comment.
        each.update(earlier.get(each["id"], {}) | each)
    described["identifier-field-ids"] = current.identifier_field_ids
    described["schema-id"] = max(each.schema_id for each in metadata.schemas) + 1
    schema = Schema.model_validate(described)
    return next((each for each in (current, *metadata.schemas) if each == schema), schema)


def _fields_in(described: Json) -> Iterator[dict[str, Json]]:
    if isinstance(described, Mapping):
        for each in described.get("fields", ()):
            yield each
            yield from _fields_in(each["type"])
        for member in ("element", "key", "value"):
            yield from _fields_in(described.get(member))


def _spec(metadata: TableMetadata, fields: Spec) -> PartitionSpec:
    specs = metadata.partition_specs
    earlier = [each for spec in specs for each in spec.fields]
    last_id = metadata.last_partition_id or _BEFORE_FIRST_PARTITION_ID
    own = tuple(_partition_fields(fields, earlier, last_id))
    new = PartitionSpec(*own, spec_id=max(each.spec_id for each in specs) + 1)
    return next((each for each in specs if tuple(each.fields) == own), new)


def _partition_fields(
    fields: Spec, earlier: list[PartitionField], last_id: int
) -> Iterator[PartitionField]:
    """A field that the table once had keeps its id, and no other may have its name."""
    known = {(each.source_id, str(each.transform)): each for each in earlier}
    taken = {each.name for each in earlier}
    for each in fields:
        if old := known.get((each.source, str(each.transform))):
            yield old
            continue
        last_id += 1
        name = f"{each.name}_{last_id}" if each.name in taken else each.name
        yield PartitionField(each.source, last_id, parse_transform(str(each.transform)), name)
