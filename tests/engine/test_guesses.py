"""A job looks at its whole input and runs again only if a guess may be to blame."""

from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl
from etl.engine import guesses
from etl.errors import WrongGuessError
from etl.source import Guess, GuessingSource

N = pc.field("n")


@dataclass(frozen=True)
class Codes(GuessingSource):
    """Its sample shows the integer column `n`. Split 1, if it has one, shows that to be text."""

    splits: int = 1
    guess: Guess = Guess.TYPES
    fault: Exception | None = None
    scans: list = field(default_factory=list)

    @property
    def schema(self):
        return pa.schema({"n": pa.int64() if self.guess or self.splits == 1 else pa.string()})

    def plan(self):
        return list(range(self.splits))

    def read(self, split):
        if self.fault:
            raise self.fault
        if split and self.guess:
            raise WrongGuessError("It is text.")
        yield pa.table({"n": ["x" if split else "7"]})

    def settle(self, parallel_map):
        self.scans.append(self.splits)
        return replace(self, guess=Guess.NOTHING)


def raising(error):
    def function(table):
        raise error

    return lambda dataset: dataset.map_batches(function)


def test_a_wrong_guess_costs_one_scan():
    source = Codes(2)
    assert etl.read(source).to_arrow()["n"].to_pylist() == ["7", "x"]
    assert source.scans == [2]


@pytest.mark.parametrize(
    ("steps", "fault", "expected"),
    [
        (raising(ValueError("mine")), None, "mine"),
        (raising(etl.EtlError("mine")), None, "mine"),
        (raising(KeyError("mine")), None, "mine"),
        (lambda rows: rows.select("m"), None, 'no column "m"'),
        (lambda rows: rows.with_columns(m=pc.divide(N, 0)), None, "divide by zero"),
        (lambda rows: rows, etl.EtlError("The disk is gone."), "disk is gone"),
    ],
)
def test_an_unrelated_failure_costs_none(tmp_path, steps, fault, expected):
    dataset = steps(etl.read(source := Codes(fault=fault)))
    for run in (dataset.to_arrow, dataset.head, lambda: dataset.write_csv(tmp_path / "out")):
        with pytest.raises(Exception, match=expected):
            run()
    assert source.scans == []


def test_a_sink_that_refuses_the_job_costs_none(tmp_path):
    (tmp_path / "mine.txt").touch()
    with pytest.raises(etl.EtlError, match="not the output of a job"):
        etl.read(source := Codes()).write_csv(tmp_path, mode="overwrite")
    assert source.scans == []


@pytest.mark.parametrize(
    "steps",
    [
        lambda rows: rows.with_columns(n=pc.utf8_upper(N)),
        lambda rows: rows.map_batches(lambda table: {"n": pc.utf8_upper(table["n"])}),
        lambda rows: rows.flat_map(lambda row: {"n": row["n"].upper()}),
    ],
)
def test_a_step_that_needs_the_true_type_gets_it(steps):
    assert steps(etl.read(Codes(2))).head(2)["n"].to_pylist() == ["7", "X"]


def test_a_step_is_not_tried_again_if_the_guess_was_right():
    calls = []
    with pytest.raises(AttributeError, match="upper"):
        etl.read(Codes()).flat_map(lambda row: calls.append(row) or row["n"].upper()).count()
    assert calls == [{"n": 7}]


def test_a_step_does_not_wait_for_the_scan_of_a_large_input(monkeypatch):
    monkeypatch.setattr(guesses, "_QUICK_TO_SETTLE", -1)
    with pytest.raises(etl.UsageError, match="inferred from a sample"):
        etl.read(source := Codes(2)).with_columns(n=pc.utf8_upper(N)).count()
    assert source.scans == []


def test_an_append_is_judged_by_the_true_types_however_large(monkeypatch, tmp_path):
    monkeypatch.setattr(guesses, "_QUICK_TO_SETTLE", -1)
    monkeypatch.setattr(Codes, "plan", lambda self: [0] if self.guess else [0, 1])
    etl.read(Codes(2, Guess.NOTHING)).write_parquet(tmp_path / "out")
    assert etl.read(Codes(2)).write_parquet(tmp_path / "out", mode="append").rows == 2
