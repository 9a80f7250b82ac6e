"""What a commit is to publish and to remove, wherever the output is."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from etl.counters import BYTES_WRITTEN
from etl.incremental import files_of
from etl.result import Result
from etl.sinks.files import backfill
from etl.sinks.files.base import Base
from etl.sinks.files.parts import Piece
from etl.sinks.files.staged import Staged
from etl.sinks.folder import history
from etl.sinks.folder.contents import Contents
from etl.sinks.folder.existing import check_whole
from etl.sinks.folder.target import PathTarget
from etl.storage.manifest import BOOKMARKS, FileEntry, Manifest

NameParts = Callable[[Sequence[Piece], int], dict[str, str]]
"""Given the first free number, maps the name of each piece to its path in the output."""


@dataclass(frozen=True)
class Publication:
    """The `pieces` that become parts under their `names`. Without a `record`, nothing changes."""

    staged: Staged
    pieces: list[Piece]
    names: dict[str, str]
    record: Manifest | None
    result: Result

    @classmethod
    def of(
        cls, target: PathTarget, staged: Staged, name_parts: NameParts, rejected: str | None
    ) -> "Publication":
        """`rejected` is the path that the rejected records will have, if there are any."""
        base, summary = staged.base, staged.summary
        kept = tuple(each for each in base.files if each.path not in staged.removed) if base else ()
        extended = base if kept or not staged.removed else None
        pieces = [piece for piece in staged.pieces if piece.rows or extended is None]
        names = name_parts(pieces, extended.next_number if extended else 0)
        files = tuple(FileEntry(names[p.name], p.rows, p.bytes, p.checksum) for p in pieces)
        summary.counters[BYTES_WRITTEN] = size = sum(piece.bytes for piece in pieces)
        paths = [target.path] if target.single_file else [f"{target.path}/{e.path}" for e in files]
        result = replace(
            summary,
            rows=staged.rows,
            bytes=size,
            files=list(map(target.store.url, paths)),
            rejected=rejected and target.store.url(rejected),
        )
        record = _manifest(target, staged, kept, files)
        changes = names or rejected or staged.removed
        if target.single_file or not (changes or not extended or _remembers_more(record, extended)):
            return cls(staged, pieces, names, None, result)
        return cls(staged, pieces, names, history.with_run(record, target, staged, result), result)

    @property
    def new_bookmarks(self) -> dict[str, str]:
        """Map each staged file that the bookmarks need to its path in the output."""
        needed, present = self._bookmark_files()
        return {name: f"{BOOKMARKS}/{name}" for name in needed - present}

    def outdated(self, contents: Contents, added: Collection[str]) -> list[str]:
        """List the files and whole folders that leave an output, as those `added` come in."""
        staged, base = self.staged, self.staged.base
        if base is None:
            return contents.outdated((), added)
        needed, present = self._bookmark_files()
        # The same job may have run beside this one, and not have removed its note yet.
        renewed = set(contents.history).intersection(added)
        if staged.removed or staged.merge:
            check_whole(base, contents)
            kept = {*contents.history, *(f"{BOOKMARKS}/{name}" for name in needed & present)}
            kept |= base.paths - staged.removed
            return contents.outdated(kept - renewed, added)
        unused = (f"{BOOKMARKS}/{name}" for name in present - needed)
        return [*contents.outdated_by_append(), *renewed, *unused]

    def _bookmark_files(self) -> tuple[set[str], set[str]]:
        """Name those that the output needs after the commit, and those that it has now."""
        after, before = self.record, self.staged.base
        return (
            files_of(after.bookmarks if after else ()),
            files_of(before.bookmarks if before else ()),
        )


def _manifest(
    target: PathTarget, staged: Staged, kept: tuple[FileEntry, ...], new: tuple[FileEntry, ...]
) -> Manifest:
    about = {
        "id": staged.header["id"],
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "sources": [source.describe() for source in staged.job.sources],
        "plans": staged.header["plans"],
        "consistency": staged.summary.consistency,
        "counters": staged.summary.counters,
        "files": len(new),
    }
    return Manifest(
        target.format.record(),
        staged.schema,
        target.partition_by,
        kept + new,
        about,
        backfill.next_bookmarks(staged, target),
        staged.merge,
    )


def _remembers_more(record: Manifest, base: Base) -> bool:
    """Whether a job that changes no part has still something to tell the next one."""
    earlier = base.record
    if earlier is None:
        return bool(record.bookmarks)
    merged_anew = record.merge is not None and record.merge != earlier.merge
    return record.bookmarks != earlier.bookmarks or record.schema != earlier.schema or merged_anew
