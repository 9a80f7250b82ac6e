"""What parts are called, and what that means for a reader that listed them earlier."""

import json
from pathlib import Path

import pyarrow.compute as pc
import pytest

import etl
from tests.support import Numbers


@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl"])
def test_no_job_reuses_the_name_of_an_earlier_part(tmp_path, kind):
    write = getattr(etl.read(Numbers(2)), f"write_{kind}")
    listed = write(out := tmp_path / "out").files
    job = json.loads((out / "_manifest.json").read_text())["job"]["id"]
    assert listed == [f"{out}/part-m-0000{n}-{job}.{kind}" for n in range(2)]
    write(out, mode="overwrite")
    assert not any(Path(file).exists() for file in listed)


def test_appended_parts_sort_after_the_earlier_ones_whatever_the_ids(tmp_path):
    for first in range(0, 80, 20):
        rows = etl.read(Numbers(2, first)).with_columns(k=pc.scalar("a"))
        rows.write_csv(tmp_path / "out", mode="append", partition_by="k", compression="gzip")
    assert etl.read_csv(tmp_path / "out").to_arrow()["n"].to_pylist() == list(range(80))


@pytest.mark.parametrize("style", [None, etl.SqoopText()])
def test_text_keeps_hadoops_names(tmp_path, style):
    result = etl.read(Numbers(1)).write_text(tmp_path / "out", compression="gzip", style=style)
    assert result.files == [f"{tmp_path}/out/part-m-00000.gz"]
