"""Tell what jobs wrote in a folder from what people put there."""

import functools
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from etl.errors import EtlError
from etl.sinks.folder.undo import folders_of
from etl.sources.files.tables import TableFinder, table_format
from etl.storage import is_s3, manifest
from etl.storage.base import TEMPORARY_PREFIX, Status, Store
from etl.storage.s3.names import MARK

SUCCESS = "_SUCCESS"
UNREPORTED = ".etl-unreported-"
"""How the name starts of the note that a job has published, but has not yet told its caller."""

_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_CODEC = r"(\.(gz|gzip|bz2|deflate|zlib|snappy|lz4(raw|hadoop)?|lzo(_deflate)?|zstd?|xz|br))?"
_BINARY = rf"{_CODEC}(\.(parquet|orc|avro))?"
_ANY_FORMAT = rf"({_BINARY}|\.(csv|jsonl?|txt|xml){_CODEC})"
_PART_NAMES = {
    "Hadoop, Sqoop and dask-etl": rf"part-([mr]-)?\d{{5,}}(-[0-9a-f]{{32}})?{_ANY_FORMAT}",
    "dask-etl on S3": rf"part-[mr]-\d{{5,}}-{MARK}(-[0-9a-f]+)+{_ANY_FORMAT}",
    "Hadoop's MultipleOutputs": rf"\w+-[mr]-\d{{5}}{_BINARY}",
    "Spark": rf"part-(r-)?\d{{5,}}-(tid-\d+-)?{_UUID}([-_]\d+)*([.-]c\d{{3,}})?{_ANY_FORMAT}",
    "Hive": rf"0\d{{5}}_\d+(_copy_\d+)?{_CODEC}",
    "Dask": rf"part\.\d+\.(parquet|orc|avro)|\d+\.part{_CODEC}",
    "Sqoop's Parquet": rf"{_UUID}\.parquet",
}
_PART = re.compile("|".join(_PART_NAMES.values()), re.ASCII)
_SUMMARIES = (SUCCESS, manifest.NAME, "_metadata", "_common_metadata")
_HISTORY = re.compile(rf"_temporary|_rejected-\d+(-{MARK})?\.jsonl|{re.escape(UNREPORTED)}[\w-]+")


@dataclass(frozen=True)
class Contents:
    """All that is in an output folder, by relative path.

    Attributes
    ----------
    folders
        The partition folders, and the folder of bookmarks.
    summaries
        Hidden files that describe the parts: markers, checksums, the manifest and its bookmarks.
        Also the empty files that a killed job was about to move to its staging.
    history
        Hidden files that tell of earlier jobs, such as the records that they rejected.
    others
        Hidden files and folders that no job wrote. They are never touched.
    """

    parts: dict[str, Status] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    summaries: list[str] = field(default_factory=list)
    history: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)

    def outdated(self, kept: Collection[str], added: Iterable[str]) -> list[str]:
        """List what a rewrite takes out. A folder in which nothing stays goes as a whole."""
        staying = set(folders_of([*self.others, *kept, *added]))
        leaving = {*self.parts, *self.summaries, *self.history, *self.folders} - {*kept, *staying}
        return sorted(name for name in leaving if posixpath.dirname(name) not in leaving)

    def outdated_by_append(self) -> list[str]:
        """List what an append takes out. A reader that trusts `_metadata` would miss new parts."""
        names = (SUCCESS, manifest.NAME, "_metadata", "._metadata.crc")
        return [name for name in self.summaries if name in names or TEMPORARY_PREFIX in name]


def is_hidden(name: str) -> bool:
    """Whether Hadoop, Spark and Arrow pass over a name. A Hive folder such as `_id=1` counts."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def survey(store: Store, path: str, *, appending: bool = False) -> Contents:
    """Sort what a folder holds. Raise if it is not a job's output."""
    found = Contents()

    @functools.cache
    def listed() -> set[str]:
        record = manifest.load(store, path)
        return {entry.path for entry in record.files} if record else set()

    def is_part(name: str) -> bool:
        # An append deletes nothing, and it checks the schema of Parquet whatever its name.
        parquet = appending and re.fullmatch(r"part[-.]\d[\w.-]*\.parquet", name)
        return bool(_PART.fullmatch(posixpath.basename(name)) or parquet or name in listed())

    _sort(store, path, "", found, is_part)
    # HDFS itself puts a `.Trash` in each new encryption zone.
    personal = [name for name in found.others if posixpath.basename(name) != ".Trash"]
    if personal and not found.parts and SUCCESS not in found.summaries:
        raise _not_an_output(store, path, personal[0])
    return found


def _sort(
    store: Store, path: str, prefix: str, found: Contents, is_part: Callable[[str], bool]
) -> None:
    folder = f"{path}/{prefix}".rstrip("/") or "/"
    entries = store.listdir(folder)
    _check_no_log(store, folder, entries)
    names = {entry.name for entry in entries}
    for entry in entries:
        name = prefix + entry.name
        if entry.name == manifest.BOOKMARKS and entry.is_dir and manifest.NAME in names:
            found.folders.append(name)
            found.summaries.extend(f"{name}/{each.name}" for each in store.listdir(entry.path))
        elif is_hidden(entry.name):
            _kind_of_hidden(entry.name, found).append(name)
        elif entry.is_dir and "=" in entry.name:
            found.folders.append(name)
            _sort(store, path, f"{name}/", found, is_part)
        elif not entry.is_dir and is_part(name):
            found.parts[name] = entry
        else:
            raise _not_an_output(store, path, name)


def _kind_of_hidden(name: str, found: Contents) -> list[str]:
    # Hadoop's local filesystem keeps the checksum of `x` in `.x.crc`.
    checked = name[1:].removesuffix(".crc") if re.fullmatch(r"\..+\.crc", name) else name
    if checked in _SUMMARIES or _PART.fullmatch(checked) or name.startswith(TEMPORARY_PREFIX):
        return found.summaries
    return found.history if _HISTORY.fullmatch(name) else found.others


def _not_an_output(store: Store, path: str, name: str) -> EtlError:
    return EtlError(
        f'Will not change {store.url(path)}: it holds "{name}", so it is not the output of '
        "a job. Choose another path, or move that out of the way."
    )


def check_outside_tables(store: Store, path: str) -> None:
    """Raise if a path is, or lies in, the folder of a table that has a log."""
    listings = store.listings_above(path) if is_s3(store) else {}
    if table := TableFinder(store, listings).enclosing(path):
        raise _in_a_table(store, table.folder, table.format)


def _check_no_log(store: Store, folder: str, entries: Sequence[Status]) -> None:
    if name := table_format(store, entries):
        raise _in_a_table(store, folder, name)
    if any(entry.name == "_spark_metadata" for entry in entries):
        raise _in_a_table(store, folder, "Spark Structured Streaming")


def _in_a_table(store: Store, folder: str, format: str) -> EtlError:
    return EtlError(
        f"Will not change {store.url(folder)}: it is a table of {format}, and only the table's "
        "own log says which files count. Write to a path outside it, and load that with the "
        "table's own tools."
    )
