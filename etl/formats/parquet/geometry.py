"""Carry Parquet's Geometry and Geography annotations, and GeoParquet's, from reader to writer.

In between, such a column is plain bytes, and its field has GeoArrow's metadata. An extension type
would have to be registered with Arrow, where the GeoArrow packages want that name for their own.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from etl.errors import EtlError
from etl.values.nested import children, map_fields, stored_leaves

_NAME = b"ARROW:extension:name"
_DETAILS = b"ARROW:extension:metadata"
_PREFIX = "geoarrow."
_WKB = "geoarrow.wkb"
_DEFAULT_CRS = "OGC:CRS84"


def is_geometry(field: pa.Field) -> bool:
    """Whether a field has GeoArrow's metadata."""
    return _encoding(field).startswith(_PREFIX)


def annotated(schema: pa.Schema, metadata: pq.FileMetaData) -> list[pa.Field]:
    """Mark those fields of a file's Arrow schema that its footer calls geometry."""
    footer = metadata.metadata or {}
    columns = iter(metadata.schema)

    def mark(field: pa.Field) -> pa.Field:
        logical, *_ = [next(columns).logical_type for _ in stored_leaves(field.type)]
        if not str(logical).startswith(("Geometry", "Geography")):
            return field
        facts = json.loads(logical.to_json())
        crs = facts.get("crs", _DEFAULT_CRS)
        if crs.startswith("projjson:"):
            crs = footer.get(crs.removeprefix("projjson:").encode(), crs.encode()).decode()
        edges = facts.get("algorithm", "spherical") if facts["Type"] == "Geography" else None
        return _marked(field, _WKB, crs, edges)

    # Most files have none, which the printed schema shows in one call.
    if b"geo" not in footer and "(Geo" not in str(metadata.schema):
        return list(schema)
    fields = {field.name: map_fields(field, mark) for field in schema}
    with suppress(ValueError, KeyError, TypeError, AttributeError):  # "geo" may be another's key.
        for name, facts in json.loads(footer[b"geo"])["columns"].items():
            if name in fields:
                encoding = _PREFIX + facts["encoding"].lower()
                crs, edges = facts.get("crs", _DEFAULT_CRS), facts.get("edges")
                fields[name] = _marked(fields[name], encoding, crs, edges)
    return list(fields.values())


def same_crs(field: pa.Field, twin: pa.Field) -> pa.Field:
    """Give a field its twin's spelling of their coordinate system. Raise if they have two."""
    if coordinate_system(field) != coordinate_system(twin):
        raise EtlError(
            f'column "{field.name}" has coordinates in {coordinate_system(field)} here, and in '
            f"{coordinate_system(twin)} elsewhere. Read this file apart from the others, or pass "
            f'schema={{"{field.name}": pa.binary()}} for the bytes alone.'
        )
    return field.with_metadata(twin.metadata)


def geometries(fields: pa.Schema | list[pa.Field]) -> Iterator[pa.Field]:
    """Yield the geometry fields, at any depth."""
    for field in fields:
        yield from [field] if is_geometry(field) else geometries(children(field.type))


def for_writer(field: pa.Field) -> pa.Field:
    """Give a leaf of geometry the extension type from which Arrow writes Parquet's annotation."""
    if _encoding(field) != _WKB or field.type not in (pa.binary(), pa.large_binary()):
        return field
    details = _details(field)
    if isinstance(details.get("crs"), dict):
        # Arrow would leave out the PROJJSON of WGS 84 as the default, and DuckDB then sees none.
        details["crs"] = json.dumps(details["crs"], separators=(",", ":"))
    return field.with_type(_Wkb(field.type, json.dumps(details).encode())).remove_metadata()


def geoparquet_footer(schema: pa.Schema) -> dict[bytes, str]:
    """Describe the geometry columns for readers that know only GeoParquet."""
    columns = {}
    for field in filter(is_geometry, schema):
        details, encoding = _details(field), _encoding(field).removeprefix(_PREFIX)
        facts: dict[str, Any] = {"encoding": encoding.replace("wkb", "WKB"), "geometry_types": []}
        if details.get("crs") != _DEFAULT_CRS:
            facts["crs"] = details.get("crs")
        if "edges" in details:
            facts["edges"] = details["edges"]
        # GeoParquet can name a system only in PROJJSON, and knows one kind of curved edge.
        if not isinstance(facts.get("crs"), str) and facts.get("edges") in (None, "spherical"):
            columns[field.name] = facts
    if not columns:
        return {}
    record = {"version": "1.1.0", "primary_column": next(iter(columns)), "columns": columns}
    return {b"geo": json.dumps(record)}


class _Wkb(pa.ExtensionType):  # type: ignore[misc]
    def __init__(self, storage: pa.DataType, details: bytes) -> None:
        self._details = details
        super().__init__(storage, _WKB)

    def __arrow_ext_serialize__(self) -> bytes:
        return self._details

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, details: bytes) -> "_Wkb":
        return cls(storage, details)


def _encoding(field: pa.Field) -> str:
    return str((field.metadata or {}).get(_NAME, b"").decode())


def _details(field: pa.Field) -> dict[str, Any]:
    details = dict(json.loads(field.metadata.get(_DETAILS) or "{}"))
    if isinstance(crs := details.get("crs"), str) and crs.startswith("{"):
        details["crs"] = json.loads(crs)
    return details


def _marked(field: pa.Field, encoding: str, crs: Any, edges: str | None) -> pa.Field:
    if is_geometry(field) or isinstance(field.type, pa.BaseExtensionType):
        return field
    details = {} if crs in (None, "srid:0") else {"crs": crs}
    if edges not in (None, "planar"):
        details["edges"] = edges
    return field.with_metadata({_NAME: encoding, _DETAILS: json.dumps(details)})


def coordinate_system(field: pa.Field) -> str:
    """Name a field's coordinate system, by its authority's code where it has one."""
    details = _details(field)
    crs = details.get("crs") or "an unknown system"
    if isinstance(crs, dict):
        code = crs.get("id")
        crs = f"{code['authority']}:{code['code']}" if code else json.dumps(crs, sort_keys=True)
    # Parquet always puts longitude first, which makes these two the same.
    name = _DEFAULT_CRS if crs == "EPSG:4326" else str(crs)
    return f"{name} with {details['edges']} edges" if "edges" in details else name
