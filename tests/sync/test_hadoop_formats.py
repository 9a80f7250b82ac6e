import sqlite3
from contextlib import closing

import pytest

import etl


@pytest.mark.parametrize("kind", ["orc", "avro"])
def test_a_table_is_mirrored(kind, tmp_path):
    (tmp_path / "sync.toml").write_text(
        f'source = "sqlite:///{tmp_path}/db"\ntarget = "{tmp_path}/lake/{{table}}"\n'
        f'mode = "mirror"\nformat = "{kind}"\ncompression = "zstd"\n'
    )
    for night in (
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INT);"
        "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)",
        "UPDATE t SET n = 9 WHERE id = 1; DELETE FROM t WHERE id = 2",
    ):
        with closing(sqlite3.connect(tmp_path / "db")) as database:
            database.executescript(night)
        etl.sync(tmp_path / "sync.toml")
    mirror = getattr(etl, f"read_{kind}")(tmp_path / "lake/t").to_arrow().sort_by("id")
    assert mirror.to_pydict() == {"id": [1, 3], "n": [9, 3]}
