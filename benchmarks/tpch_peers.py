"""The TPC-H queries for DuckDB, and for Polars and `dask.dataframe` with our order of joins."""

from datetime import date
from pathlib import Path

from benchmarks import tpch
from benchmarks.case import Job
from benchmarks.peers import quoted

MONEY = ("l_quantity", "l_extendedprice", "l_discount", "l_tax")
CUSTOMER = ["c_custkey", "c_name", "c_acctbal", "n_name", "c_address", "c_phone", "c_comment"]
LARGE_ORDER = ["c_name", "c_custkey", "o_orderkey", "o_orderdate", "o_totalprice", "quantity"]


def _output(job: Job) -> str:
    Path(job.out).mkdir()
    return f"{job.out}/0.parquet"


def duckdb_with_tables(job: Job):
    import duckdb

    database = duckdb.connect()
    for table in tpch.TABLES:
        database.execute(f"CREATE VIEW {table} AS FROM {quoted(f'{job.tables}/{table}.parquet')}")
    return database


def duckdb(number: int, job: Job) -> None:
    with duckdb_with_tables(job) as database:
        database.sql(tpch.QUERIES[number]).write_parquet(_output(job))


def polars(number: int, job: Job) -> None:
    import polars as pl

    lineitem, orders, customer, supplier, nation, region = (
        pl.scan_parquet(f"{job.tables}/{table}.parquet") for table in tpch.TABLES
    )
    col = pl.col
    # A product has only the larger of its factors' scales, and would be rounded to cents.
    revenue = col("l_extendedprice").cast(pl.Decimal(38, 4)) * (1 - col("l_discount"))

    def placed(start: date, end: date):
        return orders.filter(col("o_orderdate").is_between(start, end, closed="left"))

    if number == 1:
        result = (
            lineitem.filter(col("l_shipdate") <= date(1998, 9, 2))
            .group_by("l_returnflag", "l_linestatus")
            .agg(
                sum_qty=col("l_quantity").sum(),
                sum_base_price=col("l_extendedprice").sum(),
                sum_disc_price=revenue.sum(),
                sum_charge=(revenue.cast(pl.Decimal(38, 6)) * (1 + col("l_tax"))).sum(),
                avg_qty=col("l_quantity").mean(),
                avg_price=col("l_extendedprice").mean(),
                avg_disc=col("l_discount").mean(),
                count_order=pl.len(),
            )
            .sort("l_returnflag", "l_linestatus")
        )
    elif number == 3:
        building = customer.filter(col("c_mktsegment") == "BUILDING")
        early = orders.filter(col("o_orderdate") < date(1995, 3, 15))
        early = early.join(building, left_on="o_custkey", right_on="c_custkey")
        result = (
            lineitem.filter(col("l_shipdate") > date(1995, 3, 15))
            .join(early, left_on="l_orderkey", right_on="o_orderkey")
            .group_by("l_orderkey", "o_orderdate", "o_shippriority")
            .agg(revenue=revenue.sum())
            .sort("revenue", "o_orderdate", descending=[True, False])
            .head(10)
            .select("l_orderkey", "revenue", "o_orderdate", "o_shippriority")
        )
    elif number == 5:
        asia = region.filter(col("r_name") == "ASIA")
        nations = nation.join(asia, left_on="n_regionkey", right_on="r_regionkey")
        asians = customer.join(nations, left_on="c_nationkey", right_on="n_nationkey")
        year = placed(date(1994, 1, 1), date(1995, 1, 1))
        year = year.join(asians, left_on="o_custkey", right_on="c_custkey")
        result = (
            lineitem.join(year, left_on="l_orderkey", right_on="o_orderkey")
            .join(
                supplier,
                left_on=["l_suppkey", "c_nationkey"],
                right_on=["s_suppkey", "s_nationkey"],
            )
            .group_by("n_name")
            .agg(revenue=revenue.sum())
            .sort("revenue", descending=True)
        )
    elif number == 10:
        quarter = placed(date(1993, 10, 1), date(1994, 1, 1))
        result = (
            lineitem.filter(col("l_returnflag") == "R")
            .join(quarter, left_on="l_orderkey", right_on="o_orderkey")
            .join(customer, left_on="o_custkey", right_on="c_custkey", coalesce=False)
            .join(nation, left_on="c_nationkey", right_on="n_nationkey")
            .group_by(CUSTOMER)
            .agg(revenue=revenue.sum())
            .sort("revenue", descending=True)
            .head(20)
            .select(*CUSTOMER[:2], "revenue", *CUSTOMER[2:])
        )
    else:
        totals = lineitem.group_by("l_orderkey").agg(quantity=col("l_quantity").sum())
        large = totals.filter(col("quantity") > 300)
        large = orders.join(large, left_on="o_orderkey", right_on="l_orderkey")
        result = (
            customer.join(large, left_on="c_custkey", right_on="o_custkey")
            .sort("o_totalprice", "o_orderdate", descending=[True, False])
            .head(100)
            .select(LARGE_ORDER)
        )
    result.sink_parquet(_output(job))


def dask(number: int, job: Job) -> None:
    """Amounts become floats. As decimals, query 1's product and query 10's `nlargest` fail."""
    import dask.dataframe as dd

    def read(table: str, *columns: str):
        path = f"{job.tables}/{table}.parquet"
        rows = dd.read_parquet(path, columns=list(columns), blocksize="64MiB")
        # With a cast to NumPy's floats, query 1 takes over twice as long.
        floats = {name: "double[pyarrow]" for name in MONEY if name in columns}
        return rows.astype(floats) if floats else rows

    def with_revenue(rows):
        return rows.assign(revenue=rows.l_extendedprice * (1 - rows.l_discount))

    def placed(start: date, end: date):
        orders = read("orders", "o_orderkey", "o_custkey", "o_orderdate")
        return orders[(orders.o_orderdate >= start) & (orders.o_orderdate < end)]

    def sales(*more: str):
        return read("lineitem", "l_orderkey", "l_extendedprice", "l_discount", *more)

    if number == 1:
        flags = ["l_returnflag", "l_linestatus"]
        rows = read("lineitem", *flags, *MONEY, "l_shipdate")
        rows = with_revenue(rows[rows.l_shipdate <= date(1998, 9, 2)])
        result = (
            rows.assign(charge=rows.revenue * (1 + rows.l_tax))
            .groupby(flags)
            .agg(
                sum_qty=("l_quantity", "sum"),
                sum_base_price=("l_extendedprice", "sum"),
                sum_disc_price=("revenue", "sum"),
                sum_charge=("charge", "sum"),
                avg_qty=("l_quantity", "mean"),
                avg_price=("l_extendedprice", "mean"),
                avg_disc=("l_discount", "mean"),
                count_order=("l_quantity", "size"),
            )
            .compute()
            .sort_index()
            .reset_index()
        )
    elif number == 3:
        customer = read("customer", "c_custkey", "c_mktsegment")
        building = customer[customer.c_mktsegment == "BUILDING"]
        orders = read("orders", "o_orderkey", "o_custkey", "o_orderdate", "o_shippriority")
        early = orders[orders.o_orderdate < date(1995, 3, 15)]
        early = early.merge(building, left_on="o_custkey", right_on="c_custkey")
        rows = sales("l_shipdate")
        rows = rows[rows.l_shipdate > date(1995, 3, 15)]
        rows = with_revenue(rows.merge(early, left_on="l_orderkey", right_on="o_orderkey"))
        totals = rows.groupby(["l_orderkey", "o_orderdate", "o_shippriority"]).revenue.sum()
        result = (
            totals.reset_index()
            .compute()
            .sort_values(["revenue", "o_orderdate"], ascending=[False, True])
            .head(10)[["l_orderkey", "revenue", "o_orderdate", "o_shippriority"]]
        )
    elif number == 5:
        region = read("region", "r_regionkey", "r_name")
        nations = read("nation", "n_nationkey", "n_name", "n_regionkey").merge(
            region[region.r_name == "ASIA"], left_on="n_regionkey", right_on="r_regionkey"
        )
        asians = read("customer", "c_custkey", "c_nationkey").merge(
            nations, left_on="c_nationkey", right_on="n_nationkey"
        )
        year = placed(date(1994, 1, 1), date(1995, 1, 1))
        year = year.merge(asians, left_on="o_custkey", right_on="c_custkey")
        rows = sales("l_suppkey").merge(year, left_on="l_orderkey", right_on="o_orderkey")
        rows = rows.merge(
            read("supplier", "s_suppkey", "s_nationkey"),
            left_on=["l_suppkey", "c_nationkey"],
            right_on=["s_suppkey", "s_nationkey"],
        )
        totals = with_revenue(rows).groupby("n_name").revenue.sum()
        result = totals.compute().sort_values(ascending=False).reset_index()
    elif number == 10:
        quarter = placed(date(1993, 10, 1), date(1994, 1, 1))
        own = [name for name in CUSTOMER if name != "n_name"]
        rows = sales("l_returnflag")
        rows = (
            rows[rows.l_returnflag == "R"]
            .merge(quarter, left_on="l_orderkey", right_on="o_orderkey")
            .merge(read("customer", *own, "c_nationkey"), left_on="o_custkey", right_on="c_custkey")
            .merge(
                read("nation", "n_nationkey", "n_name"),
                left_on="c_nationkey",
                right_on="n_nationkey",
            )
        )
        totals = with_revenue(rows).groupby(CUSTOMER).revenue.sum().reset_index()
        result = totals.nlargest(20, "revenue").compute()[[*CUSTOMER[:2], "revenue", *CUSTOMER[2:]]]
    else:
        rows = read("lineitem", "l_orderkey", "l_quantity")
        totals = rows.groupby("l_orderkey").l_quantity.sum().rename("quantity").reset_index()
        large = read("orders", "o_orderkey", "o_custkey", "o_orderdate", "o_totalprice").merge(
            totals[totals.quantity > 300], left_on="o_orderkey", right_on="l_orderkey"
        )
        result = (
            read("customer", "c_custkey", "c_name")
            .merge(large, left_on="c_custkey", right_on="o_custkey")
            .compute()
            .sort_values(["o_totalprice", "o_orderdate"], ascending=[False, True])
            .head(100)[LARGE_ORDER]
        )
    result.to_parquet(_output(job), index=False)
