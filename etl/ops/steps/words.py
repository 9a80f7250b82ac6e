"""The step that makes a row of each word of a column."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from etl.errors import ColumnTypeError, UsageError
from etl.ops.steps.step import Demand, TypedStep
from etl.spreading import spread
from etl.values import words
from etl.values.arrays import Vector, byte_lengths, is_bytes, list_offsets, to_arrow, whole
from etl.values.batches import BATCH_BYTES
from etl.values.schema import conform, empty_table, require_columns, viewless
from etl.values.spelling import is_text
from etl.values.wrappers import unwrap

WHITE_SPACE = " \t\n\r\f"
"""What separates words in Java's `StringTokenizer`, and so in Hadoop's WordCount."""


@dataclass(frozen=True, eq=False)
class SplitWords(TypedStep):
    """Put the words of `column` in its place, as `name`. Repeat the others, unless `unused`."""

    drops = repeats = True

    column: str
    name: str
    separators: str
    unused: frozenset[str] = frozenset()

    def describe(self) -> str:
        own = "" if self.separators == WHITE_SPACE else f", separators={self.separators!r}"
        return f"split_words({self.column} to {self.name}{own})"

    def run(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        return spread(
            lambda table: self._pieces(table) if len(table) else [self.apply_if_known(table)],
            tables,
        )

    def apply(self, table: pa.Table) -> pa.Table:
        if len(table):
            return pa.concat_tables(self._pieces(table))
        return empty_table(self._output_schema(table.schema))

    def pushed_down(self, demand: Demand, schema: pa.Schema) -> tuple[TypedStep, Demand]:
        unused = frozenset(schema.names) - demand.columns - {self.column}
        return replace(self, unused=unused), demand.traced(self.origin).plus([self.column])

    def origin(self, name: str) -> str | None:
        return None if name in (self.column, self.name) else name

    def _output_schema(self, source: pa.Schema) -> pa.Schema:
        require_columns([self.column], source.names)
        kind = unwrap(source.field(self.column).type)
        if not (is_text(kind) or pa.types.is_null(kind)):
            raise ColumnTypeError(
                f'split_words takes text, and "{self.column}" is {kind}. Cast it first, as in '
                f'cast({{"{self.column}": "string"}}).'
            )
        if self.name != self.column and self.name in source.names:
            raise UsageError(
                f'After {self.describe()} there would be two columns named "{self.name}". '
                "Pass another name=, or drop the other column."
            )
        word = pa.field(self.name, kind if kind == pa.large_string() else pa.string(), False)
        kept = (field for field in source if field.name not in self.unused)
        return pa.schema([word if field.name == self.column else field for field in kept])

    def _pieces(self, table: pa.Table) -> Iterator[pa.Table]:
        """Yield at least one table. Repeating long values must not make one much above a batch."""
        schema = self._output_schema(table.schema)
        place, word = schema.get_field_index(self.name), schema.field(self.name)
        others = schema.remove(place)
        texts = conform(table.select([self.column]), pa.schema({self.column: word.type}))
        found, rows = words.split(whole(texts[0]), self.separators, with_rows=len(others) > 0)
        if not len(others):
            yield pa.Table.from_arrays([found], schema=schema)
            return
        repeated = viewless(table.select(others.names)).combine_chunks()
        sizes = np.cumsum(np.sum([_sizes(whole(each)) for each in repeated.columns], 0)[rows])
        cuts = np.flatnonzero(np.diff(sizes // BATCH_BYTES)) + 1
        for start, end in pairwise([0, *cuts.tolist(), len(rows)]):
            piece = conform(repeated.take(to_arrow(rows[start:end])), others)
            yield piece.add_column(place, word, found[start:end])


def _sizes(values: pa.Array) -> Vector:
    """Estimate the bytes of each value."""
    kind = values.type
    if is_bytes(kind):
        return byte_lengths(values).astype(np.int64) + 4
    if pa.types.is_struct(kind):
        return sum(map(_sizes, values.flatten()), np.ones(len(values), np.int64))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        totals = np.append(0, np.cumsum(_sizes(values.flatten())))
        return np.diff(totals[list_offsets(values)]) + 4
    return np.full(len(values), values.nbytes // max(len(values), 1))
