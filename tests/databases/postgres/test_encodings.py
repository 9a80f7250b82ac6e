"""SQL_ASCII databases, and client_encoding."""

import pytest

import etl
from tests.databases.backends import Sql, pages, read_both_ways, rows_of

# The second byte of 昞 and of 許 is a backslash, and that of 亄 a brace.
WORDS = {"GBK": ["中文", "昞", "昞'亄", 'a\\"', ""], "BIG5": ["許", "中"], "WIN1252": ["€", "é"]}


def stored(word, encoding):
    data = word.encode(encoding.replace("WIN", "cp"))
    return f"convert_from('\\x{data.hex()}', 'SQL_ASCII')"


@pytest.fixture
def ascii_database(native, new_database):
    return new_database(native, "ENCODING 'SQL_ASCII' LOCALE 'C'")


def test_text_is_read_in_the_encoding_that_the_url_names(ascii_database):
    db, url = ascii_database, ascii_database.url
    for encoding, words in WORDS.items():
        texts = [stored(word, encoding) for word in words]
        rows = [(Sql(text), Sql(f"ARRAY[{text}, NULL]"), Sql(text)) for text in texts]
        table = db.table("word text PRIMARY KEY, words text[], same varchar", rows)
        db.url = url
        with pytest.raises(etl.EtlError, match="client_encoding=GBK"):
            db.read(table).to_arrow()
        db.url = f"{url}?client_encoding={encoding}"
        found = pages(db.read(table, rows_per_split=1))
        assert len(found) == len(words)
        expected = sorted((word, [word, None], word) for word in words)
        assert sorted(row for page in found for row in rows_of(page)) == expected
        one = read_both_ways(db, table, columns=["word"], where=f"word = '{words[1]}'")
        assert rows_of(one) == [(words[1],)]
    with pytest.raises(etl.EtlError, match='WIN1252, which has no "中"'):
        db.read(table, where="word = '中'").count()


def test_names_and_incremental_loads_follow_the_encoding(ascii_database, tmp_path):
    db, (table, column) = ascii_database, (stored(name, "GBK") for name in ("订单", "名称"))

    def run(template, *values):
        db.run(f"DO $$ BEGIN EXECUTE format('{template}', {', '.join(values)}); END $$")

    run("CREATE TABLE %I (n serial, %I text PRIMARY KEY)", table, column)
    db.url += "?client_encoding=GBK"
    for word in ("甲", "乙"):
        run("INSERT INTO %I VALUES (DEFAULT, %L)", table, stored(word, "GBK"))
        assert db.read("订单", incremental="n").write_parquet(tmp_path, mode="append").rows == 1
    assert etl.read_parquet(tmp_path).to_arrow()["名称"].to_pylist() == ["甲", "乙"]
    assert db.read(query="SELECT 名称 FROM 订单").to_arrow().column_names == ["名称"]
    with etl.snapshot(db.url) as shop:
        assert shop.tables() == ["订单"]


def test_a_database_that_knows_its_encoding_loses_nothing_to_a_narrower_one(native):
    table = native.table("word text", [("é😀",)])
    found = etl.read_sql(f"{native.url}?client_encoding=GBK", table).to_arrow()
    assert rows_of(found) == [("é😀",)]
