"""Save a job's plan and receipts as it runs, so that a later run can finish it."""

import contextlib
import dataclasses
import json
import queue
import threading
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from etl.engine.run.part import Receipt
from etl.errors import EtlError
from etl.ops.steps.functions import FunctionStep
from etl.ops.steps.inference import Inference
from etl.sinks.folder.commit import put
from etl.sinks.folder.parts import Piece
from etl.storage.base import WritableStore
from etl.storage.staging import JOURNAL, PIECES
from etl.values.schema import decode_schema, encode_schema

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

    def add(self, index: int, steps: list[FunctionStep], receipt: Receipt) -> None:
        self.used = True
        self._queue.put(_encode(index, steps, receipt))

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
    """What an earlier run left: its header, and by task the receipts whose files are whole."""

    folder: str
    header: dict[str, Any]
    entries: dict[int, dict[str, Any]]

    def receipt(self, index: int, steps: list[FunctionStep]) -> Receipt:
        entry = self.entries[index]
        seen, guessed = (
            {steps[int(i)].token: decode_schema(text) for i, text in entry[kind].items()}
            for kind in ("seen", "guessed")
        )
        return Receipt(
            value=[Piece(**piece) for piece in entry["pieces"]],
            rows=entry["rows"],
            schema=decode_schema(entry["schema"]),
            counters=Counter(entry["counters"]),
            findings=entry["findings"],
            inference=Inference(seen, guessed),
            rejects=entry["rejects"],
        )


def load(store: WritableStore, folder: str) -> Saved | None:
    """Read the journal of a run's folder, if it has one that this release can use."""
    if not (store.stat(f"{folder}/{JOURNAL}") and store.stat(f"{folder}/{PIECES}")):
        return None
    header = None
    entries: dict[int, dict[str, Any]] = {}
    for status in store.listdir(f"{folder}/{JOURNAL}"):
        with store.open(status.path) as stream, contextlib.suppress(ValueError):  # it may be cut
            segment = json.load(stream)
            header = header or segment["header"]
            entries |= {entry["index"]: entry for entry in segment["receipts"]}
    if not header or header["version"] != _VERSION:
        return None
    sizes = {status.name: status.size for status in store.listdir(f"{folder}/{PIECES}")}
    whole = {
        index: entry
        for index, entry in entries.items()
        if all(sizes.get(piece["name"]) == piece["bytes"] for piece in entry["pieces"])
        and (entry["rejects"] is None or entry["rejects"] in sizes)
    }
    return Saved(folder, header, whole)


def _encode(index: int, steps: list[FunctionStep], receipt: Receipt) -> dict[str, Any]:
    def by_position(schemas: dict[str, Any]) -> dict[int, str]:
        return {
            i: encode_schema(schemas[s.token]) for i, s in enumerate(steps) if s.token in schemas
        }

    return {
        "index": index,
        "pieces": [dataclasses.asdict(piece) for piece in receipt.value],
        "rows": receipt.rows,
        "schema": encode_schema(receipt.schema),
        "counters": receipt.counters,
        "findings": receipt.findings,
        "seen": by_position(receipt.inference.seen),
        "guessed": by_position(receipt.inference.guessed),
        "rejects": receipt.rejects,
    }
