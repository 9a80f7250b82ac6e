"""What a write of files is to do, wherever they go."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import pyarrow as pa

from etl.errors import UsageError, require_known
from etl.formats.base import Format
from etl.incremental import Deletes, Merge
from etl.sinks.changes import SchemaChange, check_options
from etl.sinks.files.base import Base, Part
from etl.source import ParallelMap

Mode = Literal["error", "overwrite", "append", "merge", "overwrite_partitions"]


@dataclass(frozen=True, kw_only=True)
class Target(ABC):
    """The checked arguments of a write. A `trial` is staged, and never commits."""

    format: Format
    mode: Mode = "error"
    single_file: bool = False
    parts: int | None = None
    partition_by: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    deletes: Deletes = "keep"
    max_deletes: float | None = None
    schema_change: SchemaChange = "error"
    trial: bool = False

    def __post_init__(self) -> None:
        require_known("mode", [self.mode], get_args(Mode))
        if self.parts is not None and (not isinstance(self.parts, int) or self.parts < 1):
            raise UsageError(f"parts= must be a whole number from 1, not {self.parts!r}.")
        if self.single_file and (self.partition_by or self.parts not in (None, 1)):
            raise UsageError("single_file=True writes one file: leave out parts and partition_by.")
        if self.mode == "overwrite_partitions" and not self.partition_by:
            raise UsageError(
                'mode="overwrite_partitions" needs partition_by=, the columns whose folders it '
                'replaces. To replace the whole output, pass mode="overwrite".'
            )
        if self.single_file and self.mode in ("append", "merge"):
            raise UsageError(f'mode="{self.mode}" needs a folder: leave out single_file.')
        if (self.mode == "merge") != bool(self.key):
            raise UsageError('mode="merge" and key= go together: the key says which rows match.')
        self._check_changes()

    def _check_changes(self) -> None:
        check_options(self.mode, self.deletes, self.max_deletes, self.schema_change)
        if self.schema_change == "evolve" and self.mode in ("error", "overwrite"):
            raise UsageError(
                f'schema_change="evolve" is for a write that keeps earlier rows, and mode='
                f'"{self.mode}" keeps none. Leave it out, or choose another mode.'
            )

    @property
    def merge(self) -> Merge | None:
        return Merge(self.key, self.deletes) if self.key else None

    @property
    def joined(self) -> bool:
        """Whether the tasks' files are concatenated before they are published."""
        return self.single_file or self.parts is not None

    @property
    @abstractmethod
    def url(self) -> str:
        """The output's name in messages, without secrets."""

    @abstractmethod
    def read_back(self, parallel_map: ParallelMap, base: Base, schema: pa.Schema) -> Sequence[Part]:
        """Do as `parts_of` does, for an output that has rows in `schema`."""

    def parts_of(
        self, parallel_map: ParallelMap, base: Base | None, schema: pa.Schema
    ) -> Sequence[Part]:
        """List the parts that have rows, oldest first. `schema` stands in for an unknown one."""
        if not (base and base.has_rows):
            return []
        return self.read_back(parallel_map, base, schema if base.schema is None else base.schema)
