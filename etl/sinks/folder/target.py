"""The folder that a job writes, and the options that every format shares."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

import pyarrow as pa

from etl.errors import UsageError, require_known
from etl.incremental import Deletes
from etl.sinks.changes import SchemaChange
from etl.sinks.files.base import Base, Part
from etl.sinks.files.stored import parts_in
from etl.sinks.files.target import Mode, Target
from etl.sinks.folder.waiting import waiting_store
from etl.source import ParallelMap
from etl.storage import Resolved, resolve_output
from etl.storage.base import OutputStore, Status, Store, WritableStore
from etl.values.schema import as_names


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


def checked_arguments(path: str | os.PathLike[str], arguments: WriteArguments) -> dict[str, Any]:
    """Return the fields of a `PathTarget`, but for its format."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"The output must be a path or URL, not a {type(path).__name__}.")
    if not (spelling := os.fspath(path)):
        raise UsageError("The output path is empty. Name a folder to write.")
    require_known("option", arguments, WriteArguments.__annotations__)
    given: dict[str, Any] = dict(arguments)
    given |= {option: as_names(given.get(option)) for option in ("partition_by", "key")}
    store, name = resolve_output(spelling, given.get("storage_options"))
    return given | {"store": store, "path": store.identify(name)[1]}


@dataclass(frozen=True, kw_only=True)
class PathTarget(Target):
    """The checked arguments of a write to a path, on any store.

    `path` is the real one, so that a link to the output stays a link and all spellings meet one
    fence.
    """

    store: OutputStore
    path: str
    resume: bool = False
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)

    @property
    def view(self) -> Store:
        """The store through which the output is checked. It shows only what has been committed."""
        return self.store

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


@dataclass(frozen=True, kw_only=True)
class FolderTarget(PathTarget):
    """A path on a store that has real folders and an atomic rename."""

    store: WritableStore

    @property
    def waiting_store(self) -> WritableStore:
        """The store for work that goes on while other jobs commit."""
        return waiting_store(self.store, self.path)

    def read_back(self, parallel_map: ParallelMap, base: Base, schema: pa.Schema) -> Sequence[Part]:
        folder = Resolved(self.waiting_store, self.path)
        return parts_in(folder, self.storage_options, parallel_map, self, base, schema)

    def existing_folder(self, status: Status | None) -> str | None:
        """Return the path if it is a folder already, from which new files will inherit."""
        return self.path if status and status.is_dir and not self.single_file else None
