"""Types that Arrow's Parquet reader and writer would lose or refuse: geometry, and `{}`."""

import json

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import etl
from etl.errors import EtlError
from etl.formats.parquet.geometry import _Wkb
from tests.formats.parquet.files import read, save
from tests.formats.reading import put

POINT = bytes.fromhex("0101000000000000000000f03f0000000000000040")
MERCATOR = {"type": "ProjectedCRS", "id": {"authority": "EPSG", "code": 3857}}


def points(**details):
    return _Wkb(pa.binary(), json.dumps(details).encode()).wrap_array(pa.array([POINT, None]))


def annotations(path):
    return [column.logical_type.to_json() for column in pq.read_metadata(path).schema]


@pytest.mark.parametrize("store_schema", [False, True])
@pytest.mark.parametrize(
    "details",
    [
        {},
        {"crs": "OGC:CRS84"},
        {"crs": "srid:3857"},
        {"crs": MERCATOR},
        {"crs": "EPSG:4269", "edges": "spherical"},
        {"crs": "OGC:CRS84", "edges": "vincenty"},
    ],
)
def test_geometry_keeps_its_annotation_and_crs(tmp_path, details, store_schema):
    shapes = points(**details)
    columns = {"id": [1, 2], "g": shapes, "s": pa.StructArray.from_arrays([shapes], ["g"])}
    for name in "12":
        first = save(tmp_path / "in" / name, columns, store_schema=store_schema)
    etl.read_parquet(tmp_path / "in").filter(pc.field("id") > 0).write_parquet(tmp_path / "copy")
    etl.read_parquet(tmp_path / "copy").write_parquet(tmp_path / "one", single_file=True)
    assert annotations(tmp_path / "one") == annotations(first)
    assert read(tmp_path / "one")["g"].to_pylist() == [POINT, None] * 2


def test_geoparquet_s_footer_is_kept(tmp_path):
    column = {"encoding": "WKB", "geometry_types": [], "crs": MERCATOR}
    geo = {"version": "1.1.0", "primary_column": "g", "columns": {"g": column}}
    path = save(tmp_path / "f", {"g": [POINT]}, {"geo": json.dumps(geo)})
    etl.read_parquet(path).write_parquet(tmp_path / "one", single_file=True)
    assert json.loads(pq.read_metadata(tmp_path / "one").metadata[b"geo"]) == geo


def test_duckdb_reads_its_own_geometry_from_a_copy(tmp_path):
    point = "SELECT 'POINT(1 2)'::GEOMETRY('OGC:CRS84') g"
    duckdb.execute(f"COPY ({point}) TO '{tmp_path}/f' (FORMAT parquet, GEOPARQUET_VERSION 'V2')")
    etl.read_parquet(tmp_path / "f").write_parquet(tmp_path / "one", single_file=True)
    query = "SELECT typeof(g), g::VARCHAR FROM read_parquet(?)"
    before, after = (duckdb.execute(query, [f"{tmp_path}/{n}"]).fetchall() for n in ("f", "one"))
    assert after == before == [("GEOMETRY('OGC:CRS84')", "POINT (1 2)")]


def test_two_coordinate_systems_in_one_column_are_named(tmp_path):
    save(tmp_path / "1", {"g": points(crs=MERCATOR)})
    save(tmp_path / "2", {"g": points(crs="EPSG:3857")})
    assert read(tmp_path).num_rows == 4
    save(tmp_path / "3", {"g": points(crs="OGC:CRS84")})
    with pytest.raises(EtlError, match=r'/3: column "g" .*OGC:CRS84 .*EPSG:3857.*pa.binary'):
        read(tmp_path)
    assert read(tmp_path, schema={"g": pa.binary()}).num_rows == 6


@pytest.mark.parametrize("options", [{}, {"partition_by": "id"}])
def test_empty_objects_are_written_and_read_back(tmp_path, options):
    rows = [
        {"id": 1, "meta": {"n": 2, "tags": {}}, "top": {}, "list": [{}, None]},
        {"id": 2, "meta": {"n": 3, "tags": None}, "top": None, "list": []},
        {"id": 3, "meta": None, "top": {}, "list": None},
    ]
    events = etl.read_jsonl(put(tmp_path / "f", "\n".join(map(json.dumps, rows))), split_size=70)
    events.write_parquet(tmp_path / "out", **options)
    assert etl.read_parquet(tmp_path / "out").to_arrow().to_pylist() == rows
    events.write_parquet(tmp_path / "one", single_file=True)
    found = duckdb.execute("FROM read_parquet(?)", [f"{tmp_path}/one"]).fetchall()
    assert found == [tuple(row.values()) for row in rows]
