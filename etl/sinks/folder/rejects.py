"""The records that `on_error="skip"` left out, which are published beside the parts."""

import json
import posixpath
import shutil
from collections.abc import Sequence

from etl.errors import EtlError
from etl.sinks.folder.target import PathTarget
from etl.storage.base import OutputStore


def join_rejects(
    store: OutputStore, folder: str, names: Sequence[str], path: str, output: str | None = None
) -> None:
    """Concatenate the tasks' files of rejected records, in `folder`, into a file at `path`."""
    with store.create(path, output) as sink:
        for each in names:
            with store.open(f"{folder}/{each}") as stream:
                shutil.copyfileobj(stream, sink)


def rejects_path(target: PathTarget, number: int = 0) -> str:
    if not target.single_file:
        return f"{target.path}/_rejected-{number:05d}.jsonl"
    return rejects_beside(target.path)


def rejects_beside(file: str) -> str:
    parent, name = posixpath.split(file)
    return posixpath.join(parent, f"_{name}.rejected.jsonl")


def all_rejected(target: PathTarget, path: str) -> EtlError:
    """Refuse to replace an output by nothing, and quote the first record of the file at `path`."""
    with target.store.open(path) as stream:
        first = json.loads(stream.readline())
    return EtlError(
        f'Will not overwrite {target.url}: on_error="skip" rejected every '
        f"record of the input. The first was at byte {first['offset']} of {first['path']}: "
        f"{first['reason']} Check the input and the reader's options. To see all the rejected "
        "records, write to a new path without mode=."
    )
