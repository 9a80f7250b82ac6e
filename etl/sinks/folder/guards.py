"""Before any row is written: may this job change what is at the target, and will it stay safe?"""

from dataclasses import dataclass, field

from etl.errors import EtlError
from etl.formats.base import Format
from etl.sinks.folder import commit, contents, existing, permissions
from etl.sinks.folder.contents import Contents
from etl.sinks.folder.existing import Base
from etl.sinks.folder.staging import Staging
from etl.sinks.folder.target import Target
from etl.storage.base import Status, WritableStore
from etl.storage.staging import PIECES
from etl.write_job import WriteJob


@dataclass(frozen=True)
class Found:
    """What is at a target. `base` is what an append or a merge builds on."""

    status: Status | None = None
    contents: Contents = field(default_factory=Contents)
    base: Base | None = None


def check_target(
    store: WritableStore, path: str, target: Target, format: Format, job: WriteJob
) -> Found:
    """Raise unless the job may write."""
    status = existing.check_mode(store, path, target)
    if status is None:
        return Found()
    if target.mode == "overwrite":
        inputs = (each for source in job.sources for each in source.inputs())
        existing.check_not_input(store, path, inputs)
        return Found(status, contents.survey(store, path)) if status.is_dir else Found(status)
    found = contents.survey(store, path, appending=True)
    base = existing.find_base(store, path, found, format, target.partition_by)
    if target.mode == "merge":
        existing.check_whole(base, found)
    return Found(status, found, base.for_functions() if job.schema is None else base)


def prepare_to_change(staging: Staging, target: Target, status: Status, found: Contents) -> None:
    """Make sure that nothing of a target that exists will be lost or laid open."""
    store, path = staging.store, staging.target
    permissions.guard_staging(staging, status, found.folders)
    changed = () if target.mode == "append" else found.folders
    commit.rehearse(staging, status, changed, single_file=target.single_file)
    if target.mode == "overwrite":
        existing.check_replaceable(store, path, found, single_file=target.single_file)
    store.place_like(staging.path(PIECES), path)


def check_visible(store: WritableStore, folder: str, path: str) -> None:
    """On a worker, raise unless the staging `folder` of the output `path` is there."""
    if store.stat(folder) is None:
        raise EtlError(
            f"it cannot see the folder of {store.url(path)}, which the client sees. On a cluster, "
            "write to hdfs:// or to a filesystem that every worker mounts at the same path."
        )
