"""Values as a person reads them: exact, on one line, and with no two that look alike."""

import pyarrow as pa

from etl.values.spelling import (
    UnwritableError,
    entries,
    is_binary,
    is_list,
    is_text,
    plain,
    to_text,
)

NULL = "NULL"


def previews(column: pa.Array | pa.ChunkedArray, longest: int) -> list[str]:
    """Spell a few values. One of more than `longest` characters is cut, and says so."""
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    return [_cut(text, longest) for chunk in chunks for text in _spelt(chunk, nested=False)]


def quoted_if_unclear(text: str) -> str:
    """Leave text bare, unless it could be taken for something else or steer a terminal."""
    is_clear = text.isprintable() and text == text.strip() and text[:1] not in ("", "'", '"')
    return text if is_clear and text.upper() != NULL else repr(text)


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}... ({len(text) - longest:,} more)"


def _spelt(array: pa.Array, *, nested: bool) -> list[str]:
    array = plain(array)
    return [_one(array.slice(row, 1), nested) for row in range(len(array))]


def _one(array: pa.Array, nested: bool) -> str:
    """Spell the value of an array of one."""
    kind, value = array.type, array[0]
    if not value.is_valid:
        return NULL
    if is_text(kind):
        text = value.as_buffer().to_pybytes().decode(errors="surrogateescape")
        return repr(text) if nested else quoted_if_unclear(text)
    if is_binary(kind):
        return repr(value.as_py())
    if pa.types.is_union(kind):
        return _one(plain(pa.repeat(value.value, 1)), nested)
    if pa.types.is_struct(kind):
        fields = (_spelt(child, nested=True)[0] for child in array.flatten())
        return _braced(list(map(quoted_if_unclear, kind.names)), list(fields))
    if pa.types.is_map(kind):
        keys, items = entries(array).flatten().flatten()
        return _braced(_spelt(keys, nested=True), _spelt(items, nested=True))
    if is_list(kind):
        return f"[{', '.join(_spelt(array.flatten(), nested=True))}]"
    try:
        return str(to_text(array)[0].as_py())
    except UnwritableError:
        return _without_text_form(array)


def _braced(names: list[str], values: list[str]) -> str:
    return f"{{{', '.join(map('{}: {}'.format, names, values))}}}"


def _without_text_form(array: pa.Array) -> str:
    kind = array.type
    if pa.types.is_interval(kind):
        months, days, nanoseconds = array[0].as_py()
        return f"{months} months {days} days {nanoseconds} ns"
    return f"{array[0].value} as {kind}"
