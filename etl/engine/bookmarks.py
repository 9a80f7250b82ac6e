"""Show incremental sources what their sink remembers, and ask them afterwards how far they got."""

import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeGuard

from etl.counters import MAP_INPUT_RECORDS
from etl.engine.job import Job
from etl.engine.plan import identity
from etl.engine.plan.joined import Joined
from etl.engine.plan.lineage import Branch, branches, lineages
from etl.engine.plan.query import Query
from etl.errors import UsageError
from etl.incremental import (
    REKEYS,
    Bookmark,
    Destination,
    Increment,
    Incremental,
    Likeness,
    Lineage,
    Watermark,
)
from etl.ops.steps.expressions import Filter
from etl.source import Source

_STEPS = "steps"  # In a bookmark's state, a digest of the steps that followed its source.


def follow(query: Query, destination: Destination) -> Query:
    """Narrow each incremental source to the rows that the destination lacks."""
    _check(query, destination.mode)
    _check_dropped_rows(query, destination)
    saved, key = destination.bookmarks, destination.merge and destination.merge.key
    merging: Sequence[Lineage] = ()
    if key:
        rekeys = any(each.state.get(REKEYS) == list(key) for each in saved)
        merging = lineages(
            query, key, merged=bool(destination.last_merge), rekeys=rekeys, shared=len(saved) > 1
        )
    if destination.deletes:
        # The output is to equal the job's rows, and only this same job is known to have left it so.
        is_known = destination.last_merge == destination.merge and len(query.leaves) == 1
        steps = identity.of_steps(query)
        merging = [
            replace(each, afresh=each.afresh or not is_known, steps_digest=steps)
            for each in merging
        ]
    shares = itertools.zip_longest(_match(query, saved), merging)

    def narrow(source: Source[Any]) -> Source[Any]:
        if not isinstance(source, Incremental):
            return source
        bookmarks, lineage = next(shares)
        return source.follow(replace(destination, bookmarks=bookmarks, lineage=lineage))

    return query.with_sources(narrow)


def follows_first(source: Source[Any]) -> TypeGuard[Incremental[Any]]:
    return isinstance(source, Incremental) and source.follows_first


def follow_first(query: Query, destination: Destination) -> Query:
    """Narrow the sources whose columns depend on it. The others need those columns to follow."""
    return query.with_sources(
        lambda each: each.follow(destination) if follows_first(each) else each
    )


def awaits_first_row(query: Query) -> bool:
    """Whether nothing that a narrowed query reads could give an output its columns."""
    waiting = [each for each in query.sources if follows_first(each) and each.awaits_first_row()]
    return len(waiting) == len(query.driving_leaves)


def _check(query: Query, mode: str) -> None:
    """Refuse the jobs whose second run could not give the right rows."""
    if mode == "overwrite_partitions":
        raise UsageError(
            "Cannot overwrite partitions from an incremental read: its new rows alone would "
            "replace whole partitions. Leave out incremental=, and choose the rows of those "
            "partitions with where= or a filter."
        )
    for each in query.walk():
        if each.node.is_incremental:
            each.node.check_incremental(mode)
    if mode not in ("append", "merge"):
        return
    leaves = query.driving_leaves
    if any(each.is_incremental and not each.scans for each in leaves):
        raise UsageError(
            f"Cannot {mode} an incremental read that went through to_dask or to_delayed: "
            "there it gives every row on every run. Load the table into an output of its own "
            'first, and give Dask that output. Or write the whole result with mode="overwrite".'
        )
    if mode == "append" and not all(each.is_incremental for each in leaves):
        raise UsageError(
            "Cannot append a concat of an incremental read and a plain dataset: each run would add "
            "the plain one's rows again. Append each by itself, the incremental one first, or use "
            'mode="merge".'
        )


def _check_dropped_rows(query: Query, destination: Destination) -> None:
    """Refuse to drop rows for a reason that will pass, as no later run would bring them again."""
    mode = destination.mode
    if mode not in ("append", "merge"):
        return
    for each in (each for each in query.walk() if each.node.is_incremental):
        for step in () if destination.deletes else each.steps:
            if isinstance(step, Filter) and step.reads_clock:
                raise UsageError(
                    f"Cannot {mode} an incremental read with {step.describe()}: each row is read "
                    "once, so one that the time holds back now would never come. Give read_sql the "
                    'condition as where=, or write with mode="merge" and deletes="remove".'
                )
        lookup = each.node.filtering_lookup if isinstance(each.node, Joined) else None
        if mode == "merge" and lookup and any(map(destination.is_read_by, lookup.sources)):
            raise UsageError(
                f"Cannot merge into {destination.url} through a join that filters by that same "
                "output: a changed row that the join drops would be removed from it. To add only "
                'new keys, write with mode="append". To look up earlier values, use a left join.'
            )


def _match(query: Query, saved: Sequence[Bookmark]) -> list[tuple[Bookmark, ...]]:
    """Choose each incremental source's `Destination.bookmarks`, wherever it stands in the query."""
    scores = [
        [(source.likeness(each), each.state.get(_STEPS) == _digest(branch)) for each in saved]
        for branch in branches(query)
        if isinstance(source := branch.source, Incremental)
    ]
    sources, places = range(len(scores)), range(len(saved))
    own: dict[int, int] = {}
    pairs = itertools.product(sources, places)
    for i, j in sorted(pairs, key=lambda pair: scores[pair[0]][pair[1]], reverse=True):
        if scores[i][j][0] >= Likeness.SAME_ROWS and i not in own and j not in own.values():
            own[i] = j
    related = [[j for j in places if scores[i][j][0]] for i in sources]
    unclaimed = [j for j in places if not any(j in each for each in related)]
    chosen = ([own[i]] if i in own else related[i] or unclaimed for i in sources)
    return [tuple(saved[j] for j in each) for each in chosen]


def _digest(branch: Branch) -> str:
    """Sum up a source's steps, which is all that tells apart two reads of the same rows."""
    text = repr([step.describe() for step, _ in branch.steps])
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def is_busy(job: Job) -> bool:
    """Whether any source of a finished job gave a row, a lookup table aside."""
    driving = job.query.driving_leaves
    lookups = {scan.id for scan in job.query.node.scans if scan not in driving}
    own = (receipt for _, each, receipt in job.runner.finished if each.scan_id not in lookups)
    return any(receipt.counters.get(MAP_INPUT_RECORDS) for receipt in own)


def watermarks(job: Job) -> list[Watermark]:
    """Ask each incremental source of a finished job how far it got."""
    reached, busy = [], is_busy(job)
    for scan, branch in zip(job.query.node.scans, branches(job.query), strict=True):
        if isinstance(scan.source, Increment):
            watermark = scan.source.watermark(scan.splits, scan.findings(job.runner), busy)
            bookmark = watermark.bookmark and watermark.bookmark.noting(_STEPS, _digest(branch))
            reached.append(replace(watermark, bookmark=bookmark))
    return reached
