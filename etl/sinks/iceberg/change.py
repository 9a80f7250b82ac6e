"""What a staged job is to commit: its files, those that go, and the next state."""

import functools
import posixpath
from dataclasses import dataclass, replace

from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

from etl.incremental import files_of
from etl.sinks.files.backfill import next_bookmarks
from etl.sinks.files.parts import Piece
from etl.sinks.files.staged import Staged
from etl.sinks.iceberg import memory
from etl.sinks.iceberg.base import IcebergBase
from etl.sinks.iceberg.data_files import DataPiece
from etl.sinks.iceberg.layout import Layout
from etl.sinks.iceberg.partitions import Spec, partition_values
from etl.sinks.iceberg.places import Folder
from etl.sinks.iceberg.staging import REJECTED
from etl.sinks.iceberg.table import Seen
from etl.sinks.iceberg.target import IcebergTarget
from etl.sinks.iceberg.witness import Hashes, Witness
from etl.sinks.state import State


@dataclass(frozen=True, eq=False)
class Change:
    """`seen` is the table before the job read a row. The pieces are in `folder`."""

    target: IcebergTarget
    seen: Seen | None
    layout: Layout
    staged: Staged
    folder: Folder
    samples: list[Hashes]

    @functools.cached_property
    def spec(self) -> Spec:
        return self.layout.spec(self.staged.schema)

    @functools.cached_property
    def added(self) -> list[DataFile]:
        return [self._described(piece) for piece in self.staged.pieces]

    def _described(self, piece: Piece) -> DataFile:
        assert isinstance(piece, DataPiece)
        return DataFile.from_args(
            content=DataFileContent.DATA,
            file_path=(self.folder / piece.name).location,
            file_format=FileFormat.PARQUET,
            partition=Record(*partition_values(self.spec, piece.folder)),
            record_count=piece.rows,
            file_size_in_bytes=piece.bytes,
            **vars(piece.metrics),
        )

    @property
    def kept(self) -> set[str]:
        """The names of the files in `folder` that stay after the commit."""
        rejected = {REJECTED} if self.staged.job.rejects() else set()
        return {piece.name for piece in self.staged.pieces} | rejected

    def removed(self, now: Seen | None) -> set[str]:
        """Return the locations of the files that go."""
        seen, paths = self.seen, self.staged.removed
        if now and not self.target.keeps_rows:
            return {each.file.location for each in now.files.values()}
        if not (seen and paths):
            return set()
        return {each.file.location for entry, each in seen.files.items() if entry.path in paths}

    @functools.cached_property
    def state(self) -> bytes | None:
        """The next state, or None if the table's own is to stay."""
        staged, target, base = self.staged, self.target, self.staged.base
        assert base is None or isinstance(base, IcebergBase)
        if not staged.watermarks and (target.mode == "append" or (base and base.memory.doubt)):
            return None
        before = base.memory.state if base else State()
        bookmarks = next_bookmarks(staged, target)
        if bookmarks == before.bookmarks and not self._needs_state(base, before):
            return None
        names = files_of(bookmarks)
        files = {n: before.files[n] if n in before.files else self.folder.get(n) for n in names}
        has_rows = before.has_rows or bool(staged.pieces) or bool(base and base.has_rows)
        return memory.encode(State(has_rows, bookmarks, files, staged.merge), self._witness())

    def _needs_state(self, base: IcebergBase | None, before: State) -> bool:
        """Whether there is something to record, although no load has moved."""
        staged = self.staged
        if staged.merge and (staged.pieces or staged.removed or staged.merge != before.merge):
            return True
        if base:
            return bool(base.memory.doubt)
        return bool(self.seen and memory.Memory(self.seen).location)  # An overwrite ends that one.

    def _witness(self) -> Witness:
        staged, base = self.staged, self.staged.base
        seen = self.seen if base else None
        kept = (
            (f for entry, f in seen.files.items() if entry.path not in staged.removed)
            if seen
            else ()
        )
        rows = sum(each.file.rows for each in kept) + sum(piece.rows for piece in staged.pieces)
        if self.samples and staged.pieces:
            return Witness.of(posixpath.basename(self.folder.path), rows, self.samples)
        earlier = base.memory.witness if isinstance(base, IcebergBase) else Witness()
        return replace(earlier, rows=rows)
