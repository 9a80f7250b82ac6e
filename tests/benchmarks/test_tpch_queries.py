"""The TPC-H queries give DuckDB's rows on a few random ones, and the check lets nothing else by."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks import cases
from benchmarks.case import Job

CASES = [cases.load(name) for name in cases.TPCH]
CUSTOMERS, ORDERS, LINES, SUPPLIERS, NATIONS = 60, 600, 6000, 12, 4


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("tpch"), np.random.default_rng(0)

    def cents(below, count):
        numbers = random.integers(below, size=count).tolist()
        return pa.array([Decimal(each).scaleb(-2) for each in numbers], pa.decimal128(15, 2))

    def days(count):
        return np.datetime64("1993-01-01") + random.integers(2200, size=count)

    def texts(values):
        return pa.array(list(map(str, values)), pa.string_view())

    details = ("name", "address", "phone", "comment")
    columns = {
        "region": {"r_regionkey": [0, 1], "r_name": texts(["EUROPE", "ASIA"])},
        "nation": {
            "n_nationkey": range(NATIONS),
            "n_name": texts(["FRANCE", "INDIA", "JAPAN", "CHINA"]),
            "n_regionkey": [0, 1, 1, 1],
        },
        "supplier": {"s_suppkey": range(SUPPLIERS), "s_nationkey": np.arange(SUPPLIERS) % NATIONS},
        "customer": {
            "c_custkey": range(CUSTOMERS),
            "c_nationkey": random.integers(NATIONS, size=CUSTOMERS),
            "c_mktsegment": texts(random.choice(["BUILDING", "MACHINERY"], CUSTOMERS)),
            "c_acctbal": cents(10**6, CUSTOMERS),
            **{f"c_{d}": texts(f"The {d} of {n}" for n in range(CUSTOMERS)) for d in details},
        },
        "orders": {
            "o_orderkey": range(ORDERS),
            "o_custkey": random.integers(CUSTOMERS, size=ORDERS),
            "o_orderdate": days(ORDERS),
            "o_shippriority": random.integers(2, size=ORDERS),
            "o_totalprice": cents(10**8, ORDERS),
        },
        "lineitem": {
            "l_orderkey": np.sort(random.integers(ORDERS, size=LINES)),
            "l_suppkey": random.integers(SUPPLIERS, size=LINES),
            "l_quantity": cents(5000, LINES),
            "l_extendedprice": cents(10**7, LINES),
            "l_discount": cents(11, LINES),
            "l_tax": cents(9, LINES),
            "l_returnflag": texts(random.choice(list("ANR"), LINES)),
            "l_linestatus": texts(random.choice(list("FO"), LINES)),
            "l_shipdate": days(LINES),
        },
    }
    for name, table in columns.items():
        pq.write_table(pa.table(table), folder / f"{name}.parquet", row_group_size=500)
    return str(folder)


@pytest.mark.parametrize("case", CASES, ids=cases.TPCH)
def test_every_contender_gives_the_rows_of_the_sql(case, tables, tmp_path):
    expected = case.expected(Job(tables=tables, scale=0.001))
    assert len(expected) >= 3
    for contender in case.contenders:
        job = Job(tables=tables, out=str(tmp_path / contender.name))
        contender.run(job)
        assert case.found(job) == expected, contender.name


def test_other_data_does_not_pass_for_the_published_answer(tables):
    with pytest.raises(ValueError, match="published answer to query 3"):
        cases.load("tpch3").expected(Job(tables=tables, scale=1))


def test_a_float_may_be_rounded_and_a_decimal_may_not(tmp_path):
    exact, near = Decimal("53758257134.8700"), Decimal("53758257134.8701")
    pq.write_table(pa.table({"a": [float(near)], "b": [near]}), tmp_path / "0.parquet")
    found = CASES[0].found(Job(out=str(tmp_path)))
    assert found == [(exact, near)]
    assert found != [(exact, exact)]
    assert found != [(exact + 100, near)]
