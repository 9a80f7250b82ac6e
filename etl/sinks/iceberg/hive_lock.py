"""Wait for the lock that a commit to a Hive catalog takes, and free it if its holder was killed.

A metastore keeps a dead client's lock for minutes, and for ever if it runs no housekeeping.
"""

import time
from contextlib import suppress
from typing import Any

from pyiceberg.catalog import Catalog

from etl.errors import EtlError
from etl.iceberg.catalog import is_hive
from etl.sinks.owner import Owner

_LONGEST_WAIT = 120  # seconds. A commit's three tries outlast the usual hive.txn.timeout.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0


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

    vars(catalog).update(_create_lock_request=request, _wait_for_lock=_wait)


def _wait(database: str, table: str, lock_id: int, client: Any) -> None:
    from hive_metastore import ttypes

    ahead = ttypes.ShowLocksRequest(dbname=database.lower(), tablename=table.lower())
    deadline, pause = time.monotonic() + _LONGEST_WAIT, _FIRST_PAUSE
    while client.check_lock(ttypes.CheckLockRequest(lock_id)).state != ttypes.LockState.ACQUIRED:
        others = [each for each in client.show_locks(ahead).locks if each.lockid != lock_id]
        for each in others:
            if (holder := Owner.of(each.agentInfo or "")) and holder.is_dead:
                with suppress(ttypes.NoSuchLockException):  # Another job has freed it first.
                    client.unlock(ttypes.UnlockRequest(each.lockid))
        if time.monotonic() > deadline:
            holders = ", ".join(f"lock {e.lockid} of {e.user} on {e.hostname}" for e in others)
            raise LockedError(
                f"Cannot commit to {database}.{table}: the metastore has kept it locked "
                f"({holders or 'by a lock on its database'}). If that client is gone, have the "
                "lock removed, and run the job again."
            )
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
