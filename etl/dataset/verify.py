"""Verify an output, reading its parts in parallel."""

import functools
import os
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from etl.engine.run.connect import current_executor
from etl.engine.run.runner import Runner
from etl.result import Result
from etl.sinks.folder import verify as checks
from etl.storage import resolve


def verify(
    path: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None
) -> Result:
    """Check an output folder against its manifest, byte for byte. Nothing is changed.

    Returns
    -------
    Result
        The rows, bytes and files of the whole output.

    Raises
    ------
    EtlError
        If a part is missing, extra, cut or altered. The message names each.

    Examples
    --------
    >>> _ = etl.read_text("poem.txt").write_text("copy")
    >>> etl.verify("copy").rows
    3
    """
    started = time.time()
    store, folder = resolve(path, storage_options)
    record = checks.load(store, folder)
    faults, unread = checks.compare_listing(store, folder, record)
    compare = functools.partial(checks.compare_bytes, store, folder)
    faults += filter(None, Runner(current_executor()).map("verify", compare, unread))
    checks.raise_for(store, folder, faults)
    return Result(
        path=store.url(folder),
        rows=sum(entry.rows or 0 for entry in record.files),
        bytes=sum(entry.bytes for entry in record.files),
        files=[store.url(f"{folder}/{entry.path}") for entry in record.files],
        counters=Counter(),
        seconds=time.time() - started,
        consistency=record.job["consistency"],
    )
