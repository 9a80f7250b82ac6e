"""The schema that Spark keeps in a table's properties, and believes before the metastore's."""

import json
from collections.abc import Mapping
from typing import Any

from etl.hive.types import Columns, HiveType

PROVIDER = "spark.sql.sources.provider"
_SCHEMA = "spark.sql.sources.schema"
_DECLARED = "__CHAR_VARCHAR_TYPE_STRING"
_PART = 4000  # characters; the longest value that every metastore can store
_SPARK_NAMES = {"tinyint": "byte", "smallint": "short", "int": "integer", "bigint": "long"}
_HIVE_NAMES = {spark: hive for hive, spark in _SPARK_NAMES.items()} | {"timestamp_ntz": "timestamp"}


def columns_of(properties: Mapping[str, str]) -> Columns:
    """Return the columns as Spark knows them, partition columns too. There may be none."""
    return {
        field["name"].lower(): field["metadata"].get(_DECLARED) or _hive(field["type"])
        for field in _fields(properties)
    }


def with_columns(properties: Mapping[str, str], columns: Columns) -> dict[str, str]:
    """Return a table's properties with these columns in Spark's schema, if it has one."""
    if not (known := {field["name"].lower(): field for field in _fields(properties)}):
        return dict(properties)
    before = columns_of(properties)

    def field(name: str, kind: str) -> dict[str, Any]:
        old = known.get(name, {"name": name, "nullable": True, "metadata": {}})
        if before.get(name, "").lower() == kind.lower():
            return old
        notes = {key: value for key, value in old["metadata"].items() if key != _DECLARED}
        return old | {"type": _spark(HiveType.parse(kind)), "metadata": notes}

    text = json.dumps({"type": "struct", "fields": [field(*each) for each in columns.items()]})
    parts = [text[at : at + _PART] for at in range(0, len(text), _PART)]
    stale = (f"{_SCHEMA}.part.", f"{_SCHEMA}.numParts")
    kept = {k: v for k, v in properties.items() if k != _SCHEMA and not k.startswith(stale)}
    numbered = {f"{_SCHEMA}.part.{number}": part for number, part in enumerate(parts)}
    return kept | numbered | {f"{_SCHEMA}.numParts": str(len(parts))}


def _fields(properties: Mapping[str, str]) -> list[dict[str, Any]]:
    count = int(properties.get(f"{_SCHEMA}.numParts", 0))
    parts = (properties[f"{_SCHEMA}.part.{number}"] for number in range(count))
    text = properties.get(_SCHEMA) or "".join(parts)
    return [{"metadata": {}} | field for field in json.loads(text)["fields"]] if text else []


def _hive(kind: Any) -> str:
    if isinstance(kind, str):
        return _HIVE_NAMES.get(kind, kind)
    if kind["type"] == "array":
        return f"array<{_hive(kind['elementType'])}>"
    if kind["type"] == "map":
        return f"map<{_hive(kind['keyType'])},{_hive(kind['valueType'])}>"
    if kind["type"] == "udt":
        return _hive(kind["sqlType"])
    return f"struct<{','.join(f['name'] + ':' + _hive(f['type']) for f in kind['fields'])}>"


def _spark(kind: HiveType) -> Any:
    inner = [_spark(member) for _, member in kind.members]
    if kind.name == "array":
        return {"type": "array", "elementType": inner[0], "containsNull": True}
    if kind.name == "map":
        key, value = inner
        return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
    if kind.name == "struct":
        named = zip((name for name, _ in kind.members), inner, strict=True)
        fields = [{"name": n, "type": t, "nullable": True, "metadata": {}} for n, t in named]
        return {"type": "struct", "fields": fields}
    return _SPARK_NAMES.get(kind.name, str(kind))
