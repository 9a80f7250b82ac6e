"""Fit a staged job to the output as other jobs have left it, or say why it no longer fits."""

import posixpath
from dataclasses import replace
from typing import Any

from etl.errors import EtlError, OvertakenError
from etl.incremental import Bookmark, Increment, Incremental, Likeness, Watermark
from etl.sinks.files import backfill
from etl.sinks.files.base import Base
from etl.sinks.files.compaction import compacted_by
from etl.sinks.files.staged import Staged
from etl.sinks.folder.guards import Found, own_inputs
from etl.sinks.folder.target import PathTarget
from etl.storage.manifest import Manifest


def rebased(staged: Staged, target: PathTarget, found: Found) -> Staged:
    """Return the job as if it had begun after the commits that came first."""
    then, now = staged.base, found.base
    if now is None:
        if then:
            raise _lost(staged, target, "it was removed", rerun=target.mode == "append")
        return staged
    if target.mode == "append" and _has_stale_input(staged, target):
        raise _lost(staged, target, "another job changed the output, which this one also reads")
    if then and then.record == now.record:
        return replace(staged, base=replace(then, next_number=now.next_number))
    if now.record is None:
        raise EtlError(
            f"{target.url} exists now, but no longer or not yet as an output of dask-etl: another "
            "tool changed it while this job ran. Nothing was published. Run the job again."
        )
    if target.key:
        raise _lost(staged, target, "another job changed the rows that were merged")
    _check_loads(staged, target, now.record)
    staged = replace(staged, removed=_still_there(staged, target, now))
    if not now.record.schema.equals(staged.schema):
        staged = _with_one_schema(staged, target, now)
    # Rewritten parts hold the rows that they held, so only other jobs can have undone a merge.
    return replace(staged, base=now, merge=staged.merge and now.record.merge)


def _has_stale_input(staged: Staged, target: PathTarget) -> bool:
    """Whether a job that reads its own output, to leave out known keys say, would now see more."""
    plain = (each for each in staged.job.sources if not isinstance(each, Incremental | Increment))
    read = ((each, own_inputs(target, each)) for each in plain)
    return any(own and own != own_inputs(target, each.refreshed()) for each, own in read)


def _still_there(staged: Staged, target: PathTarget, now: Base) -> frozenset[str]:
    """Return the parts that are to go. They must hold just the rows that the job saw in them."""
    # Text parts may reuse a name, so the entries are compared whole.
    before, present = set(staged.base.files if staged.base else ()), set(now.files)
    if target.mode == "overwrite_partitions":
        changed = {posixpath.dirname(entry.path) for entry in before ^ present}
        if both := sorted(changed & staged.partitions):
            reason = f"another job wrote to the partition {both[0]}"
            raise _lost(staged, target, reason, rerun=_is_only_rewritten(staged, now))
    going = {entry for entry in before if entry.path in staged.removed}
    if any(entry.has_rows for entry in going - present):
        raise _lost(staged, target, "another job replaced parts that this one rewrites")
    return frozenset(entry.path for entry in going & present)


def _is_only_rewritten(staged: Staged, now: Base) -> bool:
    """Whether a compaction or a new schema is all that can have changed a backfill's partitions."""

    def rows(base: Base) -> int:
        own = (each for each in base.files if posixpath.dirname(each.path) in staged.partitions)
        return sum(each.rows or 0 for each in own)

    then = staged.base
    if not (then and then.record and now.record):
        return False
    since = (run for run in now.record.history if run not in then.record.history)
    rewritten = then.differs_from(now.record.schema) or any(
        r.get("mode") == "compact" for r in since
    )
    return rewritten and rows(then) == rows(now)


def _with_one_schema(staged: Staged, target: PathTarget, now: Base) -> Staged:
    """Give the output the schema of whichever side has rows, unless both have."""
    if not (staged.removed or any(piece.rows for piece in staged.pieces)):
        return replace(staged, schema=now.schema, pieces=[])
    if any(entry.has_rows for entry in now.files if entry.path not in staged.removed):
        raise _lost(staged, target, "another job wrote rows with other columns or types")
    return replace(staged, removed=now.paths)


def _check_loads(staged: Staged, target: PathTarget, now: Manifest) -> None:
    """Raise if an incremental source may have read rows that the output has since been given."""
    then = staged.base.record if staged.base else None
    new = [each for each in now.bookmarks if not (then and each in then.bookmarks)]
    known = backfill.past(then)
    backfilled = any(run not in known for run in backfill.past(now))
    for source, watermark in zip(staged.loads, staged.watermarks, strict=True):
        if watermark.bookmark and backfilled:
            raise _lost(staged, target, "a backfill may have brought some of this load's rows")
        if watermark.bookmark and _has_moved(source, watermark, now, new):
            raise _lost(staged, target, "another run of this incremental load committed first")


def _has_moved(
    source: Incremental[Any], watermark: Watermark, now: Manifest, new: list[Bookmark]
) -> bool:
    """Whether a source would no longer go on from the bookmarks that it was given."""
    if any(each not in now.bookmarks for each in watermark.replaces):
        return True
    has_own = any(source.likeness(each) >= Likeness.SAME_ROWS for each in watermark.replaces)
    return not has_own and any(map(source.likeness, new))


def _lost(staged: Staged, target: PathTarget, reason: str, *, rerun: bool = True) -> EtlError:
    """Most jobs can simply run again. A compaction would first have to choose other parts."""
    rerun = rerun and target.may_overlap and not compacted_by(staged.job)
    kind = OvertakenError if rerun else EtlError
    return kind(
        f"Cannot commit to {target.url}: while this job ran, {reason}. This job published "
        "nothing. Run it again."
    )
