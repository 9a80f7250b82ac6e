"""Whatever the keys, collations, joins and unions, pages give the rows of a single statement."""

import os
import random
from collections import Counter
from datetime import date

import pyarrow as pa
import pytest

import etl
from tests.databases.backends import pages, rows_of

# For a longer hunt, set these in the environment.
SEED = int(os.environ.get("ETL_PAGING_SEED", "0"))
ROUNDS = int(os.environ.get("ETL_PAGING_ROUNDS", "2"))

NUMBERS = [-3, 0, 1, 2, 9, 10, 11, 20, 100, 101]
ASCII = [
    "",
    " ",
    "a",
    "A",
    "a ",
    "a\t",
    "b",
    "ch",
    "ss",
    "?",
    "_",
    "10",
    "9",
    "09",
    "1e1",
    "'",
    "\\",
]
LATIN = [*ASCII, "ä", "Å", "é", "ß", "ü"]
UNICODE = [*LATIN, "中", "啊", "😀", "😁", "e\u0301"]
DAYS = ["1999-12-31", "2024-01-09", "2024-01-10", "2024-02-29", "9999-12-31"]
MOMENTS = [f"{day} {time}" for day in DAYS[:4] for time in ("00:00:00", "09:30:00")]

# The key types of each kind of server, in groups whose members can meet in a union or join.
STANDARD = [
    {"INTEGER": NUMBERS, "DECIMAL(9,2)": [*NUMBERS, 0.1, 9.99], "DOUBLE PRECISION": [0.1, 1, 9.5]},
    {"VARCHAR(9)": LATIN},
    {"DATE": list(map(date.fromisoformat, DAYS))},
]
TYPES = {
    "postgres": [
        STANDARD[0] | {"real": [0.1, 0.3, 9, "NaN"], "numeric": [1, "1.0", "1.00", 2, "NaN"]},
        {"text": UNICODE, "char(4)": ASCII, "varchar(9)": UNICODE},
        {'text COLLATE "und-x-icu"': UNICODE, "text": UNICODE},
        {"date": DAYS, "timestamp": MOMENTS, "timestamptz": MOMENTS},
    ],
    "mysql": [
        STANDARD[0]
        | {
            "FLOAT": [0.1, 0.3, 9, 16777217],
            "BIGINT UNSIGNED": [0, 9, 10, 2**63, 2**64 - 1],
            "YEAR": [1999, 2000, 2024],
            "DATE": DAYS,
            "DATETIME": MOMENTS,
            "TIME": ["-10:00:00", "00:00:09", "09:00:00", "100:00:00"],
            "ENUM('9', 'b', '10', 'a')": ["9", "b", "10", "a"],
            "VARBINARY(9)": ASCII,
            **{f"{text} COLLATE utf8mb4_{rules}": UNICODE for text in ["VARCHAR(9)", "CHAR(9)"]
               for rules in ["bin", "general_ci", "unicode_ci", "czech_ci"]},
            "VARCHAR(9) COLLATE latin1_german2_ci": LATIN,
            "VARCHAR(9) COLLATE utf16_general_ci": UNICODE,
            "VARCHAR(9) COLLATE gbk_chinese_ci": [*ASCII, "中", "啊"],
        }
    ],
    "sqlite": [
        {
            "INTEGER": [*NUMBERS, "a"],
            "REAL": [0.1, 1, 9.5],
            "TEXT": UNICODE,
            "TEXT COLLATE NOCASE": UNICODE,
            "TEXT COLLATE RTRIM": ASCII,
            "": [*NUMBERS, *ASCII, 0.5],
        }
    ],
}  # fmt: skip
SHAPES = [
    "SELECT k, n FROM {a} UNION ALL SELECT k, n FROM {b}",
    "SELECT k, n FROM {b} UNION SELECT k, n FROM {a}",
    "SELECT b.k, a.n FROM {a} a LEFT JOIN {b} b ON a.n = b.n + 3",
    "SELECT c.k, a.n FROM {a} a LEFT JOIN (SELECT n, COALESCE(k, k) k FROM {b}) c ON a.n = 2*c.n",
    "SELECT c.k, a.n FROM {a} a LEFT JOIN (SELECT n, 1 AS k FROM {b}) c ON a.n = c.n * 2",
    "SELECT a.k, b.n FROM {a} a JOIN {b} b ON a.k = b.k",
    "SELECT CASE WHEN a.n > 7 THEN a.k ELSE b.k END AS k, a.n FROM {a} a JOIN {b} b ON a.n = b.n",
    "SELECT MAX(k) AS k, n FROM (SELECT k, n FROM {a} UNION ALL SELECT k, n + 20 FROM {b}) u"
    " GROUP BY n",
]  # fmt: skip


def make_table(db, rng, type_, values):
    required = rng.random() < 0.5
    keys = rng.choices([*values, *[None] * (not required)], k=16)
    columns = f"k {type_} {'NOT NULL' * required}, n INTEGER NOT NULL"
    table = db.table(columns, [(k, n) for n, k in enumerate(keys)])
    if indexed := rng.choice([None, "k", "k, n"]):
        db.index(table, indexed, unique=indexed != "k")
    return table


def is_valid(db, query):
    """Some pairs of types or collations cannot be mixed."""
    try:
        db.run(query)
    except Exception:
        return False
    return True


@pytest.mark.timeout(60 * ROUNDS)
def test_pages_give_the_rows_of_one_statement(db):
    rng, cut = random.Random(f"{SEED} {db.backend.name}"), 0
    for _ in range(ROUNDS):
        types = list(rng.choice(TYPES.get(db.family, STANDARD)).items())
        chosen = rng.choices(types, k=2)
        a, b = (make_table(db, rng, *each) for each in chosen)
        queries = (shape.format(a=a, b=b) for shape in rng.sample(SHAPES, 3))
        for source in [{"table": a}, *({"query": q} for q in queries if is_valid(db, q))]:
            whole = db.read(**source, splits=1).to_arrow()
            paging = rng.choice(
                [{}, {"split_by": "k"}, {"split_by": ["k", "n"]}, {"paging": "offset"}]
            )
            dataset = db.read(**source, **paging, splits=rng.randint(2, 6))
            try:
                parts = pages(dataset)
            except etl.UsageError as error:  # JDBC cannot tell CHAR from ENUM.
                if "Cannot split by" not in str(error):
                    raise
                continue
            cut += len(parts) > 1
            case = [type_ for type_, _ in chosen], source, paging
            # As text, NaN equals NaN.
            expected = Counter(map(repr, rows_of(whole)))
            for found in (dataset.to_arrow(), pa.concat_tables(parts)):
                assert Counter(map(repr, rows_of(found))) == expected, case
    assert cut
