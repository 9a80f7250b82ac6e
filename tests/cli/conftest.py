import shlex
import sqlite3
import uuid
from contextlib import closing

import pytest
import sqlalchemy as sa
from click.testing import CliRunner

from etl.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run `etl` in a scratch folder without Hadoop's configuration, and check its exit code."""
    monkeypatch.chdir(tmp_path)
    for name in ("HADOOP_CONF_DIR", "HADOOP_HOME"):
        monkeypatch.delenv(name, raising=False)

    def run(*args, code=0, input=None):
        result = CliRunner().invoke(main, [*map(str, args)], input, catch_exceptions=False)
        assert result.exit_code in (code if isinstance(code, range) else [code]), result.output
        return result

    return run


@pytest.fixture
def shop(tmp_path):
    """The URL of a SQLite database with eight orders, and two notes that hold delimiters."""
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
        database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, region TEXT, qty INTEGER)")
        rows = [(n, "north" if n % 2 else None, n % 3 or None) for n in range(1, 9)]
        database.executemany("INSERT INTO orders VALUES (?, ?, ?)", rows)
        database.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY, note TEXT)")
        database.executemany("INSERT INTO notes VALUES (?, ?)", [(1, "a,b"), (2, "c\nd")])
    return f"sqlite:///{tmp_path}/shop.db"


@pytest.fixture
def sqoop(run, shop):
    return lambda flags, **checks: run("import", "--connect", shop, *shlex.split(flags), **checks)


@pytest.fixture
def postgres_schema(postgres_url):
    """The name of a new schema, and a function that runs SQL in it."""
    name, engine = f"cli_{uuid.uuid4().hex}", sa.create_engine(postgres_url, poolclass=sa.NullPool)

    def execute(sql):
        with engine.begin() as connection:
            connection.exec_driver_sql(f"SET search_path = {name}; {sql}")

    execute(f"CREATE SCHEMA {name}")
    yield name, execute
    execute(f"DROP SCHEMA {name} CASCADE")
