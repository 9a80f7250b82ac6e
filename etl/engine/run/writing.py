"""Hand a task's rows to a sink, and make sure that its receipt stands for all of them."""

from collections.abc import Iterator

import cloudpickle
import pyarrow as pa

from etl.engine.run.caps import current_worker
from etl.errors import UsageError
from etl.sink import R, Sink


def require_picklable(thing: object, name: str) -> None:
    """Say why a sink or a receipt cannot be sent, which Dask would bury in a long report."""
    try:
        cloudpickle.dumps(thing)
    except Exception as error:
        raise UsageError(
            f"{name} cannot be pickled, as a cluster needs: {error}. Keep files and connections "
            "inside the sink's methods, or leave them out in its `__getstate__`."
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
    if current_worker():
        require_picklable(receipt, f"The receipt of {sink.describe()}")
    return receipt
