"""The inputs of the benchmarks. Each is made once and kept, under .data/ or in a database."""

import gzip
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.tpch import LINEITEM, TABLES
from tests.services import java
from tests.services.daemon import ServiceError, run

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT / ".data"
GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
JDBC_DRIVERS = {
    "postgresql": "org.postgresql:postgresql:42.7.7",
    "mysql": "org.mariadb.jdbc:mariadb-java-client:3.5.3",
}


class MissingError(Exception):
    """Something that a case needs is not installed."""


def server(variable: str) -> str:
    if variable not in os.environ:
        raise MissingError(f"{variable} is not set; `make services` says what to install")
    return os.environ[variable]


def kept(name: str, make: Callable[[Path], object]) -> Path:
    """Return a file or folder under .data/, made in one piece if it is not there."""
    path = DATA / name
    if not path.exists():
        print(f"Making {path.name} ...", flush=True)
        scratch = DATA / f"making-{os.getpid()}-{name}"
        scratch.mkdir(parents=True)
        try:
            make(scratch / name)
            (scratch / name).rename(path)
        finally:
            shutil.rmtree(scratch)
    return path


def python_with(requirements: Sequence[str]) -> Path:
    """The interpreter of an environment that has only some packages."""

    def make(folder: Path) -> None:
        try:
            run([sys.executable, "-m", "venv", folder])
            run([folder / "bin/python", "-m", "pip", "install", *requirements])
        except ServiceError as error:
            raise MissingError(f"pip install {' '.join(requirements)} failed") from error

    return kept("+".join(requirements).replace("==", "-"), make) / "bin/python"


def dictionary() -> Path:
    """Debian's 40 MB English dictionary, as UTF-8."""

    def make(path: Path) -> None:
        if not GCIDE.exists():
            raise MissingError("the dictionary is not installed: apt-get install dict-gcide")
        path.write_bytes(gzip.decompress(GCIDE.read_bytes()).decode("cp1252").encode())

    return kept("gcide.txt", make)


def english(scale: float) -> Path:
    """A folder with one file of `scale` GB: the dictionary over and over, cut at a line's end."""

    def make(folder: Path) -> None:
        text = dictionary().read_bytes() + b"\n"
        copies, rest = divmod(int(scale * 1e9), len(text))
        folder.mkdir()
        with (folder / "english.txt").open("wb") as file:
            file.writelines([*[text] * copies, text[: text.rfind(b"\n", 0, rest) + 1]])

    return kept(f"english-{scale:g}", make)


def lineitem_csv(scale: float) -> Path:
    """TPC-H's lineitem table, with 6 million rows at scale 1."""

    def make(path: Path) -> None:
        _generate("csv", ["lineitem"], scale, path.parent)
        (path.parent / "lineitem.csv").rename(path)

    return kept(f"lineitem-{scale:g}.csv", make)


def tpch_parquet(scale: float) -> Path:
    """A folder with a Parquet file for each TPC-H table that the queries read."""
    return kept(f"tpch-{scale:g}", lambda folder: _generate("parquet", TABLES, scale, folder))


def _generate(format: str, tables: Sequence[str], scale: float, folder: Path) -> None:
    search = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if not (program := shutil.which("tpchgen-cli", path=search)):
        raise MissingError("tpchgen-cli is not installed: pip install '.[bench]'")
    options = [f"--tables={','.join(tables)}", f"--scale-factor={scale:g}"]
    run([program, format, "--quiet", *options, f"--output-dir={folder}"])


def lineitem_table(url: str, scale: float) -> str:
    """The same rows in a database, with the standard's primary key."""
    columns = {name: f"{kind} NOT NULL" for name, kind in LINEITEM.items()}
    key = "l_orderkey, l_linenumber"
    return csv_table(url, "lineitem", scale, lineitem_csv(scale), columns, key)


def csv_table(
    url: str, name: str, scale: float, csv: Path, types: dict[str, str], primary_key: str
) -> str:
    """The rows of a CSV file in PostgreSQL, MariaDB or MySQL."""
    columns = ", ".join(f"{column} {kind}" for column, kind in types.items())
    key = f"PRIMARY KEY ({primary_key})"

    def load(connection: Any, table: str) -> None:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql(f"CREATE TABLE {table} ({columns})")
            with csv.open("rb") as file:
                copy = f"COPY {table} FROM STDIN (FORMAT csv, HEADER)"
                connection.connection.cursor().copy_expert(copy, file, 2**20)
            connection.exec_driver_sql(f"ALTER TABLE {table} ADD {key}")
        else:
            connection.exec_driver_sql(f"CREATE TABLE {table} ({columns}, {key})")
            connection.exec_driver_sql(
                f"LOAD DATA LOCAL INFILE %s INTO TABLE {table} "
                "FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' IGNORE 1 LINES",
                (str(csv),),
            )

    return _kept_table(url, name, scale, load)


def cell_rows(scale: float) -> int:
    return int(scale * 1_000_000)


def cells_table(url: str, scale: float) -> str:
    """A PostgreSQL table of network cells, with a million rows at scale 1."""

    def load(connection: Any, table: str) -> None:
        connection.exec_driver_sql(
            f"CREATE TABLE {table} AS SELECT n::bigint AS int_id, 'cell-' || n AS ne_name, "
            "timestamp '2020-01-01' + n * interval '1 minute' AS scan_start_time "
            f"FROM generate_series(1, {cell_rows(scale)}) AS n"
        )
        connection.exec_driver_sql(f"ALTER TABLE {table} ADD PRIMARY KEY (int_id)")

    return _kept_table(url, "cells", scale, load)


def jdbc_driver(url: str) -> Path:
    """The jar through which Spark and Hadoop reach a database."""
    return jar(JDBC_DRIVERS[url.partition("+")[0].partition(":")[0]])


def jar(artifact: str) -> Path:
    """A jar from Maven, named as "group:name:version"."""

    def make(folder: Path) -> None:
        run(
            [
                "mvn",
                "-B",
                "-q",
                f"{java.PLUGIN}:copy",
                f"-Dartifact={artifact}",
                f"-DoutputDirectory={folder}",
            ]
        )

    return next(kept(artifact.replace(":", "-"), make).glob("*.jar"))


@contextmanager
def connect(url: str) -> Iterator[Any]:
    import sqlalchemy as sa  # Not at the top, where every timed process would pay for it.

    options = {"local_infile": True} if url.startswith("mysql") else {}
    engine = sa.create_engine(
        url, connect_args=options, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
    )
    with engine.connect() as connection:
        yield connection


def _kept_table(url: str, name: str, scale: float, load: Callable[[Any, str], None]) -> str:
    return kept_table(url, f"bench_{name}_{scale:g}".replace(".", "_").replace("-", "_"), load)


def kept_table(url: str, table: str, load: Callable[[Any, str], None]) -> str:
    """Return the name of a table, which is loaded in one piece if it is not there."""
    with connect(url) as connection:
        if not connection.dialect.has_table(connection, table):
            print(f"Loading {table} into {connection.dialect.name} ...", flush=True)
            loading = f"{table}_loading"
            connection.exec_driver_sql(f"DROP TABLE IF EXISTS {loading}")
            load(connection, loading)
            connection.exec_driver_sql(f"ALTER TABLE {loading} RENAME TO {table}")
            is_postgres = connection.dialect.name == "postgresql"
            settle = "VACUUM (FREEZE, ANALYZE)" if is_postgres else "ANALYZE TABLE"
            connection.exec_driver_sql(f"{settle} {table}")
    return table
