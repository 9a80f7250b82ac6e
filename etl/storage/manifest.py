"""The hidden, versioned record of what an output holds."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from etl.errors import EtlError
from etl.incremental import Bookmark, Merge
from etl.storage.base import Store
from etl.storage.staging import explain_missing
from etl.values.schema import decode_schema, encode_schema

NAME = "_manifest.json"
BOOKMARKS = "_bookmarks"
"""The folder in an output that holds the files of its bookmarks."""
VERSION = 1


@dataclass(frozen=True)
class FileEntry:
    """A part, by its path within the output. Another tool's part has no rows or checksum."""

    path: str
    rows: int | None
    bytes: int
    checksum: str | None

    @property
    def has_rows(self) -> bool:
        return bool(self.bytes if self.rows is None else self.rows)


@dataclass(frozen=True)
class Manifest:
    """An output's format, schema and parts, and the last job that wrote to it.

    `schema` includes the `partition_by` columns, which the files themselves leave out.
    `bookmarks` has one for each incremental source that has written there. `merge` is set while
    the rows are as a merge left them, one for each key. `history` has the recent runs.

    On S3, `commits` has the ids of the runs that committed, the latest first. `replaced` has the
    version and time of each object that has left the output, but may not have been deleted yet.
    """

    format: dict[str, Any]
    schema: pa.Schema
    partition_by: tuple[str, ...]
    files: tuple[FileEntry, ...]
    job: dict[str, Any]
    bookmarks: tuple[Bookmark, ...] = ()
    merge: Merge | None = None
    history: tuple[Any, ...] = ()
    commits: tuple[str, ...] = field(default=(), compare=False)
    replaced: dict[str, str] = field(default_factory=dict, compare=False)

    def encode(self) -> bytes:
        record = {
            "version": VERSION,
            "format": self.format,
            "columns": {each.name: str(each.type) for each in self.schema},  # for people
            "schema": encode_schema(self.schema),
            "partition_by": self.partition_by,
            "files": [vars(entry) for entry in self.files],
            "job": self.job,
            "bookmarks": [dataclasses.asdict(each) for each in self.bookmarks],
            "merge": self.merge and dataclasses.asdict(self.merge),
            "history": self.history,
        }
        if self.commits:
            record |= {"commits": self.commits, "replaced": self.replaced}
        return json.dumps(record).encode()


def load(store: Store, folder: str) -> Manifest | None:
    """Read the manifest of an output folder, or return None if it has none."""
    path = f"{folder}/{NAME}"
    text = store.read(path)
    return None if text is None else decode(text, store.url(path))


def decode(text: bytes, url: str) -> Manifest:
    """Read a manifest's bytes. `url` names it in an error."""
    try:
        record = json.loads(text)
        if record["version"] > VERSION:
            raise EtlError(
                f"{url} is a version {record['version']} manifest, and this release "
                f"reads up to version {VERSION}. Upgrade dask-etl."
            )
        return Manifest(
            format=record["format"],
            schema=decode_schema(record["schema"]),
            partition_by=tuple(record["partition_by"]),
            files=tuple(FileEntry(**entry) for entry in record["files"]),
            job=record["job"],
            bookmarks=tuple(
                Bookmark(each["state"], tuple(each["files"]))
                for each in record.get("bookmarks", ())
            ),
            merge=_merge(record),
            history=tuple(runs) if isinstance(runs := record.get("history"), list) else (),
            commits=tuple(record.get("commits", ())),
            replaced=dict(record.get("replaced", {})),
        )
    except (ValueError, KeyError, TypeError, OSError) as error:
        raise EtlError(
            f"{url} is damaged or is another tool's file ({error!r}). "
            "Restore it, or remove it to use the parts without it."
        ) from None


def require(store: Store, path: str, consequence: str) -> Manifest:
    """Return an output's manifest, or say why there is none."""
    url = store.url(path)
    status = store.stat(path)
    if status is None:
        raise EtlError(f"{url} does not exist. {explain_missing(store, path) or 'Check the path.'}")
    record = load(store, path) if status.is_dir else None
    if record is None:
        raise EtlError(
            f"{url} has no {NAME}, so {consequence}. Every folder that dask-etl writes has one; "
            "a single file has none."
        )
    return record


def _merge(record: dict[str, Any]) -> Merge | None:
    if "merge" not in record:  # The first release shows a merge only by its counters.
        return Merge(()) if "ROWS_INSERTED" in record["job"]["counters"] else None
    merge = record["merge"]
    return Merge(tuple(merge["key"]), merge["deletes"]) if merge else None
