"""Copy the files that stay in a folder which is switched, as the old one must remain whole."""

import functools
import posixpath
import shutil
import uuid
from collections.abc import Collection
from dataclasses import dataclass

from etl.formats.stream import open_file
from etl.sinks.files.rewrite import packed
from etl.sinks.hive.base import HiveBase
from etl.sinks.hive.plan import File
from etl.sources.hive.files import HiveSplit
from etl.storage.base import Store, WritableStore
from etl.write_job import WriteJob

_TASK_BYTES = 128 << 20
_LEAST_WEIGHT = 1 << 20  # Opening a file takes as long as copying so many bytes.


@dataclass(frozen=True)
class _Batch:
    """The files that one task copies."""

    files: list[tuple[Store, HiveSplit]]

    def __str__(self) -> str:
        return self.files[0][1].path


def copy_kept(
    job: WriteJob, base: HiveBase, paths: Collection[str], store: WritableStore, staging: str
) -> list[tuple[str, File]]:
    """Stage copies of some of a table's files, and return each with its folder."""
    parts = [part for part in base.parts() if part.entry.path in paths] if paths else []
    sources = [(part.files.stores[part.split.store], part.split) for part in parts]
    groups = packed(sources, _TASK_BYTES, lambda each: max(each[1].size, _LEAST_WEIGHT))
    copy = functools.partial(_copy, store, staging)
    copied = job.map("copy", copy, list(map(_Batch, groups))) if groups else []
    files = []
    for part, path in zip(parts, (path for some in copied for path in some), strict=True):
        suffix = posixpath.splitext(part.split.key)[1]  # For text, it names the codec.
        file = File(path, suffix, part.rows, part.length, is_copy=True)
        files.append((posixpath.dirname(part.entry.path), file))
    return files


def _copy(store: WritableStore, staging: str, batch: _Batch) -> list[str]:
    paths = []
    for source, split in batch.files:
        paths.append(path := f"{staging}/{uuid.uuid4().hex}")
        with open_file(source, split, None) as stream, store.create(path) as sink:
            shutil.copyfileobj(stream, sink, 4 << 20)
    return paths
