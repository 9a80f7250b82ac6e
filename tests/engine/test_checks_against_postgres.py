"""A check passes just those tables that PostgreSQL's own constraints let in."""

from decimal import Decimal

import pyarrow as pa
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from etl.engine.plan import checked
from etl.engine.shuffle import spool
from tests.databases.conftest import postgres  # noqa: F401
from tests.support import Tables

COLUMNS = {
    "i": ("bigint", pa.int64(), [0, 1, -1, 5, 2**53, 2**53 + 1]),
    "f": ("float8", pa.float64(), [0.0, -0.0, 1.5, float("nan"), float("inf")]),
    "d": ("numeric", pa.decimal128(30, 20), [*map(Decimal, ["0", "1.5", "1e-20", "-2"])]),
    "s": ("text", pa.string(), ["", "a", "A", "a ", "NULL", "é"]),
}
CONDITIONS = [
    "i >= 0",
    "f < 2",
    "d <> 0",
    "s <> ''",
    "i > 0 or s = 'a'",
    "i < 5 and d >= 0",
    "not (i = 1 and (s = 'A' or f > 1))",
    "i not in (5, null)",
    "i is not null or s is not null",
]
names = st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=3, unique=True)
row = st.tuples(*(st.sampled_from([*values, None]) for _, _, values in COLUMNS.values()))
rules = st.one_of(
    st.fixed_dictionaries({"not_null": names}),
    st.fixed_dictionaries({"unique": names}),
    st.fixed_dictionaries({"holds": st.lists(st.sampled_from(CONDITIONS), min_size=1, max_size=2)}),
)


def postgres_takes(postgres, rows, rules):  # noqa: F811
    parts = [
        f"{name} {kind}{' NOT NULL' * (name in rules.get('not_null', ()))}"
        for name, (kind, _, _) in COLUMNS.items()
    ]
    parts += [f"CHECK ({each})" for each in rules.get("holds", ())]
    parts += [f"UNIQUE ({', '.join(rules['unique'])})"] if "unique" in rules else []
    statements = [f"CREATE TEMPORARY TABLE checked ({', '.join(parts)})"]
    for each in rows:
        values = ", ".join("NULL" if value is None else f"'{value}'" for value in each)
        statements.append(f"INSERT INTO checked VALUES ({values})")
    try:
        postgres.run("; ".join([*statements, "DROP TABLE checked"]))
    except sa.exc.IntegrityError:
        return False
    return True


def we_take(splits, rules):
    schema = pa.schema((name, kind) for name, (_, kind, _) in COLUMNS.items())
    records = ([dict(zip(COLUMNS, each, strict=True)) for each in split] for split in splits)
    source = Tables([[pa.Table.from_pylist(each, schema)] for each in records])
    try:
        return etl.read(source).check(**rules).count() == sum(map(len, splits))
    except etl.CheckError:
        return False


@settings(max_examples=120)
@given(splits=st.lists(st.lists(row, max_size=3), min_size=1, max_size=4), rules=rules)
def test_a_check_is_postgresqls_constraint(postgres, monkeypatch, splits, rules):  # noqa: F811
    monkeypatch.setattr(checked, "_REDUCER_BYTES", 24)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 40)
    rows = [each for split in splits for each in split]
    assert we_take(splits, rules) == postgres_takes(postgres, rows, rules)
