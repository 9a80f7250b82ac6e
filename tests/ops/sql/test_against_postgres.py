"""Random expressions give what PostgreSQL gives, where the two dialects agree."""

import datetime as dt
import functools
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.databases.conftest import postgres  # noqa: F401
from tests.support import from_table

COLUMNS = (
    "id INTEGER PRIMARY KEY, n BIGINT, price DECIMAL(20,2), word TEXT, born DATE, seen TIMESTAMP"
)
ROWS = [
    (0, None, None, None, None, None),
    (1, 0, Decimal("0.00"), "", dt.date(2024, 2, 29), dt.datetime(2024, 2, 29)),
    (2, -7, Decimal("-2.50"), "Ab", dt.date(1969, 12, 31), dt.datetime(1969, 12, 31, 23, 59, 59)),
    (3, 3, Decimal("0.05"), " a%", dt.date(2024, 1, 31), dt.datetime(2024, 1, 31, 12, 0, 0, 1)),
    (4, 12, Decimal("99.99"), "ab", dt.date(2023, 12, 31), dt.datetime(2024, 3, 31, 2, 30)),
]
LEAVES = {
    "int": ["n", "3::bigint", "-7::bigint"],
    "dec": ["price", "0.05::decimal(20, 2)"],
    "text": ["word", "'ab'::text"],
    "date": ["born", "date '2024-01-31'"],
    "time": ["seen", "timestamp '2024-02-29'"],
    "bool": ["n > 0", "word = 'ab'", "born is null", "price <= 0.05", "seen >= '2024-01-31'"],
}
FORMS = {
    "int": [
        *("{int} + {int}", "{int} * {int}", "{int} % nullif({int}, 0)", "abs({int})"),
        *("length({text})", "{date} - {date}", "extract(year from {time})::bigint"),
        "{dec}::bigint",
    ],
    "dec": ["{dec} - {dec}", "{dec} * {dec}", "{dec} + {int}", "round({dec}, 1)"],
    "text": [
        *("{text} || {text}", "upper({text})", "trim({text})", "substring({text}, 2, 1)"),
        *("{int}::text", "{date}::text", "replace({text}, 'a', 'bb')", "concat({text}, {int})"),
    ],
    "date": ["{time}::date", "{date} + 31"],
    "time": [
        "{date} + interval '1 month'",
        "date_trunc('month', {time})",
        "{time} - interval '1 day'",
    ],
    "bool": [
        *(
            "{bool} and {bool}",
            "{bool} or {bool}",
            "not {bool}",
            "{int} < {dec}",
            "{text} = {text}",
        ),
        *("{int} between {int} and {int}", "{int} not in ({int}, {int})", "{date} <= {time}"),
        *("{text} like 'a%'", "{dec} is distinct from {dec}", "{bool} is not true"),
    ],
}


@functools.cache
def expressions(kind, depth):
    @st.composite
    def compound(draw):
        anywhere = ["case when {bool} then {K} end", "coalesce({K}, {K})", "greatest({K}, {K})"]
        form = draw(st.sampled_from(FORMS[kind] * 2 + anywhere)).replace("{K}", f"{{{kind}}}")
        for each in LEAVES:
            while f"{{{each}}}" in form:
                form = form.replace(f"{{{each}}}", f"({draw(expressions(each, depth - 1))})", 1)
        return form

    leaves = st.sampled_from(LEAVES[kind])
    return compound() | compound() | leaves if depth else leaves


def test_expressions_and_filters_agree_with_postgresql(postgres):  # noqa: F811
    table = postgres.table(COLUMNS, ROWS)
    rows = from_table(postgres.read(table).to_arrow().sort_by("id"), 3)

    @settings(max_examples=60)
    @given(st.tuples(*(expressions(kind, 2) for kind in LEAVES)), expressions("bool", 2))
    def agree(texts, condition):
        query = f"SELECT id, {', '.join(texts)} FROM {table} WHERE {condition} ORDER BY id"
        ours = rows.filter(condition).select("id", dict(zip(LEAVES, texts, strict=True)))
        assert [tuple(row.values()) for row in ours.to_arrow().to_pylist()] == postgres.run(query)

    agree()
