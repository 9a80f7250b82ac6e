"""List the data files of a snapshot, each with the delete files that apply to it."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol

from pyiceberg import manifest as manifests
from pyiceberg.avro.file import AvroFile
from pyiceberg.manifest import DataFileContent, ManifestContent, ManifestEntry, ManifestFile
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.transforms import IdentityTransform

from etl.errors import EtlError
from etl.iceberg.columns import plain_value
from etl.iceberg.deletes import POSITION_COLUMNS
from etl.iceberg.faults import translated
from etl.iceberg.files import DataFile, DeleteFile

# PyIceberg reads manifests in the layout of version 2, which lacks a deletion vector's fields.
_VERSION = 3
_PLACES = {field.name: at for at, field in enumerate(manifests.DATA_FILE_TYPE[_VERSION].fields)}
_PATH_ID = POSITION_COLUMNS[0].id


class Pruner(Protocol):
    """Tells what may hold a wanted row."""

    def keeps_manifest(self, manifest: ManifestFile) -> bool: ...

    def keeps_file(self, file: manifests.DataFile) -> bool: ...


@dataclass(frozen=True)
class Listed:
    """A data file as a worker needs it, and as PyIceberg describes it, with its statistics."""

    file: DataFile
    entry: ManifestEntry


def list_files(
    table: Table, snapshot: Snapshot | None, pruner: Pruner | None = None
) -> list[Listed]:
    """List the files of a snapshot, oldest first. A table without a snapshot has none."""
    if snapshot is None:
        return []
    specs = table.specs()

    def entries(manifest: ManifestFile) -> list[ManifestEntry]:
        found = list(_live_entries(table, manifest))
        if len(found) < (manifest.added_files_count or 0) + (manifest.existing_files_count or 0):
            raise EtlError(f"{manifest.manifest_path} is cut off: it lacks some of its files.")
        if pruner is None or manifest.content == ManifestContent.DELETES:
            return found
        return [entry for entry in found if pruner.keeps_file(entry.data_file)]

    with translated(f"read the manifests of {'.'.join(table.name())}", table.io.properties):
        listed = manifests.read_manifest_list(table.io.new_input(snapshot.manifest_list))
        kept = [each for each in listed if pruner is None or pruner.keeps_manifest(each)]
        with ThreadPoolExecutor(8) as pool:
            found = [entry for each in pool.map(entries, reversed(kept)) for entry in each]
    found.sort(key=_sequence)
    deletes = _Deletes(specs)
    for entry in found:
        if entry.data_file.content != DataFileContent.DATA:
            deletes.add(entry)
    return [
        Listed(_data_file(entry, specs[entry.data_file.spec_id], deletes), entry)
        for entry in found
        if entry.data_file.content == DataFileContent.DATA
    ]


def _live_entries(table: Table, manifest: ManifestFile) -> Iterator[ManifestEntry]:
    with AvroFile[ManifestEntry](
        table.io.new_input(manifest.manifest_path),
        manifests.MANIFEST_ENTRY_SCHEMAS[_VERSION],
        read_types={-1: ManifestEntry, 2: manifests.DataFile},
        read_enums={
            0: manifests.ManifestEntryStatus,
            101: manifests.FileFormat,
            134: DataFileContent,
        },
    ) as reader:
        for entry in reader:
            if entry.status != manifests.ManifestEntryStatus.DELETED:
                if entry.sequence_number is None:  # A new file has that of its manifest.
                    entry.sequence_number = manifest.sequence_number
                entry.data_file.spec_id = manifest.partition_spec_id
                yield entry


def _sequence(entry: ManifestEntry) -> int:
    return entry.sequence_number or 0


def _basics(file: manifests.DataFile) -> tuple[str, str, int, int]:
    if file.key_metadata:
        raise EtlError(f"{file.file_path} is encrypted by Iceberg, and cannot be read.")
    return file.file_path, file.file_format.name.lower(), file.file_size_in_bytes, file.record_count


def _data_file(entry: ManifestEntry, spec: PartitionSpec, deletes: "_Deletes") -> DataFile:
    file = entry.data_file
    constants = tuple(
        (field.source_id, plain_value(file.partition[at]))
        for at, field in enumerate(spec.fields)
        if isinstance(field.transform, IdentityTransform)
    )
    return DataFile(*_basics(file), constants, tuple(deletes.of(entry)))


class _Deletes:
    """The delete files of a snapshot, by their scope: a data file, a partition or the table."""

    def __init__(self, specs: dict[int, PartitionSpec]) -> None:
        self._specs = specs
        self._by_scope: dict[Hashable, list[tuple[ManifestEntry, DeleteFile]]] = defaultdict(list)

    def add(self, entry: ManifestEntry) -> None:
        file = entry.data_file
        scope: Hashable
        if file.content == DataFileContent.EQUALITY_DELETES:
            own = DeleteFile(*_basics(file), equality_ids=tuple(file.equality_ids or ()))
            scope = None if self._specs[file.spec_id].is_unpartitioned() else _partition(file)
        else:
            blob = file[_PLACES["content_offset"]], file[_PLACES["content_size_in_bytes"]]
            is_vector = file.file_format == manifests.FileFormat.PUFFIN
            own = DeleteFile(*_basics(file), blob=blob if is_vector else None)
            low, high = _path_bounds(file)
            only = low.decode() if low and low == high else None
            scope = file[_PLACES["referenced_data_file"]] or only or _partition(file)
        self._by_scope[scope].append((entry, own))

    def of(self, data: ManifestEntry) -> Iterator[DeleteFile]:
        """A commit's equality deletes spare its own rows, and its position deletes do not."""
        if not self._by_scope:
            return
        path = data.data_file.file_path
        for scope in (path, _partition(data.data_file), None):
            for entry, own in self._by_scope.get(scope, ()):
                low, high = _path_bounds(entry.data_file)
                is_in_bounds = not (low and high) or low <= path.encode() <= high
                if is_in_bounds and _sequence(entry) >= _sequence(data) + bool(own.equality_ids):
                    yield own


def _path_bounds(file: manifests.DataFile) -> tuple[bytes | None, bytes | None]:
    return (file.lower_bounds or {}).get(_PATH_ID), (file.upper_bounds or {}).get(_PATH_ID)


def _partition(file: manifests.DataFile) -> tuple[Any, ...]:
    values = (plain_value(file.partition[at]) for at in range(len(file.partition)))
    # As text, NaN equals itself and -0.0 differs from 0.0, as they do in Iceberg.
    return file.spec_id, *(repr(each) if isinstance(each, float) else each for each in values)
