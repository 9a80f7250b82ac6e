"""Save a job's plan and receipts as it runs, so that a later run can finish it."""

import contextlib
import json
import queue
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from etl.errors import EtlError, TransientError
from etl.sinks.files.parts import Piece
from etl.sinks.folder.commit import put
from etl.sinks.folder.target import FolderTarget
from etl.storage import manifest
from etl.storage.base import OpenFileError, WritableStore
from etl.storage.staging import JOURNAL, PIECES

_VERSION = 1
_PAUSE = 1.0  # seconds between files: on HDFS each costs as much as a small part


class Journal:
    """Writes receipts in the background, as many to a file as have arrived since the last.

    A receipt that is lost costs only its task's work, so a failed write is not the job's fault.
    """

    def __init__(self, store: WritableStore, folder: str, header: dict[str, Any] | None) -> None:
        self._store, self._folder = store, f"{folder}/{JOURNAL}"
        self._header = header and {"version": _VERSION, **header}
        self._queue: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._write, name="etl-journal", daemon=True)
        self._thread.start()
        self.used = header is None

    def add(self, task: dict[str, Any]) -> None:
        self.used = True
        pieces = [vars(piece) for piece in task.pop("receipt")]
        self._queue.put(task | {"pieces": pieces})

    def close(self) -> None:
        self._queue.put(None)
        self._closed.set()
        self._thread.join()

    def _write(self) -> None:
        entries: list[dict[str, Any] | None] = []
        while None not in entries:
            entries = [self._queue.get()]
            while not self._queue.empty():
                entries.append(self._queue.get())
            if receipts := list(filter(None, entries)):
                content = json.dumps({"header": self._header, "receipts": receipts}).encode()
                with contextlib.suppress(EtlError):
                    put(self._store, f"{self._folder}/{time.time_ns():020d}.json", content)
                    self._header = None
                self._closed.wait(_PAUSE)


@dataclass(frozen=True)
class Saved:
    """What an earlier run left: its header, and the tasks whose files are whole."""

    folder: str
    header: dict[str, Any]
    tasks: list[dict[str, Any]]


def find_saved(target: FolderTarget, folders: Sequence[str]) -> Saved | None:
    """Return what the latest of these runs saved, unless nothing of it is left to finish."""
    saved = next(filter(None, (_load(target.store, each) for each in reversed(folders))), None)
    if saved and saved.header["id"] == _last_job(target):
        if target.mode == "append" and "leaves_note" not in saved.header:
            raise EtlError(
                f"Cannot resume: an earlier release published a job to {target.url} and was "
                "cut off as it cleared up. If this is that job, its rows are all there. If it is "
                "another, run it once without resume=True."
            )
        return None
    return saved if saved and saved.tasks else None


def _last_job(target: FolderTarget) -> str | None:
    try:
        record = manifest.load(target.store, target.path)
    except TransientError:
        raise
    except EtlError:  # A damaged manifest, which an overwrite replaces.
        return None
    return record.job["id"] if record else None


def _load(store: WritableStore, folder: str) -> Saved | None:
    """Read the journal of a run's folder, if it has one that this release can use."""
    if not (store.stat(f"{folder}/{JOURNAL}") and store.stat(f"{folder}/{PIECES}")):
        return None
    header = None
    entries: dict[int, dict[str, Any]] = {}
    for status in store.listdir(f"{folder}/{JOURNAL}"):
        # A client that was killed may have left its last file cut, or open.
        with contextlib.suppress(ValueError, OpenFileError), store.open(status.path) as stream:
            segment = json.load(stream)
            header = header or segment["header"]
            entries |= {entry["index"]: entry for entry in segment["receipts"]}
    if not header or header["version"] != _VERSION:
        return None
    sizes = {status.name: status.size for status in store.listdir(f"{folder}/{PIECES}")}
    whole = [
        entry | {"receipt": [Piece(**piece) for piece in entry["pieces"]]}
        for entry in entries.values()
        if all(sizes.get(piece["name"]) == piece["bytes"] for piece in entry["pieces"])
        and (entry["rejects"] is None or entry["rejects"] in sizes)
    ]
    return Saved(folder, header, whole)
