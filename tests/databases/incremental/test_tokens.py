import subprocess
import sys

_FIRST_USE = """
import sys, time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from etl.sources.incremental import client_hash

ids = pa.Array.from_buffers(pa.string(), 1, [None, pa.py_buffer(bytes(8)), pa.py_buffer(b'')])
assert "pandas" not in sys.modules
with ThreadPoolExecutor(1) as pool:
    first = pool.submit(client_hash.hash_rows, [ids])
    while not (first.done() or "pandas.util._decorators" in sys.modules):
        time.sleep(0.001)
    print(client_hash.hash_rows([ids])[0], first.result()[0])
"""


def test_a_thread_can_make_tokens_while_another_is_still_loading_pandas():
    command = [sys.executable, "-c", _FIRST_USE]
    first, second = subprocess.check_output(command, timeout=60).split()
    assert first == second
