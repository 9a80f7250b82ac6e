"""Correct two faults in how PyIceberg 0.12 reads manifests.

The corrections hold for the whole process, since PyIceberg's own commits meet the faults too.
Neither changes what it already reads rightly.
"""

import json
import struct
from typing import Any

from pyiceberg.avro.file import AvroFileHeader
from pyiceberg.avro.reader import DoubleReader
from pyiceberg.schema import Schema
from pyiceberg.utils.schema_conversion import AvroSchemaConversion


def correct_pyiceberg() -> None:
    DoubleReader.read = _read_double  # type: ignore[method-assign]
    AvroFileHeader.get_schema = _get_schema  # type: ignore[method-assign]


def _read_double(self: DoubleReader, decoder: Any) -> float:
    """Its compiled decoder rounds a double to 32 bits, and so changes partition values."""
    return float(struct.unpack("<d", decoder.read(8))[0])


def _get_schema(self: AvroFileHeader) -> Schema:
    """It knows no type by name, which is how Spark gives a decimal or a UUID the second time."""
    return AvroSchemaConversion().avro_to_iceberg(
        _spelt_out(json.loads(self.meta["avro.schema"]), {})
    )


def _spelt_out(avro: Any, fixed: dict[str, Any]) -> Any:
    """Replace each name of a fixed type with its definition, which comes earlier."""
    if isinstance(avro, str):
        return fixed.get(avro, avro)
    if isinstance(avro, list):
        return [_spelt_out(each, fixed) for each in avro]
    if avro["type"] == "fixed":
        fixed[avro["name"]] = avro
    inner = (key for key in ("type", "fields", "items", "values") if key in avro)
    return avro | {key: _spelt_out(avro[key], fixed) for key in inner}
