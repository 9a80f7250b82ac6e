"""The tokens that the client computes. Outputs store them, so their values must never change.

Text is hashed by pandas' SipHash, since NumPy would take a pass for each 8 bytes of the longest
value. pandas does not promise its values, so pyproject.toml caps its version and a test pins them.
"""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from etl.values.arrays import present, to_numpy

Tokens = npt.NDArray[np.uint64]


def hash_rows(arrays: Sequence[pa.Array], *, revised: bool = True) -> Tokens:
    """Return a token for each row of some columns.

    Both 1 and NULL leave a hash of zero as it is, so the two would look alike, and a token of zero
    would show in no sum. The `revised` hash moves on from zero, and changes no other token.
    """
    tokens = np.zeros(len(arrays[0]), np.uint64)
    for i, array in enumerate(arrays):
        valid = present(array)
        tokens = _mix(_mix(tokens + valid) ^ _hash_values(array))
        if revised:
            stuck = (tokens == 0) & (~valid | (i > 0 or len(arrays) == 1))
            tokens[stuck] = _mix(valid[stuck] + np.uint64(2))
    return tokens


def _hash_values(array: pa.Array) -> Tokens:
    kind = array.type
    if pa.types.is_temporal(kind):
        array = array.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    if pa.types.is_integer(array.type) or pa.types.is_boolean(kind):
        bits = to_numpy(pc.cast(array, pa.int64(), safe=False), np.uint64)
        return _mix(bits * present(array))
    if pa.types.is_floating(kind):
        floats = to_numpy(array.cast(pa.float64()), np.float64)
        # Equal values get equal bits: -0.0 those of 0.0, and every NaN those of one.
        floats = np.where(np.isnan(floats), np.nan, np.where(floats == 0, 0.0, floats))
        return _mix(floats.view(np.uint64) * present(array))
    # Imported late, as it is slow. And whole: threads that import a module of it can deadlock.
    import pandas as pd

    text = array.cast(pa.string()) if pa.types.is_decimal(kind) else array
    values = text.cast(pa.large_binary()).fill_null(b"").to_numpy(zero_copy_only=False)
    return pd.util.hash_array(values, categorize=False)


def _mix(bits: Tokens) -> Tokens:
    """The last step of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits
