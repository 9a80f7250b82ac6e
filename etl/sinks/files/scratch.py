"""The folder in which a job's tasks leave files, such as the records that they have rejected."""

import functools
import json
import shutil
from collections.abc import Sequence
from typing import BinaryIO

from etl.errors import EtlError
from etl.storage.base import OutputStore, Store, WritableStore
from etl.write_job import CreateFile


def creator(store: OutputStore, folder: str, inherit_from: str | None = None) -> CreateFile:
    """Return the means for any worker to make files in a folder."""
    return functools.partial(_create, store, folder, inherit_from)


def _create(store: OutputStore, folder: str, inherit_from: str | None, name: str) -> BinaryIO:
    return store.create(f"{folder}/{name}", inherit_from)


def check_visible(store: WritableStore, folder: str, path: str) -> None:
    """On a worker, raise unless the staging `folder` of the output `path` is there."""
    if store.stat(folder) is None:
        raise EtlError(
            f"it cannot see the folder of {store.url(path)}, which the client sees. On a cluster, "
            "write to hdfs:// or to a filesystem that every worker mounts at the same path."
        )


def join_rejects(
    store: OutputStore, folder: str, names: Sequence[str], path: str, output: str | None = None
) -> None:
    """Concatenate the tasks' files of rejected records, in `folder`, into a file at `path`."""
    with store.create(path, output) as sink:
        for each in names:
            with store.open(f"{folder}/{each}") as stream:
                shutil.copyfileobj(stream, sink)


def all_rejected(output: str, store: Store, path: str) -> EtlError:
    """Refuse to replace an output by nothing, and quote the first record of the file at `path`."""
    with store.open(path) as stream:
        first = json.loads(stream.readline())
    return EtlError(
        f'Will not overwrite {output}: on_error="skip" rejected every '
        f"record of the input. The first was at byte {first['offset']} of {first['path']}: "
        f"{first['reason']} Check the input and the reader's options. To see all the rejected "
        "records, write to a new path without mode=."
    )
