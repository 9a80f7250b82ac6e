"""Hand a task's rows to a sink, and make sure that its receipt stands for all of them."""

from collections.abc import Iterator
from typing import Any

import cloudpickle
import pyarrow as pa

from etl.errors import UsageError
from etl.sink import R, Sink


def require_picklable(sink: Sink[Any]) -> None:
    """Say why a sink cannot be sent to the workers, which Dask would bury in a long report."""
    try:
        cloudpickle.dumps(sink)
    except Exception as error:
        raise UsageError(
            f"{sink.describe()} cannot be pickled for the cluster's workers: {error}. Open files "
            "and connections inside its methods, or leave them out in its `__getstate__`."
        ) from None


def write_all(sink: Sink[R], tables: Iterator[pa.Table]) -> R:
    """Call `sink.write`. A failure to read counts even if the sink catches it."""
    failures: list[Exception] = []

    def batches() -> Iterator[pa.Table]:
        try:
            for table in tables:  # noqa: UP028 (`yield from` would let the sink close them)
                yield table
        except Exception as error:
            failures.append(error)
            raise

    try:
        receipt = sink.write(batches())
    finally:
        if failures:
            raise failures.pop()
    if any(table.num_rows for table in tables):
        raise UsageError(
            f"The `write` of {sink.describe()} returned before it had taken every batch, so rows "
            "would be lost. Go through all the batches, and then return the receipt."
        )
    return receipt
