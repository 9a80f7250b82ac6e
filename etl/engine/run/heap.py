"""Let a task reuse the memory that it frees, which glibc would give back and then map again.

Dask starts workers with MALLOC_TRIM_THRESHOLD_. With that, glibc maps and clears new pages for
every array over 128 KiB, which nearly doubles the time of a task that makes many. While tasks run,
the thresholds are those that glibc would reach by itself. Afterwards they are Dask's again.

This is the only module that changes the allocator's settings, and only on such a worker.
"""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_FIRST_MMAP, _HIGHEST_MMAP = 128 << 10, 32 << 20

_lock = threading.Lock()
_tasks = 0


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@cache
def _let_glibc_raise_thresholds() -> None:
    """It does so when a mapped block is freed. Ours are a few MiB each, but many go at once."""
    bytes(_HIGHEST_MMAP - (1 << 20))  # No page of it is touched.


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Raise the thresholds, unless someone has chosen when to map memory."""
    global _tasks
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim.isdecimal() or "MALLOC_MMAP_THRESHOLD_" in os.environ or not (libc := _glibc()):
        _let_glibc_raise_thresholds()
        yield
        return
    with _lock:
        _tasks += 1
        libc.mallopt(_M_MMAP_THRESHOLD, _HIGHEST_MMAP)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _HIGHEST_MMAP)
    try:
        yield
    finally:
        with _lock:
            _tasks -= 1
            if not _tasks:
                libc.mallopt(_M_MMAP_THRESHOLD, _FIRST_MMAP)
                libc.mallopt(_M_TRIM_THRESHOLD, int(trim))
                libc.malloc_trim(0)
