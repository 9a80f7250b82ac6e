"""Take the rows of replaced partitions out of files from before a table's partitions changed."""

import functools
import itertools
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from etl.sinks.files.base import Base, Part
from etl.sinks.files.rewrite import Rewriter
from etl.sinks.files.staged import Staged
from etl.sinks.files.target import Target
from etl.sinks.iceberg.data_files import DataWriter
from etl.sinks.iceberg.partitions import OLDER_SPEC, Spec, partitions
from etl.values.arrays import Vector, to_arrow


@dataclass(frozen=True)
class _Rest:
    """The rows of a file that are in none of the `replaced` partitions."""

    part: Part
    spec: Spec
    replaced: frozenset[str]

    def __str__(self) -> str:
        return str(self.part)

    def _are_replaced(self, table: pa.Table) -> Vector:
        folders = partitions(table, self.spec)
        return np.array([name in self.replaced for name in folders.names], bool)[folders.codes]

    def is_less(self) -> bool:
        tables = self.part.read([field.path[0] for field in self.spec if field.path])
        return any(self._are_replaced(table).any() for table in tables if len(table))

    def read(self) -> Iterator[pa.Table]:
        for table in filter(len, self.part.read()):
            yield table.filter(to_arrow(~self._are_replaced(table)))


def with_older_files(staged: Staged, target: Target, base: Base, writer: DataWriter) -> Staged:
    """Finish a backfill, which so far replaces only files of the present spec."""
    older = tuple(each for each in base.files if posixpath.dirname(each.path) == OLDER_SPEC)
    if not (older and staged.partitions):
        return staged
    inspect, spec = functools.partial(staged.job.map, "inspect"), writer.format.layout.kept_spec
    parts = target.parts_of(inspect, replace(base, files=older), staged.schema)
    rests = [_Rest(part, spec, staged.partitions) for part in parts]
    rests = list(itertools.compress(rests, inspect(_Rest.is_less, rests)))
    kept = Rewriter(writer, staged.schema).run(staged.job, [[rest] for rest in rests])
    return replace(
        staged,
        pieces=kept + staged.pieces,
        removed=staged.removed | {rest.part.entry.path for rest in rests},
        rows_kept=staged.rows_kept + sum(piece.rows for piece in kept),
    )
