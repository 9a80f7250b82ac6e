"""`--type`, `--on-invalid` and `--row-security`."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import etl


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        ("string", "007", pa.string()),
        ("decimal(12, 2)", "1.50", pa.decimal128(12, 2)),
        ("decimal(50,2)", "1.50", pa.decimal256(50, 2)),
        ("date32[day]", "2024-01-31", pa.date32()),
        ("timestamp[us, tz=UTC]", "2024-01-31 01:02:03Z", pa.timestamp("us", "UTC")),
    ],
)
def test_a_type_is_written_as_arrow_prints_it(run, name, value, kind):
    Path("in.csv").write_text(f"a=b,n\n{value},1\n")
    run("convert", "in.csv", "out.parquet", "--header", "--type", f"a=b={name}")
    assert pq.read_schema("out.parquet").types == [kind, pa.int64()]


@pytest.mark.parametrize(
    "flags",
    [
        "--type qty",
        "--type qty=word",
        "--type 'qty=decimal(0,0)'",
        "--type id=int8 --type id=int16",
    ],
)
def test_a_bad_type_is_named(sqoop, flags):
    assert "--type" in sqoop(f"--table orders {flags}", code=2).stderr


def test_all_tables_take_a_type_for_one_tables_column_or_for_all(run, shop):
    command = ["import-all-tables", "--connect", shop, "--as-parquetfile", "--type", "id=int32"]
    assert '"orders.note"' in run(*command, "--type", "orders.note=binary", code=2).stderr
    assert os.listdir() == ["shop.db"]
    run(*command, "--type", "notes.id=string", "--type", "qty=int8")
    assert etl.read_parquet("orders").schema.types == [pa.int32(), pa.string(), pa.int8()]
    assert etl.read_parquet("notes").schema.types == [pa.string(), pa.string()]
