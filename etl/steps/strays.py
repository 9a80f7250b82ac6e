"""Find the Python values that Arrow converts, in silence, to the type of their neighbours."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

_LISTS = (list, tuple, set)


def refuse_strays(name: str, values: Any, kind: pa.DataType) -> None:
    """Raise if Arrow read True as a number, or a number as a time, to give `values` this type."""
    if not isinstance(values, Iterable) or str(getattr(values, "dtype", "object")) != "object":
        return
    if pa.types.is_struct(kind):
        rows = [each for each in values if isinstance(each, dict)]
        for field in kind:
            refuse_strays(name, [row.get(field.name) for row in rows], field.type)
    elif pa.types.is_list(kind):
        items = chain.from_iterable(each for each in values if isinstance(each, _LISTS))
        refuse_strays(name, items, kind.value_type)
    elif strays := _strays_of(kind):
        for found in set(map(type, values)):
            if issubclass(found, strays) and found is not np.timedelta64:  # a NumPy integer
                raise ValueError(
                    f'Column "{name}" holds {kind} in some places and {found.__name__} in others.'
                )


def _strays_of(kind: pa.DataType) -> tuple[type, ...]:
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        return bool, np.bool_
    return (int, np.integer) if pa.types.is_temporal(kind) else ()
