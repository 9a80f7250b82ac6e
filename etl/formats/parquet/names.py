"""Match one file's columns with those of the others.

Hive and Spark ignore the case of a name, and some writers do not mark their text as text, so the
files of one table may differ in both.
"""

from collections.abc import Iterable

import pyarrow as pa

from etl.errors import EtlError
from etl.formats.parquet.geometry import is_geometry, same_crs
from etl.values.nested import children, with_children

_TEXT_OF = {
    pa.binary(): pa.string(),
    pa.large_binary(): pa.large_string(),
    pa.binary_view(): pa.string_view(),
}


def align(fields: Iterable[pa.Field], known: Iterable[pa.Field]) -> list[pa.Field]:
    """Give fields, at any depth, the spelling of the known ones, and text where those have text.

    Names that one side has in two spellings are different columns, and must match exactly.
    """
    own, theirs = list(fields), {field.name: field for field in known}
    names = [field.name for field in own]
    spellings = _respell(names, theirs) if not theirs.keys() >= set(names) else {}
    twins = (theirs.get(spellings.get(name, name)) for name in names)
    return [
        field
        if twin is None or field.equals(twin, check_metadata=True)
        else _like(field.with_name(twin.name), twin)
        for field, twin in zip(own, twins, strict=True)
    ]


def as_text(field: pa.Field) -> pa.Field:
    """Turn a field of plain bytes into one of text. Leave any other as it is."""
    binary = field.type in list(_TEXT_OF) and not is_geometry(field)
    return field.with_type(_TEXT_OF[field.type]) if binary else field


def _respell(names: list[str], known: Iterable[str]) -> dict[str, str]:
    """Pair the names that only one side has, where they differ in case alone."""
    unmatched: dict[str, tuple[list[str], list[str]]] = {}
    for side, odd in enumerate((set(names) - set(known), set(known) - set(names))):
        for name in sorted(odd):
            unmatched.setdefault(name.lower(), ([], []))[side].append(name)
    spellings = {}
    for ours, theirs in unmatched.values():
        if ours and theirs:
            if ours[1:] or theirs[1:]:
                raise EtlError(
                    f"the columns {', '.join(ours + theirs)} differ only in case, and there is no "
                    "telling which are the same. Read this file apart from the others."
                )
            spellings[ours[0]] = theirs[0]
    return spellings


def _like(field: pa.Field, twin: pa.Field) -> pa.Field:
    kind, other = field.type, twin.type
    if is_geometry(field) and is_geometry(twin):
        return same_crs(field, twin)
    if not kind.num_fields:
        other = other.value_type if pa.types.is_dictionary(other) else other
        return as_text(field) if other in _TEXT_OF.values() else field
    if pa.types.is_struct(kind) and pa.types.is_struct(other):
        return field.with_type(pa.struct(align(kind, other)))
    if not pa.types.is_struct(kind) and other.num_fields == 1 and not pa.types.is_struct(other):
        return field.with_type(with_children(kind, [_like(*children(kind), *children(other))]))
    return field
