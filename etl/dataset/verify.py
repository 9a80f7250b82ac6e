"""Verify an output, reading its parts in parallel."""

import functools
import os
from collections.abc import Mapping
from typing import Any

from etl.engine.run.connect import current_executor
from etl.engine.run.runner import Runner
from etl.result import Result
from etl.sinks.folder.verify import verify_folder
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
    store, folder = resolve(path, storage_options)
    return verify_folder(store, folder, functools.partial(Runner(current_executor()).map, "verify"))
