"""The records that `on_error="skip"` left out, which are published beside the parts."""

import json
import posixpath
import shutil
import uuid
from collections.abc import Sequence

from etl.errors import EtlError
from etl.sinks.folder.staging import Staging
from etl.sinks.folder.target import FolderTarget
from etl.storage.staging import PIECES


def gather_rejects(staging: Staging, names: Sequence[str], output: str | None) -> str | None:
    """Concatenate the tasks' files of rejected records, and return the new piece's name."""
    if not names:
        return None
    store, folder, name = staging.store, staging.path(PIECES), f"rejected-{uuid.uuid4().hex}"
    with store.create(f"{folder}/{name}", output) as sink:
        for each in names:
            with store.open(f"{folder}/{each}") as stream:
                shutil.copyfileobj(stream, sink)
    return name


def rejects_path(target: FolderTarget, number: int = 0) -> str:
    if not target.single_file:
        return f"{target.path}/_rejected-{number:05d}.jsonl"
    parent, name = posixpath.split(target.path)
    return posixpath.join(parent, f"_{name}.rejected.jsonl")


def all_rejected(staging: Staging, name: str) -> EtlError:
    """Refuse to replace an output by nothing, and quote the first record of the file `name`."""
    with staging.store.open(staging.path(f"{PIECES}/{name}")) as stream:
        first = json.loads(stream.readline())
    return EtlError(
        f'Will not overwrite {staging.store.url(staging.target)}: on_error="skip" rejected every '
        f"record of the input. The first was at byte {first['offset']} of {first['path']}: "
        f"{first['reason']} Check the input and the reader's options. To see all the rejected "
        "records, write to a new path without mode=."
    )
