"""Merge new rows into an output's own by key, through a shuffle, so neither need fit in memory."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from etl.errors import EtlError, UsageError
from etl.incremental import Changes, Watermark
from etl.ops.aggregate import Grouping, group_starts
from etl.ops.merge import KIND, ROWS_INSERTED, ROWS_REMOVED, ROWS_REPLACED, Kind, Newest, untraced
from etl.sinks.folder import assemble
from etl.sinks.folder.merge_inputs import EarlierRows, NewRows, ReadKeys
from etl.sinks.folder.parts import Piece, PieceWriter
from etl.sinks.folder.staged import Staged
from etl.sinks.folder.target import Target
from etl.source import Source
from etl.values.arrays import to_integers, whole
from etl.values.schema import conform, empty_table, widen
from etl.write_job import WriteJob

_COUNTERS = (ROWS_INSERTED, ROWS_REPLACED, ROWS_REMOVED)


def check(target: Target, schema: pa.Schema | None) -> None:
    """Raise for what can be seen to be wrong before any row is read."""
    if option := target.format.unreadable_option():
        raise UsageError(
            f"A merge reads its output back, and cannot with this {option}. "
            "Use ASCII separators and end lines with LF, or write Parquet."
        )
    if schema is not None:
        Grouping.gathering(target.key).output_schema(schema)


def merge(staged: Staged, target: Target, writer: PieceWriter) -> Staged:
    """Rewrite the output with the staged rows, unless that would change nothing."""
    job, schema = staged.job, staged.schema
    new = NewRows(writer.store, writer.folder, staged.pieces, schema)
    if _changes_keys(job, new, _changes(staged.watermarks)):
        staged = replace(staged, watermarks=[_as_rekeyed(each) for each in staged.watermarks])
    staged.summary.counters.update(dict.fromkeys(_COUNTERS, 0))
    inputs, rule = _plan(staged, new, target)
    if not (new.plan() or rule.traced_by or (rule.renews_all and len(inputs) > 1)):
        if staged.base:
            return staged
        staged = replace(staged, merge=target.merge)
        return replace(staged, pieces=writer.write(iter([empty_table(schema)]), joined=False))

    write = functools.partial(writer.write, joined=target.joined)
    reducer = functools.partial(_write_newest, rule, schema, write)
    receipts, counted = job.reduce(inputs, rule.traced_by or target.key, reducer)
    if not new.plan() and not any(counted[name] for name in _COUNTERS):
        return staged
    staged.summary.counters.update({name: counted[name] for name in _COUNTERS})
    pieces = [piece for receipt in receipts for piece in receipt]
    pieces = assemble.finish(job, writer, pieces, target.parts, schema)
    removed = staged.base.paths if staged.base else frozenset()
    return replace(staged, pieces=pieces, letter="r", removed=removed, merge=target.merge)


def _plan(staged: Staged, new: NewRows, target: Target) -> tuple[list[Source[Any]], Newest]:
    """Return the rows that compete for each key, oldest first, and the rule that picks one."""
    base, schema, key = staged.base, staged.schema, target.key
    changes = _changes(staged.watermarks)
    rule = _rule(base.url if base else "", key, changes)
    if not (base and base.has_rows):
        return [new], rule
    if rule.renews_all and not all(each.complete for each in changes):
        raise untraced(base.url, key)
    earlier = EarlierRows.of(target, base, schema)
    if (read := ReadKeys.of(new, changes)).pieces and set(key) <= set(schema.names):
        return [earlier, read, new], replace(rule, traced_by=read.names)
    return [earlier, new], rule


def _write_newest(
    rule: Newest,
    schema: pa.Schema,
    write: Callable[[Iterator[pa.Table]], list[Piece]],
    tables: Iterator[pa.Table],
) -> list[Piece]:
    return write(
        conform(rule(each), schema) if len(each) else empty_table(schema) for each in tables
    )


def _changes(watermarks: Sequence[Watermark]) -> list[Changes]:
    return [each.changes for each in watermarks if each.changes]


def _rule(url: str, key: tuple[str, ...], changes: Sequence[Changes]) -> Newest:
    cursors = {each.cursor for each in changes}
    return Newest(
        url,
        key,
        cursor=cursors.pop() if len(cursors) == 1 else None,
        current=all(each.current for each in changes),
        renews_all=any(each.old_versions == "untraced" and each.updated for each in changes),
    )


def _changes_keys(job: WriteJob, new: NewRows, changes: Sequence[Changes]) -> bool:
    """Tell whether a function gave a row a key that no row had when it was read."""
    read = ReadKeys.of(new, changes)
    if not (read.pieces and new.plan() and any(each.lineage.opaque for each in changes)):
        return False
    with new.store.open(f"{new.folder}/{read.pieces[0].name}") as stream:
        before = pa.ipc.open_stream(stream).schema
    try:
        widen(new.columns, before)
    except EtlError:  # the key has become another kind of value
        return True
    keys = [replace(each, only=read.names) for each in (read, new)]
    return any(job.reduce(keys, read.names, functools.partial(_has_unread_key, read.names))[0])


def _has_unread_key(key: Sequence[str], tables: Iterator[pa.Table]) -> bool:
    """Look for a group that starts with a new row, since a key that was read would come first."""
    firsts = (
        to_integers(whole(each[KIND]))[group_starts(each, key)] for each in tables if len(each)
    )
    return any((kinds == Kind.NEW).any() for kinds in firsts)


def _as_rekeyed(watermark: Watermark) -> Watermark:
    changes = watermark.changes
    assert changes
    lineage = replace(changes.lineage, rekeys=True)
    changes = replace(changes, lineage=lineage, old_versions="untraced", key_files=())
    return replace(watermark, changes=changes)
