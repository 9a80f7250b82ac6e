"""How PostgreSQL's SQL is written."""

import bisect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from etl.databases.model import Bound, Column, Select, ServerHash, Size
from etl.databases.syntax import Syntax, enclose

# In a table stored in key order a block gives one point of the sample, whatever it holds.
_BLOCKS_PER_PAGE = 400


def text(value: str) -> str:
    """Write a string literal that means the same under any setting."""
    return "E" + enclose(value.replace("\\", "\\\\"))


class PostgresSyntax(Syntax):
    row_values = True
    subquery_fence = " OFFSET 0"

    def literal(self, value: Any) -> str | None:
        return str(value)

    def sort_terms(self, column: Column) -> Sequence[str]:
        name = self.quote(column.name)
        if column.bound and pa.types.is_integer(column.type):
            return [name]
        # Some types have no order, and in others 1.0 ties with 1.00, or "a" with "A".
        return [*([name] if column.bound else []), f'{name}::text COLLATE "C"']

    def sample(self, rows: Select, fraction: float, size: Size, pages: int) -> Select | None:
        blocks = max(fraction, _BLOCKS_PER_PAGE * pages / size.blocks) if size.blocks else 1
        if blocks < 0.25:
            source = f"{rows.source} TABLESAMPLE SYSTEM ({100 * blocks:.9f}) REPEATABLE (0)"
            rows, fraction = replace(rows, source=source), fraction / blocks
        return rows.narrowed(f"random() < {fraction:.12f}")

    def address_bounds(self, size: Size, pages: int) -> list[Bound] | None:
        longest = max(size.heaps, default=0)
        if longest < 4 * pages:
            return None

        # A range takes the same blocks of each partition, and the short ones end early.
        def before(block: int) -> int:
            return sum(min(block, heap) for heap in size.heaps)

        shares = (page * size.blocks // pages for page in range(1, pages))
        blocks = {bisect.bisect_left(range(longest), share, key=before) for share in shares}
        return [(f"'({block},0)'",) for block in sorted(blocks)]

    def row_hash(self, columns: Sequence[Column]) -> ServerHash:
        # These are the functions of hash partitioning, which cannot change between versions.
        def term(seed: int, column: Column) -> str:
            name = self.quote(column.name)
            if pa.types.is_integer(column.type):
                # The function folds a number into 32 bits, so the seed carries the upper half.
                return f"hashint8extended({name}::int8, ({name}::int8 >> 32 << 16) + {seed})"
            if pa.types.is_timestamp(column.type):
                return f"hashfloat8extended(date_part('epoch', {name}), {seed})"
            return f'hashtextextended({name}::text COLLATE "C", {seed})'

        terms = (f"coalesce({term(i, column)}, {i})" for i, column in enumerate(columns, 1))
        return ServerHash("postgresql", f"hashint4extended(0, {' # '.join(terms)})", pa.int64())

    def unparsed(self, column: Column) -> Column:
        # Drivers turn infinity into the year 9999, a month into 30 days, and JSON into floats.
        if pa.types.is_integer(column.type) or pa.types.is_binary(column.type):
            return column
        fetch = f"CASE WHEN num_nulls({column.fetch}) = 0 THEN concat({column.fetch}) END"
        return replace(column, fetch=f"{fetch} AS etl_text")
