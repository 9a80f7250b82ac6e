"""One Spark for every test, as the oracle of Hive and Iceberg tables.

From a shell: python -m tests.services.spark "SHOW DATABASES" "SELECT 1"
"""

import json
import os
import sys
import urllib.error
import urllib.request
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tests.services import ROOT
from tests.services.daemon import LOOPBACK, ServiceError, password
from tests.services.jvm_server import JvmServer

if TYPE_CHECKING:
    import pyarrow as pa

# Spark's own client makes calls that Metastore 4 no longer has.
HIVE_4_CLIENT = {
    "spark.sql.hive.metastore.version": "4.0.1",
    "spark.sql.hive.metastore.jars": f"{ROOT}/jvm/metastore4/jars/*",
}


class SparkError(ServiceError):
    """Spark refused a statement, or failed at it."""


@dataclass(frozen=True)
class SparkServer(JvmServer):
    title = "Spark"
    process = "spark"
    project = "spark"
    main = "SparkOracle"
    heap = "2g"

    def environment(self) -> dict[str, str]:
        return {"ETL_SPARK_URL": f"http://{self.address}/{password(self.folder)}"}

    def _variables(self) -> dict[str, str]:
        return {"ORACLE_PASSWORD": password(self.folder), "SPARK_LOCAL_IP": LOOPBACK}

    def _properties(self) -> dict[str, object]:
        return {
            "spark.master": "local[2]",
            "spark.driver.host": LOOPBACK,
            "spark.driver.bindAddress": LOOPBACK,
            # A task that runs out of memory is to fail its statement, and not end the server.
            "spark.executor.killOnFatalError.depth": 0,
            "spark.ui.enabled": "false",
            "spark.ui.retainedJobs": 10,
            "spark.ui.retainedStages": 10,
            "spark.sql.ui.retainedExecutions": 10,
            "spark.sql.shuffle.partitions": 2,
            "spark.sql.extensions": (
                "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
            ),
            "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict",
            "spark.hadoop.hive.exec.scratchdir": self.folder / "tmp/hive",
            "sun.net.httpserver.nodelay": "true",
        }


class Spark:
    """A session, with its own settings and its own memory of tables. Threads may share it."""

    def __init__(self, url: str | None = None, metastore: str | None = None) -> None:
        self._url = url or os.environ["ETL_SPARK_URL"]
        self._metastore = {"hive.metastore.uris": metastore or os.environ["ETL_METASTORE_URL"]}
        if metastore and metastore == os.environ.get("ETL_METASTORE4_URL"):
            self._metastore |= HIVE_4_CLIENT
        self._session = uuid.uuid4().hex

    def arrow(self, statement: str) -> "pa.Table":
        import pyarrow as pa

        question = {"session": self._session, "metastore": self._metastore, "statement": statement}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(self._url, json.dumps(question).encode()) as response:
                return pa.ipc.open_stream(response.read()).read_all()
        except urllib.error.HTTPError as error:
            raise SparkError(error.read().decode()) from None

    def sql(self, statement: str) -> list[tuple]:
        return list(zip(*(column.to_pylist() for column in self.arrow(statement)), strict=True))

    def iceberg(self, catalog: Mapping[str, str], name: str = "default") -> str:
        """Attach the catalog that PyIceberg knows by these properties and this name.

        Return what to call it in statements. A SQL catalog shows only the tables of its own name.
        """
        uri = catalog["uri"]
        kind = {"sqlite": "jdbc", "thrift": "hive", "http": "rest"}[uri.partition(":")[0]]
        settings = {
            "type": kind,
            "uri": uri.replace("sqlite:///", "jdbc:sqlite:"),
            "io-impl": "org.apache.iceberg.hadoop.HadoopFileIO",
            "cache-enabled": "false",
            **{key: catalog[key] for key in ("warehouse", "cache-enabled") if key in catalog},
        }
        if kind == "jdbc":
            settings.setdefault("warehouse", os.path.dirname(uri.removeprefix("sqlite:///")))
        self.sql(f"SET spark.sql.catalog.{name}=org.apache.iceberg.spark.SparkCatalog")
        for key, value in settings.items():
            self.sql(f"SET `spark.sql.catalog.{name}.{key}`=`{value}`")
        return f"`{name}`"


if __name__ == "__main__":
    session = Spark()
    try:
        for statement in sys.argv[1:]:
            for row in session.sql(statement):
                print(*row, sep="\t")
    except SparkError as error:
        sys.exit(str(error))
