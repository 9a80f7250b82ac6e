"""Hive Metastores. Each keeps its tables in memory, so it is empty after a start."""

import getpass
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from tests.services.jvm_server import JvmServer

PACKAGE = "org.apache.hadoop.hive.metastore"


@dataclass(frozen=True)
class Metastore2(JvmServer):
    title = "Hive Metastore 2.3"
    process = "metastore"
    project = "spark"
    main = "Metastore2"
    variable = "ETL_METASTORE_URL"

    def environment(self) -> dict[str, str]:
        return {self.variable: f"thrift://{self.address}"}

    def _properties(self) -> dict[str, object]:
        return {
            "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
            "datanucleus.schema.autoCreateAll": "true",
            "datanucleus.connectionPoolingType": "HikariCP",
            "hive.metastore.schema.verification": "false",
            "hive.metastore.warehouse.dir": f"file:{self.warehouse}",
        }


@dataclass(frozen=True)
class Metastore4(Metastore2):
    title = "Hive Metastore 4"
    project = "metastore4"
    main = "Metastore4"
    variable = "ETL_METASTORE4_URL"

    def _properties(self) -> dict[str, object]:
        return super()._properties() | {
            # The defaults are classes of Hive's query engine, which is not there.
            "metastore.expression.proxy": f"{PACKAGE}.DefaultPartitionExpressionProxy",
            "metastore.task.threads.always": f"{PACKAGE}.events.EventCleanerTask",
            "metastore.txn.store.impl": f"{PACKAGE}.txn.OneLockCallAtATime",
        }


@contextmanager
def thrift_client(url: str) -> Iterator:
    """Give a plain Thrift client, to set up and inspect a metastore without the code under test."""
    from hive_metastore.ThriftHiveMetastore import Client
    from thrift.protocol.TBinaryProtocol import TBinaryProtocol
    from thrift.transport.TSocket import TSocket
    from thrift.transport.TTransport import TBufferedTransport

    address = urlsplit(url)
    transport = TBufferedTransport(TSocket(address.hostname, address.port))
    transport.open()
    try:
        client = Client(TBinaryProtocol(transport))
        client.set_ugi(getpass.getuser(), [])
        yield client
    finally:
        transport.close()


@contextmanager
def new_database(url: str, folder: Path | str) -> Iterator[str]:
    """Give the name of a new database at a path or a URL. Its files outlive it."""
    from hive_metastore.ttypes import Database

    name = f"test_{uuid.uuid4().hex[:12]}"
    location = str(folder) if "://" in str(folder) else f"file:{folder}"
    with thrift_client(url) as client:
        client.create_database(Database(name=name, locationUri=location, parameters={}))
    try:
        yield name
    finally:
        with thrift_client(url) as client:
            client.drop_database(name, deleteData=False, cascade=True)
