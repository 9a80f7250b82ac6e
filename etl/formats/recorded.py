"""The format that wrote an output, from what its manifest records."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from etl.errors import EtlError
from etl.formats.avro.writer import Avro
from etl.formats.base import Format
from etl.formats.csv.writer import Csv
from etl.formats.excel.writer import Excel
from etl.formats.jsonl.writer import Jsonl
from etl.formats.orc.writer import Orc
from etl.formats.parquet.writer import Parquet
from etl.formats.text.sqoop import Sqoop
from etl.formats.text.writer import Text


def format_of(record: Mapping[str, Any]) -> Format:
    """Undo `Format.record`."""
    options = {option: value for option, value in record.items() if option != "name"}
    for format in (Parquet, Csv, Jsonl, Text, Sqoop, Orc, Avro, Excel):
        fields = {field.name for field in dataclasses.fields(format)}
        if format.name == record["name"] and options.keys() <= fields:
            return format(**options)
    raise EtlError(f"This release cannot write the format {dict(record)}. Upgrade dask-etl.")
