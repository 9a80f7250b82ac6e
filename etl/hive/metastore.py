"""A connection to Hive's metastore, with the calls that versions 2.3 and 4 both answer."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

from etl.errors import EtlError, TransientError, UsageError
from etl.hive.settings import Settings
from etl.storage.hdfs.settings import current_user

Struct = Any
"""A value of the Thrift interface, such as its Table or Partition."""

TYPE_CHECK = "hive.metastore.disallow.incompatible.col.type.changes"
PARTITIONS_PER_CALL = 100
"""The server makes one SQL statement of a call's partitions, and a long one overflows its stack."""

_CONNECT_MILLISECONDS = 10_000
_ANSWER_MILLISECONDS = 600_000  # As in Hive's own client.


class MetastoreError(EtlError):
    """The metastore has refused a call."""


class NoSuchObjectError(MetastoreError):
    """The metastore has no such database, table or partition."""


class AlreadyExistsError(MetastoreError):
    """The metastore has that database, table or partition already."""


_REFUSALS = {
    "NoSuchObjectException": NoSuchObjectError,
    "AlreadyExistsException": AlreadyExistsError,
}


class TableName(NamedTuple):
    database: str
    table: str

    @classmethod
    def parse(cls, name: str) -> "TableName":
        pattern = r"(?:(`?)(\w+)\1\.)?(`?)(\w+)\3"
        if not (isinstance(name, str) and (found := re.fullmatch(pattern, name, re.ASCII))):
            raise UsageError(
                f'{name!r} is no name for a Hive table. Write "database.table" or "table", in '
                "letters, digits and underscores."
            )
        return cls((found[2] or "default").lower(), found[4].lower())

    def __str__(self) -> str:
        return f"{self.database}.{self.table}"


def structs() -> Any:
    """Return the module of the Thrift interface's types."""
    try:
        from hive_metastore import ttypes
    except ImportError:
        raise EtlError('Hive tables need a Thrift client: pip install "dask-etl[hive]".') from None
    return ttypes


class Metastore:
    """One thread's connection. It opens with the first call, and again after it was lost."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._types = settings, structs()
        self._transport: Any = None
        self._client: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        if self._transport:
            self._transport.close()
        self._transport = self._client = None

    def database_location(self, name: str) -> str | None:
        with suppress(NoSuchObjectError):
            return str(self._ask("get_database", name).locationUri)
        return None

    def table(self, name: TableName) -> Struct | None:
        with suppress(NoSuchObjectError):
            return self._ask("get_table_req", self._types.GetTableRequest(*name)).table
        return None

    def table_names(self, database: str) -> list[str]:
        with suppress(MetastoreError):
            return list(self._ask("get_all_tables", database))
        return []

    def serde_columns(self, name: TableName) -> list[Struct]:
        """Have the table's SerDe name its columns, where the metastore does not store them."""
        return list(self._ask("get_fields", *name))

    def partition_names(self, name: TableName) -> list[str]:
        return sorted(self._ask("get_partition_names", *name, -1))

    def partitions(self, name: TableName, names: Sequence[str]) -> list[Struct]:
        """Fetch those of the named partitions that exist, in any order."""
        batches = _batches(names)
        return [p for some in batches for p in self._ask("get_partitions_by_names", *name, some)]

    def allow_any_column_types(self) -> bool:
        """Ask that this connection may give a column any type, and return whether it may.

        Version 4 leaves that to each client, and version 2 to its administrator.
        """
        try:
            self._ask("setMetaConf", TYPE_CHECK, "false")
        except MetastoreError:
            return bool(self._ask("get_config_value", TYPE_CHECK, "true").lower() == "false")
        return True

    def create_database(self, name: str) -> None:
        """Make a database unless it exists."""
        if self.database_location(name) is None:
            try:
                self._call("create_database", self._types.Database(name, ownerName=current_user()))
            except MetastoreError:  # Of two at once, the loser may get any error.
                if self.database_location(name) is None:
                    raise

    def create_table(self, table: Struct) -> None:
        self._call("create_table", table)

    def alter_table(self, table: Struct, expected: Mapping[str, str]) -> None:
        """Replace a table's definition, if its one `expected` property is still so.

        Metastores before 2.3.10 and 4.0 do not check that.
        """
        context = {}
        for key, value in expected.items():
            context = {"expected_parameter_key": key, "expected_parameter_value": value}
        arguments = table.dbName, table.tableName, table, self._types.EnvironmentContext(context)
        self._call("alter_table_with_environment_context", *arguments)

    def drop_table(self, name: TableName) -> None:
        """Drop a table, and leave its files."""
        self._call("drop_table", *name, False)

    def add_partitions(self, partitions: Sequence[Struct]) -> None:
        """Register partitions, all or none of each `PARTITIONS_PER_CALL`."""
        for some in _batches(partitions):
            self._call("add_partitions", some)

    def alter_partitions(self, name: TableName, partitions: Sequence[Struct]) -> None:
        """Replace the definitions of partitions, all or none."""
        if partitions:
            arguments = *name, list(partitions), self._types.EnvironmentContext({})
            self._call("alter_partitions_with_environment_context", *arguments)

    def drop_partitions(self, name: TableName, names: Sequence[str]) -> None:
        """Drop those of the partitions that exist, and leave their files."""
        for some in _batches(names):
            which = self._types.RequestPartsSpec(names=some)
            request = self._types.DropPartitionsRequest(
                *name, which, deleteData=False, ifExists=True, needResult=False
            )
            self._call("drop_partitions_req", request)

    def _ask(self, method: str, *arguments: Any) -> Any:
        """Make a call that changes nothing, and so can be made again on a new connection."""
        if self._client:
            with suppress(TransientError):
                return self._call(method, *arguments)
        return self._call(method, *arguments)

    def _call(self, method: str, *arguments: Any) -> Any:
        from thrift.Thrift import TException
        from thrift.transport.TTransport import TTransportException

        client = self._client or self._connect()
        try:
            return getattr(client, method)(*arguments)
        except (TTransportException, OSError, EOFError) as error:
            self.close()
            raise TransientError(
                f"Lost the connection to the metastore at {self._settings}, in {method}: {error}."
            ) from None
        except TException as error:
            reason = str(error.message or type(error).__name__).partition("\n")[0]
            raise _REFUSALS.get(type(error).__name__, MetastoreError)(
                f"The metastore at {self._settings} refused {method}: {reason}"
            ) from None
        except BaseException:
            self.close()  # The next call would get this one's answer.
            raise

    def _connect(self) -> Any:
        from thrift.Thrift import TException

        faults = []
        for host, port in self._settings.addresses:
            try:
                return self._open(host, port)
            except (TException, OSError, EOFError) as error:
                self.close()
                faults.append(f"thrift://{host}:{port} ({error})")
        raise TransientError(
            f"Cannot reach the metastore at {' or '.join(faults)}. Check the host and the port, "
            "which is not HiveServer2's. If it demands Kerberos, set HIVE_CONF_DIR to the folder "
            "of its hive-site.xml, and run kinit."
        )

    def _open(self, host: str, port: int) -> Any:
        from hive_metastore.ThriftHiveMetastore import Client
        from thrift.protocol.TBinaryProtocol import TBinaryProtocolAccelerated
        from thrift.transport import TSocket, TTransport

        socket, service = TSocket.TSocket(host, port), self._settings.service
        socket.setTimeout(_CONNECT_MILLISECONDS)
        try:
            self._transport = (
                TTransport.TSaslClientTransport(socket, host, service)
                if service
                else TTransport.TBufferedTransport(socket)
            )
        except ImportError:
            raise EtlError(
                'This metastore demands Kerberos: pip install "pure-sasl[GSSAPI]".'
            ) from None
        self._transport.open()
        client = Client(TBinaryProtocolAccelerated(self._transport))
        if not service:  # The metastore then makes folders as this user.
            client.set_ugi(current_user(), [])
        socket.setTimeout(_ANSWER_MILLISECONDS)
        self._client = client
        return client


def _batches(partitions: Sequence[Any]) -> Iterator[list[Any]]:
    step = PARTITIONS_PER_CALL
    return (list(partitions[at : at + step]) for at in range(0, len(partitions), step))
