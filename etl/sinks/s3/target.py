"""The place on S3 that a job writes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import pyarrow as pa

from etl.errors import UsageError
from etl.sinks.files.base import Base, Part
from etl.sinks.files.stored import parts_in
from etl.sinks.folder.target import PathTarget
from etl.source import ParallelMap
from etl.storage import Resolved
from etl.storage.base import Store
from etl.storage.s3.snapshot import Snapshot
from etl.storage.s3.store import S3Store


@dataclass(frozen=True, kw_only=True)
class S3Target(PathTarget):
    """The checked arguments of a write to S3, and perhaps a `snapshot` of what is there."""

    store: S3Store
    snapshot: Snapshot | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.path == "/":
            raise UsageError(f"{self.url} is a whole bucket. Name a folder, as in {self.url}data.")
        if {"", ".", ".."}.intersection(self.path[1:].split("/")):
            raise UsageError(
                f'{self.url} has "//", "/./" or "/../" in it, which tools for S3 understand in '
                "different ways. Write the path without that."
            )

    @property
    def view(self) -> Store:
        assert self.snapshot, "the objects of other runs would pass for parts"
        return self.snapshot

    def as_in(self, snapshot: Snapshot) -> Self:
        return replace(self, snapshot=snapshot)

    def read_back(self, parallel_map: ParallelMap, base: Base, schema: pa.Schema) -> Sequence[Part]:
        return parts_in(Resolved(self.store, self.path), None, parallel_map, self, base, schema)
