"""The INT96 timestamps of Hive, Impala and Spark, which have more range than any Arrow type.

Each is read twice: in microseconds, which may cut it, and in nanoseconds, which may wrap.
"""

import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError, WrongGuessError
from etl.values.nested import stored_leaves
from etl.values.spelling import is_text


def lost_nanoseconds(microseconds: pa.Array, nanoseconds: pa.Array) -> pa.Array:
    """Return what the reading in microseconds cut from each value."""
    # The cast wraps just as the reader did, so the difference is right even then.
    whole = microseconds.cast(nanoseconds.type, safe=False)
    return pc.subtract(nanoseconds.view(pa.int64()), whole.view(pa.int64()))


def exact(microseconds: pa.Array, extra: pa.Array, wanted: pa.Field, guessed: bool) -> pa.Array:
    """Put the two parts together as the wanted column can hold them, or raise."""
    kinds, name = stored_leaves(wanted.type), wanted.name
    as_text = f'schema={{"{name}": pa.string()}}'
    if any(getattr(kind, "unit", None) == "ns" for kind in kinds):
        try:
            whole = microseconds.cast(pa.timestamp("ns")).view(pa.int64())
            return pc.add_checked(whole, extra).view(pa.timestamp("ns"))
        except pa.ArrowInvalid:
            raise EtlError(
                f'column "{name}" has timestamps outside the years 1678 to 2261, which '
                f"timestamp[ns] cannot hold. Pass {as_text} to keep every value, as text."
            ) from None
    if any(map(is_text, kinds)) and not any(map(pa.types.is_timestamp, kinds)):
        digits = pc.replace_substring(pc.ascii_lpad(extra.cast(pa.string()), 3, "0"), "000", "")
        return pc.binary_join_element_wise(microseconds.cast(pa.string()), digits, "")
    if not pc.max(extra).as_py():
        return microseconds
    # Another file may store the column in nanoseconds, which would then be its type.
    raise (WrongGuessError if guessed else EtlError)(
        f'column "{name}" has timestamps with nanoseconds. Pass '
        f'schema={{"{name}": pa.timestamp("ns")}}, or {as_text} if it also has years outside '
        "1678 to 2261."
    )
