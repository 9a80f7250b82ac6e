"""Notice text that the server cannot convert to Unicode, for which it silently sends "?".

Windows lets users define characters of their own, so old GBK, Big5 and Shift JIS data has some.
"""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from etl.counters import counter
from etl.databases.model import Column
from etl.databases.values import INVALID_VALUES
from etl.errors import EtlError

# Every character of these has a code point.
_COMPLETE = ("binary", "latin1", "ucs2", "utf")
# These noncharacters, and then the stored bytes in hexadecimal, stand for such a value.
_MARK = "\uffff\ufffe\uffff"


def is_lossy(charset: str) -> bool:
    """Tell whether a character set can hold text that Unicode lacks."""
    return not charset.startswith(_COMPLETE)


def guarded(column: Column) -> Column:
    """Return the column with a `fetch` that marks each value which conversion would change."""
    converted = "CONVERT({0} USING utf8mb4)"
    kept = f"REPLACE({converted}, '?', '')"
    if column.charset != "gb18030":  # Only there is the replacement character one of its own.
        kept = f"REPLACE({kept}, _utf8mb4 X'EFBFBD', '')"
    # A round trip would also refuse the characters that have two codes, as some in cp932 do.
    exact = f"CHAR_LENGTH({kept}) <=> CHAR_LENGTH(REPLACE({{0}}, '?', ''))"
    marked = f"CONCAT(_utf8mb4 X'{_MARK.encode().hex()}', HEX(CAST({{0}} AS BINARY)))"
    fetch = f"IF({exact}, {converted}, CONVERT({marked} USING utf8mb4))"
    return replace(column, fetch=fetch)


def checked(texts: pa.Array, column: Column, table: str, null_invalid: bool) -> pa.Array:
    """Refuse the values that `guarded` has marked, or make them NULL."""
    marked = pc.starts_with(texts, _MARK)
    if not marked.true_count:
        return texts
    if not null_invalid:
        stored = texts.filter(marked).cast(pa.string())[0].as_py().removeprefix(_MARK)
        raise EtlError(
            f'{table}, column "{column.name}": the server has no Unicode for a character of the '
            f"{column.charset} text X'{stored[:80]}'.\n"
            f'Pass schema={{"{column.name}": pa.binary()}} to keep the stored bytes, '
            'or on_invalid="null" to read such values as NULL.'
        )
    counter(INVALID_VALUES, marked.true_count)
    return pc.if_else(marked, pa.scalar(None, texts.type), texts)
