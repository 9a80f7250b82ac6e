"""Outputs store tokens, so these values hold in every release and with any version of pandas."""

import datetime as dt
import itertools
import math
import subprocess
import sys
from decimal import Decimal

import pyarrow as pa
import pytest

from etl.sources.incremental.client_hash import hash_rows

COLUMNS = {
    "integer": pa.array([1, None, -(2**63)]),
    "unsigned": pa.array([2**64 - 1, 0], pa.uint64()),
    "boolean": pa.array([True, False, None]),
    "float": pa.array([0.1, None, 0.0, -0.0, math.nan, -math.nan]),
    "float32": pa.array([0.1], pa.float32()),
    "text": pa.array(["", None, "é, and more than eight bytes"]),
    "bytes": pa.array([b"\xff\0"]),
    "decimal": pa.array([Decimal("-1.50")]),
    "date": pa.array([dt.date(1969, 12, 31), None]),
    "timestamp": pa.array([dt.datetime(2024, 3, 10, 2, 30, 0, 1)]),
}
TOKENS = {
    "integer": [0, 0, 18421827986309347142],
    "unsigned": [13493321977369046583, 8841707400507832957],
    "boolean": [0, 8841707400507832957, 0],
    "float": [
        16345886485787408858,
        0,
        8841707400507832957,
        8841707400507832957,
        5288441668422417409,
        5288441668422417409,
    ],
    "float32": [115455252998006976],
    "text": [9829767795998173041, 10364487110136383358, 8435583260126333445],
    "bytes": [8179671034616189613],
    "decimal": [6176421630749839086],
    "date": [13493321977369046583, 0],
    "timestamp": [8907925138295228340],
}
REVISED_NULL, REVISED_ONE = 15839785061582574730, 2185194620014831856


@pytest.mark.parametrize("kind", COLUMNS)
def test_the_tokens_of_each_type_keep_their_values(kind):
    assert hash_rows([COLUMNS[kind]], revised=False).tolist() == TOKENS[kind]
    assert hash_rows([COLUMNS[kind][1:]], revised=False).tolist() == TOKENS[kind][1:]
    for revised, first in zip(hash_rows([COLUMNS[kind]]).tolist(), TOKENS[kind], strict=True):
        assert revised == first if first else revised in (REVISED_NULL, REVISED_ONE)


def test_rows_of_ones_and_nulls_have_tokens_of_their_own():
    rows = list(itertools.product([None, 0, 1, 2], repeat=4))
    tokens = hash_rows([pa.array(column, pa.int64()) for column in zip(*rows, strict=True)])
    assert len({0, *tokens.tolist()}) == len(rows) + 1


def test_the_tokens_of_several_columns_keep_their_values():
    tokens = hash_rows([pa.array([1, 2]), pa.array(["a", None])])
    assert tokens.tolist() == [5100467719069908955, 7330472378749891481]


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
