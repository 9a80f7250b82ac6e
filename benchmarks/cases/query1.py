"""TPC-H's query 1 on CSV, in exact decimals. At scale 1 it must give the published answer."""

from datetime import date
from decimal import Decimal

from benchmarks import checks, peers, tpch
from benchmarks.case import OURS, Case, Contender, Job
from benchmarks.cases.convert import prepare
from benchmarks.tpch_queries import PRICING_SUMMARY

ON_CSV = tpch.QUERY_1.replace("lineitem", checks.LINEITEM_CSV)


def ours(job: Job) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc

    import etl

    amount, rate, one = pa.decimal128(15, 2), pa.decimal128(3, 2), pc.scalar(Decimal(1))
    types = {"l_quantity": amount, "l_extendedprice": amount, "l_discount": rate, "l_tax": rate}
    discounted = pc.field("l_extendedprice") * (one - pc.field("l_discount"))
    (
        etl.read_csv(job.csv, schema=types)
        .filter(pc.field("l_shipdate") <= date(1998, 9, 2))
        .with_columns(discounted=discounted, charge=discounted * (one + pc.field("l_tax")))
        .groupby("l_returnflag", "l_linestatus")
        .agg(**PRICING_SUMMARY)
        .write_parquet(job.out)
    )


def duckdb(job: Job) -> None:
    peers.duckdb_to_parquet(job, ON_CSV)


def spark(job: Job) -> None:
    with peers.spark(job) as session:
        peers.spark_lineitem(session, job).createTempView("lineitem")
        session.sql(tpch.QUERY_1).write.parquet(peers.uri(job.out))


def expected(job: Job) -> list[str]:
    return tpch.QUERY_1_ANSWER if job.scale == 1 else _printed(checks.ask(job, ON_CSV))


def _printed(rows: list[tuple]) -> list[str]:
    return sorted(
        " ".join([flag, status, *(f"{number:.2f}" for number in numbers), str(count)])
        for flag, status, *numbers, count in rows
    )


CASE = Case(
    "query1",
    "TPC-H query 1 on CSV, in exact decimals",
    prepare,
    expected,
    found=lambda job: _printed(checks.ask(job, "FROM $out")),
    contenders=(
        Contender(OURS, ours),
        Contender("duckdb", duckdb, "duckdb"),
        Contender("spark", spark, "pyspark", slow=True),
    ),
)
