"""Send rows by LOAD DATA where the server and the driver allow it, and else by long INSERTs."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from etl.databases.mysql import pymysql_internals
from etl.databases.own_tables import STAGING_PREFIX
from etl.databases.target_table import TargetColumn
from etl.databases.transport import raw
from etl.databases.writer import Writer
from etl.errors import EtlError
from etl.values import strings
from etl.values.arrays import offsets_and_bytes
from etl.values.rendering.characters import replace
from etl.values.rendering.fields import Field, delimited, joined
from etl.values.spelling import hex_digits, is_number, to_text

_QUERY = 0x03
_PACKET_BYTES = 1 << 18  # Every server's max_allowed_packet is above this.
_IN_FILE = {"\\": "\\\\", "\n": "\\n", "\t": "\\t", "\0": "\\0"}
_IN_LITERAL = {"\\": "\\\\", "'": "''", "\0": "\\0"}


def load_data(
    writer: Writer, table: str, columns: Sequence[TargetColumn], arrays: Sequence[pa.Array]
) -> None:
    """Answer the server's request for a file with the rows, whichever file it names."""
    places, settings = [], []
    for number, column in enumerate(columns):
        name = writer.quote(column.name)
        decoding = "UNHEX({})" if column.type == pa.binary() else None
        # As text, 0 would be the year 2000, and 1 the bits of that character.
        decoding = "CAST({} AS UNSIGNED)" if column.base in ("bit", "year") else decoding
        places.append(f"@v{number}" if decoding else name)
        settings += [f"{name} = {decoding.format(places[-1])}"] if decoding else []
    fields = [Field(_spell(each, _IN_FILE), "\\N") for each in arrays]
    data = strings.content(delimited(fields, "\t", "\n"))
    statement = f"LOAD DATA LOCAL INFILE 'rows' INTO TABLE {table} CHARACTER SET utf8mb4"
    statement += f" ({', '.join(places)})" + f" SET {', '.join(settings)}" * bool(settings)

    link = raw(writer.connection)
    pymysql_internals.send(link, _QUERY, statement)
    pymysql_internals.packet(link)
    for start in range(0, len(data), _PACKET_BYTES):
        pymysql_internals.send_packet(link, bytes(data[start : start + _PACKET_BYTES]))
    pymysql_internals.send_packet(link, b"")
    pymysql_internals.packet(link)
    require_no_warning(writer)


def insert(
    writer: Writer, table: str, columns: Sequence[TargetColumn], arrays: Sequence[pa.Array]
) -> None:
    gaps = ["(", *[","] * (len(arrays) - 1), "),"]
    ends, data = offsets_and_bytes(joined(list(map(_literals, arrays)), gaps))
    # Each statement ends with the first row that passes a multiple of the size.
    cuts = np.unique(ends[np.searchsorted(ends, [*range(0, len(data), _PACKET_BYTES), len(data)])])
    start = f"INSERT INTO {table} ({writer.listed(each.name for each in columns)}) VALUES "
    for first, end in pairwise(cuts):
        writer.run(start + str(data[first : end - 1].data, "utf-8"))
        require_no_warning(writer)


def require_no_warning(writer: Writer) -> None:
    """LOAD DATA LOCAL only warns of a value that it changes, even in strict mode."""
    if writer.run("SHOW COUNT(*) WARNINGS").scalar():
        *_, message = writer.run("SHOW WARNINGS LIMIT 1").first() or ["it does not say which"]
        said = re.sub(rf"`[^`]*`\.`{STAGING_PREFIX}\w+`\.| at row \d+", "", message)
        raise EtlError(
            f"The server would not keep a value as it is: {said}. Change the value first, or the "
            "column's type."
        )


def _literals(values: pa.Array) -> Field:
    text = _spell(values, _IN_LITERAL)
    if values.type == pa.binary():
        return Field(strings.concat("X'", text, "'"), "NULL")
    # A float is quoted, as without an exponent it would be a decimal, which has too few digits.
    is_exact = is_number(values.type) and not pa.types.is_floating(values.type)
    return Field(text, "NULL", "" if is_exact or values.type == pa.bool_() else "'")


def _spell(values: pa.Array, escapes: dict[str, str]) -> pa.Array:
    type_ = values.type
    if type_ == pa.string():
        return replace(values, escapes)
    if type_ == pa.binary():
        return hex_digits(values)
    if pa.types.is_timestamp(type_):
        return to_text(values.view(pa.timestamp(type_.unit)))  # The session is in UTC.
    # The server reads a FLOAT as a DOUBLE first, and two roundings could differ from one.
    wider = {pa.bool_(): pa.uint8(), pa.float32(): pa.float64()}
    return to_text(values.cast(wider.get(type_, type_)))
