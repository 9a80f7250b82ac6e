"""What each task does with its rows. This is all of the sink that goes to a worker."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from etl.sinks.files.backfill import Backfilled
from etl.sinks.files.fitting import Fitting
from etl.sinks.files.merge_inputs import hash_values
from etl.sinks.files.parts import Piece
from etl.sinks.files.prepare import WritePieces
from etl.sinks.iceberg.partitions import Spec, is_name_in, partitions
from etl.sinks.iceberg.witness import Hashes, sampled
from etl.sources.incremental.ledger import is_among


@dataclass(frozen=True)
class Written:
    """A task's receipt."""

    pieces: list[Piece]
    samples: list[Hashes]


@dataclass(frozen=True)
class BackfilledPartitions(Backfilled):
    """Finds backfilled rows by a table's partition fields."""

    spec: Spec = ()

    @classmethod
    def of(cls, found: Backfilled, fitting: Fitting, spec: Spec) -> Backfilled:
        return cls(**vars(replace(found, fitting=fitting)), spec=spec)

    def _check(self, rows: pa.Table) -> None:
        is_known = self.identity and is_among(hash_values(rows, self.identity), self.known).any()
        # Any row may belong to a partition of an earlier spec.
        met = {name for name in self.folders if is_known or not is_name_in(self.spec, name)}
        met |= self.folders.intersection(partitions(rows, self.spec).names if self.spec else [""])
        if met:
            raise self._refusal(min(met))


@dataclass(frozen=True)
class TaskWriter:
    """It stands in for the sink. `sampling` is for a job with incremental sources."""

    name: str
    write_pieces: WritePieces
    fitting: Fitting
    backfilled: Backfilled | None
    sampling: bool

    def describe(self) -> str:
        return self.name

    def write(self, batches: Iterator[pa.Table]) -> Written:
        samples: list[Hashes] = []
        if self.backfilled:
            batches = self.backfilled.checked(batches)
        if self.sampling:
            batches = sampled(batches, self.fitting, samples)
        return Written(self.write_pieces(batches), samples)
