"""A user who owns nothing but a schema or a database can write there."""

import uuid

import pytest
import sqlalchemy as sa

import etl
from tests.sinks.sql.support import rows, stored


def test_mysql_needs_no_right_beyond_the_database(mysql8):
    user, name = f"u{uuid.uuid4().hex[:12]}", mysql8.fresh_name()
    mysql8.create("USER", "IDENTIFIED BY 'secret'", user)
    mysql8.run(f"GRANT ALL ON {sa.make_url(mysql8.url).database}.* TO {user}")
    for mode in ("error", "merge"):
        mysql8.write(rows((1, "a")), name, mode=mode, key="id", user=user, password="secret")
    assert stored(mysql8, name) == [(1, "a")]


def test_another_users_table_of_states_stops_only_incremental_loads(postgres, tmp_path):
    (tmp_path / "in.csv").write_text("id,v\n1,a\n")
    new, user = etl.read_csv(tmp_path / "in.csv", incremental=True), f"u{uuid.uuid4().hex[:12]}"
    postgres.create("ROLE", "LOGIN PASSWORD 'secret'", user)
    postgres.run(f"CREATE SCHEMA {user} AUTHORIZATION {user}")
    postgres.undo.append(f"DROP SCHEMA {user} CASCADE")
    postgres.write(new, f"{user}.theirs", mode="append")
    login = {"user": user, "password": "secret"}
    for mode in ("error", "merge", "overwrite"):
        assert postgres.write(rows((1, "a")), f"{user}.own", mode=mode, key="id", **login).rows == 1
    with pytest.raises(etl.EtlError, match="another user's"):
        postgres.write(new, f"{user}.loaded", mode="append", **login)
