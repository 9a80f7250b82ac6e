"""Before any row is written: may this job change what is at the target, and will it stay safe?"""

import contextlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from etl.errors import EtlError
from etl.sinks.files.base import Base
from etl.sinks.folder import commit, permissions
from etl.sinks.folder.contents import Contents, survey
from etl.sinks.folder.existing import check_whole, find_base
from etl.sinks.folder.staging import Staging
from etl.sinks.folder.target import FolderTarget, PathTarget
from etl.source import Source
from etl.storage import manifest
from etl.storage.base import Status
from etl.storage.staging import PIECES
from etl.write_job import WriteJob

_SAMPLE_BYTES = 64 << 10


@dataclass(frozen=True)
class Found:
    """What is at a target. `base` is what a write builds on, unless it replaces everything."""

    status: Status | None = None
    contents: Contents = field(default_factory=Contents)
    base: Base | None = None


def check_mode(target: PathTarget) -> Status | None:
    """Raise if the mode does not allow for what is at the path. Return what is there."""
    status, url = target.view.stat(target.path), target.url
    if status and target.mode == "error":
        adding = status.is_dir and not target.single_file
        more = ', or mode="append" if these rows are not in it yet' if adding else ""
        raise EtlError(
            f'{url} exists already. Choose another path, or pass mode="overwrite" to replace '
            f"it{more}."
        )
    if status and not status.is_dir and target.mode != "overwrite":
        raise EtlError(
            f'{url} is a file, and mode="{target.mode}" needs an output folder. '
            "Write to another path."
        )
    return status


def own_inputs(target: PathTarget, source: Source[Any]) -> list[str]:
    """List the files in an output that a source reads."""
    system, real = target.store.identify(target.path)
    return [
        path for s, path in source.inputs() if s == system and f"{path}/".startswith(f"{real}/")
    ]


def _check_not_input(target: PathTarget, sources: Iterable[Source[Any]]) -> None:
    """Raise if overwriting the path would delete an input."""
    for path in (path for source in sources for path in own_inputs(target, source)):
        is_whole = path == target.store.identify(target.path)[1]
        how = "is" if is_whole else f"holds {target.store.url(path)}, which is"
        raise EtlError(
            f"Will not overwrite {target.url}: it {how} an input of this job. "
            "Write to another path."
        )


def check_replaceable(target: PathTarget, found: Contents) -> None:
    """Raise if an overwrite would have to delete a hidden file that no job wrote."""
    theirs = list(found.others) if target.single_file else []
    if manifest.NAME in found.summaries:
        with target.view.open(f"{target.path}/{manifest.NAME}") as stream:
            start = stream.read(_SAMPLE_BYTES)
        with contextlib.suppress(ValueError):  # One of ours may be damaged, or long.
            record = json.loads(start)
            if not (isinstance(record, dict) and {"version", "job"} <= record.keys()):
                theirs.append(manifest.NAME)
    if theirs:
        raise EtlError(
            f'Will not overwrite {target.url}: it holds "{theirs[0]}", which no job wrote '
            "and which would be lost. Choose another path, or move that out of the way."
        )


def check_target(target: PathTarget, job: WriteJob) -> Found:
    """Raise unless the job may write."""
    if target.mode.startswith("overwrite") and check_mode(target):
        _check_not_input(target, job.sources)
    found = find(target)
    if found.base and target.mode != "append":
        check_whole(found.base, found.contents)
    return found


def find(target: PathTarget) -> Found:
    """Describe what is at the target. Raise if it is not an output that this write can change."""
    status = check_mode(target)
    if status is None or not status.is_dir:
        return Found(status)
    builds_on_it = target.mode != "overwrite"
    contents = survey(target.view, target.path, appending=builds_on_it)
    return Found(status, contents, find_base(target, contents) if builds_on_it else None)


def prepare_to_change(
    staging: Staging, target: FolderTarget, status: Status, found: Contents
) -> None:
    """Make sure that nothing of a target that exists will be lost or laid open."""
    permissions.guard_staging(staging, status, found.folders)
    changed = () if target.may_overlap else found.folders
    commit.rehearse(staging, status, changed, single_file=target.single_file)
    if target.mode == "overwrite":
        check_replaceable(target, found)
    target.store.inherit_storage_policy(staging.path(PIECES), target.path)
