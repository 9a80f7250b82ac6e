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
