"""What text is taken as an expression, which columns it means, and how mistakes are reported."""

import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl
from etl.errors import ColumnTypeError, MissingColumnError
from tests.support import Numbers, from_table

TABLE = pa.table(
    {
        "qty": [2, 0],
        "Item": ["pen", None],
        "a": [1, 2],
        "A": [10, 20],
        'it"s here': [3, 4],
        "order": [5, 6],
        "tags": [[1, 2], []],
        "batch": [{"qty": 7}, None],
        "price": pa.array([Decimal("1.50"), Decimal("9999999999999.99")], pa.decimal128(15, 2)),
    }
)
ROWS = from_table(TABLE, 1)


@dataclass(frozen=True)
class Unread(etl.Source):
    schema = TABLE.schema

    def plan(self):
        return [0]

    def read(self, split):
        pytest.fail("a row was read")


def values(text, rows=ROWS):
    return rows.select(x=text).to_arrow()["x"].to_pylist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("qty * 2 -- twice", [4, 0]),
        ("QTY + 1", [3, 1]),
        ("item", ["pen", None]),
        ("A - a", [9, 18]),
        ('"it""s here" + "order"', [8, 10]),
        ("batch.qty + qty", [9, None]),
        ("list_transform(tags, lambda qty: qty + A)", [[11, 12], []]),
        ("[t * qty for t in tags if t > 1]", [[4], []]),
        ("item.upper().concat('; -- ''s')", ["PEN; -- 's", "; -- 's"]),
        ("list_sum(tags)", [3, None]),
        ("a / 2", [0.5, 1.0]),
        ("try(a / qty)", [0.5, None]),
        ("a / nullif(qty, 0)", [0.5, None]),
        ("try('x'::int)", [None, None]),
        ("'same'", ["same", "same"]),
        ("price::decimal(38, 2) * price > 2", [True, True]),
        pytest.param(" + ".join(["QTY"] * 200), [400, 0], id="a long sum"),
    ],
)
def test_an_expression_gives_its_value(text, expected):
    assert values(text) == expected


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("qty +", "not valid SQL: syntax error"),
        ("1) or (1", "not valid SQL"),
        ("order", "keyword, double quotes"),
        (" ", "is empty"),
        ("'\0'", r"chr\(0\)"),
        *((text, "not exactly one expression") for text in ["a; drop table t", "a;", "a, A", "a,"]),
        *((text, "not exactly one expression") for text in ["a from t", "a as b", "distinct a"]),
        *((text, "not exactly one expression") for text in ["a where true", "1 union select 2"]),
        ("new york", "single quotes"),
        ("*", "Name each one"),
        ("columns('a') + 1", "Name each one"),
        ("#1", "Write its name"),
        ("unnest(tags)", "flat_map"),
        ("generate_subscripts(tags, 1)", "flat_map"),
        ("a > $1", "parameter"),
        ("a - avg(a)", r"groupby\(...\).agg"),
        ("a.sum()", "aggregate"),
        ("geomean(a)", "aggregate"),
        ("lag(a)", r"groupby\(...\).window"),
        ("sum(a) over ()", r"groupby\(...\).window"),
        ("a in (select 1)", "subquery.*Use join"),
        ("(from read_text('rows.txt'))", "subquery"),
        ("pg_get_viewdef(a)", "subquery"),
        ("random() < 0.1", r"hash\(id\)"),
        ("uuid()", "md5"),
        ("current_setting('threads')", "does not come from the row"),
        ("getenv('HOME')", 'no function "getenv"'),
        ("uper(item)", 'Did you mean "upper"'),
        pytest.param("+".join("a" * 900), "nested too deeply|depth", id="too deep"),
    ],
)
def test_what_is_not_one_expression_of_a_row_is_refused_at_the_call(text, advice):
    with pytest.raises(etl.UsageError, match=advice):
        ROWS.filter(text)


def test_the_advice_in_the_place_of_random_values_works():
    rows = etl.read(Numbers(100)).rename({"n": "id"})
    assert 60 < rows.filter("hash(id) % 100 < 10").count() < 140
    assert len(set(values("md5(id::text)::uuid", rows))) == 1000


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("qyt > 1", MissingColumnError, 'no column "qyt". Did you mean "qty"'),
        ("same", MissingColumnError, "single quotes: 'same'"),
        ("list_filter(tags, t -> t > 1)", MissingColumnError, "lambda t:"),
        ("batch.size", ColumnTypeError, "size"),
        ("upper(qty)", ColumnTypeError, r'"upper\(qty\)".*upper\(BIGINT\)'),
        ("qty > 'ten'", ColumnTypeError, "'ten'"),
        ("qty in ('1', 'ten')", ColumnTypeError, "'ten'"),
        ("date '2024-13-01' is null", ColumnTypeError, "2024-13-01"),
    ],
)
def test_a_mistake_is_reported_before_a_row_is_read(tmp_path, text, kind, message):
    rows = etl.read(Unread())
    for wrong in (rows.filter(text), rows.with_columns(fine="a + 1", x=text)):
        with pytest.raises(kind, match=message):
            wrong.write_parquet(tmp_path / "out")


def test_a_filter_gives_true_or_false():
    with pytest.raises(ColumnTypeError, match="gives int64, and must give true or false"):
        etl.read(Unread()).filter("qty").count()
    assert ROWS.filter("null").count() == 0


def test_a_name_that_fits_two_columns_is_ambiguous():
    with pytest.raises(MissingColumnError, match='Write "ab" or "AB"'):
        values("Ab + 1", from_table(pa.table({"ab": [1], "AB": [2]})))


def test_a_plain_argument_of_select_is_a_name():
    assert ROWS.select('it"s here', "order").schema.names == ['it"s here', "order"]
    with pytest.raises(MissingColumnError, match=r'give it a name: select\(name="expression"\)'):
        ROWS.select("qty * 2").count()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a * 9223372036854775807", "Overflow"),
        ("price * price", r"Overflow.*DECIMAL\(38"),
        ("price::int", "range|cast"),
        ("a / qty", "Division by zero.*TRY"),
        ("price % qty", "Division by zero"),
        ("item::int", "'pen'"),
    ],
)
def test_a_value_that_cannot_be_computed_fails_the_job_and_names_its_expression(
    tmp_path, text, message
):
    with pytest.raises(etl.EtlError, match=message) as caught:
        ROWS.with_columns(fine="a + 1", x=text).write_parquet(tmp_path / "out")
    assert f'Cannot compute "{text}"' in str(caught.value)
    assert not isinstance(caught.value, etl.UsageError)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "count"), [("qty <> 0 and a / qty < 1", 1), ("qty = 0 or a / qty < 1", 2)]
)
def test_one_part_of_a_filter_guards_the_next(text, count):
    assert from_table(TABLE).filter(text).count() == count


def test_every_expression_of_a_step_sees_its_input():
    swapped = ROWS.select(a="A", A="a + 0", both=pc.field("a") + 1, one=1, text=pc.scalar("it's"))
    assert swapped.head(1).to_pylist() == [{"a": 10, "A": 1, "both": 2, "one": 1, "text": "it's"}]


def test_expressions_follow_a_function_and_run_on_a_cluster(client):
    rows = etl.read(Numbers()).map_batches(lambda table: table)
    odd = rows.filter("N % 2 = 1").filter("n < 6").select(half="n / 2")
    assert odd.to_arrow()["half"].to_pylist() == [0.5, 1.5, 2.5]
    assert odd.to_dask()["half"].sum().compute() == 4.5
    assert '.filter("n < 6")' in repr(odd)


def test_a_result_has_its_type_without_rows():
    none = ROWS.filter("false").select(x="price * qty", y="tags[1]")
    assert none.to_arrow().schema == none.schema
    assert none.schema.types == [pa.decimal128(34, 2), pa.int64()]


def test_a_wrong_guess_of_types_is_put_right(tmp_path):
    (tmp_path / "codes.csv").write_text("code\n" + "1234567\n" * 400_000 + "x1\n")
    rows = etl.read_csv(tmp_path / "codes.csv")
    assert rows.filter("code = 'x1'").count() == 1
    assert values("upper(code)", rows)[-1] == "X1"


def test_a_job_without_sql_does_not_import_duckdb(tmp_path):
    (tmp_path / "rows.csv").write_text("n\n1\n2\n")
    code = (
        "import sys, etl, pyarrow.compute as pc\n"
        "rows = etl.read_csv(sys.argv[1]).filter(pc.field('n') > 1).with_columns(k=1).select('k')\n"
        "assert rows.count() == 1 and 'duckdb' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "rows.csv"], check=True)
