"""Wait for the lock that a commit to a Hive catalog takes, and free one that was left behind.

A client that is killed, or loses its connection, leaves its lock. A metastore then keeps that for
minutes, and for ever if it runs no housekeeping.
"""

import functools
import time
from contextlib import suppress
from typing import Any

from pyiceberg.catalog import Catalog

from etl.errors import EtlError
from etl.iceberg.catalog import is_hive
from etl.sinks.owner import Owner

_LONGEST_WAIT = 120  # seconds. A commit's three tries outlast the usual hive.txn.timeout.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0


class LockedError(EtlError):
    """Another client has held a table's lock for too long."""


def lock_as(owner: Owner, catalog: Catalog) -> None:
    """Have a Hive catalog name a job in its locks, and wait for them as this module does."""
    if not is_hive(catalog):
        return
    create_request = type(catalog)._create_lock_request  # type: ignore[attr-defined]

    def request(database: str, table: str) -> Any:
        # Metastore 2 ignores case in a table's name, but not in a lock's.
        made = create_request(catalog, database.lower(), table.lower())
        made.agentInfo = owner.name
        return made

    wait = functools.partial(_wait, owner)
    vars(catalog).update(_create_lock_request=request, _wait_for_lock=wait)


def release(owner: Owner, catalog: Catalog, name: tuple[str, ...]) -> None:
    """Free any lock that a job has been unable to give back, over a new connection."""
    if is_hive(catalog):
        with vars(catalog)["_client"] as client:
            _free_abandoned(owner, client, _locks(client, *name))


def _wait(owner: Owner, database: str, table: str, lock_id: int, client: Any) -> None:
    from hive_metastore.ttypes import CheckLockRequest, LockState

    deadline, pause = time.monotonic() + _LONGEST_WAIT, _FIRST_PAUSE
    while client.check_lock(CheckLockRequest(lock_id)).state != LockState.ACQUIRED:
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
        if pause < _LONGEST_PAUSE:  # Most holders are only in the middle of a commit.
            continue
        others = [each for each in _locks(client, database, table) if each.lockid != lock_id]
        _free_abandoned(owner, client, others)
        if time.monotonic() > deadline:
            holders = ", ".join(f"lock {e.lockid} of {e.user} on {e.hostname}" for e in others)
            raise LockedError(
                f"Cannot commit to {database}.{table}: the metastore has kept it locked "
                f"({holders or 'by a lock on its database'}). If that client is gone, have the "
                "lock removed, and run the job again."
            )


def _locks(client: Any, database: str, table: str) -> list[Any]:
    from hive_metastore.ttypes import ShowLocksRequest

    return list(client.show_locks(ShowLocksRequest(database.lower(), table.lower())).locks)


def _free_abandoned(owner: Owner, client: Any, locks: list[Any]) -> None:
    """Free the locks of dead jobs, and of this one's earlier tries."""
    from hive_metastore.ttypes import NoSuchLockException, UnlockRequest

    for lock in locks:
        if (holder := Owner.of(lock.agentInfo or "")) and (holder == owner or holder.is_dead):
            with suppress(NoSuchLockException):  # Another job has freed it first.
                client.unlock(UnlockRequest(lock.lockid))
