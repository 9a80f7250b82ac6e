"""What an error of `read_sql` advises is done, and leads to the right rows."""

from pathlib import Path

import pytest
import sqlalchemy as sa

import etl
from tests.databases.backends import rows_of
from tests.databases.jdbc.backends import jdbc_url
from tests.sources.incremental.jobs import KEYED, KEYLESS, Job, job_on, numbered


def advises(words):
    return pytest.raises(etl.EtlError, match=words)


def rows(dataset):
    return sorted(rows_of(dataset.to_arrow()))


@pytest.fixture
def documents(postgres):
    return postgres.table("id INTEGER, doc JSON", [(1, "{}"), (2, "[]")])


@pytest.mark.parametrize("split_by", ["id", None])
def test_a_key_without_an_order_is_replaced_or_left_out(postgres, documents, split_by):
    with advises("Name another column, or leave split_by out"):
        rows(postgres.read(documents, split_by="doc", splits=2))
    assert rows(postgres.read(documents, split_by=split_by, splits=2)) == [(1, "{}"), (2, "[]")]


def test_paging_is_left_out_where_no_column_has_an_order(postgres):
    query = f"SELECT doc FROM {postgres.table('doc JSON', [('{}',), ('[]',)])}"
    with advises("Leave paging out"):
        rows(postgres.read(query=query, paging="range", splits=2))
    assert rows(postgres.read(query=query, splits=2)) == [("[]",), ("{}",)]


def test_a_column_that_is_selected_twice_gets_a_name(postgres, documents):
    with advises("use AS"):
        rows(postgres.read(query=f"SELECT id, id FROM {documents}"))
    assert rows(postgres.read(query=f"SELECT id, id AS b FROM {documents}")) == [(1, 1), (2, 2)]


def test_a_cursor_without_an_order_is_replaced(postgres, documents, tmp_path):
    with advises("Name a column that grows"):
        postgres.read(documents, incremental="doc").write_parquet(tmp_path / "o", mode="append")
    load = postgres.read(documents, incremental="id")
    assert [load.write_parquet(tmp_path / "o", mode="append").rows for _ in range(2)] == [2, 0]


def test_a_row_that_cannot_be_the_mark_is_left_out(sqlite, tmp_path):
    job = job_on(sqlite, tmp_path)
    sqlite.run(f"INSERT INTO {job.table} VALUES (6, 9e999, 'infinite')")
    with advises("leave it out with where="):
        job.append()
    job.append(where="id <> 6")
    assert job.ids == [1, 2, 3, 4, 5]


def test_a_lookback_from_text_is_left_out(sqlite, tmp_path):
    job = job_on(sqlite, tmp_path)
    job.append(incremental="note")
    job.insert(*numbered([6]))
    with advises("Leave lookback out"):
        job.append(incremental="note", lookback=5)
    job.append(incremental="note")
    assert job.ids == [1, 2, 3, 4, 5, 6]


class TestALateRowWithoutAKey:
    @pytest.fixture
    def job(self, sqlite, tmp_path):
        job = job_on(sqlite, tmp_path, KEYLESS)
        job.append()
        job.insert((6, 20, "late"), (7, 70, "new"))
        with advises(r'key= in read_sql, and .*mode="overwrite".*last_value='):
            job.append()
        return job

    def test_is_taken_with_a_key(self, job):
        job.read(key="id").write_parquet(job.out, mode="overwrite")
        job.insert((8, 20, "late too"))
        job.append(key="id")
        assert job.ids == [1, 2, 3, 4, 5, 6, 7, 8]

    def test_is_passed_over(self, job):
        job.append(last_value=50)
        assert job.ids == [1, 2, 3, 4, 5, 7]


@pytest.mark.parametrize("restored", [True, False])
def test_a_damaged_record_is_restored_or_the_load_starts_afresh(sqlite, tmp_path, restored):
    job = job_on(sqlite, tmp_path)
    job.append()
    (tokens,) = Path(job.out, "_bookmarks").iterdir()
    whole = tokens.read_bytes()
    tokens.write_bytes(whole[:-8])
    with advises(r'Restore that file, or .*mode="overwrite"'):
        job.append()
    if restored:
        tokens.write_bytes(whole)
    else:
        job.read().write_parquet(job.out, mode="overwrite")
    job.insert(*numbered([6]))
    job.append()
    assert job.ids == [1, 2, 3, 4, 5, 6]


def test_another_table_goes_on_from_a_last_value(sqlite, tmp_path):
    job_on(sqlite, tmp_path).append()
    renamed = Job(sqlite, sqlite.table(KEYED, numbered(range(1, 8))), job_on(sqlite, tmp_path).out)
    with advises("pass a new last_value= to go on from there"):
        renamed.append()
    renamed.append(last_value=50)
    assert renamed.ids == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("key", ["id", ["id", "note"]])
def test_reads_that_had_other_keys_get_their_earlier_filters(sqlite, tmp_path, key):
    job = job_on(sqlite, tmp_path)

    def append(*reads):
        parts = [job.read(where=where, key=key) for where, key in reads]
        return etl.concat(parts).write_parquet(job.out, mode="append")

    earlier = [("id < 3", "id"), ("id >= 3", "note")]
    append(*earlier)
    job.insert(*numbered([6]))
    with advises("Give each read its earlier where="):
        append(("id > 0", key))
    append(*earlier)
    assert job.ids == [1, 2, 3, 4, 5, 6]


def test_a_snapshot_takes_the_login(postgres, documents):
    with etl.snapshot(postgres.url) as shop:
        with advises(r"Pass it, and jars, to etl\.snapshot"):
            etl.read_sql(shop, documents, user="etl")
        dataset = etl.read_sql(shop, documents)
        assert dataset.count() == 2
    with advises("inside that `with` block"):
        dataset.count()


def test_a_statement_of_sqlalchemy_goes_in_query(postgres, documents):
    statement = sa.select(sa.table(documents, sa.column("id")))
    with advises("Pass a SQLAlchemy statement as query="):
        postgres.read(statement)
    assert rows(postgres.read(query=statement)) == [(1,), (2,)]


def test_a_damaged_state_starts_afresh(sqlite, tmp_path):
    job = job_on(sqlite, tmp_path)
    job.append()
    manifest = Path(job.out, "_manifest.json")
    manifest.write_text(manifest.read_text().replace('"mark"', '"merk"'))
    with advises(r'Restore the manifest, or .*mode="overwrite"'):
        job.append()
    job.read().write_parquet(job.out, mode="overwrite")
    assert (job.append().rows, job.ids) == (0, [1, 2, 3, 4, 5])


@pytest.mark.parametrize("setting", ["sessionVariables=wait_timeout=99", "initSql=DO%201"])
def test_one_of_two_statements_at_login_is_removed(mariadb, setting):
    url, table = jdbc_url(mariadb.url, "mysql"), mariadb.table("n INTEGER", [(1,)])
    with advises("Remove one"):
        etl.read_sql(f"{url}&sessionVariables=wait_timeout=99&initSql=DO%201", table).count()
    assert etl.read_sql(f"{url}&{setting}", table).count() == 1
