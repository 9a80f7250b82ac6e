"""The jobs of `chaos` that write Hive and Iceberg tables. Spark says what the tables hold."""

import os
import posixpath
from pathlib import Path
from typing import ClassVar

import etl
from benchmarks.chaos_jobs import MODES
from benchmarks.chaos_s3 import objects_and_uploads
from benchmarks.chaos_tables import AnyTableJob
from etl.storage import resolve
from tests.services.daemon import DaemonServer
from tests.services.iceberg_rest import IcebergRest
from tests.services.metastore import Metastore2
from tests.services.s3 import S3
from tests.services.spark import Spark, SparkError, SparkServer

_LAYOUTS = ("", " partitioned")


class CatalogJob(AnyTableJob):
    modes: ClassVar = {**AnyTableJob.modes, "backfill": MODES["backfill"]}
    is_relayed: ClassVar = True

    @property
    def table(self) -> str:
        return f"chaos.{self.out}"

    def put(self, rows: etl.Dataset, resume: bool, single_file: bool = False, **options) -> None:
        if self.variant.endswith("partitioned") and self.mode != "backfill":
            # The old rows are in the partitions 0 and 2, and the new ones in 0 and 1.
            rows = rows.with_columns(q="if(n < 0, n & 2, n & 1)")
            options["partition_by"] = "q"
        self._write_table(rows, **options)

    def visible(self) -> list[int] | None:
        try:
            return sorted(self._ask("SELECT n FROM {}"))
        except SparkError as error:
            if "TABLE_OR_VIEW_NOT_FOUND" in str(error):
                return None
            raise

    def _ask(self, query: str) -> list:
        """Return the first column. A new session remembers nothing of the table."""
        spark = Spark()
        return spark.arrow(query.format(self._name_in(spark))).column(0).to_pylist()

    def _name_in(self, spark: Spark) -> str:
        return self.table

    def _write_table(self, rows: etl.Dataset, **options) -> None:
        raise NotImplementedError


class HiveJob(CatalogJob):
    variants: ClassVar = tuple(f + each for f in ("parquet", "orc", "text") for each in _LAYOUTS)

    @staticmethod
    def servers(folder: Path) -> list[DaemonServer]:
        no_s3 = S3(folder / "s3")
        return [Metastore2(folder / "metastore", no_s3), SparkServer(folder / "spark", no_s3)]

    def _write_table(self, rows: etl.Dataset, **options) -> None:
        rows.write_hive(
            self.table,
            metastore=os.environ["ETL_METASTORE_URL"],
            location=self.home,
            format=self.variant.split()[0],
            keep_replaced=0,
            **options,
        )

    def faults_at_the_end(self) -> dict[str, int]:
        faults = self.run_next_job()
        used = self._ask("SELECT DISTINCT input_file_name() FROM {}")
        files = {each for each in _files(self.home) if "/_etl/state/" not in each}
        return faults | _left(files - set(used))


class IcebergJob(CatalogJob):
    """The SQLite catalog has its tables on S3, and the others on HDFS."""

    variants: ClassVar = tuple(c + each for c in ("sqlite", "rest", "hive") for each in _LAYOUTS)

    @staticmethod
    def servers(folder: Path) -> list[DaemonServer]:
        os.environ["ETL_CHAOS_CATALOG"] = f"sqlite:///{folder}/catalog.db"
        s3 = S3(folder / "s3")
        return [
            s3,
            Metastore2(folder / "metastore", s3),
            IcebergRest(folder / "rest", s3),
            SparkServer(folder / "spark", s3),
        ]

    @property
    def home(self) -> str:
        return f"s3://etl/{self.name}" if self.variant.startswith("sqlite") else super().home

    @property
    def catalog(self) -> dict[str, str]:
        kind = self.variant.split()[0]
        if kind == "sqlite":
            return {"uri": os.environ["ETL_CHAOS_CATALOG"], "warehouse": "s3://etl"}
        return {
            "uri": os.environ["ETL_METASTORE_URL" if kind == "hive" else "ETL_ICEBERG_REST_URL"]
        }

    def _write_table(self, rows: etl.Dataset, **options) -> None:
        rows.write_iceberg(self.table, catalog=self.catalog, location=self.home, **options)

    def _name_in(self, spark: Spark) -> str:
        return f"{spark.iceberg(self.catalog)}.{self.table}"

    def faults_at_the_end(self) -> dict[str, int]:
        faults = self.run_next_job()
        used = self._ask(
            "SELECT file_path FROM {0}.all_files UNION ALL SELECT path FROM {0}.all_manifests "
            "UNION ALL SELECT manifest_list FROM {0}.snapshots "
            "UNION ALL SELECT file FROM {0}.metadata_log_entries"
        )
        on_s3 = self.home.startswith("s3:")
        files, uploads = objects_and_uploads(self.home) if on_s3 else (_files(self.home), 0)
        states = {each for each in files if "/_etl/" in each and "/_etl/jobs/" not in each}
        return faults | _left(files - states - set(used)) | {"WRONG: uploads left": uploads}


def _files(url: str) -> set[str]:
    store, path = resolve(url)
    entries = ((posixpath.join(url, each.name), each.is_dir) for each in store.listdir(path))
    return {file for each, is_dir in entries for file in (_files(each) if is_dir else [each])}


def _left(files: set[str]) -> dict[str, int]:
    for file in sorted(files)[:3]:
        print("    Left behind:", file)
    return {"WRONG: files left": len(files)}
