"""The changes to a table's metadata that go with a snapshot: its creation, schema and spec."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table, update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.transforms import parse_transform

from etl.iceberg.types import Json, to_json
from etl.sinks.iceberg.partitions import Spec

_BEFORE_FIRST_PARTITION_ID = 999


@dataclass(frozen=True)
class Evolution:
    """The schema and spec that a table is to have, how it gets them, and on what conditions."""

    schema: Schema
    spec: PartitionSpec
    updates: list[update.TableUpdate] = field(default_factory=list)
    requirements: list[update.TableRequirement] = field(default_factory=list)


def creation(staged: Table, numbered: pa.Schema, fields: Spec) -> Evolution:
    metadata = staged.metadata
    schema = Schema.model_validate(to_json(pa.struct(numbered)))
    spec = PartitionSpec(*_partition_fields(fields, [], _BEFORE_FIRST_PARTITION_ID))
    updates: list[update.TableUpdate] = [
        update.AssignUUIDUpdate(uuid=metadata.table_uuid),
        update.UpgradeFormatVersionUpdate(format_version=metadata.format_version),
        update.AddSchemaUpdate(schema_=schema),
        update.SetCurrentSchemaUpdate(schema_id=-1),
        update.AddPartitionSpecUpdate(spec=spec),
        update.SetDefaultSpecUpdate(spec_id=-1),
        update.AddSortOrderUpdate(sort_order=UNSORTED_SORT_ORDER),
        update.SetDefaultSortOrderUpdate(sort_order_id=-1),
        update.SetLocationUpdate(location=metadata.location),
        update.SetPropertiesUpdate(updates=metadata.properties),
    ]
    return Evolution(schema, spec, updates, [update.AssertCreate()])


def evolution(table: Table, numbered: pa.Schema, new_fields: Spec) -> Evolution:
    """Give a table a schema with ids, and any `new_fields` in place of its partition fields."""
    metadata = table.metadata
    spec = _spec(metadata, new_fields) if new_fields else metadata.spec()
    made = Evolution(schema := _schema(metadata, numbered), spec)
    made.requirements.extend(
        [
            update.AssertTableUUID(uuid=metadata.table_uuid),
            update.AssertCurrentSchemaId(current_schema_id=metadata.current_schema_id),
            update.AssertDefaultSpecId(default_spec_id=metadata.default_spec_id),
        ]
    )
    if metadata.schema_by_id(schema.schema_id) is None:
        made.updates.append(update.AddSchemaUpdate(schema_=schema))
        last_id = metadata.last_column_id
        made.requirements.append(update.AssertLastAssignedFieldId(last_assigned_field_id=last_id))
    if schema.schema_id != metadata.current_schema_id:
        made.updates.append(update.SetCurrentSchemaUpdate(schema_id=schema.schema_id))
    if spec.spec_id not in metadata.specs():
        made.updates.append(update.AddPartitionSpecUpdate(spec=spec))
        last = metadata.last_partition_id
        made.requirements.append(
            update.AssertLastAssignedPartitionId(last_assigned_partition_id=last)
        )
    if spec.spec_id != metadata.default_spec_id:
        made.updates.append(update.SetDefaultSpecUpdate(spec_id=spec.spec_id))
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
