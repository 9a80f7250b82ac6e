"""The account that runs the servers which refuse to run as root."""

import os
import pwd
import subprocess
import tempfile
from pathlib import Path


def account() -> dict:
    """Return the arguments with which `subprocess` starts a program under that account."""
    if os.geteuid():
        return {}
    accounts = {entry.pw_name: entry for entry in pwd.getpwall()}
    entry = accounts.get("postgres") or accounts["nobody"]
    return {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []}


def reachable(folder: Path) -> Path:
    """Make a folder that the account can reach: there, or elsewhere and linked from there."""
    if not folder.exists():
        folder.unlink(missing_ok=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        if subprocess.run(["test", "-x", folder.parent], **account()).returncode == 0:
            folder.mkdir(mode=0o700)
        else:
            folder.symlink_to(tempfile.mkdtemp(prefix="dask-etl-", dir="/var/tmp"))
    return folder.resolve()


def owned(folder: Path) -> Path:
    """Make a private folder that belongs to the account."""
    folder = reachable(folder)
    if ids := account():
        os.chown(folder, ids["user"], ids["group"])
    return folder
