"""Whether a staged job may still commit, after what others have committed meanwhile."""

import posixpath

from etl.errors import EtlError, OvertakenError
from etl.sinks.iceberg.change import Change
from etl.sinks.iceberg.memory import Memory, only, only_compactions
from etl.sinks.iceberg.partitions import OLDER_SPEC
from etl.sinks.iceberg.table import Seen


def check(change: Change, now: Seen | None) -> None:
    """Raise if it may not. After an `OvertakenError`, the job runs again by itself.

    A job that would remove rows which a rival has just brought never does so by itself.
    """
    then, target = change.seen, change.target
    removes = target.mode in ("overwrite", "overwrite_partitions") or target.deletes != "keep"
    if now and not then:
        if target.mode == "error":
            raise target.exists_error()
        raise _lost(change, "another job made the table", rerun=not (removes and now.files))
    if not then:
        return
    if not now or now.table.metadata.table_uuid != then.table.metadata.table_uuid:
        raise _lost(change, "the table was dropped", rerun=target.mode == "append")
    if now.snapshot_id != then.snapshot_id:
        _check_rows(change, then, now, removes)
    if _shape(now) != _shape(then):
        raise _lost(change, "another job changed the table's columns or partitions")


def _shape(seen: Seen) -> tuple[object, ...]:
    metadata = seen.table.metadata
    ids = metadata.current_schema_id, metadata.last_column_id, metadata.default_spec_id
    return *ids, metadata.location


def _check_rows(change: Change, then: Seen, now: Seen, removes: bool) -> None:
    target, staged, since = change.target, change.staged, now.since(then.snapshot_id)
    is_compacted = only_compactions(since)
    if target.mode == "overwrite" and is_compacted:
        return  # It removes whichever files there are.
    if target.mode == "append" and any(map(target.is_read_by, staged.job.sources)):
        raise _lost(change, "another job changed the table, which this one also reads")
    if target.mode != "append" or staged.removed:
        changed = _changed_partitions(then, now)
        if target.mode == "overwrite_partitions" and not staged.rows_kept:
            changed &= {*staged.partitions, OLDER_SPEC}
        if changed:
            reason = "another job changed rows that this one replaces"
            raise _lost(change, reason, rerun=is_compacted or not removes)
    if target.mode == "overwrite" or (target.mode == "append" and not staged.watermarks):
        return
    if Memory(now).location != Memory(then).location:
        raise _lost(change, "an incremental load or a merge committed first")
    if change.state and not only(since, "append", "replace"):
        raise _lost(change, "another job may have removed rows that were loaded earlier")


def _changed_partitions(then: Seen, now: Seen) -> set[str]:
    """Name the partitions that have other data files or delete files."""
    before, after = (
        {
            (posixpath.dirname(entry.path), each.file.location, each.file.deletes)
            for entry, each in seen.files.items()
        }
        for seen in (then, now)
    )
    return {partition for partition, _, _ in before ^ after}


def _lost(change: Change, reason: str, *, rerun: bool = True) -> EtlError:
    return (OvertakenError if rerun else EtlError)(
        f"Cannot commit to {change.target.name}: while this job ran, {reason}. This job committed "
        "nothing. Run it again."
    )
