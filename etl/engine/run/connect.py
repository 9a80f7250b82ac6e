"""Find or open the Dask cluster that jobs run on."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from etl.engine.run.executor import Executor
from etl.engine.run.threads import Threads
from etl.errors import EtlError


def current_executor() -> Executor:
    """Use the current `distributed.Client` if there is one, else Dask's threads."""
    if "distributed" not in sys.modules:  # importing it takes longer than a small job
        return Threads()
    import dask.base
    from distributed import Client

    from etl.engine.run.cluster import DaskCluster

    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return DaskCluster(client) if isinstance(client, Client) else Threads()


@contextlib.contextmanager
def connect(address: str | None) -> Iterator[Any]:
    """Run the jobs of a `with` block on the Dask scheduler at `address`; with None, as before.

    Any `distributed.Client` does the same. This one fails quickly, with an `EtlError`.

    Examples
    --------
    >>> with etl.connect("tcp://scheduler:8786"):  # doctest: +SKIP
    ...     etl.wordcount("hdfs://nn:8020/books").write_text("hdfs://nn:8020/counts")
    """
    if address is None:
        yield None
        return
    from distributed import Client
    from distributed.comm.addressing import resolve_address

    try:
        resolve_address(address)  # a Client that meets a malformed address stays Dask's default
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise EtlError(
            f"Cannot reach a Dask scheduler at {address}: {error}. "
            "Check the address, and that `dask scheduler` runs there."
        ) from None
    with client:
        yield client
