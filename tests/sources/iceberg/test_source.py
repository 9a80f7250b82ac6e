"""What `read_iceberg` promises of any table."""

import json
import pickle
import uuid
from dataclasses import replace
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyiceberg import types
from pyiceberg.schema import Schema

import etl
from etl.iceberg.manifests import list_files
from etl.iceberg.reading import DataPart, TableReader
from etl.source import to_record
from etl.values.batches import BATCH_BYTES
from tests.iceberg.tables import rows


def numbers(*bounds):
    return pa.table({"n": pa.array(range(*bounds), pa.int64())})


def test_splits_together_are_the_table_in_order(lake):
    lake.create(numbers(900), numbers(900, 1000), **{"write.parquet.row_group_limit": "100"})

    @settings(max_examples=10)
    @given(st.integers(1, 5000))
    def check(size):
        assert lake.read(split_size=size).to_arrow() == numbers(1000)

    check()
    assert len(lake.read(split_size=1).plan()) == 10


def test_a_job_keeps_to_one_snapshot_and_the_next_sees_the_new_one(lake):
    table = lake.create(numbers(1), numbers(1, 2))
    dataset = lake.read()
    assert dataset.schema.names == ["n"]
    planned = dataset.to_dask()
    table.overwrite(numbers(5))
    table.update_schema().add_column("more", types.StringType()).commit()
    assert list(planned.compute().n) == [0, 1]
    assert rows(dataset) == [(n, None) for n in range(5)]


def test_a_count_opens_no_data_file_and_a_missing_one_is_named(lake):
    lake.create(numbers(3), numbers(4))
    for path in lake.folder.rglob("*.parquet"):
        path.unlink()
    assert lake.read().count() == 7
    with pytest.raises(etl.EtlError, match=r"db/t/data/.*\.parquet"):
        lake.read().to_arrow()


@pytest.mark.parametrize("pattern", ["*.parquet", "*-m0.avro", "snap-*.avro"])
@pytest.mark.parametrize("lost", [1, 16, 30])
def test_a_file_that_is_cut_off_is_named(lake, pattern, lost):
    lake.create(numbers(3))
    [path] = lake.folder.rglob(pattern)
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(etl.EtlError, match=f"{path.name} .*cut off"):
        lake.read().to_arrow()


def test_a_manifest_that_has_lost_whole_blocks_is_named(lake):
    lake.create(numbers(3))
    [path] = lake.folder.rglob("*-m0.avro")
    content = path.read_bytes()
    path.write_bytes(content[: content.index(content[-16:]) + 16])
    with pytest.raises(etl.EtlError, match=f"{path.name} is cut off"):
        lake.read().count()


def test_a_table_without_rows_has_its_columns(lake):
    lake.catalog.create_table("db.t", numbers(0).schema)
    assert lake.read().to_arrow() == lake.read(branch="main").to_arrow() == numbers(0)
    assert lake.read().count() == 0


def test_the_types_that_spark_lacks_and_required_members(lake):
    point = pa.struct([pa.field("x", pa.int32(), nullable=False)])
    data = pa.table(
        {
            "id": pa.array([uuid.UUID(int=1).bytes, None], pa.uuid()),
            "time": pa.array([time(1, 2, 3, 4), None], pa.time64("us")),
            "fixed": pa.array([b"ab", None], pa.binary(2)),
            "point": pa.array([{"x": 1}, None], point),
            "points": pa.array([[], [{"x": 1}, None]], pa.list_(point)),
        }
    )
    lake.create(data)
    assert lake.read().to_arrow() == data
    lake.read().write_parquet(lake.folder / "out")
    assert etl.read_parquet(lake.folder / "out").to_arrow() == data
    assert "field_id" not in lake.read().to_arrow().schema.to_string()


def test_old_rows_get_the_default_of_a_new_column(lake):
    defaults = {
        "text": (types.StringType(), "é"),
        "day": (types.DateType(), date(2020, 1, 2)),
        "moment": (types.TimestamptzType(), datetime(2020, 1, 2, 3, tzinfo=UTC)),
        "price": (types.DecimalType(4, 2), Decimal("1.50")),
        "id": (types.UUIDType(), uuid.UUID(int=7)),
    }
    table = lake.create(numbers(2))
    added = [
        types.NestedField(at, name, kind, required=True, initial_default=value)
        for at, (name, (kind, value)) in enumerate(defaults.items(), 2)
    ]
    stored = Schema.model_validate_json(Schema(*added).model_dump_json())
    [listed] = list_files(table, table.current_snapshot())
    [read] = TableReader.of(table, stored).read(listed.file)
    assert read.to_pylist() == [{name: value for name, (_, value) in defaults.items()}] * 2


def test_columns_that_a_file_lacks_come_in_small_batches(lake):
    table = lake.create(numbers(100_000))
    table.update_schema().add_column("wide", types.FixedType(1000)).commit()
    [listed] = list_files(table, table.current_snapshot())
    sizes = [each.nbytes for each in TableReader.of(table).read(listed.file, ["wide"])]
    assert max(sizes) <= 2 * BATCH_BYTES < sum(sizes)


def test_a_file_without_ids_needs_a_name_mapping(lake):
    table = lake.catalog.create_table("db.t", numbers(0).schema)
    (path := lake.folder / "old/a.parquet").parent.mkdir()
    pq.write_table(numbers(2).cast(pa.schema({"n": pa.int16()})), path)
    table.add_files([str(path)])
    assert lake.read().to_arrow() == numbers(2)
    with pytest.raises(etl.EtlError, match=r"input|reads"):
        lake.read().write_parquet(path.parent, mode="overwrite")
    table.transaction().remove_properties("schema.name-mapping.default").commit_transaction()
    with pytest.raises(etl.EtlError, match=r"a\.parquet: it has no field ids"):
        lake.read().to_arrow()


def test_a_part_is_read_without_the_catalog(lake):
    table = lake.create(pa.table({"a": [1, 2], "b": ["x", "y"]}))
    [listed] = list_files(table, table.current_snapshot())
    pickled = pickle.dumps(DataPart(TableReader.of(table), listed.file))
    assert b"pyiceberg" not in pickled
    assert b"catalog.db" not in pickled
    part = pickle.loads(pickled)
    assert part.rows == 2
    assert [each.to_pydict() for each in part.read(["b", "other"])] == [{"b": ["x", "y"]}]


@pytest.mark.parametrize("wrong", [{"size": 10}, {"rows": -1}])
def test_a_wrong_note_in_the_manifest_loses_no_row(lake, wrong):
    table = lake.create(numbers(50))
    [listed] = list_files(table, table.current_snapshot())
    part = DataPart(TableReader.of(table), replace(listed.file, **wrong))
    assert sum(map(len, part.read())) == sum(map(len, part.read([]))) == 50


def test_workers_need_no_catalog(lake, client):
    lake.create(numbers(2), numbers(2, 4))
    dataset = etl.read_iceberg("db.t", catalog=lake.catalog)  # Its engine cannot be pickled.
    assert dataset.count() == dataset.write_parquet(lake.folder / "out").rows == 4
    assert dataset.filter("n > 9").to_arrow() == numbers(0)
    assert rows(dataset.join(dataset, "n").sort("n").limit(1)) == [(0,)]
    assert dataset.to_dask().n.sum().compute() == 6


def test_a_saved_plan_holds_until_the_table_changes(lake):
    def source():
        return lake.read()._afresh().sources[0]

    table = lake.create(numbers(2))
    table.update_spec().add_identity("n").commit()
    table.append(numbers(2, 4))
    splits = source().plan()
    saved = json.loads(json.dumps(to_record(list(splits))))
    assert source().resume(saved, [True, False, False])[1] == splits
    table.delete("n = 0")
    with pytest.raises(etl.EtlError, match="Cannot resume"):
        source().resume(saved, [True, False, False])


def test_a_dataset_can_be_pickled(lake):
    lake.create(numbers(2))
    (dataset := lake.read()).count()
    assert pickle.loads(pickle.dumps(dataset)).to_arrow() == numbers(2)


def test_a_file_reader_points_to_read_iceberg(lake):
    lake.create(numbers(1))
    with pytest.raises(etl.EtlError, match="read_iceberg"):
        etl.read_parquet(lake.folder / "db/t/data").count()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": "db.u"}, 'Did you mean "db.t"'),
        ({"name": "other.t"}, 'no table "other.t"'),
        ({"name": "t"}, "with its namespace"),
        ({"name": "s3://bucket/db.t"}, "not by a path"),
        ({"columns": ["m"]}, 'no column "m"'),
        ({"columns": []}, "at least one column"),
        ({"snapshot_id": 1}, r"no snapshot 1, .* latest are: \d+"),
        ({"snapshot_id": "1"}, "takes an integer"),
        ({"as_of": "2001-01-01 00:00Z"}, "history starts at"),
        ({"as_of": datetime(2001, 1, 1)}, "with its zone"),
        ({"tag": "main"}, 'no tag "main"'),
        ({"branch": "mian"}, 'Did you mean "main"'),
        ({"branch": "main", "snapshot_id": 1}, "only one of"),
    ],
)
def test_mistakes_are_explained(lake, options, words):
    lake.create(numbers(1))
    with pytest.raises(etl.EtlError, match=words):
        lake.read(**options).to_arrow()
