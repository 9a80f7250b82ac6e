"""Conversions that no `schema=` asked for change no value either."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl
from tests.support import Numbers, from_table

HUGE = "400000000000000000000"


@pytest.mark.parametrize(
    ("first", "later"),
    [(1, "007"), ("a", 7), (1, True), (0.5, Decimal("0.12345678901234567891")), ([1], ["2"])],
    ids=str,
)
def test_a_sampled_type_does_not_convert_later_values(first, later):
    rows = etl.read(Numbers()).flat_map(lambda row: {"v": first if row["n"] < 20 else later})
    with pytest.raises(etl.EtlError, match=r'(?s)Column "v".*pass schema='):
        rows.to_delayed()[2].compute()


@pytest.mark.parametrize(("first", "later"), [(1, 2.0), (0.5, 2), (Decimal("0.5"), 2), (1, None)])
def test_a_sampled_type_takes_later_values_that_it_holds(first, later):
    rows = etl.read(Numbers()).flat_map(lambda row: {"v": first if row["n"] < 20 else later})
    assert rows.to_delayed()[2].compute()["v"].to_pylist() == [later] * 10


@pytest.mark.parametrize("value", [HUGE, Decimal(HUGE)], ids=repr)
def test_a_cast_in_an_expression_does_not_wrap_around(value):
    rows = from_table(pa.table({"v": [value]}))
    narrow, wide = (pc.field("v").cast(pa.decimal128(38, scale)) for scale in (18, 2))
    for wrapped in (rows.with_columns(w=narrow), rows.filter(narrow.is_valid())):
        with pytest.raises(etl.EtlError, match=f'cast.v.*"{HUGE}" does not fit'):
            wrapped.to_arrow()
    assert rows.with_columns(w=wide).to_arrow()["w"].to_pylist() == [Decimal(HUGE)]


def test_an_aggregation_of_ones_own_does_not_wrap_around():
    def product(groups, values):
        return groups.reduce("product", values)

    def total(values, **options):
        how = etl.Aggregation("product", chunk=product, combine=product, **options)
        return from_table(pa.table({"v": values})).groupby().agg(p=("v", how)).to_arrow()["p"]

    assert total([2**31, -(2**31)]).to_pylist() == [-(2**62)]
    with pytest.raises(OverflowError, match=r"(?s)does not fit int64.*product\(v\)"):
        total([2**32, 2**32])
    with pytest.raises(OverflowError, match=r"(?s)does not fit decimal.*product\(v\)"):
        total([Decimal(HUGE)], result_type=lambda _: pa.decimal128(38, 18))


def test_concat_keeps_the_marks_of_a_geometry_and_does_not_mix_two():
    def places(crs, nullable=True):
        marks = {"ARROW:extension:name": "geoarrow.wkb", "ARROW:extension:metadata": crs}
        schema = pa.schema([pa.field("v", pa.binary(), nullable, marks)])
        return from_table(pa.table({"v": [b"1"]}, schema))

    both = etl.concat([places("EPSG:4326"), places("EPSG:4326", False)]).to_arrow()
    assert both.field("v").metadata[b"ARROW:extension:metadata"] == b"EPSG:4326"
    with pytest.raises(etl.EtlError, match=r'"v".*4326.*3857'):
        etl.concat([places("EPSG:4326"), places("EPSG:3857")]).to_arrow()
