"""Dask DataFrames in and out. `dask.dataframe` is slow to import, so that waits until here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from dask.delayed import Delayed
from dask.tokenize import tokenize

from etl.engine.plan.query import Node, with_steps
from etl.engine.run.partition import Partition
from etl.engine.run.runner import Runner
from etl.errors import UsageError
from etl.ops.steps.frames import from_frame, to_frame
from etl.ops.steps.functions import Unify
from etl.values.schema import empty_table, is_vague

INCREMENTAL_STAGE = "incremental-table"
"""In the keys of the tasks that hand an incremental source to Dask, so that they can be found."""

_USUAL_PARTITION_BYTES = 16 << 20


@dataclass(frozen=True, eq=False)
class Frame(Node):
    """The node that reads a Dask DataFrame."""

    map_only = False

    frame: Any

    def __post_init__(self) -> None:
        import dask.dataframe as dd

        if not isinstance(self.frame, dd.DataFrame):
            kind = type(self.frame)
            raise UsageError(
                f"from_dask takes a Dask DataFrame, not {kind.__module__}.{kind.__name__}. "
                "For pandas, call dask.dataframe.from_pandas first."
            )

    def outline(self) -> list[str]:
        return [f"Dask DataFrame of {self.frame.npartitions} partitions"]

    def estimated_bytes(self) -> float:
        return int(self.frame.npartitions) * _USUAL_PARTITION_BYTES

    def fingerprint(self) -> str:
        return tokenize(self.frame)

    def schema(self) -> pa.Schema | None:
        """None where a column holds Python objects or categories, which only rows can tell."""
        schema = from_frame(self.frame._meta).schema
        unsure = is_vague(schema) or any(map(pa.types.is_dictionary, schema.types))
        return None if unsure else schema

    @property
    def is_incremental(self) -> bool:
        """Whether the frame is computed from an incremental source."""
        operands = (each for node in self.frame.expr.walk() for each in node.operands)
        keys = (key for each in operands if isinstance(each, Delayed) for key in each.dask)
        return any(f"-{INCREMENTAL_STAGE}-" in str(key) for key in keys)

    def partitions(self, runner: Runner) -> list[Partition]:
        partitions = [
            Partition("from-dask", f"partition {i} of a Dask DataFrame", _tables_of, (delayed,))
            for i, delayed in enumerate(self.frame.to_delayed())
        ]
        return with_steps(partitions, Unify(schema=self.schema()))


def _tables_of(frame: Any) -> Iterator[pa.Table]:
    yield from_frame(frame)


def as_dask(frames: Sequence[Delayed], schema: pa.Schema) -> Any:
    """Wrap delayed pandas frames, with Arrow-backed columns of `schema`."""
    import dask.dataframe as dd

    return dd.from_delayed(list(frames), meta=to_frame(empty_table(schema)), verify_meta=False)
