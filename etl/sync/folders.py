"""Targets that are folders, one for each table."""

import contextlib
import itertools
import json
import posixpath
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from etl.dataset.writes import FileFormat, folder_target
from etl.errors import EtlError, require_known
from etl.formats.avro.writer import Avro
from etl.formats.csv.writer import Csv
from etl.formats.jsonl.writer import Jsonl
from etl.formats.orc.writer import Orc
from etl.formats.parquet.writer import Parquet
from etl.sink import Sink
from etl.sinks.folder.commit import put
from etl.sinks.folder.contents import survey
from etl.sinks.folder.target import PathTarget, WriteArguments
from etl.sinks.paths import look_at, sink_for, target_for
from etl.source import digest
from etl.storage import Resolved, manifest, resolve_output
from etl.storage.base import OutputStore, Store, WritableStore, temporary_path
from etl.sync.output import (
    TABLE,
    Existing,
    Kind,
    Opened,
    Output,
    Share,
    Write,
    check_placeholders,
    folder_for,
    rows_in,
    shared_place,
)
from etl.sync.table_settings import TableSettings

FORMATS: dict[str, FileFormat] = {
    "parquet": Parquet(),
    "csv": Csv(),
    "jsonl": Jsonl(),
    "orc": Orc(),
    "avro": Avro(),
}


def _check(template: str) -> None:
    if not template:
        raise ValueError('It takes a folder, such as "hdfs://nn:8020/lake/{table}", or a database.')
    check_placeholders(template)


@dataclass(frozen=True)
class FolderOutput(Output):
    """The place and the format of one table's rows."""

    target: PathTarget
    parts: int | None

    @classmethod
    def of(cls, table: str, settings: TableSettings, trial: bool) -> "FolderOutput":
        options = WriteArguments(storage_options=settings.get("storage_options"))
        with settings.blaming("format"):
            require_known("format", [kind := settings.get("format", "parquet")], FORMATS)
        format_ = FORMATS[kind]
        with settings.blaming("target"):
            target = target_for(folder_for(table, settings["target"]), format_, options)
        if "compression" in settings:
            with settings.blaming("compression"):
                place = Resolved(target.store, target.path)
                target = folder_target(place, format_, settings["compression"], options)
        return cls(replace(target, trial=trial), settings.get("parts"))

    @property
    def url(self) -> str:
        return self.target.url

    def sink(self, write: Write, resume: bool) -> Sink[Any]:
        options = write.arguments()
        if write.mode == "overwrite":  # It replaces the columns too.
            options.pop("schema_change", None)
        parts = self.parts or (1 if write.mode == "merge" and write.is_small else None)
        return sink_for(replace(self.target, **options, parts=parts, resume=resume))

    def existing(self, key: tuple[str, ...]) -> Existing | None:
        """Wait until any commit that has the output set aside is over or undone."""
        return look_at(self.target.store, self.target.path, lambda view: self._existing(view, key))

    def _existing(self, store: Store, key: tuple[str, ...]) -> Existing | None:
        path = self.target.path
        if (status := store.stat(path)) is None:
            return None
        if not (record := status.is_dir and manifest.load(store, path)):
            return None if status.is_dir and not survey(store, path).parts else Existing(None)
        names = record.schema.names if record.schema else ()
        # Rows that no merge by this key has left may lack the key, or repeat it.
        return Existing(
            rows_in(record.files),
            names,
            record.schema,
            bool(record.merge and record.merge.key == key),
        )


@contextlib.contextmanager
def _open(share: Share) -> Iterator[Opened]:
    outputs = {t: FolderOutput.of(t, each, share.dry_run) for t, each in share.tables.items()}
    _require_apart(outputs)
    with (usual := share.defaults).blaming("target"):
        note = RunNote.of(usual["target"], share.run, usual.get("storage_options"))
    with _without_empty_parents(outputs.values()):
        yield outputs, note


def _require_apart(outputs: Mapping[str, FolderOutput]) -> None:
    """Raise if one table's output would be another's, or lie within it."""
    places = sorted(
        ("{}:{}/".format(*each.target.store.identify(each.target.path)), name)
        for name, each in outputs.items()
    )
    for (outer, first), (inner, second) in itertools.pairwise(places):
        if inner.startswith(outer):
            raise shared_place(first, second, outputs[first].url, "target")


@contextlib.contextmanager
def _without_empty_parents(outputs: Collection[FolderOutput]) -> Iterator[None]:
    """Remove the folders that a block makes above its outputs, if nothing is put into them.

    Each write tries that itself, but another table's may be using the folder just then.
    """
    missing: set[tuple[WritableStore, str]] = set()
    for store, folder in {(o.target.store, posixpath.dirname(o.target.path)) for o in outputs}:
        with contextlib.suppress(EtlError):  # The table's own write reports it.
            if isinstance(store, WritableStore):
                missing |= {(store, each) for each in _missing_folders(store, folder)}
    try:
        yield
    finally:
        for store, folder in sorted(missing, key=lambda each: -len(each[1])):
            with contextlib.suppress(EtlError):
                store.delete_if_empty(folder)


def _missing_folders(store: WritableStore, folder: str) -> list[str]:
    """List a folder and those above it, as far as they do not exist, the outermost first."""
    if store.stat(folder):
        return []
    return [*_missing_folders(store, posixpath.dirname(folder)), folder]


@dataclass(frozen=True)
class RunNote:
    """The tables that an unfinished run has published, and that a second write would double.

    Each write has a note of its own until it ends, but the writes end one at a time.
    """

    store: OutputStore
    path: str

    @classmethod
    def of(cls, template: str, run: str, storage_options: Mapping[str, Any] | None) -> "RunNote":
        """Place the note in the folder above all outputs of a target. `run` tells runs apart."""
        above, has_table, _ = template.partition(TABLE)
        store, path = resolve_output(above + "_" * len(has_table), storage_options)
        return cls(store, posixpath.join(posixpath.dirname(path), f".etl-sync-{digest(run)[:16]}"))

    def load(self) -> set[str]:
        return set(json.loads(self.store.read(self.path) or "[]"))

    def save(self, tables: Collection[str]) -> None:
        store, folder = self.store, posixpath.dirname(self.path)
        content = json.dumps(sorted(tables)).encode()
        if not isinstance(store, WritableStore):  # An object is replaced in one step as it is.
            put(store, self.path, content)
            return
        for each in _missing_folders(store, folder):
            store.mkdir(each)
        put(store, written := temporary_path(folder), content)
        store.replace(written, self.path)

    def remove(self) -> None:
        self.store.delete(self.path)


FOLDERS = Kind(
    noun="a folder",
    takes=lambda target: True,
    check=_check,
    own_keys=("format", "compression", "partition_by", "parts", "storage_options"),
    lacks_modes=(),
    open=_open,
)
