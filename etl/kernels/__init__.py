"""Loops that no library has, written in Python and compiled by Numba.

A process that imports Numba and loads one function from Numba's own cache takes 0.65 s longer and
120 MB more, which is more than a small job takes in all. So Numba only compiles. The machine code
is stored, and later processes link it with llvmlite, in 0.04 s.
"""

from etl.kernels.calling import kernel

__all__ = ["kernel"]
