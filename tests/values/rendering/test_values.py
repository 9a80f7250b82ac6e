"""The kernels spell what Arrow's casts spell."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from etl.values import spelling
from etl.values.arrays import whole
from etl.values.rendering.digits import spell_booleans, spell_decimals, spell_integers
from etl.values.rendering.floats import spell_floats
from etl.values.rendering.moments import spell_moments
from etl.values.spelling import to_text
from tests.formats.tables import SAMPLE

COUNT = 20_000
FIRST_DAY, LAST_DAY = -719_162, 2_932_896


def in_general(array):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spelling, "_KERNELS", [])
        return to_text(array)


def agree(spell, values, kind=None):
    array = pa.array(np.repeat(values, 2), mask=np.arange(2 * len(values)) % 6 == 0)
    array = (array.view(kind) if kind else array)[3:]
    text = spell(array)
    text.validate(full=True)
    assert text.equals(in_general(array))


def integers():
    random = np.random.default_rng(1)
    some = random.integers(-(2**63), 2**63, COUNT) >> random.integers(64, size=COUNT)
    edges = [s * b**p + d for b in (2, 10) for p in range(64) for d in (-1, 0) for s in (1, -1)]
    return np.append(some, [each for each in edges if -(2**63) <= each < 2**63])


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4"])
def test_integers(dtype):
    agree(spell_integers, integers().astype(dtype))


def test_booleans():
    agree(spell_booleans, integers() > 0)


@pytest.mark.parametrize("scale", [0, 1, 2, 7, 8, 9, 16, 17, 19, 23])
@pytest.mark.parametrize("decimal", [pa.decimal128, pa.decimal256])
def test_decimals(decimal, scale):
    array = pa.array(integers()).cast(decimal(38, 0)).view(decimal(38, scale))[1:]
    assert spell_decimals(array).equals(in_general(array))


def test_narrow_decimals():
    agree(spell_decimals, (integers() % 10**9 - 10**8).astype("i4"), pa.decimal32(9, 3))
    agree(spell_decimals, integers() // 10, pa.decimal64(18, 18))


@pytest.mark.parametrize("size", [4, 8])
def test_floats(size):
    random, layout = np.random.default_rng(size), np.finfo(f"f{size}")
    exponents = np.arange(2 << layout.nexp, dtype=f"u{size}") << layout.nmant
    for bits in np.frombuffer(random.bytes(COUNT * size), f"u{size}"), np.arange(999):
        agree(spell_floats, bits.astype(f"u{size}").view(layout.dtype))
    agree(
        spell_floats, np.concatenate([exponents - 1, exponents, exponents + 1]).view(layout.dtype)
    )
    short = [float(f"{d}e{power}") for d in (1, 5, 12, 999, 1234567) for power in range(-30, 31)]
    halves = integers() / 2.0 ** random.integers(12, size=len(integers()))
    for values in short, halves, integers() / 100:
        agree(spell_floats, np.array(values, layout.dtype))


def test_dates():
    days = np.r_[FIRST_DAY:LAST_DAY:97, LAST_DAY, -26_000:12_000]
    agree(spell_moments, days.astype("i4"), pa.date32())


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
@pytest.mark.parametrize(("unit", "digits"), [("s", 0), ("ms", 3), ("us", 6), ("ns", 9)])
def test_timestamps(unit, digits, zone):
    day = 86_400 * 10**digits
    first, last = max(FIRST_DAY * day, -(2**63) + day), min((LAST_DAY + 1) * day, 2**63) - 1
    agree(spell_moments, integers().clip(first, last), pa.timestamp(unit, zone))


@pytest.mark.parametrize(
    ("spell", "value", "kind"),
    [
        (spell_integers, 2**63, pa.uint64()),
        (spell_decimals, Decimal(2**63), pa.decimal128(38, 0)),
        (spell_decimals, Decimal(2**128), pa.decimal256(70, 0)),
        (spell_decimals, Decimal("1e-24"), pa.decimal128(38, 24)),
        (spell_decimals, Decimal(100), pa.decimal128(5, -2)),
        (spell_floats, 1.5, pa.float16()),
        (spell_moments, FIRST_DAY - 1, pa.date32()),
        (spell_moments, (LAST_DAY + 1) * 86_400, pa.timestamp("s")),
        (spell_moments, 0, pa.date64()),
    ],
)
def test_what_a_kernel_declines_is_still_spelt(monkeypatch, spell, value, kind):
    monkeypatch.setattr(spelling, "_WORTH_LOADING", 0)
    array = pa.array([None, value], kind)
    assert spell(array) is None
    assert to_text(array).equals(in_general(array))


@pytest.mark.parametrize("rows", [SAMPLE, SAMPLE[1:], SAMPLE[:0]], ids=["all", "slice", "none"])
def test_a_long_job_spells_as_a_short_one_does(monkeypatch, rows):
    monkeypatch.setattr(spelling, "_WORTH_LOADING", -1)
    for column in map(whole, rows.columns):
        assert to_text(column).equals(in_general(column))
