"""Copy files on the workers, for a folder that is switched while the old one remains whole."""

import functools
import posixpath
import shutil
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from etl.hive.places import Place
from etl.sinks.files.rewrite import packed
from etl.sinks.hive.base import HiveBase
from etl.sinks.hive.plan import File
from etl.sinks.hive.workspace import Workspace
from etl.storage.base import WritableStore
from etl.write_job import WriteJob

_TASK_BYTES = 128 << 20
_LEAST_WEIGHT = 1 << 20  # Opening a file takes as long as copying so many bytes.


@dataclass(frozen=True)
class _Batch:
    """The files that one task copies, with their sizes."""

    files: list[tuple[Place, int]]

    def __str__(self) -> str:
        return str(self.files[0][0])


def copy_kept(
    job: WriteJob, base: HiveBase, paths: Collection[str], workspace: Workspace
) -> list[tuple[str, File]]:
    """Stage copies of some of a table's files, and return each with its folder."""
    entries = [each for each in base.files if each.path in paths and each.has_rows]
    found = (base.statuses[each.path] for each in entries)
    sources = [(Place(folder.place.store, file.path), file.size) for folder, file in found]
    files = []
    for entry, path in zip(entries, _copies(job, sources, workspace), strict=True):
        suffix = posixpath.splitext(entry.path)[1]  # For text, it names the codec.
        file = File(path, suffix, entry.rows, entry.bytes, is_copy=True)
        files.append((posixpath.dirname(entry.path), file))
    return files


def with_twins(
    job: WriteJob, files: Sequence[tuple[str, File]], workspace: Workspace
) -> list[tuple[str, File]]:
    """Give each staged file a `twin`."""
    sources = [(Place(workspace.store, file.staged), file.bytes) for _, file in files]
    pairs = zip(files, _copies(job, sources, workspace), strict=True)
    return [(folder, replace(file, twin=path)) for (folder, file), path in pairs]


def _copies(job: WriteJob, sources: list[tuple[Place, int]], workspace: Workspace) -> list[str]:
    groups = packed(sources, _TASK_BYTES, lambda each: max(each[1], _LEAST_WEIGHT))
    copy = functools.partial(_copy, workspace.store, workspace.folder)
    copied = job.map("copy", copy, list(map(_Batch, groups))) if groups else []
    return [path for some in copied for path in some]


def _copy(store: WritableStore, staging: str, batch: _Batch) -> list[str]:
    paths = []
    for source, _ in batch.files:
        paths.append(path := f"{staging}/{uuid.uuid4().hex}")
        with source.store.open(source.path) as stream, store.create(path) as sink:
            shutil.copyfileobj(stream, sink, 4 << 20)
    return paths
