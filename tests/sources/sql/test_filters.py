"""A filter that is pushed down to SQL gives what it gives in Arrow."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest

N, PRICE, DAY, WORD = map(pc.field, ["n", "price", "born", "word"])
WORDS = ["a", "A", "a ", "b", None, "é", "it's", "B"]


@pytest.fixture
def dataset(db):
    rows = [
        (n if n else None, Decimal(n) / 4, dt.date(2024, 1, n + 1), word)
        for n, word in enumerate(WORDS)
    ]
    return db.read(db.table("n INTEGER, price DECIMAL(5,2), born DATE, word VARCHAR(9)", rows))


def test_a_filter_keeps_the_rows_that_arrow_keeps(dataset):
    whole = dataset.to_arrow().sort_by("born")
    for predicate in [
        (N > 2) & (N != 5),
        (N <= 2) | (WORD == "B"),
        (N < 2) | (WORD > "a"),
        (N > 1) & (WORD != "a"),
        ~(WORD == "a"),
        N.isin([1, None]),
        N.is_null(),
        N > 2.5,
        WORD.isin(["a", "b"]) & N.is_valid(),
        WORD.isin(["é", "it's"]),
        (Decimal("0.75") <= PRICE) & (dt.date(2024, 1, 7) > DAY),
    ]:
        assert dataset.filter(predicate).to_arrow().sort_by("born") == whole.filter(predicate), (
            predicate
        )


def test_the_database_does_the_filtering(db, dataset, tmp_path):
    db.needs("filter push-down")
    result = dataset.filter((N > 4) & (WORD != "B")).write_csv(str(tmp_path / "out"))
    assert (result.counters["MAP_INPUT_RECORDS"], result.rows) == (3, 2)


def test_a_column_with_another_type_is_filtered_in_arrow(db):
    dataset = db.read(db.table("n VARCHAR(5)", [("10",), ("9",)]), schema={"n": pa.int64()})
    assert dataset.filter(N > 9).to_arrow()["n"].to_pylist() == [10]


def test_the_database_does_the_comparisons_of_a_sql_filter(db, dataset, tmp_path):
    db.needs("filter push-down")
    cases = {
        "n between 2 and 5 and n % 2 = 0": (4, 2),
        "n is null or n in (1, 2)": (3, 3),
        "not (n in (1, 2) or n > 6)": (4, 4),
    }
    if db.family in ("postgres", "mysql"):
        cases["born < date '2024-01-10' - interval 7 day"] = (2, 2)
        cases["born >= '2024-01-07' and word > 'a'"] = (2, 1)
    for text, expected in cases.items():
        result = dataset.filter(text).write_csv(str(tmp_path / "out"), mode="overwrite")
        assert (result.counters["MAP_INPUT_RECORDS"], result.rows) == expected, text


@pytest.mark.parametrize(("server", "kind"), [("postgres", "TIMESTAMPTZ"), ("mysql8", "TIMESTAMP")])
def test_an_instant_is_compared_in_the_database(request, tmp_path, server, kind):
    db = request.getfixturevalue(server)
    rows = [(f"2024-01-01 0{hour}:00:00+00:00",) for hour in range(4)]
    dataset = db.read(db.table(f"seen {kind}", rows))
    result = dataset.filter("seen > '2024-01-01 04:00:00+02'").write_csv(str(tmp_path / "out"))
    assert (result.counters["MAP_INPUT_RECORDS"], result.rows) == (1, 1)


def test_a_value_that_is_read_as_null_is_null_to_a_filter(postgres):
    table = postgres.table("born DATE", [("infinity",), ("2024-01-01",), (None,)])
    assert postgres.read(table, on_invalid="null").filter("born is null").count() == 2
