"""TPC-H queries 1, 3, 5, 10 and 18 from Parquet, in exact decimals.

`python -m benchmarks.tpch_queries` runs the five cases, with any options of `python -m benchmarks`,
and then rewrites the figures in docs/benchmarks.md.
"""

import math
import subprocess
import sys
from decimal import Decimal
from functools import partial
from pathlib import Path

from benchmarks import cases, data, tpch, tpch_peers
from benchmarks.case import OURS, Case, Contender, Job, Target

REVENUE = "l_extendedprice * (1 - l_discount)"
PRICING_SUMMARY = {
    "sum_qty": ("l_quantity", "sum"),
    "sum_base_price": ("l_extendedprice", "sum"),
    "sum_disc_price": ("discounted", "sum"),
    "sum_charge": ("charge", "sum"),
    "avg_qty": ("l_quantity", "mean"),
    "avg_price": ("l_extendedprice", "mean"),
    "avg_disc": ("l_discount", "mean"),
    "count_order": ("l_quantity", "size"),
}


def query_1(read):
    return (
        read("lineitem")
        .filter("l_shipdate <= date '1998-09-02'")
        .with_columns(discounted=REVENUE, charge=f"{REVENUE} * (1 + l_tax)")
        .groupby("l_returnflag", "l_linestatus")
        .agg(**PRICING_SUMMARY)
        .sort("l_returnflag", "l_linestatus")
    )


def query_3(read):
    customers = read("customer").filter("c_mktsegment = 'BUILDING'")
    orders = (
        read("orders")
        .filter("o_orderdate < date '1995-03-15'")
        .join(customers, left_on="o_custkey", right_on="c_custkey")
    )
    return (
        read("lineitem")
        .filter("l_shipdate > date '1995-03-15'")
        .join(orders, left_on="l_orderkey", right_on="o_orderkey")
        .with_columns(revenue=REVENUE)
        .groupby("l_orderkey", "o_orderdate", "o_shippriority")
        .agg(revenue=("revenue", "sum"))
        .sort("revenue", "o_orderdate", descending=[True, False])
        .limit(10)
        .select("l_orderkey", "revenue", "o_orderdate", "o_shippriority")
    )


def query_5(read):
    asia = read("region").filter("r_name = 'ASIA'")
    nations = read("nation").join(asia, left_on="n_regionkey", right_on="r_regionkey")
    customers = read("customer").join(nations, left_on="c_nationkey", right_on="n_nationkey")
    orders = (
        read("orders")
        .filter("o_orderdate >= date '1994-01-01' and o_orderdate < date '1995-01-01'")
        .join(customers, left_on="o_custkey", right_on="c_custkey")
    )
    return (
        read("lineitem")
        .join(orders, left_on="l_orderkey", right_on="o_orderkey")
        .join(
            read("supplier"),
            left_on=["l_suppkey", "c_nationkey"],
            right_on=["s_suppkey", "s_nationkey"],
        )
        .with_columns(revenue=REVENUE)
        .groupby("n_name")
        .agg(revenue=("revenue", "sum"))
        .sort("revenue", descending=True)
    )


def query_10(read):
    orders = read("orders").filter(
        "o_orderdate >= date '1993-10-01' and o_orderdate < date '1994-01-01'"
    )
    details = ["c_acctbal", "n_name", "c_address", "c_phone", "c_comment"]
    return (
        read("lineitem")
        .filter("l_returnflag = 'R'")
        .join(orders, left_on="l_orderkey", right_on="o_orderkey")
        .join(read("customer"), left_on="o_custkey", right_on="c_custkey")
        .join(read("nation"), left_on="c_nationkey", right_on="n_nationkey")
        .with_columns(revenue=REVENUE)
        .groupby("c_custkey", "c_name", *details)
        .agg(revenue=("revenue", "sum"))
        .sort("revenue", descending=True)
        .limit(20)
        .select("c_custkey", "c_name", "revenue", *details)
    )


def query_18(read):
    large = (
        read("lineitem")
        .groupby("l_orderkey")
        .agg(quantity=("l_quantity", "sum"))
        .filter("quantity > 300")
    )
    orders = read("orders").join(large, left_on="o_orderkey", right_on="l_orderkey")
    return (
        read("customer")
        .join(orders, left_on="c_custkey", right_on="o_custkey")
        .sort("o_totalprice", "o_orderdate", descending=[True, False])
        .limit(100)
        .select("c_name", "c_custkey", "o_orderkey", "o_orderdate", "o_totalprice", "quantity")
    )


QUERIES = {1: query_1, 3: query_3, 5: query_5, 10: query_10, 18: query_18}


def ours(number: int, job: Job) -> None:
    import etl

    result = QUERIES[number](lambda table: etl.read_parquet(f"{job.tables}/{table}.parquet"))
    result.write_parquet(job.out)


def expected(number: int, job: Job) -> list[tuple]:
    """Return DuckDB's rows. At scale 1 they must be those of the published answer."""
    with tpch_peers.duckdb_with_tables(job) as database:
        rows = database.sql(tpch.QUERIES[number]).fetchall()
    count, some = tpch.ANSWERS[number]
    if job.scale == 1 and not (
        len(rows) == count and all(_printed(rows[at]).startswith(some[at]) for at in some)
    ):
        raise ValueError(f"{job.tables} does not give the published answer to query {number}.")
    return rows


def _printed(row: tuple) -> str:
    return " ".join(
        f"{each:.2f}" if isinstance(each, Decimal | float) else str(each) for each in row
    )


class Rounded(float):
    """A float, which is right if it is near. A decimal has to be equal."""

    __hash__ = None

    def __eq__(self, other: object) -> bool:
        return math.isclose(self, other, rel_tol=1e-10)


def found(job: Job) -> list[tuple]:
    import pyarrow.parquet as pq

    parts = map(pq.read_table, sorted(Path(job.out).glob("*.parquet")))
    return [
        tuple(Rounded(each) if isinstance(each, float) else each for each in row.values())
        for part in parts
        for row in part.to_pylist()
    ]


def case(number: int) -> Case:
    return Case(
        f"tpch{number}",
        f"TPC-H query {number} on Parquet",
        prepare=lambda scale: {"tables": str(data.tpch_parquet(scale))},
        expected=partial(expected, number),
        found=found,
        contenders=(
            Contender(OURS, partial(ours, number)),
            Contender("dask", partial(tpch_peers.dask, number), "dask"),
            Contender("duckdb", partial(tpch_peers.duckdb, number), "duckdb"),
            Contender("polars", partial(tpch_peers.polars, number), "polars"),
        ),
        targets=(Target(0.5, ("dask",)),),
    )


if __name__ == "__main__":
    module = [sys.executable, "-m"]
    status = subprocess.call([*module, "benchmarks", *cases.TPCH, *sys.argv[1:]])
    sys.exit(status or subprocess.call([*module, "benchmarks.report"]))
