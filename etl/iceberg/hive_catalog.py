"""Connect PyIceberg's Hive catalog to Metastore 4 as well as to earlier ones.

Metastore 4 has dropped two calls that PyIceberg makes. Their successors exist since 2.3. The
catalog's client is private, hence the cap on PyIceberg's version.
"""

import threading
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from hive_metastore.ttypes import GetTableRequest, GetTablesRequest
from pyiceberg.catalog.hive import HiveCatalog
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TTransportException

_CONNECT_MILLISECONDS = 10_000
_ANSWER_MILLISECONDS = 600_000  # As in Hive's own client.


class Connections(threading.local):
    """Stands in for a catalog's client. Each `with` block connects to a server that answers."""

    def __init__(self, properties: Mapping[str, str]) -> None:
        self._properties, self._open = properties, list[ExitStack]()

    def __enter__(self) -> "_Client":
        *others, last = self._properties["uri"].split(",")
        for uri in others:
            try:
                return self._connect(uri)
            except TTransportException:
                continue
        return self._connect(last)

    def __exit__(self, *_: object) -> None:
        self._open.pop().close()

    def _connect(self, uri: str) -> "_Client":
        stack = ExitStack()
        connection = HiveCatalog._create_hive_client({**self._properties, "uri": uri.strip()})
        # The transport, plain or with Kerberos, does not show its socket, which has no timeout.
        [socket] = (v for v in vars(connection._transport).values() if isinstance(v, TSocket))
        socket.setTimeout(_CONNECT_MILLISECONDS)
        client = stack.enter_context(connection)
        socket.setTimeout(_ANSWER_MILLISECONDS)
        self._open.append(stack)
        return _Client(client)


class _Client:
    def __init__(self, thrift: Any) -> None:
        self._thrift = thrift

    def __getattr__(self, name: str) -> Any:
        return getattr(self._thrift, name)

    def get_table(self, dbname: str, tbl_name: str) -> Any:
        return self._thrift.get_table_req(GetTableRequest(dbName=dbname, tblName=tbl_name)).table

    def get_table_objects_by_name(self, dbname: str, tbl_names: list[str]) -> Any:
        request = GetTablesRequest(dbName=dbname, tblNames=tbl_names)
        return self._thrift.get_table_objects_by_name_req(request).tables if tbl_names else []

    def alter_table_with_environment_context(self, **call: Any) -> None:
        """Have the metastore refuse a commit that another has overtaken, lock or no lock.

        Metastores before 2.3.10 do not check that.
        """
        call["environment_context"].properties |= {
            "expected_parameter_key": "metadata_location",
            "expected_parameter_value": call["new_tbl"].parameters["previous_metadata_location"],
        }
        self._thrift.alter_table_with_environment_context(**call)
