"""Choose the kind of sink by where a path leads. S3's is imported only if it is needed."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from etl.formats.base import Format
from etl.sink import Sink
from etl.sinks.folder.sink import FolderSink
from etl.sinks.folder.target import FolderTarget, PathTarget, WriteArguments, checked_arguments
from etl.sinks.folder.waiting import between_commits
from etl.storage import as_committed
from etl.storage.base import OutputStore, Store, WritableStore

T = TypeVar("T")


def target_for(
    path: str | os.PathLike[str], format: Format, arguments: WriteArguments
) -> PathTarget:
    """Check the arguments of a write of files."""
    checked = checked_arguments(path, arguments)
    if isinstance(checked["store"], WritableStore):
        return FolderTarget(format=format, **checked)
    from etl.sinks.s3.target import S3Target

    return S3Target(format=format, **checked)


def sink_for(target: PathTarget) -> Sink[Any]:
    """Make the sink that writes to a target."""
    if isinstance(target, FolderTarget):
        return FolderSink(target)
    from etl.sinks.s3.sink import S3Sink
    from etl.sinks.s3.target import S3Target

    assert isinstance(target, S3Target)
    return S3Sink(target)


def look_at(store: OutputStore, path: str, read: Callable[[Store], T]) -> T:
    """Read an output as some commit left it, even while another job commits."""
    if isinstance(store, WritableStore):
        return between_commits(store, store.identify(path)[1], lambda: read(store))
    return read(as_committed(store, path))
