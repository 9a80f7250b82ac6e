"""Types and spans of time, as they are typed in a flag or a file of settings."""

import re
from datetime import timedelta

import pyarrow as pa


def parse_type(text: str) -> pa.DataType:
    """Read a type as Arrow prints it."""
    name = text.replace(" ", "")
    try:
        if decimal := re.fullmatch(r"(?i)decimal(128|256)?\((\d{1,2}),(-?\d{1,2})\)", name):
            precision, scale = int(decimal[2]), int(decimal[3])
            wide = decimal[1] == "256" or precision > 38
            return (pa.decimal256 if wide else pa.decimal128)(precision, scale)
        if zoned := re.fullmatch(r"timestamp\[(\w+),tz=(.+)\]", name):
            return pa.timestamp(zoned[1], zoned[2])
        return pa.type_for_alias(name)
    except ValueError:
        raise ValueError(
            "Name a type such as string, int64, decimal(12,2) or timestamp[us]."
        ) from None


def parse_span(text: str) -> int | timedelta:
    """Read how far back something reaches."""
    if not (match := re.fullmatch(r"(\d{1,18})|(\d{1,8})([smhd])", text)):
        raise ValueError("Give a number, or a time such as 90s, 30m, 12h or 7d.")
    unit = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}.get(match[3])
    return timedelta(**{unit: int(match[2])}) if unit else int(match[1])
