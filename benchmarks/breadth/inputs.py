"""The drawn table in every form that a job reads. Each is made when first asked for, and kept."""

import shutil
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import orc

import etl
from benchmarks import data, peers
from benchmarks.breadth import shape
from benchmarks.peers import quoted
from etl.formats.blocks import FrameWriter
from tests.services import java, spark_avro
from tests.services.daemon import run

_SAMPLE_ROWS = 2000
_ROWS_PER_APPEND = 1 << 20
_TABBED = "HEADER false, DELIMITER '\t', QUOTE '', NULLSTR '\\N'"
_COPIES = {
    "parquet": "FORMAT parquet",
    "csv": "FORMAT csv",
    "csv.gz": "FORMAT csv, COMPRESSION gzip",
    "csv.zst": "FORMAT csv, COMPRESSION zstd",
    "jsonl": "FORMAT json",
    "json": "FORMAT json, ARRAY true",
    "txt": _TABBED,
    "fixed": _TABBED,
}
WIDTHS = {"id": 12, "code": 5, "token": 34, "customer": 11, "amount": 13, "placed": 26}
"""The columns that the file of fixed-width records has."""
_PADDED = " || ".join(f"rpad({name}::TEXT, {width}, ' ')" for name, width in WIDTHS.items())
# The tables that `rows` is cut down to, joined to or merged with, or that an output holds at first.
_RELATIVES = {
    "fixed": f"SELECT {_PADDED} FROM rows",
    "customers": "SELECT customer, 'name ' || customer AS name, hash(customer) % 50 AS region "
    "FROM (SELECT DISTINCT customer FROM rows) WHERE hash(customer) % 10 > 0 ORDER BY name",
    "payments": "SELECT id, amount AS paid, token AS reference FROM rows "
    "WHERE hash(id) % 2 = 0 ORDER BY hash(id)",
    "changes": "SELECT * REPLACE ((amount + 1)::DECIMAL(14, 2) AS amount) FROM rows "
    "WHERE hash(id) % 100 = 0",
}
_SERVERS = {
    "postgres": "ETL_POSTGRES_URL",
    "mariadb": "ETL_MYSQL_URL",
    "mysql": "ETL_MYSQL8_URL",
    "hdfs": "ETL_HDFS_URL",
    "metastore": "ETL_METASTORE_URL",
}


@dataclass(frozen=True)
class Inputs:
    """The table that `seed` gives, with as many rows as make about `size` bytes of CSV.

    `inputs[name]` is what a job's code means by `$name`: a path, a URL or a table's name.
    """

    seed: int
    size: int

    @cached_property
    def shape(self) -> shape.Shape:
        return shape.draw(self.seed)

    @cached_property
    def rows(self) -> int:
        sample = self.shape.query(_SAMPLE_ROWS)
        line = "strlen(concat_ws(',', *COLUMNS(*)))"
        ((width,),) = duckdb.sql(f"SELECT avg({line}) + 1 FROM ({sample})").fetchall()
        return int(self.size / width)

    @property
    def table(self) -> str:
        return f"bench_breadth_{self.seed}_{self.size}"

    def __getitem__(self, name: str) -> str:
        if name == "table":
            return self.table
        if name == "hive":
            return self._hive_table
        if name in ("hdfs", "metastore"):
            return data.server(_SERVERS[name])
        if name == "jar":
            return str(data.jdbc_driver(self["postgres"]))
        if name == "spark_avro":
            return str(spark_avro.jar())
        if name == "jdbc":
            return "{url}?user={user}&password={password}".format(**peers.jdbc(self["postgres"]))
        if name in _SERVERS:
            url = data.server(_SERVERS[name])
            data.kept_table(url, self.table, self._load)
            return peers.plain_url(url)
        path = data.kept(f"breadth-{self.seed}-{self.size}.{name.replace('_', '.')}", self._make)
        return f"sqlite:///{path}" if name in ("sqlite", "iceberg") else str(path)

    def _make(self, path: Path) -> None:
        ending = path.name.partition(".")[2]
        if ending == "csv.bz2":
            with pa.input_stream(self["csv"]) as plain, pa.output_stream(path) as packed:
                packed.upload(plain)
        elif ending == "orc":
            with orc.ORCWriter(path, compression="snappy") as writer:
                for batch in pq.ParquetFile(self["parquet"]).iter_batches():
                    writer.write(pa.table(batch))
        elif ending == "avro":
            etl.read_parquet(self["parquet"]).write_avro(path, single_file=True)
        elif ending == "txt.snappy":
            with open(self["txt"], "rb") as plain, path.open("wb") as packed:
                shutil.copyfileobj(plain, FrameWriter(packed, "snappy"), 4 << 20)
        elif ending == "seq":
            program = Path(__file__).with_name("LinesToSequenceFile.java")
            run(["java", "-cp", java.classpath(), program, self["txt"], path])
        elif ending == "xlsx":
            etl.read_parquet(self["parquet"]).write_excel(path)
        elif ending == "zip":
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.write(self["csv"], "rows.csv")
        elif ending == "sqlite":
            self._fill_sqlite(path)
        elif ending == "iceberg":
            self._fill_iceberg(path)
        elif ending == "parquet":
            duckdb.sql(f"COPY ({self.shape.query(self.rows)}) TO {quoted(str(path))}")
        else:
            query = _RELATIVES.get(ending.removesuffix(".parquet"), "FROM rows")
            options = _COPIES.get(ending, "FORMAT parquet")
            rows = f"WITH rows AS NOT MATERIALIZED (FROM {quoted(self['parquet'])})"
            duckdb.sql(f"COPY ({rows} {query}) TO {quoted(str(path))} ({options})")

    @cached_property
    def _hive_table(self) -> str:
        """It is written anew in each run, since the metastore forgets it when it stops."""
        name, folder = f"bench.{self.table}", data.DATA / f"{self.table}.hive"
        etl.read_parquet(self["parquet"]).write_hive(
            name, metastore=self["metastore"], location=folder, mode="overwrite"
        )
        return name

    def _fill_iceberg(self, path: Path) -> None:
        """Make the catalog. The table lies where it will stay, as it notes its files' paths."""
        from pyiceberg.catalog.sql import SqlCatalog

        warehouse = f"file://{data.DATA / path.name}-warehouse"
        rows = pq.ParquetFile(self["parquet"])
        with SqlCatalog("default", uri=f"sqlite:///{path}", warehouse=warehouse) as catalog:
            catalog.create_namespace("bench")
            table = catalog.create_table("bench.rows", rows.schema_arrow)
            for batch in rows.iter_batches(_ROWS_PER_APPEND):
                table.append(pa.table(batch))

    def _definition(self, spellings: dict[str, str]) -> str:
        types = self.shape.types.items()
        columns = ", ".join(f"{name} {spellings.get(kind, kind)}" for name, kind in types)
        return f"({columns}, PRIMARY KEY (id))"

    def _load(self, connection: Any, table: str) -> None:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql(f"CREATE TABLE {table} {self._definition({})}")
            with open(self["txt"], "rb") as file:
                connection.connection.cursor().copy_expert(f"COPY {table} FROM STDIN", file, 2**20)
            return
        definition = self._definition({"TIMESTAMP": "DATETIME(6)", "TEXT": "VARCHAR(200)"})
        connection.exec_driver_sql(f"CREATE TABLE {table} {definition} CHARSET utf8mb4")
        types = self.shape.types
        flags = [name for name in types if types[name] == "BOOLEAN"]
        targets = ", ".join(f"@{name}" if name in flags else name for name in types)
        settings = ", ".join(f"{name} = (@{name} = 'true')" for name in flags)
        connection.exec_driver_sql(
            f"LOAD DATA LOCAL INFILE %s INTO TABLE {table} CHARACTER SET utf8mb4 ({targets}) "
            + (f"SET {settings}" if flags else ""),
            (self["txt"],),
        )

    def _fill_sqlite(self, path: Path) -> None:
        """SQLite has no decimals or times, so they are stored as floats and text."""
        stored = {"DECIMAL(14, 2)": "DOUBLE", "FLOAT8": "DOUBLE", "DATE": "TEXT"}
        stored |= {"TIMESTAMP": "TEXT"}
        types = self.shape.types
        values = ", ".join(f"{name}::{stored.get(kind, kind)}" for name, kind in types.items())
        rows = duckdb.sql(f"SELECT {values} FROM {quoted(self['parquet'])}")
        with closing(sqlite3.connect(path)) as database, database:
            definition = self._definition(stored | {"BIGINT": "INTEGER"})
            database.execute(f"CREATE TABLE {self.table} {definition}")
            insert = f"INSERT INTO {self.table} VALUES ({', '.join('?' * len(types))})"
            database.executemany(insert, rows.fetchall())
