"""Keep an output as private as it was, while a job runs and afterwards.

A folder that stays a folder needs nothing copied, since a commit changes only what is in it.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from etl.errors import EtlError
from etl.sinks.files.access import access_as, give
from etl.sinks.folder.staging import Staging
from etl.storage.access import Access
from etl.storage.base import Status
from etl.storage.staging import staging_root


def guard_staging(staging: Staging, existing: Status, folders: Sequence[str]) -> None:
    """Close a run's folder to everyone who may not read all of the target.

    If other users may write the target, they may be workers, write beside this run or have to
    clear up after it. Its folder then gets the target's own access, unless a partition's differs.
    """
    store = staging.store
    if staging.access:
        return
    own, target = store.access(staging.folder), access_as(store, existing, is_dir=True)

    def as_ours(access: Access) -> Access:
        return replace(access, owner=own.owner, mode=access.mode & 0o777 | 0o700)

    shared = as_ours(target)
    others = (as_ours(store.access(f"{existing.path}/{name}")) for name in folders)
    if target.is_shared and all(each == shared for each in others):
        if as_ours(own) == shared:
            return
        if give(store, staging.folder, shared):
            staging.access = shared
            with contextlib.suppress(EtlError):  # Another user may have made it, and done this.
                store.set_access(staging_root(staging.target), shared)
            return
    elif as_ours(own) == shared and not folders:
        return
    staging.access = replace(own, mode=own.mode & ~0o077)
    store.set_access(staging.folder, staging.access)
