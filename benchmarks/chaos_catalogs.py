"""The jobs of `chaos` that write Hive and Iceberg tables. Spark says what the tables hold."""

import json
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
_CATALOGS = {
    "sqlite": "ETL_CHAOS_CATALOG",
    "rest": "ETL_ICEBERG_REST_URL",
    "hive": "ETL_METASTORE_URL",
}


class CatalogJob(AnyTableJob):
    modes: ClassVar = AnyTableJob.modes | {mode: MODES[mode] for mode in ("backfill", "sync")}
    is_relayed: ClassVar = True
    sink: ClassVar[str]

    @property
    def settings(self) -> dict[str, object]:
        """What a write and a sync's file both say about the table."""
        raise NotImplementedError

    @property
    def table(self) -> str:
        return f"chaos.{self.out}_{self.synced}"

    @property
    def location(self) -> str:
        return f"{self.home}/{self.synced}"

    def put(self, rows: etl.Dataset, resume: bool, single_file: bool = False, **options) -> None:
        if self.variant.endswith("partitioned") and self.mode not in ("backfill", "sync"):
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
        write = getattr(rows, f"write_{self.sink}")
        write(self.table, location=self.location, **self.settings, **options)

    def _sync_target(self) -> str:
        target = f"{self.sink}:chaos.{self.out}_{{table}}"
        settings = {"target": target, "location": f"{self.home}/{{table}}", **self.settings}
        return "\n".join(f"{key} = {json.dumps(value)}" for key, value in settings.items())


class HiveJob(CatalogJob):
    sink: ClassVar = "hive"
    variants: ClassVar = tuple(f + each for f in ("parquet", "orc", "text") for each in _LAYOUTS)

    @staticmethod
    def servers(folder: Path) -> list[DaemonServer]:
        no_s3 = S3(folder / "s3")
        return [Metastore2(folder / "metastore", no_s3), SparkServer(folder / "spark", no_s3)]

    @property
    def settings(self) -> dict[str, object]:
        metastore, format = os.environ["ETL_METASTORE_URL"], self.variant.split()[0]
        return {"metastore": metastore, "format": format, "keep_replaced": 0}

    def faults_at_the_end(self) -> dict[str, int]:
        faults = self.run_next_job()
        used = self._ask("SELECT DISTINCT input_file_name() FROM {}")
        files = {each for each in _files(self.location) if "/_etl/state/" not in each}
        return faults | _left(files - set(used))


class IcebergJob(CatalogJob):
    """The SQLite catalog has its tables on S3, and the others on HDFS."""

    sink: ClassVar = "iceberg"
    variants: ClassVar = tuple(c + each for c in _CATALOGS for each in _LAYOUTS)

    @staticmethod
    def servers(folder: Path) -> list[DaemonServer]:
        os.environ[_CATALOGS["sqlite"]] = f"sqlite:///{folder}/catalog.db"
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
    def settings(self) -> dict[str, object]:
        catalog = os.environ[_CATALOGS[self.variant.split()[0]]]
        return {"catalog": catalog} | ({"warehouse": "s3://etl"} if "sqlite:" in catalog else {})

    def _name_in(self, spark: Spark) -> str:
        return f"{spark.iceberg({'uri': self.settings['catalog']})}.{self.table}"

    def faults_at_the_end(self) -> dict[str, int]:
        faults = self.run_next_job()
        used = self._ask(
            "SELECT file_path FROM {0}.all_files UNION ALL SELECT path FROM {0}.all_manifests "
            "UNION ALL SELECT manifest_list FROM {0}.snapshots "
            "UNION ALL SELECT file FROM {0}.metadata_log_entries"
        )
        place, on_s3 = self.location, self.location.startswith("s3:")
        files, uploads = objects_and_uploads(place) if on_s3 else (_files(place), 0)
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
