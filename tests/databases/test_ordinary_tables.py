"""Tables, queries and logins that are nothing unusual, and so must be read."""

import uuid
from collections import Counter

import pyarrow as pa
import pytest
import sqlalchemy as sa

import etl
from etl.databases.mysql.syntax import MySqlSyntax
from etl.databases.sql_text import strip_terminator
from etl.databases.syntax import Syntax
from tests.databases import backends
from tests.databases.backends import Sql, pages, read_both_ways, rows_of
from tests.databases.jdbc import backends as jdbc


@pytest.fixture(
    params=[backends.MARIADB, backends.MYSQL8, jdbc.MARIADB], ids=lambda backend: backend.name
)
def mysql(request):
    with backends.open_database(request.param, request) as database:
        yield database


def account(db, password, grant):
    user = f"u_{uuid.uuid4().hex[:12]}"
    name = db.create("USER", f"IDENTIFIED BY '{password}'", f"{user}@'127.0.0.1'")
    db.run(f"GRANT {grant} TO {name}")
    return {"user": user, "password": password}


def test_a_query_may_end_in_a_semicolon_and_a_comment(db):
    table = db.table("n INTEGER", [(1,), (2,)])
    query = f"SELECT n FROM {table}; -- that's all;\n"
    assert db.read(query=query, where="n > 1; /* and */ ;").to_arrow()["n"].to_pylist() == [2]


@pytest.mark.parametrize(
    ("syntax", "kept", "cut"),
    [
        (Syntax, "SELECT '; -- a'", ""),
        (Syntax, 'SELECT 1 AS "; --"', " ; -- it's\n/* b; */ ;"),
        (Syntax, "SELECT 1 -- a; b", ""),
        (Syntax, "SELECT 1 -- it's", "\n; -- a"),
        (Syntax, "SELECT '\\'", "; -- '"),
        (Syntax, "SELECT E'\\'; -- '", ""),
        (Syntax, "SELECT $a$ ; -- $a$", ""),
        (Syntax, "SELECT 1; SELECT 2", "; -- a"),
        (MySqlSyntax, "SELECT '\\'; -- '", ""),
        (MySqlSyntax, "SELECT 1--1", "; # it's"),
    ],
)
def test_only_a_final_semicolon_is_cut_off(syntax, kept, cut):
    assert strip_terminator(kept + cut, syntax.quoted, syntax.comment) == kept


@pytest.mark.parametrize("split_by", ["k", "n"])
@pytest.mark.parametrize(("charset", "stored"), [("gbk", "FE50"), ("big5", "A15A")])
def test_text_without_unicode_is_named(mysql, charset, stored, split_by, tmp_path):
    keys = [f"{start}{n:02X}" for start in ("3F", "41", stored) for n in range(0x30, 0x3A)]
    rows = [(Sql(f"_{charset} X'{key}'"), n) for n, key in enumerate(keys)]
    table = mysql.table(f"k VARCHAR(9) CHARACTER SET {charset}, n INTEGER", rows)
    options = {"split_by": split_by, "splits": 6}
    with pytest.raises(etl.EtlError, match=rf"""column "k".* {charset} text X'{stored}3"""):
        mysql.read(table, **options).to_arrow()

    as_bytes = mysql.read(table, schema={"k": pa.binary()}, **options)
    assert len(as_bytes.plan()) == 6
    assert sorted(as_bytes.to_arrow()["k"].to_pylist()) == sorted(map(bytes.fromhex, keys))
    result = mysql.read(table, on_invalid="null", **options).write_parquet(str(tmp_path / "out"))
    assert result.counters["INVALID_VALUES"] == 10
    found = etl.read_parquet(result.path).to_arrow().sort_by("n")["k"].to_pylist()
    assert found == [bytes.fromhex(key).decode() for key in keys[:20]] + [None] * 10


def test_question_marks_and_characters_with_two_codes_are_exact(mysql):
    rows = [(Sql("_cp932 X'ED403F'"), "?"), (Sql("_cp932 X'FA5C'"), "中"), (None, None), ("", "?")]
    columns = "a TEXT CHARACTER SET cp932, b ENUM('中', '?') CHARACTER SET gbk"
    found = read_both_ways(mysql, mysql.table(columns, rows))
    assert rows_of(found) == [("纊?", "?"), ("纊", "中"), (None, None), ("", "?")]


@pytest.mark.parametrize("paging", ["auto", "offset"])
@pytest.mark.parametrize("key", ["id", "a, id", "id, a"])
def test_grants_on_some_columns_only(mysql, key, paging):
    rows = [(n, n % 2, f"w{n}") for n in range(20)]
    table = mysql.table(f"id INTEGER, a INTEGER, w VARCHAR(9), PRIMARY KEY ({key})", rows)
    login = account(mysql, "secret", f"SELECT (a, w) ON {table}")
    dataset = mysql.read(table, splits=4, paging=paging, **login)
    assert Counter(rows_of(dataset.to_arrow())) == Counter(row[1:] for row in rows)
    notes = " ".join(dataset.plan().notes)
    assert "only some of the table's columns" in notes
    assert "primary key" not in notes
    with pytest.raises(etl.EtlError, match=r'no column "id".*only some'):
        mysql.read(table, columns=["id"], **login).count()


def test_an_invisible_column_is_read_if_it_is_named(mysql):
    table = mysql.table("a INTEGER, b BIGINT INVISIBLE DEFAULT 7", [(1,)])
    assert mysql.read(table).to_arrow().to_pylist() == [{"a": 1}]
    assert mysql.read(table, columns=["b", "a"]).to_arrow().to_pylist() == [{"b": 7, "a": 1}]


def test_a_generated_invisible_key_makes_the_pages(mysql8):
    table = f"t_{uuid.uuid4().hex[:12]}"
    with sa.create_engine(mysql8.url, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql("SET sql_generate_invisible_primary_key = ON")
        connection.exec_driver_sql(f"CREATE TABLE {table} (a INTEGER)")
    mysql8.undo.append(f"DROP TABLE {table}")
    mysql8.insert(table, [(1,)] * 20)
    dataset = mysql8.read(table, splits=4)
    assert "my_row_id, because it is the primary key" in dataset.plan().notes[0]
    assert [page.to_pylist() for page in pages(dataset)] == [[{"a": 1}] * 5] * 4


@pytest.mark.parametrize("options", [{}, {"splits": 2, "paging": "offset"}], ids=str)
def test_a_value_larger_than_the_sort_buffer(mysql8, options):
    rows = [(n, 200 - n, "{}") for n in range(200)]
    rows[197] = (197, 3, Sql("JSON_ARRAY(REPEAT('x', 400000))"))
    table = mysql8.table("id INTEGER PRIMARY KEY, k INTEGER, doc JSON, INDEX (k)", rows)
    found = mysql8.read(table, where="k < 5", **options).to_arrow()
    assert found["id"].to_pylist() == [196, 197, 198, 199]
    assert len(found["doc"][1].as_py()) == 400_004


@pytest.mark.parametrize("password", ["pässword", "密码abc"])
@pytest.mark.parametrize("settings", ["", "?ssl_disabled=true"])
@pytest.mark.parametrize("backend", ["mariadb", "mysql8"])
def test_a_first_login_with_any_password(request, backend, settings, password):
    db = request.getfixturevalue(backend)
    table = db.table("n INTEGER", [(1,)])
    login = account(db, password, f"SELECT ON {table}")
    assert etl.read_sql(db.url + settings, table, **login).count() == 1


def test_a_column_that_mixes_collations_is_not_chosen_as_the_key(mariadb):
    columns = "a TEXT COLLATE utf8mb4_czech_ci, b TEXT COLLATE utf8mb4_general_ci, n INTEGER"
    table = mariadb.table(columns, [(f"a{n}", f"b{n}", n % 4) for n in range(8)])
    dataset = mariadb.read(query=f"SELECT IF(n, a, b) AS k, n FROM {table}", splits=2)
    assert "key n," in dataset.plan().notes[0]
    assert dataset.count() == 8


def test_a_union_of_character_sets_is_read_although_its_keys_cannot_be_compared(mariadb):
    narrow = mariadb.table("k VARCHAR(9) CHARACTER SET gbk", [("中",), ("a",)])
    wide = mariadb.table("k VARCHAR(9) CHARACTER SET utf16", [("😀",), ("😁",)])
    query = f"SELECT k FROM {narrow} UNION ALL SELECT k FROM {wide}"
    dataset = mariadb.read(query=query, splits=4)
    assert "cannot compare" in dataset.plan().notes[0]
    assert dataset.to_arrow()["k"].to_pylist() == ["中", "a", "😀", "😁"]


def test_a_view_whose_text_is_hidden_is_cut_only_by_a_named_key(mysql):
    table = mysql.table("n INTEGER", [(n,) for n in range(20)])
    view = mysql.create("VIEW", f"AS SELECT n FROM {table}")
    login = account(mysql, "secret", f"SELECT ON {view}")
    (note,) = mysql.read(view, splits=4, **login).plan().notes
    assert "may not see" in note
    assert list(map(len, pages(mysql.read(view, splits=4, split_by="n", **login)))) == [5] * 4


def test_a_filter_that_calls_a_volatile_function_runs_once(mariadb):
    coin = mariadb.create("FUNCTION", "() RETURNS int NO SQL RETURN RAND() < 0.9")
    table = mariadb.table("n INTEGER PRIMARY KEY", [(n,) for n in range(20)])
    assert "DETERMINISTIC" in mariadb.read(table, where=f"{coin}()", splits=4).plan().notes[0]
