"""How much memory rows take once decoded, which may be thousands of times their size on disk."""

from collections.abc import Iterable

import pyarrow as pa

BATCH_BYTES = 4 << 20
BATCH_ROWS = 1 << 16
_OFFSET_BYTES = 4


def row_bytes(fields: Iterable[pa.Field]) -> int:
    """Count the bytes that a row takes even if it is all NULL."""
    return sum(slot_bytes(field.type) for field in fields)


def slot_bytes(kind: pa.DataType) -> int:
    """Count the bytes that each value of a type takes, without its text or its list's items."""
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_struct(kind):
        return 1 + row_bytes(kind)
    if pa.types.is_fixed_size_list(kind):
        return int(kind.list_size * slot_bytes(kind.value_type))
    try:
        return max(1, int(kind.bit_width) // 8)
    except ValueError:  # The type has no fixed width.
        return _OFFSET_BYTES
