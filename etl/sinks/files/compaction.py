"""An output's small parts as a source. An append of it takes the place of those parts."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from etl.errors import EtlError
from etl.sinks.files.base import Base, Part
from etl.sinks.files.rewrite import packed
from etl.source import Source
from etl.write_job import WriteJob


@dataclass(frozen=True)
class Neighbours:
    """The parts of one folder that become one. A saved plan leaves out which they are."""

    folder: str
    length: int
    parts: Sequence[Part] = field(repr=False, metadata={"secret": True})


@dataclass(frozen=True, eq=False)
class SmallParts(Source[Neighbours]):
    """The rows of the parts that are worth joining."""

    columns: pa.Schema
    groups: Sequence[Neighbours]

    name = "compact"

    @classmethod
    def of(cls, schema: pa.Schema, parts: Sequence[Part], size: int) -> "SmallParts":
        """Choose the parts of up to half `size` bytes, and join them into that much."""
        by_folder = defaultdict(list)
        for part in parts:
            if part.length <= size // 2:
                by_folder[posixpath.dirname(part.entry.path)].append(part)
        groups = [
            Neighbours(folder, sum(part.length for part in group), group)
            for folder, small in by_folder.items()
            for group in packed(small, size, lambda part: part.length)
            if len(group) > 1
        ]
        return cls(schema, groups)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "groups": ()}

    @property
    def schema(self) -> pa.Schema:
        return self.columns

    def describe(self) -> str:
        return "its own small parts"

    def identity(self) -> Any:
        return [part.entry.path for group in self.groups for part in group.parts]

    def plan(self) -> Sequence[Neighbours]:
        return self.groups

    def read(self, split: Neighbours) -> Iterator[pa.Table]:
        for part in split.parts:
            yield from part.read()

    def replaced_in(self, base: Base) -> frozenset[str]:
        """Return the parts that go: those that are read, and any without rows."""
        read = {part.entry for group in self.groups for part in group.parts}
        if not read <= set(base.files) or base.differs_from(self.columns):
            raise EtlError(f"Another job has just changed {base.url}. Compact it again.")
        empty = {entry for entry in base.files if entry.rows == 0 and base.has_rows}
        return frozenset(entry.path for entry in read | empty)


def compacted_by(job: WriteJob) -> SmallParts | None:
    """Return the parts that a job joins, if it is a compaction."""
    return next((each for each in job.sources if isinstance(each, SmallParts)), None)
