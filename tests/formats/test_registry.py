import inspect

import pytest

import etl
from etl.formats.registry import FORMATS, format_of_part


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_has_the_public_functions_and_arguments_that_its_row_names(name):
    reader, writer = getattr(etl, f"read_{name}"), getattr(etl.Dataset, f"write_{name}", None)
    assert FORMATS[name].read_only == (writer is None)
    assert not writer or set(FORMATS[name].writes) <= set(inspect.signature(writer).parameters)
    typed = {"columns", "schema"} <= set(inspect.signature(reader).parameters)
    assert typed == ("typed" in FORMATS[name].reads)


@pytest.mark.parametrize(
    ("part", "name"),
    [
        ("part-m-00000.gz", "text"),
        ("part-0.tsv", "text"),
        ("part-0-c000.csv.gz", "csv"),
        ("part-0.json", "jsonl"),
        ("part-0.snappy.parquet", "parquet"),
        ("part-0.snappy.orc", "orc"),
        ("part-m-00000.avro", "avro"),
        ("sales.csv.parquet", "parquet"),
    ],
)
def test_another_tools_part_is_known_by_its_last_format_ending(part, name):
    assert format_of_part(part) == name
