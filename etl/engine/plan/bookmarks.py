"""Show incremental sources what their output remembers, and gather what it is to remember next."""

import functools
import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, BinaryIO

from etl.counters import MAP_INPUT_RECORDS
from etl.engine.newest import ROWS_INSERTED
from etl.engine.plan.frames import Frame
from etl.engine.plan.lineage import Branch, branches, lineages
from etl.engine.plan.query import Query
from etl.engine.run.job import Job
from etl.errors import UsageError
from etl.incremental import (
    Bookmark,
    Destination,
    Increment,
    Incremental,
    Likeness,
    Lineage,
    Watermark,
)
from etl.sinks.folder.existing import Base
from etl.sinks.folder.target import Target
from etl.source import Source
from etl.storage.base import WritableStore
from etl.storage.manifest import BOOKMARKS

# What the engine adds to a source's state: a digest of its steps, and the key that they changed.
_STEPS, _REKEYS = "steps", "rekeys"


def is_incremental(query: Query) -> bool:
    return query.is_incremental


def follow(
    query: Query, store: WritableStore, path: str, target: Target, base: Base | None, folder: str
) -> Query:
    """Narrow each incremental source to the rows that `base` lacks. New files go to `folder`."""
    _check(query, target)
    saved = base.bookmarks if base else ()
    last_job = base.record.job if base and base.record else {"sources": [], "counters": {}}
    merging: Sequence[Lineage] = ()
    if target.key:
        merged = ROWS_INSERTED in last_job["counters"]
        rekeys = any(each.state.get(_REKEYS) == list(target.key) for each in saved)
        merging = lineages(query, target.key, merged=merged, rekeys=rekeys, shared=len(saved) > 1)
    shares = itertools.zip_longest(_match(query, saved), merging)

    def narrow(source: Source[Any]) -> Source[Any]:
        if not isinstance(source, Incremental):
            return source
        bookmarks, lineage = next(shares)
        destination = Destination(
            url=store.url(path),
            has_rows=bool(base and base.has_rows),
            lineage=lineage,
            bookmarks=bookmarks,
            last_sources=tuple(last_job["sources"]),
            open=functools.partial(_open, store, f"{path}/{BOOKMARKS}"),
            create=functools.partial(_create, store, folder, path if base else None),
        )
        return source.follow(destination)

    return query.with_sources(narrow)


def _check(query: Query, target: Target) -> None:
    """Refuse the jobs whose second run could not give the right rows."""
    if target.mode not in ("append", "merge"):
        return
    leaves = [each for each in query.walk() if not each.inputs]
    if any(isinstance(each.origin, Frame) and each.is_incremental for each in leaves):
        raise UsageError(
            f"Cannot {target.mode} an incremental read that went through to_dask or to_delayed: "
            "there it gives every row on every run. Load the table into an output of its own "
            'first, and give Dask that output. Or write the whole result with mode="overwrite".'
        )
    if target.mode == "append" and not all(each.is_incremental for each in leaves):
        raise UsageError(
            "Cannot append a concat of an incremental read and a plain dataset: each run would add "
            "the plain one's rows again. Append each by itself, the incremental one first, or use "
            'mode="merge".'
        )
    if target.key and any(b.grouped and isinstance(b.source, Incremental) for b in branches(query)):
        raise UsageError(
            "Cannot merge a groupby of an incremental read: each run sees only the new rows, and "
            "their groups would replace the whole ones. Leave out incremental=, so that whole "
            "groups are merged. Or load the table into an output of its own, and group that."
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


def _open(store: WritableStore, folder: str, name: str) -> BinaryIO:
    return store.open(f"{folder}/{name}")


def _create(store: WritableStore, folder: str, output: str | None, name: str) -> BinaryIO:
    return store.create(f"{folder}/{name}", output)


def progress(job: Job) -> list[Watermark]:
    """Ask each incremental source of a finished job how far it got."""
    made = []
    busy = bool(job.counters("write")[MAP_INPUT_RECORDS])
    for number, (reading, branch) in enumerate(zip(job.readings, branches(job.query), strict=True)):
        if isinstance(reading.source, Increment):
            findings = [
                finding
                for _, part, receipt in job.runner.finished
                if part.origin and part.origin[0] == number
                for finding in receipt.findings
            ]
            reached = reading.source.watermark(reading.splits, findings, busy)
            bookmark = reached.bookmark and _noted(reached.bookmark, _STEPS, _digest(branch))
            made.append(replace(reached, bookmark=bookmark))
    return made


def advanced(earlier: Sequence[Bookmark], made: Sequence[Watermark]) -> tuple[Bookmark, ...]:
    """Return an output's next bookmarks. One that no source moved stays as it is."""
    replaced = [old for each in made if each.bookmark for old in each.replaces]
    needed = [old for each in made if not each.bookmark for old in each.replaces]
    kept = (old for old in earlier if old in needed or old not in replaced)
    new = (_noted(each.bookmark, _REKEYS, _changed_key(each)) for each in made if each.bookmark)
    return (*kept, *new)


def _changed_key(made: Watermark) -> list[str] | None:
    lineage = made.changes and made.changes.lineage
    return list(lineage.key) if lineage and lineage.rekeys else None


def _noted(bookmark: Bookmark, name: str, value: object) -> Bookmark:
    return replace(bookmark, state={**bookmark.state, name: value})


def files(bookmarks: Sequence[Bookmark]) -> set[str]:
    return {name for bookmark in bookmarks for name in bookmark.files}
