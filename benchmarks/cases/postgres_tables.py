"""Made-up PostgreSQL tables to Parquet: of mixed types, wide, and stored in random key order."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import checks, data
from benchmarks.case import Case
from benchmarks.cases import postgres, sql_to_parquet

# Each column's type, and its value in DuckDB's SQL, where {0} is a random number for the cell.
KEY = {"id": ("BIGINT", "id")}
MIXED = {
    "placed": ("TIMESTAMP", "make_timestamp(1500000000000000 + {0} % 200000000000000)"),
    "token": ("TEXT", "md5({0}::text)"),
    "code": ("VARCHAR(8)", "'c' || {0} % 90"),
    "quantity": ("INTEGER", "CASE WHEN {0} % 7 > 0 THEN {0} % 1000 END"),
    "amount": ("DECIMAL(12, 3)", "{0} % 1000000000 * 0.001"),
    "ratio": ("FLOAT8", "{0} / 2 ** 63"),
    "paid": ("BOOLEAN", "{0} % 3 = 0"),
}
WIDE = {f"{name}_{copy}": column for copy in range(14) for name, column in MIXED.items()}

# The title, the columns, the rows at scale 1, and the order in which they are stored.
TABLES = {
    "mixed": ("A table of eight types", KEY | MIXED, 3_000_000, "id"),
    "wide": ("A table of 99 columns", KEY | WIDE, 300_000, "id"),
    "shuffled": ("A table stored in random key order", KEY | MIXED, 3_000_000, "hash(id)"),
}


def prepare(name: str, scale: float) -> dict[str, object]:
    _, columns, rows, order = TABLES[name]

    def make(path: Path) -> None:
        import duckdb

        values = ", ".join(
            f"{value.format(f'(hash(hash(id) >> 8, {number}) >> 1)::bigint')} AS {column}"
            for number, (column, (_, value)) in enumerate(columns.items())
        )
        numbers = f"generate_series(1, {max(1, int(rows * scale))}) AS numbers (id)"
        duckdb.sql(f"SELECT {values} FROM {numbers} ORDER BY {order}").write_csv(str(path))

    url, csv = data.server("ETL_POSTGRES_URL"), data.kept(f"{name}-{scale:g}.csv", make)
    types = {column: kind for column, (kind, _) in columns.items()}
    table = data.csv_table(url, name, scale, csv, types, "id")
    return sql_to_parquet.inputs(url, table, "id", csv)


def case(name: str) -> Case:
    title, columns, _, _ = TABLES[name]
    types = {column: kind for column, (kind, _) in columns.items()}
    source = f"read_csv($csv, header = true, columns = {types})"
    return replace(
        postgres.CASE,
        name=name,
        title=f"{title}, PostgreSQL to Parquet",
        prepare=partial(prepare, name),
        expected=lambda job: checks.fingerprint(job, source, types),
        found=lambda job: checks.fingerprint(job, "$out", types),
        contenders=(*sql_to_parquet.FASTEST, postgres.DUCKDB),
    )
