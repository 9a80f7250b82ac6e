"""The law of every way in: a value is unchanged, or the error names its column."""

import base64
import datetime as dt
import json
import math
import re
import sqlite3
import uuid
from contextlib import closing
from decimal import Decimal
from fractions import Fraction
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import etl
from etl.values.casting import cast, cast_or_null
from etl.values.misfits import MisfitError
from etl.values.parsing import parse, parse_or_null
from etl.values.spelling import UnwritableError, is_binary, is_text, to_text
from tests.support import from_table
from tests.values.samples import DAY, LEAVES, TEXTS, in_struct, listed, mapped, meanings

TYPES = [each.type for each in LEAVES]
NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
WORDS = {"nan": "nan", "-infinity": -math.inf, "inf": math.inf, "-inf": -math.inf}


def read_as(text, type_):
    """Say what text means in a column of some type, without the code under test."""
    types = pa.types
    if types.is_boolean(type_):
        return {"true": True, "false": False, "1": True, "0": False}[text]
    if types.is_time(type_) or types.is_duration(type_):
        hours, minutes, *seconds = map(Fraction, text.lstrip("-").split(":"))
        span = (hours * 3600 + minutes * 60 + sum(seconds)) * 10**9
        return "span", -span if text.startswith("-") else span
    if types.is_temporal(type_):
        year, month, day, clock, zone = re.fullmatch(
            r"(-?\d+)-(\d\d)-(\d\d)(?:[ T]([\d:.]+)(Z|[-+].+)?)?", text
        ).groups()
        assert bool(zone) == bool(getattr(type_, "tz", None))
        cycles, year = divmod(int(year), 400)  # The calendar repeats every 400 years.
        days = (dt.date(2000 + year, int(month), int(day)) - dt.date(1970, 1, 1)).days
        spans = [
            read_as(each, pa.duration("ns"))[1] for each in (clock, zone) if each and each != "Z"
        ]
        return "moment", (days + (cycles - 5) * 146_097) * DAY + sum(spans[:1]) - sum(spans[1:])
    if type_ == pa.uuid():
        return uuid.UUID(text).bytes
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    assert re.fullmatch(NUMBER, text)
    return Fraction(text)


def assert_same(before, own, after, type_):
    """Hold one converted value to its original, with the exceptions that the manual lists."""
    if is_text(own) and is_text(type_):
        assert after == before
    elif is_text(own) and is_binary(type_):
        assert after == before.encode() or base64.b64encode(after).decode() == before
    elif is_text(own):
        assert_same(read_as(before.strip(), type_), pa.decimal128(1), after, type_)
    elif is_text(type_) and is_binary(own):
        assert after.encode() == before
    elif is_text(type_):
        assert_same(after, type_, before, own)
    elif before == after:
        pass
    elif pa.types.is_floating(type_) and not pa.types.is_integer(own):
        nearest = np.dtype(f"f{type_.byte_width}").type(float(before))
        assert after == nearest
        assert 0 < abs(after) < math.inf
    else:
        assert pa.types.is_floating(own), (before, after)
        assert pa.types.is_decimal(type_), (before, after)
        assert np.dtype(f"f{own.byte_width}").type(float(after)) == before


@pytest.mark.parametrize("values", LEAVES, ids=lambda values: str(values.type))
def test_the_cast_between_every_two_types(values):
    for type_ in TYPES:
        try:
            result = cast_or_null(values, type_)
        except MisfitError:
            continue
        result.validate(full=True)
        assert result.type == type_
        after = meanings(result)
        for row, before in enumerate(meanings(values)):
            # Arrow converts whole arrays of usual values, so each is also tried by itself.
            assert meanings(cast_or_null(values[row : row + 1], type_)) == [after[row]]
            if after[row] is not None:
                assert_same(before, values.type, after[row], type_)
        for shape in (listed, in_struct, mapped):
            nested = cast_or_null(shape(values)[1:], shape(result).type)
            nested.validate(full=True)
            rows = zip(meanings(nested), meanings(shape(result)[1:]), strict=True)
            assert all(got in (None, expected) for got, expected in rows)
            lost = shape(values)[1:].null_count + result.null_count - values.null_count
            assert nested.null_count <= lost


def from_function(values, type_, folder):
    return from_table(pa.table({"v": values})).map_batches(lambda table: table, {"v": type_})


def from_objects(values, type_, folder):
    if pa.types.is_floating(values.type) and values.type != pa.float64():
        return None  # Python has only one float, which prints with more digits.
    return from_table(pa.table({"v": values})).flat_map(lambda row: row, {"v": type_})


def from_source(values, type_, folder):
    class Own(etl.Source):
        schema = pa.schema({"v": type_})

        def plan(self):
            return [0]

        def read(self, split):
            yield pa.table({"v": values})

    return etl.read(Own())


def from_parquet(values, type_, folder):
    if not stores(values, folder / "in.parquet"):
        return None
    return etl.read_parquet(folder / "in.parquet", schema={"v": type_})


def stores(values, path):
    try:
        pq.write_table(pa.table({"v": values}), path)
        return pq.read_table(path)["v"].type == values.type
    except (pa.ArrowException, OSError):
        return False


def from_append(values, type_, folder):
    if not stores(pa.nulls(1, type_), folder / "probe"):
        return None
    from_table(pa.table({"v": pa.nulls(0, type_)})).write_parquet(folder / "out")
    from_table(pa.table({"v": values})).write_parquet(folder / "out", mode="append")
    return etl.read_parquet(folder / "out")


def from_concat(values, type_, folder):
    both = etl.concat([from_table(pa.table({"v": each})) for each in (values, pa.nulls(1, type_))])
    return from_table(both.to_arrow()[:1])


def from_csv(values, type_, folder):
    (folder / "in.csv").write_text(f"n,v\n1,{values[0]}\n")
    return etl.read_csv(folder / "in.csv", schema={"v": type_})


def from_jsonl(values, type_, folder):
    text = values[0].as_py()
    bare = re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e-?[0-9]+)?", text)
    line = f'{{"pad": "{"x" * 1000}", "v": {text if bare else json.dumps(text)}}}\n'
    (folder / "in.jsonl").write_text(line)  # Shorter input is not given to Arrow's reader.
    return etl.read_jsonl(folder / "in.jsonl", schema={"v": type_})


def from_folder_name(values, type_, folder):
    partition = folder / f"v={quote(values[0].as_py())}"
    partition.mkdir()
    (partition / "part-0.csv").write_text("n\n1\n")
    return etl.read_csv(folder, schema={"v": type_})


def from_sql(values, type_, folder):
    with closing(sqlite3.connect(folder / "in.db")) as connection, connection:
        connection.execute("CREATE TABLE t (v TEXT)")
        connection.execute("INSERT INTO t VALUES (?)", values.to_pylist())
    return etl.read_sql(f"sqlite:///{folder}/in.db", "t", schema={"v": type_})


TYPED_WAYS = [from_function, from_objects, from_source, from_parquet, from_append, from_concat]
TEXT_WAYS = [from_csv, from_jsonl, from_folder_name, from_sql]
SINGLES = [each[row : row + 1] for each in LEAVES for row in range(len(each) - 1)]
SINGLE_TEXTS = [pa.array([text]) for text in TEXTS if text]


def kin(type_):
    """Choose targets that are likely to take some of a type's values."""
    temporal = pa.types.is_temporal(type_)
    return [each for each in TYPES if is_text(type_) or pa.types.is_temporal(each) == temporal]


@pytest.mark.parametrize("way", [*TYPED_WAYS, *TEXT_WAYS], ids=lambda way: way.__name__)
def test_every_way_in(way, tmp_path_factory):
    singles = st.sampled_from(SINGLES if way in TYPED_WAYS else SINGLE_TEXTS)
    cases = singles.flatmap(lambda v: st.tuples(st.just(v), st.sampled_from(kin(v.type))))

    @settings(max_examples=30)
    @given(cases)
    @example((pa.array(["400000000000000000000"]), pa.decimal128(38, 18)))
    @example((pa.array(["0x10"]), pa.int64()))
    @example((pa.array(["1e400"]), pa.float64()))
    @example((pa.array(["1e-400"]), pa.float64()))
    @example((pa.array(["1e40"]), pa.float32()))
    @example((pa.array(["2024-02-29 10:00:00"]), pa.time64("us")))
    @example((pa.array(["2024-02-29 10:00:00"]), pa.timestamp("us", "Asia/Tokyo")))
    def law(case):
        values, type_ = case
        try:
            rows = way(values, type_, tmp_path_factory.mktemp("way"))
            result = None if rows is None else rows.to_arrow()["v"].combine_chunks()
        except etl.EtlError as error:
            result, message = None, str(error)
            assert re.search(r'[Cc]olumn "v"', message)
        if result is not None:
            assert result.type == type_ or way is from_concat
            assert_same(meanings(values)[0], values.type, meanings(result)[0], result.type)

    law()


DIGITS = st.text("0019", max_size=45)
NUMERALS = st.builds(
    "{}{}{}{}".format,
    st.sampled_from(["", "-", "+"]),
    DIGITS.filter(bool),
    st.just("") | DIGITS.map(".{}".format),
    st.just("") | st.integers(-50, 50).map("e{}".format),
)
DECIMALS = [each for each in TYPES if pa.types.is_decimal(each)]


@settings(max_examples=300)
@given(st.lists(NUMERALS, min_size=1, max_size=3), st.sampled_from(DECIMALS))
def test_a_decimal_is_parsed_exactly_if_it_fits(texts, type_):
    def fitting(number):
        stored = number * Fraction(10) ** type_.scale
        return number if stored.denominator == 1 and abs(stored) < 10**type_.precision else None

    assert meanings(parse_or_null(pa.array(texts), type_)) == [fitting(Fraction(t)) for t in texts]


@pytest.mark.parametrize("values", LEAVES, ids=lambda values: str(values.type))
def test_the_parser_reads_all_that_is_written(values):
    for row in range(len(values)):
        try:
            text = to_text(values[row : row + 1])
        except UnwritableError:
            continue
        assert meanings(parse(text, values.type)) == meanings(values[row : row + 1])


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_the_ends_of_time_read_back(format, tmp_path):
    ends = pa.array([-(2**63), -(2**63) + 1, 2**63 - 1])
    days = pa.array([-719_163, -800_000, 2_932_897], pa.int32()).view(pa.date32())
    types = [pa.timestamp("ns"), pa.timestamp("ns", "UTC"), pa.duration("ns")]
    table = pa.table({"day": days, **{str(type_): ends.view(type_) for type_ in types}})
    getattr(from_table(table), f"write_{format}")(tmp_path / "out")
    assert getattr(etl, f"read_{format}")(tmp_path / "out").to_arrow() == table


@pytest.mark.parametrize(
    ("values", "type_", "expected"),
    [
        (pa.array([7]), pa.decimal128(3, 2), [Decimal(7)]),
        (pa.array([2**60]), pa.float64(), [2.0**60]),
        (pa.array([3600], pa.duration("s")), pa.time64("us"), [dt.time(1)]),
        (pa.array([[1], None]), pa.list_(pa.int8(), 1), [[1], None]),
        (
            pa.array([{"b": 1, "c": None}]),
            pa.struct({"a": "int8", "b": "int8"}),
            [{"a": None, "b": 1}],
        ),
        (pa.array([5, 5]), pa.dictionary(pa.int8(), pa.int16()), [5, 5]),
    ],
    ids=str,
)
def test_what_fits_is_taken(values, type_, expected):
    assert cast(values, type_).to_pylist() == expected


@pytest.mark.parametrize(
    ("values", "type_"),
    [
        (pa.array([{"a": 1, "b": 2}]), pa.struct({"a": pa.int8()})),
        (pa.array([[1, None]]), pa.list_(pa.field("item", pa.int8(), nullable=False))),
        (pa.array([[1], [1, 2]]), pa.list_(pa.int8(), 1)),
        (pa.array([[], [1, 300]]), pa.list_(pa.int8())),
        (pa.array([1_700_000_000]), pa.timestamp("us")),
        (pa.array([0], pa.timestamp("s")), pa.timestamp("s", "Asia/Tokyo")),
        (pa.array([0], pa.timestamp("s", "Asia/Tokyo")), pa.timestamp("s")),
        (pa.array(range(200)), pa.dictionary(pa.int8(), pa.int64())),
    ],
    ids=lambda each: str(getattr(each, "type", each)),
)
def test_what_would_lose_a_part_or_gain_a_meaning_is_refused(values, type_):
    with pytest.raises(MisfitError):
        cast(values, type_)
