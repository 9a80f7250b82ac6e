import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from etl.sinks.files import merge
from tests.databases.backends import rows_of
from tests.support import from_table

SCHEMA = pa.schema({"k": "int16", "p": "int8", "v": "int8"})


def rows(*tasks):
    tables = (
        pa.Table.from_pylist([dict(zip("kpv", r, strict=True)) for r in t], SCHEMA) for t in tasks
    )
    return etl.concat([from_table(table) for table in tables])


@pytest.mark.parametrize("format", ["parquet", "csv", "jsonl", "text"])
def test_a_merge_leaves_alone_the_parts_that_hold_none_of_its_keys(any_dir, format):
    def write(dataset, **options):
        return getattr(dataset, f"write_{format}")(f"{any_dir}/out", **options)

    parts = write(rows(*([(k, 0, 0), (k + 1, 0, 0)] for k in range(0, 8, 2)))).files
    for key, untouched in ((2, [0, 2, 3]), (7, [0, 2]), (9, [0, 2])):
        result = write(rows([(key, 0, 1)]), mode="merge", key="k")
        assert etl.verify(result.path).files[: len(untouched)] == [parts[i] for i in untouched]
        assert len(result.files) == 1
    assert etl.verify(result.path).rows == 9


def test_a_large_part_is_cut_so_that_the_next_merge_rewrites_less(tmp_path, monkeypatch):
    monkeypatch.setattr(merge, "_MOST_ROWS", 100_000)
    monkeypatch.setattr("etl.sinks.files.rewrite._SORTED_BYTES", 1)
    from_table(pa.table({"k": range(500_000)})).write_parquet(tmp_path / "out")
    one = from_table(pa.table({"k": [5]}))
    written = [one.write_parquet(tmp_path / "out", mode="merge", key="k").rows for _ in range(2)]
    assert written == [500_000, 1]
    assert len(etl.verify(tmp_path / "out").files) > 3


ROW = st.tuples(st.integers(0, 9), st.integers(0, 2), st.integers(0, 99))
RUN = st.tuples(st.lists(st.lists(ROW, max_size=5), min_size=1, max_size=3), st.booleans())


@given(st.lists(RUN, min_size=1, max_size=4), st.sampled_from(["remove", "flag"]), st.booleans())
@settings(max_examples=25)
def test_merges_and_deletes_over_many_parts_equal_those_of_a_dict(
    tmp_path_factory, runs, deletes, partitioned
):
    out, expected = tmp_path_factory.mktemp("merge") / "out", {}
    options = {"mode": "merge", "key": "k", "partition_by": "p" if partitioned else None}
    flag = [False] * (deletes == "flag")
    for i, (tasks, sweeps) in enumerate(runs):
        sweeping = {"deletes": deletes, "max_deletes": 1} if sweeps or not i else {}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(merge, "_FEWEST_ROWS", 2)
            rows(*tasks).write_parquet(out, **options, **sweeping)
        if sweeping:
            expected = {k: (*row[:3], True) for k, row in expected.items() if flag}
        expected |= {row[0]: (*row, *flag) for task in tasks for row in task}
        assert sorted(rows_of(etl.read_parquet(out).to_arrow())) == sorted(expected.values())
        etl.verify(out)
