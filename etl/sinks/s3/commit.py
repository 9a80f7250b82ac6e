"""Publish a run's pieces: make them objects, and then put the manifest if nobody else has."""

import contextlib
import posixpath
import random
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from etl.errors import EtlError, TransientError
from etl.result import Result
from etl.sinks.files.parts import Piece
from etl.sinks.files.scratch import join_rejects
from etl.sinks.files.staged import Staged
from etl.sinks.folder import guards
from etl.sinks.folder.contents import SUCCESS
from etl.sinks.folder.publication import Publication
from etl.sinks.folder.rebase import rebased
from etl.sinks.folder.rejects import rejects_path
from etl.sinks.folder.undo import folders_of
from etl.sinks.s3.note import S3CommitNote
from etl.sinks.s3.pieces import RUN_METADATA, S3PieceWriter
from etl.sinks.s3.run import Run, lost
from etl.sinks.s3.target import S3Target
from etl.storage import manifest
from etl.storage.base import MissingPathError
from etl.storage.manifest import Manifest
from etl.storage.s3.client import ConditionError, DeniedError, side_by_side
from etl.storage.s3.snapshot import Snapshot, is_beside_parts
from etl.storage.s3.store import ABSENT

_REMEMBERED_COMMITS = 200
_MOST_TRIES = 100
_MOST_FAULTS = 4
_PAUSE = 0.05  # seconds


@dataclass
class Commit:
    """One run's commit. `first` is the output as the run found it.

    If one of the `twins`, which are earlier runs of the same job, commits, this one must not.
    """

    target: S3Target
    run: Run
    staged: Staged
    writer: S3PieceWriter
    note: S3CommitNote
    first: Snapshot
    twins: Collection[str]
    _placed: set[str] = field(default_factory=set)
    _bid: tuple[Result, Collection[str]] | None = None

    def publish(self) -> Result:
        """Try until it is clear who has won. After a lost answer, the next try looks first."""
        faults = 0
        for tries in range(_MOST_TRIES):
            try:
                return self._try_file() if self.target.single_file else self._try_folder()
            except ConditionError:
                time.sleep(random.uniform(0, _PAUSE * min(tries, 20)))
            except TransientError as error:
                if (faults := faults + 1) == _MOST_FAULTS:
                    raise self._gave_up(error) from None
                time.sleep(_PAUSE * 4**faults)
        raise self._gave_up(EtlError(f"Other jobs kept changing {self.target.url}."))

    def _gave_up(self, error: EtlError) -> EtlError:
        outcome = "This job published nothing."
        if self.run.bid_on:
            outcome = (
                "The commit was sent, and may or may not have been made. Look at the output, or "
                "run the job again with resume=True, which adds no row twice."
            )
        return EtlError(f"{str(error).rstrip('.')}. {outcome}")

    def _try_folder(self) -> Result:
        store, run = self.target.store, self.run
        now = Snapshot(store, self.target.path)
        if self._bid and now.record and run.id in now.record.commits:
            return self._won(*self._bid)
        self._check_rivals(now)
        run.check_live()  # After reading the manifest, as `sweep` explains.
        target = self.target.as_in(now)
        found = guards.find(target)
        if target.mode == "overwrite":
            guards.check_replaceable(target, found.contents)
        rejects = self.staged.job.rejects()
        rejected = self._rejects_path() if rejects else None
        planned = Publication.of(target, rebased(self.staged, target, found), self._name, rejected)
        if planned.record is None:
            return planned.result

        added = [*planned.names.values(), *planned.new_bookmarks.values()]
        removed = _objects_in(planned.outdated(found.contents, added), now)
        record = _with_commit(planned.record, run.id, now, removed)
        self._place_all(planned, rejected)
        self._bid, run.bid_on = (planned.result, removed), now.version
        try:
            store.put(f"{target.path}/{manifest.NAME}", record.encode(), now.version)
        except MissingPathError as error:  # The manifest has been removed meanwhile.
            raise ConditionError(str(error)) from None
        except DeniedError:
            run.bid_on = None
            raise
        return self._won(*self._bid)

    def _check_rivals(self, now: Snapshot) -> None:
        has_changed = now.record != self.first.record and not self.target.may_overlap
        if has_changed or (now.record and not set(self.twins).isdisjoint(now.record.commits)):
            raise lost(self.target.url)

    def _name(self, pieces: Sequence[Piece], first: int) -> dict[str, str]:
        return {each.name: self.writer.name_in_output(each.folder, each.name) for each in pieces}

    def _rejects_path(self) -> str:
        base = self.staged.base
        path = rejects_path(self.target, base.next_number if base else 0)
        return (
            f"{self.target.path}/{self.run.marked(*posixpath.splitext(posixpath.basename(path)))}"
        )

    def _place_all(self, planned: Publication, rejected: str | None) -> None:
        """Make the objects that the manifest will count. Other tools can see them from now on."""
        pieces = {piece.name: piece for piece in planned.pieces}
        paths = planned.names | planned.new_bookmarks

        def place(name: str) -> None:
            self._place(name, f"{self.target.path}/{paths[name]}", pieces.get(name))
            self._placed.add(name)

        if rejected and rejected not in self._placed:
            self._save_rejects(rejected)
            self._placed.add(rejected)
        due = [name for name in paths if name not in self._placed]
        if stashed := [n for n in due if self.writer.store.is_stashed(f"{self.run.scratch}/{n}")]:
            first = min(stashed, key=lambda name: pieces[name].bytes)
            self._place_through_staging(first, f"{self.target.path}/{paths[first]}")
            due.remove(first)
        side_by_side(place, due)
        self.note.save(planned.result)  # Last, as no sweep can stop a plain put.

    def _place_through_staging(self, name: str, path: str) -> None:
        """Place the first stashed part in a way that a sweep can stop.

        A sweep that finds no object of a run forgets the run. Until the output has a manifest, the
        parts that the run put after that would pass for plain files.
        """
        self.writer.store.copy(staged := f"{self.run.scratch}/{name}", staged)
        self.run.check_live()
        self.target.store.copy(staged, path)
        self._placed.add(name)

    def _place(self, name: str, path: str, piece: Piece | None) -> None:
        store = self.writer.store
        if not (piece and piece.upload):
            store.copy(f"{self.run.scratch}/{name}", path)
            return
        try:
            store.complete(piece.upload)
        except MissingPathError:  # A try whose answer was lost may have completed it.
            if not store.has(path, piece.bytes):
                raise

    def _save_rejects(self, path: str) -> None:
        join_rejects(self.writer.store, self.run.scratch, self.staged.job.rejects(), path)

    def _won(self, result: Result, removed: Collection[str]) -> Result:
        self.run.has_committed = True
        with contextlib.suppress(EtlError):  # The sweep tries again, and reports it.
            self.target.store.delete_objects(f"{self.target.path}/{name}" for name in removed)
        return result

    def _try_file(self) -> Result:
        """Complete the file's upload, if the path still holds what the run found there."""
        target, store, run = self.target, self.target.store, self.run
        rejected = rejects_path(target) if self.staged.job.rejects() else None
        planned = Publication.of(target, self.staged, self._name, rejected)
        (piece,), before = planned.pieces, self.first.stat(target.path)
        assert piece.upload
        run.bid_on = before.version if before else ABSENT
        try:
            store.complete(piece.upload, run.bid_on)
        except (ConditionError, MissingPathError):
            status, metadata = store.head(target.path) if store.stat(target.path) else (None, {})
            if metadata.get(RUN_METADATA) != run.id:
                if status == before:
                    raise
                raise lost(target.url) from None
        run.has_committed = True
        _after_commit(lambda: self._replace_rejects(rejected), target.url)
        return planned.result

    def _replace_rejects(self, path: str | None) -> None:
        if path:
            self._save_rejects(path)
        elif self.target.mode == "overwrite":
            self.target.store.delete_objects([rejects_path(self.target)])


def _after_commit(step: Callable[[], None], url: str) -> None:
    try:
        step()
    except EtlError as error:
        raise EtlError(f"{url} is published, but not its rejected records. {error}") from None


def _objects_in(outdated: Sequence[str], snapshot: Snapshot) -> list[str]:
    """List the objects that some files and folders stand for, but for those that are put anew."""
    going = set(outdated) - {manifest.NAME, SUCCESS}
    return [name for name in snapshot.objects if not going.isdisjoint([name, *folders_of([name])])]


def _with_commit(record: Manifest, run: str, now: Snapshot, removed: Collection[str]) -> Manifest:
    """Add what tells the objects that count from those that are only still there."""
    earlier = now.record.commits[:_REMEMBERED_COMMITS] if now.record else ()
    staying = now.objects.keys() - set(removed)
    still_shown = sorted(filter(None, map(now.run_of, filter(is_beside_parts, staying))))
    leaving = {name: now.objects[name] for name in removed}
    leaving |= {n: s for n, s in now.strays.items() if now.record and n in now.record.replaced}
    return replace(
        record,
        commits=tuple(dict.fromkeys([run, *earlier, *still_shown])),
        # A part with a mark needs no entry: it counts only while the manifest lists it.
        replaced={
            n: now.stamp(s) for n, s in leaving.items() if is_beside_parts(n) or not now.run_of(n)
        },
    )
