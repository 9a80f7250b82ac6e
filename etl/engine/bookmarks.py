"""Show incremental sources what their output remembers, and gather what it is to remember next."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, BinaryIO

from etl.engine.job import Job
from etl.engine.query import Query
from etl.output.existing import Base
from etl.output.target import Target
from etl.source import Bookmark, Destination, Increment, Incremental, Progress, Source
from etl.storage.base import WritableStore
from etl.storage.manifest import BOOKMARKS


def is_incremental(query: Query) -> bool:
    return any(isinstance(source, Incremental) for source in query.sources)


def follow(
    query: Query, store: WritableStore, path: str, target: Target, base: Base | None, folder: str
) -> Query:
    """Narrow each incremental source to the rows that `base` lacks. New files go to `folder`."""
    saved = itertools.chain(base.bookmarks if base else (), itertools.repeat(None))

    def narrow(source: Source[Any]) -> Source[Any]:
        if not isinstance(source, Incremental):
            return source
        destination = Destination(
            url=store.url(path),
            has_rows=bool(base and base.has_rows),
            merge_key=target.key,
            bookmark=next(saved),
            open=functools.partial(_open, store, f"{path}/{BOOKMARKS}"),
            create=functools.partial(_create, store, folder),
        )
        return source.follow(destination)

    return query.with_sources(narrow)


def _open(store: WritableStore, folder: str, name: str) -> BinaryIO:
    return store.open(f"{folder}/{name}")


def _create(store: WritableStore, folder: str, name: str) -> BinaryIO:
    return store.create(f"{folder}/{name}")


def progress(job: Job) -> list[Progress]:
    """Ask each incremental source of a finished job how far it got."""
    made = []
    for number, reading in enumerate(job.readings):
        if isinstance(reading.source, Increment):
            findings = [
                finding
                for _, part, receipt in job.runner.finished
                if part.origin and part.origin[0] == number
                for finding in receipt.findings
            ]
            made.append(reading.source.progress(reading.splits, findings))
    return made


def advanced(earlier: Sequence[Bookmark], made: Sequence[Progress]) -> tuple[Bookmark, ...]:
    """Return an output's next bookmarks. One that no source moved stays as it is."""
    pairs = itertools.zip_longest(earlier, (each.bookmark for each in made))
    return tuple(new or old for old, new in pairs)


def files(bookmarks: Sequence[Bookmark]) -> set[str]:
    return {name for bookmark in bookmarks for name in bookmark.files}
