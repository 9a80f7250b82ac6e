"""Pick up a map-only job where an earlier run left it."""

import uuid
from collections.abc import Sequence
from typing import Any

from etl.engine import journal
from etl.engine.journal import Saved
from etl.engine.plan import identity
from etl.engine.plan.query import Query
from etl.engine.run.job import Job
from etl.errors import EtlError, TransientError
from etl.formats.base import Format
from etl.sinks.folder.target import Target
from etl.source import to_record
from etl.storage import manifest
from etl.storage.base import WritableStore

_ASPECTS = {
    "sources": "the inputs or their options have",
    "fields": "the source's fields have",
    "schema": "the schema has",
    "steps": "the steps, or values that their functions use, have",
    "output": "the output options have",
}


def fingerprint(query: Query, steps: str, target: Target, format: Format) -> dict[str, Any]:
    """Return, as JSON values, all that must be the same for one run to finish another."""
    output = [format.record(), target.joined, target.partition_by, target.mode, target.key]
    return {**identity.of_sources(query), "steps": steps, "output": to_record(output)}


def header(job: Job, marks: dict[str, Any]) -> dict[str, Any]:
    """Return what a journal says of the job as a whole."""
    return {
        "id": uuid.uuid4().hex,
        "fingerprint": marks,
        "leaves_note": True,
        "guessing": bool(job.query.guess),
        "plans": [to_record(list(reading.splits)) for reading in job.readings],
        "tasks": [[len(task) for task in r.source.pack(r.splits)] for r in job.readings],
    }


def find(store: WritableStore, path: str, target: Target, folders: Sequence[str]) -> Saved | None:
    """Return what the latest of these runs saved, unless nothing of it is left to finish."""
    saved = next(filter(None, (journal.load(store, each) for each in reversed(folders))), None)
    if saved and saved.header["id"] == _last_job(store, path):
        if target.mode == "append" and "leaves_note" not in saved.header:
            raise EtlError(
                f"Cannot resume: an earlier release published a job to {store.url(path)} and was "
                "cut off as it cleared up. If this is that job, its rows are all there. If it is "
                "another, run it once without resume=True."
            )
        return None
    return saved if saved and saved.entries else None


def _last_job(store: WritableStore, path: str) -> str | None:
    try:
        record = manifest.load(store, path)
    except TransientError:
        raise
    except EtlError:  # A damaged manifest, which an overwrite replaces.
        return None
    return record.job["id"] if record else None


def restore(job: Job, saved: Saved, marks: dict[str, Any]) -> None:
    """Give a job the saved plan, or raise if it is not the same job."""
    for aspect, what in _ASPECTS.items():
        if marks[aspect] != saved.header["fingerprint"].get(aspect, marks[aspect]):
            raise EtlError(
                f"Cannot resume: {what} changed since the earlier run. "
                "Run without resume=True to start again."
            )
    first = 0
    plans = zip(job.readings, saved.header["plans"], saved.header["tasks"], strict=True)
    for reading, plan, sizes in plans:
        done = [i in saved.entries for i, size in enumerate(sizes, first) for _ in range(size)]
        reading.source, reading.splits = reading.source.resume(plan, done)
        first += len(sizes) or 1
