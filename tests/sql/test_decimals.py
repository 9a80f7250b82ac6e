from decimal import Decimal

import numpy as np
import pytest

from tests.sql.backends import read_both_ways


@pytest.mark.parametrize(("precision", "scale"), [(15, 0), (15, 2), (15, 9), (15, 15), (16, 2)])
def test_postgres_decimals_near_the_limit_of_a_float_keep_every_digit(postgres, precision, scale):
    top = 10**precision
    chance = np.random.default_rng(0)
    digits = [0, 1, -1, *range(top - 200, top), *chance.integers(1 - top, top, 2000).tolist()]
    values = [None, *(Decimal(each).scaleb(-scale) for each in digits)]
    table = postgres.table(f"n INT PRIMARY KEY, v NUMERIC({precision}, {scale})", enumerate(values))
    assert read_both_ways(postgres, table)["v"].to_pylist() == values
