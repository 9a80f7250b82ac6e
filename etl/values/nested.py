"""Work on the leaves of nested types and arrays: the members that are not nested themselves."""

from collections.abc import Callable, Sequence

import pyarrow as pa

LIST_LAYOUTS = {
    pa.ListType: pa.list_,
    pa.LargeListType: pa.large_list,
    pa.ListViewType: pa.list_view,
    pa.LargeListViewType: pa.large_list_view,
}


def children(kind: pa.DataType) -> list[pa.Field]:
    """List a struct's fields, a list's item, or a map's struct of key and value."""
    return [kind.field(index) for index in range(kind.num_fields)]


def leaf_types(kind: pa.DataType) -> list[pa.DataType]:
    """List the types inside a nested type, or the type itself."""
    return [leaf for child in children(kind) for leaf in leaf_types(child.type)] or [kind]


def stored_leaves(kind: pa.DataType) -> list[pa.DataType]:
    """List the `leaf_types` as a file stores them, which looks inside extension types too."""
    kind = getattr(kind, "storage_type", kind)
    return [leaf for child in children(kind) for leaf in stored_leaves(child.type)] or [kind]


def with_children(kind: pa.DataType, fields: Sequence[pa.Field]) -> pa.DataType:
    """Return a nested type with other children."""
    if pa.types.is_struct(kind):
        return pa.struct(fields)
    if pa.types.is_map(kind):
        return pa.map_(*fields[0].type, keys_sorted=kind.keys_sorted)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(fields[0], kind.list_size)
    make = LIST_LAYOUTS.get(type(kind))
    return make(fields[0]) if make else kind


def map_fields(field: pa.Field, convert: Callable[[pa.Field], pa.Field]) -> pa.Field:
    """Convert each leaf of a field, in order."""
    if not field.type.num_fields:
        return convert(field)
    fields = [map_fields(child, convert) for child in children(field.type)]
    return field.with_type(with_children(field.type, fields))


def map_leaves(array: pa.Array, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Convert each leaf of an array, in order. A leaf keeps its length."""
    if not array.type.num_fields:
        return convert(array)
    return map_children(array, lambda _, child: map_leaves(child, convert))


def map_children(array: pa.Array, convert: Callable[[str, pa.Array], pa.Array]) -> pa.Array:
    """Convert the members of structs, or the items of lists, given with their field's name."""
    kind = array.type
    if not kind.num_fields or pa.types.is_union(kind) or pa.types.is_run_end_encoded(kind):
        return array
    if pa.types.is_struct(kind):
        members = [convert(field.name, array.field(index)) for index, field in enumerate(kind)]
        fields = [f.with_type(member.type) for f, member in zip(kind, members, strict=True)]
        mask = array.is_null() if array.null_count else None
        return pa.StructArray.from_arrays(members, fields=fields, mask=mask)
    items = convert(kind.field(0).name, array.values)
    return pa.Array.from_buffers(
        with_children(kind, [kind.field(0).with_type(items.type)]),
        len(array),
        array.buffers()[: kind.num_buffers],
        offset=array.offset,
        children=[items],
    )


def leaf_arrays(array: pa.Array) -> list[pa.Array]:
    """List the leaves of an array, in order."""
    kind = array.type
    if pa.types.is_struct(kind):
        return [leaf for i in range(kind.num_fields) for leaf in leaf_arrays(array.field(i))]
    return leaf_arrays(array.values) if kind.num_fields else [array]
