"""`--as-avrodatafile` and Hadoop's Snappy give the rows that Sqoop 1.4.7 gives."""

import datetime as dt
import shlex
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

import etl
from etl.formats.avro.container import Container
from tests.cli.test_against_sqoop import fetched, prepared, run_sqoop

TABLES = r"""
CREATE TABLE plain (id int PRIMARY KEY, "the word" text, "2nd" bigint, small smallint,
    ratio float8, single real, flag bool, raw bytea, "a-b" int, _x int, class int);
INSERT INTO plain VALUES (1, E'é,\n中', 9007199254740993, -3, 0.1, 1.5, true, '\xab00');
INSERT INTO plain (id) VALUES (2);
CREATE TABLE timed (id int PRIMARY KEY, amount numeric(20, 10), day date, at timestamp);
INSERT INTO timed VALUES (1, -12.5, '2010-05-01', '2010-05-01 01:02:03.456789');
CREATE TABLE far (day date, at timestamp, instant timestamptz);
INSERT INTO far SELECT t::date, t::timestamp, t::timestamptz FROM unnest(ARRAY['0001-01-01 12:00Z',
    '1500-03-01 00:00Z', '1880-01-01 01:02:03.5Z', '1945-07-01 12:00Z', '2100-07-01 00:00Z',
    '9999-12-31 12:00Z']) t;
CREATE TABLE far_again (LIKE far);
"""
ZONE = "Europe/Berlin"
COMMANDS = {
    "plain": "--table plain --as-avrodatafile",
    "deflate": "--table plain --as-avrodatafile -z",
    "snappy": "--table plain --as-avrodatafile --compression-codec snappy",
    "timed": "--table timed --as-avrodatafile",
    "far": "--table far --as-avrodatafile",
    "text": "--table timed --compression-codec org.apache.hadoop.io.compress.SnappyCodec",
    "sequence": "--table timed --as-sequencefile",
}


def codec(folder):
    (part,) = Path(folder).glob("part-m-00000*.avro")
    with part.open("rb") as file:
        return Container(file, part.stat().st_size).codec


def test_rows_names_and_codecs_are_sqoops(run, require, postgres_url, postgres_schema):
    schema, execute = postgres_schema
    execute(TABLES)
    start = f"import {prepared(require, postgres_url)} -m 1"
    notes = {}
    for name, flags in COMMANDS.items():
        words = shlex.split(f"{start} {flags} --class-name Row_{name} --target-dir")
        Path(name).write_text("\n".join([*words, f"theirs/{name}", "--", "--schema", schema]))
        if name != "sequence":
            notes[name] = run(*words, f"ours/{name}", "--", "--schema", schema).stderr

    run_sqoop(COMMANDS, ZONE, first_jars=fetched("sqoop-avro", "avro.xml") + ":")

    for name in ("plain", "deflate", "snappy"):
        ours, theirs = (next(Path(who, name).glob("part-*")) for who in ("ours", "theirs"))
        assert (
            etl.read_avro(ours).to_arrow().to_pylist()
            == etl.read_avro(theirs).to_arrow().to_pylist()
        )
        assert codec(ours.parent) == codec(theirs.parent)
        assert "logical" not in notes[name]

    (ours,), (theirs,) = (
        etl.read_avro(f"{who}/timed").to_arrow().to_pylist() for who in ("ours", "theirs")
    )
    at = dt.datetime(2010, 5, 1, 1, 2, 3, 456789)
    assert ours == {"id": 1, "amount": Decimal("-12.5"), "day": at.date(), "at": at}
    assert theirs == {
        "id": 1,
        "amount": "-12.5000000000",
        "day": 1272664800000,
        "at": 1272668523456,
    }
    assert "amount, day, at" in notes["timed"]

    table = ["--connect", postgres_url, "--schema", schema, "--table", "far_again"]
    run("export", *table, "--export-dir", "theirs/far", "--time-zone", ZONE)
    before, after = (etl.read_sql(postgres_url, f"{schema}.{t}") for t in ("far", "far_again"))
    assert after.to_arrow().to_pylist() == before.to_arrow().to_pylist()

    ours, theirs = (etl.read_text(f"{who}/text/part-m-00000.snappy") for who in ("ours", "theirs"))
    assert ours.to_arrow() == theirs.to_arrow()

    with pytest.raises(etl.EtlError, match="each value is a Row_sequence"):
        etl.read_sequencefile("theirs/sequence").to_arrow()
    assert (
        len(etl.read_sequencefile("theirs/sequence", schema={"value": pa.binary()}).to_arrow()) == 1
    )


def test_avro_is_merged_by_a_key_that_it_had_to_rename(run, postgres_url, postgres_schema):
    schema, execute = postgres_schema
    execute('CREATE TABLE t ("the id" int PRIMARY KEY, at timestamp)')
    flags = "--as-avrodatafile --incremental lastmodified --check-column at --target-dir out"
    words = [
        "import",
        "--connect",
        postgres_url,
        "--schema",
        schema,
        "--table",
        "t",
        *flags.split(),
    ]
    for sql in ("INSERT INTO t VALUES (1, '2020-01-01')", "UPDATE t SET at = '2021-01-01'"):
        execute(sql)
        run(*words, "--merge-key", "the id")
    assert etl.read_avro("out").to_arrow().to_pylist() == [
        {"theid": 1, "at": dt.datetime(2021, 1, 1)}
    ]
    assert "cannot be used together" in run(*words, "--hive-ddl", code=2).stderr
