"""Roles with policies, few grants or time limits."""

import pytest

import etl
from tests.databases.backends import pages, rows_of


def numbers(db, rows=100):
    return db.table("n int PRIMARY KEY, a int, b int", [(n, n, -n) for n in range(rows)])


def guarded(pg, new_role):
    """Make a table of which a role sees only ten rows, and return it with that role's login."""
    table, login = numbers(pg), new_role(pg)
    pg.run(f"GRANT SELECT ON {table} TO {login['user']}")
    pg.run(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")
    pg.run(f"CREATE POLICY few ON {table} USING (n < 10)")
    return table, login


def test_hidden_rows_are_named_and_the_advice_reads_the_visible_ones(pg, new_role, tmp_path):
    table, login = guarded(pg, new_role)
    view = pg.create("VIEW", f"WITH (security_invoker) AS TABLE {table}")
    pg.run(f"GRANT SELECT ON {view} TO {login['user']}")
    assert pg.read(table).write_parquet(tmp_path / "out").rows == 100
    for what in ({"table": table}, {"table": view}, {"query": f"SELECT n FROM {table}"}):
        with pytest.raises(etl.EtlError, match=rf"(?s)row-level.*{table}.*row_security=True"):
            pg.read(**what, **login).write_parquet(tmp_path / "out", mode="overwrite")
        assert pg.read(**what, **login, row_security=True, splits=2).to_arrow().num_rows == 10
    assert etl.read_parquet(tmp_path / "out").count() == 100
    pg.run(f"ALTER ROLE {login['user']} BYPASSRLS")
    assert pg.read(table, **login).count() == 100


def test_a_snapshot_of_several_tables_names_hidden_rows_too(postgres, new_role):
    table, login = guarded(postgres, new_role)
    with etl.snapshot(postgres.url, **login) as shop:
        with pytest.raises(etl.EtlError, match="row_security=True"):
            etl.read_sql(shop, table).count()
        assert etl.read_sql(shop, table, row_security=True).count() == 10


def test_only_the_granted_columns_are_read(pg, new_role):
    table, login = numbers(pg), new_role(pg)
    view = pg.create("VIEW", f"AS TABLE {table}")
    pg.run(f"GRANT SELECT (a) ON {table}, {view} TO {login['user']}")
    for name, options in [(table, {}), (table, {"columns": ["a"]}), (view, {})]:
        dataset = pg.read(name, splits=3, **login, **options)
        assert sorted(rows_of(dataset.to_arrow())) == [(n,) for n in range(100)]
        assert "This user may not read these columns: n, b." in dataset.plan().notes
    with pytest.raises(etl.EtlError, match="may not read these columns: n, b"):
        pg.read(table, columns=["b"], **login).count()


def test_the_time_limits_of_a_role_are_lifted(pg, new_role):
    login = new_role(pg)
    limits = ["statement_timeout", "idle_in_transaction_session_timeout", "transaction_timeout"]
    limits = limits if pg.backend.name == "postgres18" else limits[:2]
    for limit in limits:
        pg.run(f"ALTER ROLE {login['user']} SET {limit} = '1h'")
    query = "SELECT " + ", ".join(f"current_setting('{limit}') {limit}" for limit in limits)
    assert rows_of(pg.read(query=query, **login).to_arrow()) == [("0",) * len(limits)]


def test_a_running_transaction_timeout_is_stopped(postgres18, new_role):
    login = new_role(postgres18)
    postgres18.run(f"ALTER ROLE {login['user']} SET transaction_timeout = '1500ms'")
    slow = postgres18.read(query="SELECT pg_sleep(1.6)::text AS slept", **login)
    assert slow.to_arrow().num_rows == 1


def test_a_time_limit_in_the_url_stays(native):
    url = f"{native.url}?options=-c statement_timeout=1h"
    query = "SELECT current_setting('statement_timeout') AS t"
    assert rows_of(etl.read_sql(url, query=query).to_arrow()) == [("1h",)]


def test_a_limit_on_index_searches_is_lifted(postgres, new_role):
    login = new_role(postgres)
    table = postgres.table("n int, tags int[]", [(n, "{1}") for n in range(2000)])
    postgres.run(f"CREATE INDEX ON {table} USING gin (tags)")
    postgres.run(f"GRANT SELECT ON {table} TO {login['user']}")
    for setting in ("gin_fuzzy_search_limit = 10", "enable_seqscan = off"):
        postgres.run(f"ALTER ROLE {login['user']} SET {setting}")
    found = pages(postgres.read(table, where="tags @> '{1}'", **login))
    assert sum(map(len, found)) == 2000
