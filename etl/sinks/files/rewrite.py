"""Write rows that an output or its staging already holds as new pieces."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
import pyarrow as pa

from etl.errors import EtlError
from etl.ops.aggregate.keys import key_order
from etl.sinks.files import assemble
from etl.sinks.files.fitting import conform_unflagged
from etl.sinks.files.parts import Piece, PieceWriter
from etl.values.arrays import to_arrow
from etl.values.batches import gathered
from etl.values.schema import conform, empty_table, viewless
from etl.write_job import WriteJob

T = TypeVar("T")

_SORTED_BYTES = 16 << 20


class Rows(Protocol):
    """A file of rows. As text, it names that file."""

    def read(self) -> Iterator[pa.Table]: ...


@dataclass(frozen=True)
class _Group:
    """The files that one task joins."""

    files: Sequence[Rows]

    def __str__(self) -> str:
        return f"{self.files[0]}{f' and {len(self.files) - 1:,} more' * (len(self.files) > 1)}"


def packed(files: Iterable[T], size: int, weigh: Callable[[T], int]) -> list[list[T]]:
    """Join neighbours for as long as together they weigh at most `size`."""
    groups: list[list[T]] = []
    room = -1
    for file in files:
        if weigh(file) > room:
            groups.append([])
            room = size
        groups[-1].append(file)
        room -= weigh(file)
    return groups


@dataclass(frozen=True)
class Rewriter:
    """Writes groups of files in `schema`.

    A piece ends once it has `most_rows`, unless all are joined into so many `parts`. Rows that
    stand close together are put in order of `key`.
    """

    writer: PieceWriter
    schema: pa.Schema
    parts: int | None = None
    most_rows: int | None = None
    key: Sequence[str] = ()

    def run(self, job: WriteJob, groups: Sequence[Sequence[Rows]]) -> list[Piece]:
        """Give each group a task, and return the pieces in order."""
        is_one_piece = self.parts == 1 and len(groups) < 2 and not self.writer.partition_by
        parts = None if is_one_piece else self.parts
        write = functools.partial(self._write, bool(parts))
        receipts = job.map("rewrite", write, list(map(_Group, groups))) if groups else []
        pieces = [piece for receipt in receipts for piece in receipt]
        return assemble.finish(job, self.writer, pieces, parts, self.schema)

    def at_least_one(self, pieces: list[Piece]) -> list[Piece]:
        """Return the pieces of a whole output. Without rows, an empty one shows its columns."""
        return pieces or self.writer.write(iter([empty_table(self.schema)]), joined=False)

    def _write(self, joined: bool, group: _Group) -> list[Piece]:
        read = (conformed(file, t, self.schema) for file in group.files for t in file.read())
        tables: Iterator[pa.Table] = filter(len, read)
        if self.key:
            tables = map(self._sorted, gathered(tables, _SORTED_BYTES))
        pieces: list[Piece] = []
        for first in tables:
            pieces += self.writer.write(self._some(itertools.chain([first], tables)), joined=joined)
        return pieces

    def _sorted(self, table: pa.Table) -> pa.Table:
        order = key_order(table.select(self.key).columns, len(table))
        if (np.diff(order) == 1).all():
            return table
        return conform(viewless(table).take(to_arrow(order)), self.schema)

    def _some(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        rows = 0
        for table in tables:
            rows += table.num_rows
            yield table
            if self.most_rows and not self.parts and rows >= self.most_rows:
                return


def conformed(file: Rows, table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Give rows of a file the columns and types that their output is to have."""
    try:
        return conform_unflagged(table, schema)
    except EtlError as error:
        raise EtlError(
            f"Cannot give {file} the new schema. {error} Nothing was changed. Give the new rows "
            "the output's type with schema=, or write to another path."
        ) from None
