"""Memory is reused while a task runs on a worker, and given back as Dask wants afterwards."""

import os
import platform
import subprocess
import sys

import pytest

# Where glibc takes a block from shows in its header: bit 1 says that it was mapped on its own.
PROBE = """
import ctypes, etl
from tests.support import Numbers

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p

def say_if_mapped(table=None):
    print(bool(ctypes.c_size_t.from_address(libc.malloc(20 << 20) - 8).value & 2))
    return table

rows = etl.read(Numbers(1))
say_if_mapped()
rows.map_batches(say_if_mapped, schema=rows.schema).count()
say_if_mapped()
"""


@pytest.mark.parametrize(
    ("more", "mapped_in_task"), [({}, "False"), ({"MALLOC_MMAP_THRESHOLD_": "200000"}, "True")]
)
def test_large_blocks_come_from_the_heap_only_while_a_task_runs(require, more, mapped_in_task):
    require(platform.libc_ver()[0] == "glibc", "glibc", "run the tests on Debian")
    env = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"} | more
    said = subprocess.check_output([sys.executable, "-c", PROBE], env=env, text=True).split()
    assert (said[0], set(said[1:-1]), said[-1]) == ("True", {mapped_in_task}, "True")


def test_dask_still_starts_its_workers_with_the_setting_that_makes_this_needed(client):
    assert set(client.run(os.getenv, "MALLOC_TRIM_THRESHOLD_").values()) == {"65536"}
