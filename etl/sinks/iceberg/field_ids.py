"""Number a schema's fields. Each task does so on its own, and gets what the commit will record."""

import itertools
from collections.abc import Iterable, Iterator

import pyarrow as pa

from etl.iceberg.columns import Column
from etl.iceberg.types import field_id, is_promotion, members, with_id


def with_ids(column: Column) -> pa.Field:
    """Return a table's column with its ids where Arrow's Parquet writer looks for them."""
    inner, field = list(map(with_ids, column.members)), with_id(column.field, column.id)
    return field.with_type(_with_members(field.type, inner)) if inner else field


def numbered(schema: pa.Schema, stored: pa.Schema | None, last_id: int) -> pa.Schema:
    """Give each field the id of the `stored` one that it continues, or else a new one."""
    return pa.schema(_numbered(list(schema), list(stored or ()), itertools.count(last_id + 1)))


def _numbered(fields: list[pa.Field], stored: list[pa.Field], ids: Iterator[int]) -> list[pa.Field]:
    by_name = {each.name: each for each in stored}
    twins = [_continued(field, by_name.get(field.name)) for field in fields]
    # Iceberg numbers the fields of one level before those inside them.
    numbers = [next(ids) if twin is None else field_id(twin) for twin in twins]
    done = []
    for field, twin, number in zip(fields, twins, numbers, strict=True):
        if inner := members(field.type):
            earlier = [] if twin is None else members(twin.type)
            if not pa.types.is_struct(field.type):  # An element's name means nothing.
                earlier = [
                    old.with_name(new.name) for old, new in zip(earlier, inner, strict=False)
                ]
            inner = _numbered(inner, earlier, ids)
            field = field.with_type(_with_members(field.type, inner))
        done.append(with_id(field, number))
    return done


def _continued(field: pa.Field, stored: pa.Field | None) -> pa.Field | None:
    return stored if stored is not None and _may_become(stored.type, field.type) else None


def _may_become(old: pa.DataType, new: pa.DataType) -> bool:
    if not (members(old) and old.id == new.id):
        return is_promotion(old, new)
    if pa.types.is_map(old):
        return old.key_type == new.key_type and _may_become(old.item_type, new.item_type)
    return pa.types.is_struct(old) or _may_become(old.value_type, new.value_type)


def _with_members(type_: pa.DataType, fields: list[pa.Field]) -> pa.DataType:
    if pa.types.is_struct(type_):
        return pa.struct(fields)
    return pa.map_(*fields) if pa.types.is_map(type_) else pa.list_(*fields)


def by_id(fields: Iterable[pa.Field]) -> dict[int, pa.Field]:
    """Find the fields at every depth."""
    found: dict[int, pa.Field] = {}
    for field in fields:
        found |= {field_id(field): field} | by_id(members(field.type))
    return found


def paths(fields: Iterable[pa.Field]) -> dict[int, tuple[str, ...]]:
    """Return the names that lead to each field that is in no list or map."""
    found: dict[int, tuple[str, ...]] = {}
    for field in fields:
        inner = paths(field.type) if pa.types.is_struct(field.type) else {}
        found[field_id(field)] = (field.name,)
        found |= {number: (field.name, *path) for number, path in inner.items()}
    return found


def column_at(table: pa.Table, path: tuple[str, ...]) -> pa.ChunkedArray:
    """Follow one of the `paths`. A field is NULL where a struct around it is."""
    column = table[path[0]]
    for name in path[1:]:
        column = column.flatten()[column.type.get_field_index(name)]
    return column
