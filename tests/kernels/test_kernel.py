import ctypes
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import etl
from etl.kernels import instructions, kernel
from etl.kernels.instructions import (
    address_of,
    bytes_at,
    bytes_below,
    bytes_equal,
    call_c,
    compare,
    copy,
    count_ones,
    float_from_bits,
    leading_zeros,
    load16,
    load64,
    load_big16,
    load_big64,
    multiply_high,
    prefetch,
    store32,
    swap_bytes,
    trailing_zeros,
)


class Sums(NamedTuple):
    rows: np.ndarray
    start: int


def doubled(number):
    return 2 * number


@kernel
def add_rows(matrix, sums):
    for row in range(matrix.shape[0]):
        for each in matrix[row]:
            sums.rows[row] += doubled(each) + sums.start
    return matrix.shape[0], matrix.size


@kernel
def every_instruction(data, at, byte, words, floats):
    prefetch(data, at)
    bits = load64(data, at)
    words[0] = bits
    words[1] = load16(data, at)
    words[2] = bytes_equal(data, at, byte)
    words[3] = bytes_below(data, at, byte)
    words[4] = swap_bytes(bits)
    words[5] = multiply_high(bits, words[4])
    copy(words, 48, bytes_at(address_of(data), len(data)), at, 8)
    store32(words, 56, bits)
    floats[0] = float_from_bits(bits)
    order = np.sign(compare(data, 0, data, at, 5))
    zeros = trailing_zeros(bits), leading_zeros(bits)
    return load_big16(data, at), load_big64(data, at), zeros[0], zeros[1], count_ones(bits), order


@kernel
def peek(data, index, at):
    return data[index], load64(data, at)


def test_a_kernel_takes_arrays_of_any_type_and_named_tuples():
    for kind in (np.int8, np.float64):
        sums = Sums(np.zeros(2, np.int64), 1)
        assert add_rows(np.arange(6, dtype=kind).reshape(2, 3), sums) == (2, 6)
        assert sums.rows.tolist() == [9, 27]
    with pytest.raises(ValueError, match="contiguous"):
        add_rows(np.zeros((2, 3)).T, sums)


@given(st.binary(min_size=80, max_size=80), st.integers(0, 16), st.integers(0, 255))
def test_instructions_agree_with_python(data, at, byte):
    words, floats = np.zeros(8, np.uint64), np.zeros(1)
    found = every_instruction(np.frombuffer(data, np.uint8), at, byte, words, floats)
    word, block = data[at : at + 8], data[at : at + 64]
    bits, swapped = int.from_bytes(word, "little"), int.from_bytes(word, "big")
    assert words.tolist() == [
        bits,
        bits % 2**16,
        sum((each == byte) << place for place, each in enumerate(block)),
        sum((each < byte) << place for place, each in enumerate(block)),
        swapped,
        bits * swapped >> 64,
        bits,
        bits % 2**32,
    ]
    assert floats.tobytes() == word
    assert found == (
        int.from_bytes(word[:2], "big", signed=True),
        int.from_bytes(word, "big", signed=True),
        (bits & -bits).bit_length() - 1 if bits else 64,
        64 - bits.bit_length(),
        bits.bit_count(),
        (data[:5] > word[:5]) - (data[:5] < word[:5]),
    )


def test_an_instruction_is_refused_outside_a_kernel():
    with pytest.raises(TypeError, match="Only a kernel can call load8"):
        instructions.load8(np.zeros(1), 0)


def test_a_kernel_lets_other_threads_run():
    reading, writing = os.pipe()
    read = ctypes.cast(ctypes.CDLL(None).read, ctypes.c_void_p).value
    byte = np.zeros(1, np.uint8)
    assert read_into(read, -1, byte) == -1  # compiled before the timer starts
    threading.Timer(0.05, os.write, (writing, b"x")).start()
    assert (read_into(read, reading, byte), byte.tobytes()) == (1, b"x")
    os.close(reading)
    os.close(writing)


@kernel
def read_into(read, descriptor, buffer):
    return call_c(read, descriptor, address_of(buffer), len(buffer))


@pytest.mark.usefixtures("checked_kernels")
def test_a_checked_kernel_stops_at_the_end_of_an_array():
    data = np.ones(9, np.uint8)
    assert peek(data, 8, 1) == (1, 0x0101010101010101)
    for index, at in [(9, 0), (0, 2), (0, -1)]:
        with pytest.raises(IndexError, match="peek went outside an array"):
            peek(data, index, at)


PROGRAM = """
import sys
from etl.kernels import kernel

FACTOR = int(sys.argv[1])

def scaled(number):
    return FACTOR * number

@kernel
def run(number):
    return scaled(number)

print(run(7), "numba" in sys.modules)
"""


def test_a_read_only_install_compiles_once_for_each_version_of_a_kernel(tmp_path):
    package = tmp_path / "etl"
    shutil.copytree(Path(etl.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    (package / "kernels" / "__pycache__").touch()  # Not even root can write inside a file.

    def run(factor, home=tmp_path / "home"):
        environment = {"HOME": str(home), "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "-c", PROGRAM, str(factor)]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert run(2) == ["14", "True"]
    assert run(2) == ["14", "False"]
    (stored,) = (tmp_path / "home" / ".cache" / "dask-etl").iterdir()
    assert run(3) == ["21", "True"]
    stored.write_bytes(stored.read_bytes()[:-9])
    assert run(2) == ["14", "True"]
    assert run(2, home=stored) == ["14", "True"]
