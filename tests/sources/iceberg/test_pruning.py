"""A filter rules out files and row groups, and never one that holds a row that passes."""

import math
import operator
import random
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import etl
from etl.iceberg.manifests import list_files
from etl.iceberg.reading import TableReader
from etl.sources.iceberg.conditions import to_condition
from etl.sources.iceberg.pruning import ConditionPruner
from etl.values.expressions import project, with_exact_constants
from tests.iceberg.tables import Lake

MOMENTS = [datetime(1970, 1, 1) + timedelta(microseconds=n) for n in (-1, 0, 1, 86_400 * 10**6)]
COLUMNS = {
    "i": (pa.int32(), [-11, -10, 0, 9, 10]),
    "n": (pa.int64(), [-1, 0, 2**53, 2**53 + 1]),
    "f": (pa.float32(), [math.nan, -0.0, 0.0, 0.1, 2.0**24, math.inf]),
    "x": (pa.float64(), [math.nan, -0.0, 0.0, 0.1, 1.0]),
    "m": (pa.decimal128(9, 2), list(map(Decimal, ["-1.28", "0.00", "0.49", "0.50", "10.00"]))),
    "s": (pa.string(), ["", "a", "ab", "é", "\uffff", "😀", "z" * 20, "z" * 20 + "a"]),
    "d": (pa.date32(), [date(1969, 12, 31), date(1970, 1, 1), date(1970, 2, 1)]),
    "t": (pa.timestamp("us"), MOMENTS),
    "z": (pa.timestamp("us", "UTC"), [each.replace(tzinfo=UTC) for each in MOMENTS]),
    "b": (pa.bool_(), [False, True]),
}
SPECS = [
    {},
    {"i": "truncate[10]", "s": "truncate[1]", "d": "month", "z": "day"},
    {"n": "bucket[4]", "m": "truncate[50]", "t": "hour", "b": "identity"},
    {"t": "day", "z": "bucket[2]"},
    {"i": "identity", "s": "bucket[3]", "m": "bucket[3]", "z": "year", "d": "identity"},
]
NEAR = {  # Constants that the column cannot hold, or that have another type.
    "i": [9.5, 2**40, 0.0],
    "n": [float(2**53), 0.5],
    "f": [0.1, 2**24 + 1, 0],
    "x": [0, pa.scalar(0.1, pa.float32())],
    "m": [Decimal("0.495"), 10, 0.49],
    "s": ["aa", "z" * 17],
    "d": [datetime(1970, 1, 1, 12)],
    "t": [pa.scalar(1, pa.timestamp("ns")), pa.scalar(0, pa.timestamp("s")), date(1970, 1, 1)],
    "z": [datetime(1970, 1, 1, 5, tzinfo=timezone(timedelta(hours=5)))],
    "b": [],
}
SIGNS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """Files of a few rows each, under several partition specs."""
    lake, draw = Lake(tmp_path_factory.mktemp("lake")), random.Random(0)
    schema = pa.schema((name, kind) for name, (kind, _) in COLUMNS.items())
    limit = {"write.parquet.row-group-limit": "1"}
    table = lake.catalog.create_table("db.t", schema, properties=limit)
    for spec in SPECS:
        with table.update_spec() as update:
            for field in table.spec().fields:
                update.remove_field(field.name)
        with table.update_spec() as update:
            for name, transform in spec.items():
                update.add_field(name, transform, f"{name}_{SPECS.index(spec)}")
        for _ in range(3 if spec else 8):
            columns = [draw.choices([None, *values], k=3) for _, values in COLUMNS.values()]
            table.append(pa.table(columns, schema))
    with lake.catalog:
        yield lake


@pytest.fixture(scope="module")
def whole(lake):
    table = lake.catalog.load_table("db.t")
    reader, files = TableReader.of(table), list_files(table, table.current_snapshot())
    return table, reader, [(each, pa.concat_tables(reader.read(each.file))) for each in files]


@st.composite
def comparisons(draw):
    name = draw(st.sampled_from(list(COLUMNS)))
    (kind, values), column = COLUMNS[name], pc.field(name)
    own = st.sampled_from([*values, None]).map(lambda value: pa.scalar(value, kind))
    constant, sign = draw(own | st.sampled_from(NEAR[name] + values)), draw(st.sampled_from(SIGNS))
    choices = pa.array(draw(st.lists(st.sampled_from([*values, None]), max_size=3)), kind)
    forms = [
        *[sign(column, constant)] * 4,
        sign(pc.scalar(constant), column),
        column.isin(choices),
        column.is_null(nan_is_null=draw(st.booleans())),
        column.is_valid(),
        column.is_nan() if name in "fx" else pc.field("b"),
        sign(column.cast(pa.string()), "0"),
    ]
    return draw(st.sampled_from(forms))


def _joined(parts):
    functions = st.sampled_from([operator.and_, operator.or_, pc.and_, pc.or_, pc.xor])
    return st.builds(operator.invert, parts) | st.builds(operator.call, functions, parts, parts)


def passing(rows, filter):
    return pc.sum(project(rows, with_exact_constants(filter, rows.schema))).as_py() or 0


@settings(max_examples=300)
@given(st.recursive(comparisons(), _joined, max_leaves=3))
def test_no_row_that_passes_is_left_out(whole, filter):
    table, reader, files = whole
    condition = to_condition(filter, {each.field.name: each for each in reader.columns})
    pruner = ConditionPruner(condition, table.schema(), table.specs())
    manifests = table.current_snapshot().manifests(table.io)
    kept = {each.added_snapshot_id for each in manifests if pruner.keeps_manifest(each)}
    try:
        counts = [passing(rows, filter) for _, rows in files]
    except pa.ArrowException:
        assume(False)
    for (listed, rows), count in zip(files, counts, strict=True):
        if count:
            assert listed.entry.snapshot_id in kept
            assert pruner.keeps_file(listed.entry.data_file)
            if rows.num_rows == 3:
                groups = reader.read(listed.file, filter=filter)
                assert sum(passing(each, filter) for each in groups) == count


@pytest.mark.parametrize(
    "condition",
    [
        *("i < -10", "i IN (0, 9)", "NOT i <= 9.5", "n = 9007199254740993", "i IS NULL"),
        *("x < 0.1", "f <= 0", "NOT (x >= 0.1 OR b)", "m BETWEEN 0.495 AND 1", "s = 'é'"),
        *("d > '1970-01-01'", "t < '1970-01-01'", "z >= TIMESTAMPTZ '1970-01-02 05:00+05'"),
    ],
)
def test_sql_filters_rule_out_files(lake, whole, condition):
    filtered = lake.read().filter(condition)
    unpruned = lake.read().map_batches(lambda rows: rows).filter(condition)
    assert 0 < filtered.count() == unpruned.count()
    assert len(filtered.plan()) < len(whole[2])


def test_row_groups_are_ruled_out_under_a_new_name(tmp_path):
    lake, rows = Lake(tmp_path), pa.table({"a": range(4000), "b": range(0, -4000, -1)})
    table = lake.create(rows, **{"write.parquet.row_group_limit": "1000"})
    for old, new in ("ac", "ba", "cb"):
        table.update_schema().rename_column(old, new).commit()
    read = [
        lake.read().filter(each).write_parquet(tmp_path / f"out{at}")
        for at, each in enumerate(["b >= 0", "b >= 3000"])
    ]
    assert [each.rows for each in read] == [4000, 1000]
    assert read[1].counters["BYTES_READ"] < read[0].counters["BYTES_READ"] / 3
    assert etl.read_parquet(tmp_path / "out1").head(1).to_pylist() == [{"b": 3000, "a": -3000}]
