"""Write the manifests of one snapshot, which both adds and removes data files.

PyIceberg's own transactions would make two snapshots of an overwrite, and would repeat a commit
that a rival has overtaken. So this uses its manifest writers, and `commit` calls its catalog.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from pyiceberg import manifest as manifests
from pyiceberg.io import OutputFile
from pyiceberg.manifest import DataFile, ManifestContent, ManifestEntry, ManifestEntryStatus
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.table import Table
from pyiceberg.table.snapshots import (
    Operation,
    Snapshot,
    Summary,
    UpdateMetrics,
    update_snapshot_summaries,
)
from pyiceberg.types import UUIDType

from etl.sinks.iceberg.evolution import Evolution
from etl.sinks.iceberg.places import Folder

_SMALL_MANIFEST = 1 << 20  # bytes
_MOST_SMALL_MANIFESTS = 100
_PARTITION_BOUNDS = [f.name for f in manifests.MANIFEST_LIST_FILE_SCHEMAS[2].fields].index(
    "partitions"
)


class SnapshotWriter:
    """One attempt at a snapshot. `written` names the files that it has made in `folder`."""

    def __init__(self, table: Table, evolution: Evolution, folder: Folder, job: str) -> None:
        self._table, self._evolution, self._folder, self._job = table, evolution, folder, job
        self._version = table.metadata.format_version
        self._counts = UpdateMetrics()
        self.id = secrets.randbits(63) or 1
        self.written: list[str] = []

    def write(
        self,
        added: Sequence[DataFile],
        removed: Collection[str],
        properties: Mapping[str, str],
        *,
        removes_all: bool,
    ) -> Snapshot:
        """`removed` has locations. Delete files go once no data file is left for them."""
        table, parent = self._table, self._table.current_snapshot()
        earlier = []
        if parent:
            earlier = list(manifests.read_manifest_list(table.io.new_input(parent.manifest_list)))
        if removes_all:
            earlier = [each for each in earlier if each.content == ManifestContent.DATA]
        listed = [*self._adding(added), *self._carried(earlier, removed)]
        parent_id = parent.snapshot_id if parent else None
        sequence = table.metadata.next_sequence_number()
        output = self._output(f"snap-{self.id}-{self._job}.avro")
        with manifests.write_manifest_list(
            self._version, output, self.id, parent_id, sequence, "deflate"
        ) as writer:
            writer.add_manifests(listed)
        operation = Operation.OVERWRITE if added else Operation.DELETE
        summary = Summary(
            operation if removed else Operation.APPEND, **self._counts.to_dict(), **properties
        )
        summary = update_snapshot_summaries(summary, parent.summary if parent else None)
        for name in ("delete-files", "position-deletes", "equality-deletes") * removes_all:
            summary[f"total-{name}"] = "0"
        described = {
            "snapshot-id": self.id,
            "parent-snapshot-id": parent_id,
            "sequence-number": sequence,
            "manifest-list": output.location,
            "summary": summary,
            "schema-id": self._evolution.schema.schema_id,
        }
        return Snapshot.model_validate(described)

    def _adding(self, added: Sequence[DataFile]) -> list[manifests.ManifestFile]:
        if not added:
            return []
        with self._manifest(self._evolution.spec) as writer:
            for file in added:
                self._counts.add_file(file)
                writer.add(
                    ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=file)
                )
        return [self._listed(writer)]

    def _carried(
        self, earlier: list[manifests.ManifestFile], removed: Collection[str]
    ) -> list[manifests.ManifestFile]:
        """Rewrite the manifests that lose a file, and join the small ones once they are many."""
        earlier = [each for each in earlier if each.has_added_files() or each.has_existing_files()]
        is_crowded = sum(map(_is_small, earlier)) >= _MOST_SMALL_MANIFESTS
        kept, by_spec = [], defaultdict[int, list[ManifestEntry]](list)
        for manifest in earlier:
            joins = is_crowded and _is_small(manifest)
            is_read = joins or (removed and manifest.content == ManifestContent.DATA)
            entries = manifest.fetch_manifest_entry(self._table.io) if is_read else []
            if joins or any(entry.data_file.file_path in removed for entry in entries):
                # Readers take manifests newest first, and the entries of each in their order.
                by_spec[manifest.partition_spec_id][:0] = entries
            else:
                kept.append(manifest)
        return [*kept, *(self._rewritten(*each, removed) for each in by_spec.items() if each[1])]

    def _rewritten(
        self, spec_id: int, entries: list[ManifestEntry], removed: Collection[str]
    ) -> manifests.ManifestFile:
        with self._manifest(self._table.specs()[spec_id]) as writer:
            for entry in entries:
                if entry.data_file.file_path in removed:
                    self._counts.remove_file(entry.data_file)
                    writer.delete(entry)
                else:
                    writer.existing(entry)
        return self._listed(writer)

    def _listed(self, writer: manifests.ManifestWriter) -> manifests.ManifestFile:
        """Give no bounds of partitions that are UUIDs, which readers sort in different ways."""
        manifest, spec = writer.to_manifest_file(), writer._spec
        fields = spec.partition_type(self._evolution.schema).fields
        if any(each.field_type == UUIDType() for each in fields):
            manifest[_PARTITION_BOUNDS] = None
        return manifest

    def _manifest(self, spec: PartitionSpec) -> manifests.ManifestWriter:
        output = self._output(f"{self._job}-{self.id}-m{len(self.written)}.avro")
        schema = self._evolution.schema
        return manifests.write_manifest(self._version, spec, schema, output, self.id, "deflate")

    def _output(self, name: str) -> OutputFile:
        self.written.append(name)
        return self._table.io.new_output((self._folder / name).location)


def _is_small(manifest: manifests.ManifestFile) -> bool:
    return manifest.content == ManifestContent.DATA and manifest.manifest_length < _SMALL_MANIFEST
