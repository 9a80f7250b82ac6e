"""What a merge has decided about single rows: saved by its reducers, and applied to each file."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.ops.aggregate.keys import plain_type
from etl.ops.merge import DELETED, PLACE, VERDICT, Verdict
from etl.sinks.files.merge_inputs import ROW_BITS, Input
from etl.sinks.files.rewrite import conformed
from etl.storage.base import OutputStore
from etl.values.arrays import is_true, to_arrow, to_integers, whole


@dataclass(frozen=True)
class Saved:
    """Where one reducer's verdicts on one input are, and how many of them drop a row."""

    path: str
    batch: int
    dropped: int


def save(
    store: OutputStore,
    folder: str,
    rule: Callable[[pa.Table], pa.Table],
    tables: Iterator[pa.Table],
) -> dict[int, Saved]:
    """In a reducer: judge its keys, and write an Arrow file with a batch for each input."""
    judged = [verdicts for table in tables if len(table) and len(verdicts := rule(table))]
    if not judged:
        return {}
    verdicts = pa.concat_tables(judged).sort_by(PLACE)
    numbers, starts = np.unique(to_integers(whole(verdicts[PLACE])) >> ROW_BITS, return_index=True)
    path, saved = f"{folder}/{uuid.uuid4().hex}", {}
    with store.create(path) as sink, pa.ipc.new_file(sink, verdicts.schema) as writer:
        for i, (start, end) in enumerate(zip(starts, [*starts[1:], len(verdicts)], strict=True)):
            batch = pa.record_batch(list(map(whole, verdicts[start:end].columns)), verdicts.schema)
            writer.write_batch(batch)
            dropped = int((to_integers(batch[VERDICT]) == Verdict.DROP).sum())
            saved[int(numbers[i])] = Saved(path, i, dropped)
    return saved


@dataclass(frozen=True)
class Judged:
    """An input of a merge, as its verdicts leave it. `schema` is that of the output."""

    input: Input
    saved: Sequence[Saved]
    store: OutputStore
    schema: pa.Schema

    def __str__(self) -> str:
        return str(self.input)

    @property
    def rows(self) -> int | None:
        """How many rows stay, if that is known."""
        rows = self.input.file.rows
        return rows and rows - sum(each.dropped for each in self.saved)

    def read(self) -> Iterator[pa.Table]:
        file = self.input.file
        if not self.saved:
            yield from file.read()
            return
        verdicts = pa.Table.from_batches(map(self._load, self.saved)).sort_by(PLACE)
        rows = to_integers(whole(verdicts[PLACE])) - (self.input.number << ROW_BITS)
        plain = pa.schema(each.with_type(plain_type(each.type)) for each in self.schema)
        start = 0
        for table in file.read():
            first, last = np.searchsorted(rows, [start, start + len(table)])
            if first == last:
                yield table
            else:
                places = rows[first:last] - start
                yield _applied(conformed(file, table, plain), places, verdicts[first:last])
            start += len(table)

    def _load(self, saved: Saved) -> pa.RecordBatch:
        with self.store.open(saved.path) as stream:
            return pa.ipc.open_file(stream).get_batch(saved.batch)


def _applied(table: pa.Table, rows: np.ndarray, verdicts: pa.Table) -> pa.Table:
    """Carry out the verdicts on some rows of a table."""
    codes = np.full(len(table), -1, np.int8)
    codes[rows] = to_integers(whole(verdicts[VERDICT]))
    changed = {}
    if (flagged := codes == Verdict.FLAG).any():
        changed[DELETED] = to_arrow(flagged | is_true(whole(table[DELETED])))
    if (heirs := codes == Verdict.INHERIT).any():
        origins = to_arrow(np.cumsum(codes >= 0) - 1, heirs)
        inherited = verdicts.drop_columns([PLACE, VERDICT])
        changed |= {name: pc.take(inherited[name], origins) for name in inherited.column_names}
    columns = [changed.get(name, table[name]) for name in table.column_names]
    return pa.table(columns, table.schema).filter(to_arrow(codes != Verdict.DROP))


def by_input(receipts: Sequence[dict[int, Saved]]) -> dict[int, list[Saved]]:
    """Regroup what the reducers saved."""
    saved = defaultdict(list)
    for receipt in receipts:
        for number, each in receipt.items():
            saved[number].append(each)
    return saved
