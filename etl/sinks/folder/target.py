"""Where a job writes, and how: the options that every format shares."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict, get_args

from etl.errors import UsageError, require_known
from etl.formats.base import Format
from etl.incremental import Deletes, Merge
from etl.sinks.changes import SchemaChange, check_options
from etl.sinks.folder.waiting import waiting_store
from etl.storage import Resolved, resolve_writable
from etl.storage.base import Status, WritableStore
from etl.values.schema import as_names

Mode = Literal["error", "overwrite", "append", "merge", "overwrite_partitions"]


class WriteArguments(TypedDict, total=False):
    """The keyword arguments of every file writer."""

    mode: Mode
    single_file: bool
    parts: int | None
    partition_by: str | Sequence[str] | None
    key: str | Sequence[str] | None
    deletes: Deletes
    max_deletes: float | None
    schema_change: SchemaChange
    resume: bool
    storage_options: Mapping[str, Any] | None


@dataclass(frozen=True)
class Target:
    """The checked arguments of a write.

    `path` is the real one, so that a link to the output stays a link and all spellings meet one
    fence. A `trial` is staged to see what it would do, and never commits.
    """

    store: WritableStore
    path: str
    format: Format
    mode: Mode = "error"
    single_file: bool = False
    parts: int | None = None
    partition_by: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    deletes: Deletes = "keep"
    max_deletes: float | None = None
    schema_change: SchemaChange = "error"
    resume: bool = False
    trial: bool = False
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)

    @classmethod
    def of(
        cls, path: str | os.PathLike[str], format: Format, arguments: WriteArguments
    ) -> "Target":
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"The output must be a path or URL, not a {type(path).__name__}.")
        if not (spelling := os.fspath(path)):
            raise UsageError("The output path is empty. Name a folder to write.")
        require_known("option", arguments, WriteArguments.__annotations__)
        given: dict[str, Any] = dict(arguments)
        given |= {option: as_names(given.get(option)) for option in ("partition_by", "key")}
        store, name = resolve_writable(spelling, given.get("storage_options"))
        return cls(store, store.identify(name)[1], format, **given)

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
    def change_options(self) -> list[str]:
        """Those of the options about deletes and schemas that are set, to tell jobs apart."""
        return [
            each for each in (self.deletes, self.schema_change) if each not in ("keep", "error")
        ]

    @property
    def may_overlap(self) -> bool:
        """Whether other such writes may stage their rows at the same time."""
        return self.mode in ("append", "overwrite_partitions")

    @property
    def url(self) -> str:
        return self.store.url(self.path)

    @property
    def waiting_store(self) -> WritableStore:
        """The store for work that goes on while other jobs commit."""
        return waiting_store(self.store, self.path)

    @property
    def to_read_back(self) -> str:
        """The path for a reader of the output's own parts, which leads to that store."""
        return Resolved(self.waiting_store, self.path)

    @property
    def joined(self) -> bool:
        """Whether the tasks' files are concatenated before they are published."""
        return self.single_file or self.parts is not None

    def existing_folder(self, status: Status | None) -> str | None:
        """Return the path if it is a folder already, from which new files will inherit."""
        return self.path if status and status.is_dir and not self.single_file else None
