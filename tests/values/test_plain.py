"""The parsers for kernels give what the exact parser gives, or decline."""

import datetime
import random
import struct
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl.values.cells import Cells, Target, padded, to_arrays
from etl.values.parsing import parse_or_null


def cells(texts):
    """Lay texts end to end, so that each is followed by bytes like its own."""
    lengths = np.array([len(text.encode()) for text in texts], np.int32)
    starts = np.cumsum(lengths, dtype=np.int32) - lengths + 1
    return Cells(padded(["".join(texts).encode()]), starts, lengths)


def parsed(texts, kind, lossless=False):
    """Parse each text as a column of its own, and give NULL for those that are declined."""
    target, null = Target(kind, ".", lossless), pa.nulls(1, kind)
    arrays = to_arrays(cells(texts), [(row, 1, target) for row in range(len(texts))])
    return pa.concat_arrays([each if each.type == kind else null for each in arrays])


def column(texts, kind, lossless=False):
    return to_arrays(cells(texts), [(0, len(texts), Target(kind, ".", lossless))])[0]


def exact(texts, kind):
    return parse_or_null(pa.array(texts, pa.string()), kind)


NUMBERS = ["0", "-0", "-12.5", "9223372036854775807", "0.00012345678901234567", "1.5e-07", "1E22"]
MOMENTS = [
    "2024-02-29",
    "0001-01-01 00:00:00",
    "2262-04-11T23:47:16.854775",
    "1900-02-28 23:59:59Z",
]
SEEDS = {
    pa.int64(): NUMBERS,
    pa.float64(): [*NUMBERS, "9007199254740993", "1.7976931348623157e308", "5e-324"],
    pa.decimal128(38, 19): [*NUMBERS, "-9999999999999999999.9999999999999999999"],
    pa.decimal128(4, 2): ["0", "-0.00", "99.99", "-1.5"],
    pa.decimal128(2, 2): ["0", "0.99"],
    pa.date32(): MOMENTS,
    pa.timestamp("s"): MOMENTS,
    pa.timestamp("ns"): ["2262-04-11T23:47:15.854775808", "1677-09-21 00:12:45.1"],
    pa.timestamp("us", "UTC"): [*MOMENTS, "1969-12-31 23:59:59.5-03:30", "2000-01-01T00:00:00+14"],
    pa.bool_(): ["true", "False", "TRUE"],
}


def damaged(text, chance):
    for _ in range(chance.randrange(3)):
        at = chance.randrange(len(text) + 1)
        new = chance.choice(["", *"0123456789" * 2, *"-+.:eETZ /é\0"])
        text = text[:at] + new + text[at + chance.randrange(2) :]
    return text


@pytest.mark.usefixtures("either_kernels")
@pytest.mark.parametrize("kind", SEEDS, ids=str)
def test_what_is_taken_has_the_value_that_the_exact_parser_gives(kind):
    chance = random.Random(0)
    texts = ["", *(damaged(chance.choice(SEEDS[kind]), chance) for _ in range(2_000)), "-"]
    found = parsed(texts, kind)
    assert found.null_count < 1_900
    assert found.drop_null() == exact(texts, kind).filter(found.is_valid())


@given(st.integers(1 - 2**63, 2**63 - 1), st.integers(1 - 10**19, 10**19 - 1), st.integers(0, 19))
def test_integers_and_decimals_of_19_digits_are_taken(integer, unscaled, places):
    assert parsed([str(integer)], pa.int64()).to_pylist() == [integer]
    number = Decimal(unscaled).scaleb(-places)
    assert parsed([f"{number:f}"], pa.decimal128(38, 19)).to_pylist() == [number]


def some_floats(count):
    chance = random.Random(0)
    for _ in range(count):
        yield chance.uniform(-1, 1) * 10.0 ** chance.randint(-250, 250)
        yield chance.uniform(0, 1000)
        yield struct.unpack("f", struct.pack("f", chance.uniform(0, 1000)))[0]


def test_floats_are_taken_as_programs_print_them():
    floats = [0.0, -0.0, *(each for each in some_floats(10_000) if not 2**53 < abs(each) < 1e24)]
    for spell, lossless in [(repr, True), ("{:.17g}".format, False), ("{:.18e}".format, False)]:
        found = column(list(map(spell, floats)), pa.float64(), lossless)
        assert repr(found.to_pylist()) == repr(floats)


def test_a_lossless_float_prints_as_the_same_number():
    floats = [*some_floats(300), *(2.0**power for power in range(-200, 200))]
    near = [f"{each:.{digits}e}".partition("e") for each in floats for digits in (14, 15, 16, 17)]
    texts = [f"{text[:-1]}{last}e{power}" for text, _, power in near for last in (text[-1], 0, 7)]
    found = parsed(texts, pa.float64(), lossless=True)
    kept = pa.array(texts).filter(found.is_valid()).to_pylist()
    assert 0.3 < len(kept) / len(texts) < 0.9
    for printed in (map(repr, found.drop_null().to_pylist()), found.drop_null().cast(pa.string())):
        assert [Decimal(str(each)) for each in printed] == list(map(Decimal, kept))


def test_every_day_of_a_calendar_cycle_and_both_ends():
    first = datetime.date(1800, 1, 1)
    days = [first + datetime.timedelta(n) for n in range(146_097)]
    days += [datetime.date.min, datetime.date.max]
    assert column(list(map(str, days)), pa.date32()).to_pylist() == days


@given(st.datetimes(), st.sampled_from(" T"), st.sampled_from(["Z", "+01", "-09:30"]))
def test_timestamps_are_taken(moment, between, zone):
    text = moment.isoformat(between)
    for texts, kind in [([text], pa.timestamp("us")), ([text + zone], pa.timestamp("us", "UTC"))]:
        assert parsed(texts, kind) == pa.array(texts).cast(kind)


@pytest.mark.parametrize("kind", [pa.int64(), pa.float64(), pa.decimal128(20, 2)], ids=str)
def test_spellings_that_may_be_codes_are_declined(kind):
    texts = ["012", "+1", "1.", ".5", "-", "--1", "1-", "23E5", "1.2.3", "1,5", " 1", "9" * 20]
    assert parsed(texts, kind).null_count == len(texts)
