"""The Arrow type that a name stands for."""

import contextlib

import pyarrow as pa

from etl.errors import UsageError
from etl.ops.sql.evaluation import compute
from etl.ops.sql.expression import parse
from etl.values.batches import no_columns


def as_type(name: str) -> pa.DataType:
    """Arrow's names come first, so `int8` has eight bits."""
    with contextlib.suppress(ValueError):
        return pa.type_for_alias(name)
    if name.strip().lower() not in ("decimal", "numeric"):  # DuckDB would choose the digits.
        with contextlib.suppress(UsageError):
            if (null := parse(f"CAST(NULL AS {name})")).tree["class"] == "CAST":
                return compute(no_columns(0), [null])[0].type
    raise UsageError(
        f'There is no type "{name}". Pass an Arrow type such as pa.int64(), or a name in SQL such '
        'as "bigint", "text" or "decimal(12, 2)".'
    )
