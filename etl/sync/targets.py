"""Where a table goes. This is the only module of a sync that knows what kind of sink that is."""

import contextlib
import itertools
import json
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import pyarrow as pa

from etl.databases.registry import DATABASE_URL
from etl.dataset.writes import FileFormat, folder_target
from etl.errors import EtlError, UsageError
from etl.formats.avro.writer import Avro
from etl.formats.csv.writer import Csv
from etl.formats.jsonl.writer import Jsonl
from etl.formats.orc.writer import Orc
from etl.formats.parquet.writer import Parquet
from etl.sink import Sink
from etl.sinks.folder.contents import survey
from etl.sinks.folder.sink import FolderSink
from etl.sinks.folder.target import Target, WriteArguments
from etl.sinks.folder.waiting import between_commits
from etl.source import digest
from etl.storage import Resolved, manifest, resolve_writable
from etl.storage.base import WritableStore, temporary_path

FORMATS: dict[str, FileFormat] = {
    "parquet": Parquet(),
    "csv": Csv(),
    "jsonl": Jsonl(),
    "orc": Orc(),
    "avro": Avro(),
}

_TABLE = "{table}"
# What would lead to another folder, hide this one, or be refused by HDFS.
_UNFIT_FOR_A_NAME = re.compile(r"^[.~]|[/\\:\x00-\x1f]")


def check_target(template: str) -> str:
    """Raise `ValueError` unless some table could go there."""
    if DATABASE_URL.match(template) or not template:
        raise ValueError('It takes a folder, such as "hdfs://nn:8020/lake/{table}".')
    for name in re.findall(r"\{\w*\}", template):
        if name != _TABLE:
            raise ValueError(f"Only {_TABLE} is filled in, and not {name}.")
    return template


@dataclass(frozen=True)
class Existing:
    """What an output holds. `key` is that of the merge which left it so. None is unknown."""

    rows: int | None
    schema: pa.Schema | None = None
    key: tuple[str, ...] = ()


@dataclass(frozen=True)
class Output:
    """The place and the format of one table's rows."""

    target: Target

    @classmethod
    def of(cls, table: str, settings: Mapping[str, Any]) -> "Output":
        name = _UNFIT_FOR_A_NAME.sub(lambda found: f"%{ord(found[0]):02X}", table)
        options = WriteArguments(storage_options=settings.get("storage_options"))
        path = settings["target"].replace(_TABLE, name)
        return cls(Target.of(path, FORMATS[settings.get("format", "parquet")], options))

    def compressed(self, compression: str) -> "Output":
        target = self.target
        options = WriteArguments(storage_options=target.storage_options)
        return Output(
            folder_target(
                Resolved(target.store, target.path),
                cast(FileFormat, target.format),
                compression,
                options,
            )
        )

    @property
    def url(self) -> str:
        return self.target.url

    def sink(self, options: Mapping[str, Any], resume: bool, trial: bool) -> Sink[Any]:
        """Make a sink for one write, with the options of `write_parquet` but for the format's."""
        return FolderSink(replace(self.target, **options, resume=resume, trial=trial))

    def existing(self) -> Existing | None:
        """Describe the output, once any commit that has it set aside is over or undone."""
        return between_commits(self.target.store, self.target.path, self._existing)

    def _existing(self) -> Existing | None:
        store, path = self.target.store, self.target.path
        if (status := store.stat(path)) is None:
            return None
        if not (record := status.is_dir and manifest.load(store, path)):
            return None if status.is_dir and not survey(store, path).parts else Existing(None)
        counts = [each.rows for each in record.files]
        rows = None if None in counts else sum(cast(list[int], counts))
        return Existing(rows, record.schema, record.merge.key if record.merge else ())


def require_apart(outputs: Mapping[str, Output]) -> None:
    """Raise if one table's output would be another's, or lie within it."""
    places = sorted(
        ("{}:{}/".format(*each.target.store.identify(each.target.path)), name)
        for name, each in outputs.items()
    )
    for (outer, first), (inner, second) in itertools.pairwise(places):
        if inner.startswith(outer):
            raise UsageError(
                f'The tables "{first}" and "{second}" would both go into {outputs[first].url}. '
                f"Put {_TABLE} in target, or give one of them a target of its own."
            )


@contextlib.contextmanager
def without_empty_parents(outputs: Collection[Output]) -> Iterator[None]:
    """Remove the folders that a block makes above its outputs, if nothing is put into them.

    Each write tries that itself, but another table's may be using the folder just then.
    """
    missing = set()
    for store, folder in {(o.target.store, posixpath.dirname(o.target.path)) for o in outputs}:
        with contextlib.suppress(EtlError):  # The table's own write reports it.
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

    store: WritableStore
    path: str

    @classmethod
    def of(cls, template: str, run: str, storage_options: Mapping[str, Any] | None) -> "RunNote":
        """Place the note in the folder above all outputs of a target. `run` tells runs apart."""
        above, has_table, _ = template.partition(_TABLE)
        store, path = resolve_writable(above + "_" * len(has_table), storage_options)
        return cls(store, posixpath.join(posixpath.dirname(path), f".etl-sync-{digest(run)[:16]}"))

    def load(self) -> set[str]:
        if not self.store.stat(self.path):
            return set()
        with self.store.open(self.path) as stream:
            return set(json.load(stream))

    def save(self, tables: Collection[str]) -> None:
        folder = posixpath.dirname(self.path)
        for each in _missing_folders(self.store, folder):
            self.store.mkdir(each)
        with self.store.create(written := temporary_path(folder)) as stream:
            stream.write(json.dumps(sorted(tables)).encode())
        self.store.replace(written, self.path)

    def remove(self) -> None:
        self.store.delete(self.path)
