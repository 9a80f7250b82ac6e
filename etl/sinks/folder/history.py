"""The recent runs that changed an output, which its manifest keeps."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import pyarrow as pa

from etl import log
from etl.counters import MAP_INPUT_RECORDS, REJECTED_RECORDS, changes_of
from etl.errors import EtlError
from etl.result import Result
from etl.runs import PastRun
from etl.sinks.files.compaction import compacted_by
from etl.sinks.files.staged import Staged
from etl.sinks.folder.target import PathTarget
from etl.storage import manifest
from etl.storage.manifest import Manifest

KEPT = 100
_MOST_SOURCES = 10
_LONGEST_TEXT = 300


def with_run(record: Manifest, target: PathTarget, staged: Staged, result: Result) -> Manifest:
    """Return the manifest that is about to be published, with its own run and the earlier ones."""
    base = staged.base
    earlier = base.record if base else _replaced(target)
    run = replace(
        _last_job(record, result.rows, result.bytes, len(result.files)),
        mode="compact" if compacted_by(staged.job) else target.mode,
        parts_removed=len(staged.removed if base or not earlier else earlier.files),
        last_value=_mark(result.last_value),
    )
    if base and base.schema is not None:
        run = _with_columns(run, base.schema, staged.schema)
    said = ", ".join([run.parts_in_words(), *run.changes_in_words()])
    log.event("publish", f"{target.url}: Publishing: {said}", path=target.url, **_facts(run))
    runs = [run, *(runs_of(earlier) if earlier else ())]
    return replace(record, history=tuple(each.record() for each in runs[:KEPT]))


def runs_of(record: Manifest) -> list[PastRun]:
    """List an output's runs, newest first. A damaged entry is left out, so that it stops no job."""
    runs = []
    for entry in record.history or [None]:
        try:
            runs.append(_without_history(record) if entry is None else PastRun.of(entry))
        except (ValueError, LookupError, TypeError, AttributeError):
            log.event("damaged_history", "A damaged entry of the history is left out")
    return runs


def _replaced(target: PathTarget) -> Manifest | None:
    """Return the manifest of the output that an overwrite replaces, if it can be read."""
    if target.mode != "overwrite":
        return None
    try:
        status = target.view.stat(target.path)
        return manifest.load(target.view, target.path) if status and status.is_dir else None
    except EtlError as error:
        message = f"{target.url}: The history starts anew. {error}"
        log.event("damaged_history", message, path=target.url)
        return None


def _without_history(record: Manifest) -> PastRun:
    """Return what a manifest of the first release tells of its last job."""
    parts = record.files[len(record.files) - record.job["files"] :]
    rows, size = sum(each.rows or 0 for each in parts), sum(each.bytes for each in parts)
    marks = [each.state["mark"]["text"] for each in record.bookmarks if each.state.get("mark")]
    run = _last_job(record, rows, size, len(parts))
    return replace(run, last_value=_mark(marks[0]) if len(marks) == 1 else None)


def _last_job(record: Manifest, rows: int, size: int, parts: int) -> PastRun:
    job, counters = record.job, record.job["counters"]
    sizes = [entry.rows for entry in record.files]
    return PastRun(
        finished=datetime.fromisoformat(job["finished"]),
        mode="merge" if record.merge else None,
        sources=_few(job["sources"]),
        rows=rows,
        bytes=size,
        rows_read=counters.get(MAP_INPUT_RECORDS, 0),
        total_rows=None if None in sizes else sum(filter(None, sizes)),
        changes=changes_of(counters),
        rejected=counters.get(REJECTED_RECORDS, 0),
        parts_written=parts,
    )


def _with_columns(run: PastRun, before: pa.Schema, after: pa.Schema) -> PastRun:
    old, new = ({field.name: str(field.type) for field in each} for each in (before, after))
    return replace(
        run,
        columns_added={name: kind for name, kind in new.items() if name not in old},
        columns_widened={name: kind for name, kind in new.items() if old.get(name, kind) != kind},
    )


def _facts(run: PastRun) -> dict[str, Any]:
    return {name: value for name, value in run.record().items() if name != "finished"}


def _few(sources: Sequence[str]) -> list[str]:
    more = len(sources) - _MOST_SOURCES
    return [*map(_short, sources[:_MOST_SOURCES]), *[f"and {more:,} more"] * (more > 0)]


def _mark(value: Any) -> Any:
    """Return a cursor's value, or the values of several, for JSON."""
    if isinstance(value, tuple):
        return [_mark(each) for each in value[:_MOST_SOURCES]]
    return value if value is None or isinstance(value, int) else _short(str(value))


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
