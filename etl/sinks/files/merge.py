"""Merge new rows into an output by key, and rewrite only the parts that change.

The keys of both sides go through a shuffle, so neither need fit in memory. Its reducers say which
rows go, and each file that has such a row is then written again without them.
"""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from etl.counters import REJECTED_RECORDS
from etl.incremental import Merge
from etl.ops.aggregate import Grouping
from etl.ops.aggregate.keys import comparable, key_order
from etl.ops.merge import (
    DELETED,
    KEYS_BEFORE,
    KEYS_GONE,
    ROWS_FLAGGED,
    ROWS_INSERTED,
    ROWS_REMOVED,
    ROWS_REPLACED,
    Kind,
    Newest,
)
from etl.sinks.changes import check_deletes, is_complete, rule_of
from etl.sinks.files import merge_lineage, rewrite, verdicts
from etl.sinks.files.base import Part
from etl.sinks.files.merge_inputs import Input, Keys, Stream
from etl.sinks.files.parts import PieceWriter
from etl.sinks.files.staged import Staged
from etl.sinks.files.stored import require_readable
from etl.sinks.files.target import Target
from etl.sinks.files.verdicts import Judged
from etl.values.arrays import to_arrow

_FEWEST_ROWS = 1 << 17  # Smaller files that are written anyway are joined.
_MOST_ROWS = 1 << 20  # A later merge has to write a whole part again for one changed row.
_FEW_KEYS = 200_000
_FEW_BYTES = 64 << 20


def check(target: Target, schema: pa.Schema | None) -> None:
    """Raise for what can be seen to be wrong before any row is read."""
    require_readable(target.format, "A merge")
    if schema is not None:
        Grouping.gathering(target.key).output_schema(schema)


def merge(staged: Staged, target: Target, writer: PieceWriter) -> Staged:
    """Return the pieces that take the place of the staged rows and of the parts that change."""
    job, base, schema = staged.job, staged.base, staged.schema
    pieces = (piece for piece in staged.pieces if piece.rows)
    new = [Stream(writer.store, f"{writer.folder}/{p.name}", p.bytes, p.rows) for p in pieces]
    staged = merge_lineage.with_rekeying_noted(staged, writer, new)
    read, listed = merge_lineage.noted_keys(staged, writer)
    rule = _rule(staged, target, traced=bool(read or listed))
    counters = staged.summary.counters
    names = [ROWS_INSERTED, ROWS_REPLACED, ROWS_REMOVED]
    names += [ROWS_FLAGGED] * (target.deletes == "flag")
    counters.update(dict.fromkeys(names, 0))

    may_remove = base and base.has_rows and (read or rule.sweeps or rule.renews_all)
    if base and not (new or may_remove or base.differs_from(schema)):
        is_sound = not base.has_rows or _has_unique_keys(staged, rule.merge)
        return replace(staged, pieces=[], merge=rule.merge if is_sound else None)

    parts = target.parts_of(functools.partial(job.map, "inspect"), base, schema)
    files: list[Sequence[Part | Stream]] = [parts, listed, read, new]
    pairs = ((kind, file) for kind, each in zip(Kind, files, strict=True) for file in each)
    inputs = [Input(number, *pair) for number, pair in enumerate(pairs)]
    saved, counted = _judge(staged, inputs, rule, writer) if parts or new else ({}, Counter())
    gone, before = counted[KEYS_GONE], counted[KEYS_BEFORE]
    check_deletes(rule, target.max_deletes, gone, before, counters[REJECTED_RECORDS])
    counters.update({name: counted[name] for name in names})

    judged = [Judged(each, saved.get(each.number, ()), writer.store, schema) for each in inputs]
    return _rewritten(replace(staged, letter="r", merge=rule.merge), target, writer, parts, judged)


def _rewritten(
    staged: Staged, target: Target, writer: PieceWriter, parts: Sequence[Part], judged: list[Judged]
) -> Staged:
    """Write the new rows that stay, and what stays of the `parts` that change."""
    base, earlier = staged.base, judged[: len(parts)]
    arriving = [each for each in judged if each.input.kind == Kind.NEW and each.rows]
    evolves = base and base.differs_from(staged.schema)
    if base and not (arriving or evolves or any(each.saved for each in earlier)):
        return replace(staged, pieces=[])
    touched = [each for each in earlier if each.saved or evolves or target.parts]
    kept = {part.entry.path for part in parts} - {parts[e.input.number].entry.path for e in touched}
    staying = [each for each in (*touched, *arriving) if each.rows != 0]
    groups = rewrite.packed(staying, _FEWEST_ROWS, lambda each: each.rows or _FEWEST_ROWS)
    rewriter = rewrite.Rewriter(writer, staged.schema, target.parts, _MOST_ROWS, target.key)
    pieces = rewriter.run(staged.job, groups)
    if not kept:
        pieces = rewriter.at_least_one(pieces)
    return replace(staged, pieces=pieces, removed=base.paths - kept if base else frozenset())


def _rule(staged: Staged, target: Target, *, traced: bool) -> Newest:
    has_rows = bool(staged.base and staged.base.has_rows)
    rule = rule_of(
        target.url, Merge(target.key, target.deletes), staged.watermarks, has_rows, traced
    )
    # A row that an incremental source picked has changed, so it inherits nothing.
    given = [*staged.job.schema.names, DELETED] if staged.job.schema else staged.schema.names
    dropped = [name for name in staged.schema.names if name not in given]
    return replace(rule, inherited=tuple(dropped)) if is_complete(staged.watermarks) else rule


def _has_unique_keys(staged: Staged, merge: Merge) -> bool:
    last = staged.base and staged.base.last_merge
    return bool(last and set(last.key) == set(merge.key))


def _judge(
    staged: Staged, inputs: list[Input], rule: Newest, writer: PieceWriter
) -> tuple[dict[int, list[verdicts.Saved]], Counter[str]]:
    """Shuffle the keys, and return the verdicts on each input and what the reducers counted."""
    base, schema, key = staged.base, staged.schema, rule.merge.key
    stored = base.schema.names if base and base.schema else ()
    last = base and base.last_merge
    cursor = [str(rule.cursor)] if rule.cursor in schema.names else []
    common = [name for name in stored if name not in (*rule.inherited, DELETED)]
    keys = Keys(
        inputs,
        schema,
        key,
        shuffled=list(dict.fromkeys([*key, *cursor, *rule.inherited])),
        compared=common if rule.inherited else (),
        heeds_flags="flag" in (rule.merge.deletes, last and last.deletes) and DELETED in stored,
    )
    grouped_by = rule.traced_by or key
    if _has_unique_keys(staged, rule.merge) and not (rule.sweeps or rule.renews_all):
        keys = replace(keys, wanted=_wanted(keys, grouped_by))
    reducer = functools.partial(verdicts.save, writer.store, writer.folder, rule)
    receipts, counted = staged.job.reduce(keys, grouped_by, reducer)
    return verdicts.by_input(receipts), counted


def _wanted(keys: Keys, names: Sequence[str]) -> dict[str, pa.Array]:
    """Return the values of the keys that have come, if they are few enough to send to each task."""
    come = [each for each in keys.files if each.kind != Kind.EARLIER]
    if not come or sum(each.length for each in come) > _FEW_BYTES:
        return {}
    table = pa.concat_tables(table for each in come for table in keys.read(each))
    values = {name: pc.unique(comparable(table[name])) for name in names}
    few = {name: each for name, each in values.items() if len(each) <= _FEW_KEYS}
    return {name: each.take(to_arrow(key_order([each], len(each)))) for name, each in few.items()}
