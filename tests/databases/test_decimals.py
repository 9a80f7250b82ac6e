import random
from decimal import Decimal

import pytest

from tests.databases.backends import read_both_ways


@pytest.mark.parametrize(("precision", "scale"), [(15, 2), (18, 0), (18, 9), (18, 18), (19, 2)])
def test_postgres_decimals_keep_every_digit(postgres, precision, scale):
    top = 10**precision
    chance = random.Random(0)
    digits = [0, 1, -1, *range(top - 200, top), *(chance.randrange(-top, top) for _ in range(2000))]
    values = [None, *(Decimal(each).scaleb(-scale) for each in digits)]
    table = postgres.table(f"n INT PRIMARY KEY, v NUMERIC({precision}, {scale})", enumerate(values))
    assert read_both_ways(postgres, table)["v"].to_pylist() == values
