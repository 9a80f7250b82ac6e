"""A job whose rows are all in the staging folder, and what its commit is to do with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from etl.incremental import Incremental, Merge, Watermark
from etl.result import Result
from etl.sinks.files.base import Base
from etl.sinks.files.parts import Piece
from etl.write_job import WriteJob


@dataclass(frozen=True)
class Staged:
    """What is to be published.

    Attributes
    ----------
    schema
        That of the whole output, once this is in it.
    summary
        What the job's tasks did.
    removed
        The parts of `base` that go, since the pieces hold what stays of their rows.
    rows_kept
        How many rows of those parts an append or a backfill wrote again, only for a new schema.
    merge
        The merge that made the pieces, if it was one.
    partitions
        The folders for which the job's own tasks had rows.
    loads
        The incremental sources, one for each of the `watermarks`.
    """

    job: WriteJob
    header: dict[str, Any]
    base: Base | None
    schema: pa.Schema
    pieces: list[Piece]
    letter: str
    summary: Result
    watermarks: Sequence[Watermark]
    removed: frozenset[str] = frozenset()
    rows_kept: int = 0
    merge: Merge | None = None
    partitions: frozenset[str] = frozenset()
    loads: Sequence[Incremental[Any]] = ()

    @property
    def rows(self) -> int:
        """What the job reports as written."""
        return sum(piece.rows for piece in self.pieces) - self.rows_kept
