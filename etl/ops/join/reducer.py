"""Join a reducer's shares of two sides: hold the smaller, and pass the larger by it."""

from collections.abc import Iterator

import pyarrow as pa

from etl.ops.aggregate.combiner import concat, windows
from etl.ops.join.joining import Hand, Joining, Schemas
from etl.ops.join.lookup import Lookup, Matcher, held_bytes
from etl.ops.run import Run, Share
from etl.values.arrays import Vector
from etl.values.batches import at_least_one
from etl.values.schema import empty_table

BLOCK_BYTES = 96 << 20
"""The most that a reducer holds. Of more, it takes a block at a time, and the other side anew."""


def reduce(joining: Joining, schemas: Schemas, left: Share, right: Share) -> Iterator[pa.Table]:
    """Yield at least one table. A key with very many rows makes its side the one that streams."""
    nothing = empty_table(joining.output_schema(schemas))
    return at_least_one(_joined(joining, schemas, (left, right)), nothing)


def _joined(joining: Joining, schemas: Schemas, shares: tuple[Share, Share]) -> Iterator[pa.Table]:
    held = Hand.LEFT if shares[Hand.LEFT].nbytes < shares[Hand.RIGHT].nbytes else Hand.RIGHT
    earlier: dict[int, Vector] = {}  # for each batch, the rows that an earlier block has matched
    for block, is_last in _blocks(shares[held]):
        matcher = Matcher(joining, held, Lookup(Run(schemas[held], block)), schemas[held.other])
        del block
        found = matcher.index.no_key_flagged()
        for number, batch in enumerate(windows(_tables(shares[held.other]))):
            numbers = matcher.find(batch)
            found[numbers] = True
            matched = (numbers >= 0) | earlier.pop(number, False)
            if not is_last:
                earlier[number] = matched
            yield from matcher.joined(batch, numbers, matched if is_last else None)
        yield from matcher.rest(found.take(matcher.index.numbers))
        del matcher


def _tables(share: Share) -> Iterator[pa.Table]:
    return (run.table for run in share if run.table is not None and len(run.table))


def _blocks(share: Share) -> Iterator[tuple[pa.Table | None, bool]]:
    """Yield at least one block of a share's rows, each with whether it is the last."""
    tables: list[pa.Table] = []
    size = 0.0

    def drained() -> pa.Table | None:
        block = concat(tables) if tables else None
        tables.clear()
        return block

    for table in _tables(share):
        if size > BLOCK_BYTES:
            yield drained(), False
            size = 0
        tables.append(table)
        size += held_bytes(table.nbytes, len(table))
    yield drained(), True
