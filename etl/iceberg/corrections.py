"""Correct a fault of PyIceberg 0.12, for the whole process, since its own commits meet it too."""

import struct
from typing import Any

from pyiceberg.avro.reader import DoubleReader


def keep_doubles_exact() -> None:
    """Its compiled Avro decoder rounds a double to 32 bits, and so changes partition values."""
    DoubleReader.read = _read_double  # type: ignore[method-assign]


def _read_double(self: DoubleReader, decoder: Any) -> float:
    return float(struct.unpack("<d", decoder.read(8))[0])
