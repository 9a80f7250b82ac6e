"""How a table's rows are stored, which decides whether ranges of `ctid` serve it best."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from etl.databases.model import Select, Size
from etl.databases.postgres.syntax import text

FAMILY = """
WITH RECURSIVE family (oid) AS (
    SELECT {table}::oid
    UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN family ON inhparent = family.oid
)
"""

_SIZES = """
SELECT greatest(reltuples, 0) / greatest(relpages, 1) * blocks, pg_table_size(oid), blocks
FROM pg_catalog.pg_class JOIN family USING (oid),
     LATERAL (SELECT pg_relation_size(oid) / current_setting('block_size')::int) size (blocks)
WHERE relkind IN ('r', 'm')
"""

_HAS_STATISTICS = """
SELECT 1 FROM pg_catalog.pg_class c JOIN family USING (oid)
JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
JOIN pg_catalog.pg_stats ON schemaname = nspname AND tablename = relname LIMIT 1
"""
# A standby does not count the primary's writes.
_ONLY_GROWS = """
SELECT NOT pg_is_in_recovery()
       AND sum(pg_stat_get_tuples_updated(oid) + pg_stat_get_tuples_deleted(oid)) = 0
FROM family
"""
# Fewer rows cost too little to give up their order for.
_MANY_ROWS = 500_000

_BLOCKS_TO_COUNT, _BLOCKS_TO_WALK = 256, 32
# A walk of the index may fetch each block this many times before a scan is clearly cheaper.
_MOST_VISITS = 5
_VISITS = """
SELECT count(*) FILTER (WHERE block IS DISTINCT FROM previous), count(DISTINCT block)
FROM (SELECT {block}, lag({block}) OVER (ORDER BY {key}) FROM {sample}) walk (block, previous)
"""
_BLOCK = "(tableoid::int8 << 31 # (ctid::text::point)[0]::int8)"

# Each transaction before the first number had ended when the snapshot was taken. A rewrite moves
# the rows without marking them as new, but gives the table another file.
_VERSION = """
SELECT pg_snapshot_xmin(pg_current_snapshot())::text || ' '
       || md5(string_agg(concat(pg_relation_filenode(oid)), ' ' ORDER BY oid))
FROM family
"""


@dataclass(frozen=True)
class Heap:
    """The blocks of a table, and those of its partitions and other descendants."""

    connection: sa.Connection
    table: str

    def size(self, may_sample: bool) -> Size:
        """Add up the statistics. A sample stands in for them until the table is analysed."""
        found = [[int(number or 0) for number in row] for row in self._ask_family(_SIZES)]
        rows, size = (sum(row[place] for row in found) for place in (0, 1))
        whole = Size(rows, size, heaps=tuple(blocks for _, _, blocks in found))
        unanalysed = sum(blocks for rows, _, blocks in found if not rows)
        if not may_sample or unanalysed <= max(_BLOCKS_TO_COUNT, whole.blocks / 2):
            return whole
        ((sampled,),) = self._ask(f"SELECT count(*) FROM {self._sample(_BLOCKS_TO_COUNT, whole)}")
        return replace(whole, rows=sampled * whole.blocks // _BLOCKS_TO_COUNT)

    def why_scan(self, rows: Select, key: Sequence[str], size: Size) -> str | None:
        """Say why ranges of the key would cost more than one scan, if they would."""
        if not size.blocks:  # An extension keeps the rows elsewhere.
            return None
        if size.rows >= _MANY_ROWS and not self._ask_family(_HAS_STATISTICS):
            why = "the table was never analysed, so the server would sort each range of the key"
        elif self._is_scattered(key, size):
            why = "the table is not stored in key order"
        elif size.rows >= _MANY_ROWS and not rows.where and self._ask_family(_ONLY_GROWS)[0][0]:
            # Its rows are in about key order anyway, and its finished pages will stay as they are.
            why = "the table only grows, and one scan costs less than its index and a count"
        else:
            return None
        return None if self._index_spares_it(rows, key) else why

    def _is_scattered(self, key: Sequence[str], size: Size) -> bool:
        """Walk a few blocks in key order, and see how often that comes back to each.

        Unlike `pg_stats.correlation`, this is never missing or stale, and covers the whole key.
        """
        sample = self._sample(_BLOCKS_TO_WALK, size)
        statement = _VISITS.format(block=_BLOCK, key=", ".join(key), sample=sample)
        ((visits, blocks),) = self._ask(statement)
        return bool(visits > _MOST_VISITS * blocks)

    def _index_spares_it(self, rows: Select, key: Sequence[str]) -> bool:
        """Tell whether the server would find the rows by the key, or in its index alone."""
        if rows.where:
            seek = rf"Index Cond: .*(?<![\w$]){re.escape(key[0])}(?![\w$])"
            return bool(re.search(seek, self._plan(rows)))
        return set(rows.columns) <= set(key) and "Index Only Scan" in self._plan(rows)

    def is_read_whole(self, rows: Select) -> bool:
        """Tell whether the rows are all those of one heap: no filter, policy or child has a say."""
        return bool(re.fullmatch("Seq Scan on .*", self._plan(replace(rows, columns=("ctid",)))))

    def version(self) -> str:
        """Describe the table in this snapshot, for `has_changed` in a later one."""
        return str(self._ask_family(_VERSION)[0][0])

    def has_changed(self, rows: Select, version: str, count: int) -> bool:
        """Tell whether these are other rows than the `count` that were read since a `version`.

        A row that is older than that version was there to be read. So if all are, and there are as
        many, none has gone to another address or come from one.
        """
        (then, files), (now, files_now) = version.split(), self.version().split()
        # A row has only the lower half of its transaction's id, so ids are compared by age.
        if files != files_now or not 0 <= int(now) - int(then) < 2**30:
            return True
        newer = f"count(*) FILTER (WHERE age(xmin) BETWEEN 0 AND age('{int(then)}'::xid8::xid))"
        (found,) = self._ask(replace(rows, columns=("count(*)", newer)).standard_sql())
        return tuple(found) != (count, 0)

    def _sample(self, blocks: int, size: Size) -> str:
        percent = 100 * blocks / max(size.blocks, blocks)
        return f"{self.table} TABLESAMPLE SYSTEM ({percent:.9f}) REPEATABLE (0)"

    def _plan(self, rows: Select) -> str:
        lines = self._ask(f"EXPLAIN (COSTS OFF) {rows.standard_sql()}")
        return "\n".join(line for (line,) in lines)

    def _ask_family(self, statement: str) -> Sequence[Any]:
        return self._ask(FAMILY.format(table=f"{text(self.table)}::regclass") + statement)

    def _ask(self, statement: str) -> Sequence[Any]:
        return self.connection.exec_driver_sql(statement).all()
