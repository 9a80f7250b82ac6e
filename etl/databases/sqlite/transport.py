"""Python's own SQLite driver. Rows come from the bare cursor, and NumPy fills Arrow's buffers."""

import functools
import re
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from types import NoneType
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from etl.databases import plain
from etl.databases.model import Batches
from etl.databases.transport import Reading, Transport, raw
from etl.errors import EtlError
from etl.values.arrays import from_offsets, offsets_of, to_arrow

# The driver lets go of the GIL at every row, and threads that fight for it each time are slower
# together than one alone. So they take turns, unless the turn is spent inside SQLite.
_TURN = threading.Lock()
_LONGEST_TURN = 0.25


class Sqlite3(Transport):
    """A file that is opened read-only."""

    access: ClassVar[str] = "ro"
    lock_seconds: ClassVar[int] = 5

    @property
    def path(self) -> Path:
        """The database file."""
        return Path(str(self.address.url.database))

    def create_engine(self) -> sa.Engine:
        query = self.address.url.query
        options = "".join(f"&{key}={query[key]}" for key in ("immutable", "vfs") if key in query)
        connect = functools.partial(
            sqlite3.connect,
            f"{self.path.as_uri()}?mode={self.access}{options}",
            uri=True,
            timeout=float(str(query.get("timeout", self.lock_seconds))),
            check_same_thread=False,
        )
        return sa.create_engine("sqlite://", creator=connect, poolclass=sa.NullPool)

    def probe(self) -> None:
        if not self.path.is_file():
            raise EtlError(
                f"There is no SQLite file {self.path}. Three slashes start a relative path "
                "(sqlite:///shop.db), and four an absolute one. Every worker must see the file."
            )

    def files(self) -> list[str]:
        return [str(self.path)]

    def explain(self, error: BaseException) -> str:
        message = super().explain(error)
        if found := re.search(r"(?s)Could not decode to UTF-8 column '(.*?)' with text", message):
            advice = f'Pass schema={{"{found[1]}": pa.binary()}} to read it as bytes.'
            return f"{message[:200]}\n{advice}"
        return message

    def read(self, reading: Reading) -> Batches:
        # An open cursor keeps its lock on the file even after the connection is closed.
        with closing(raw(reading.connection).cursor()) as cursor:
            cursor.execute(reading.statement)
            while batch := _next_batch(cursor, reading):
                yield batch


def _next_batch(cursor: Any, reading: Reading) -> list[pa.Array]:
    columns = reading.columns
    my_turn = _TURN.acquire(timeout=_LONGEST_TURN)
    try:
        by_column = zip(*plain.gather(cursor.fetchmany, reading.batch_bytes), strict=True)
        return [_array(values, c.type) for values, c in zip(by_column, columns, strict=False)]
    finally:
        if my_turn:
            _TURN.release()


def _array(values: Sequence[Any], type_: pa.DataType) -> pa.Array:
    classes = set(map(type, values))
    filled, valid = values, None
    if NoneType in classes:
        objects = np.array(values, object)
        valid = np.not_equal(objects, np.array(None))
        objects[~valid] = "" if str in classes else 0
        filled = objects.tolist()
        classes.remove(NoneType)

    if classes == {str} and not pa.types.is_binary(type_):
        text = "".join(filled)
        lengths = map(len, filled if text.isascii() else map(str.encode, filled))
        offsets = offsets_of(np.fromiter(lengths, np.int64, len(filled)))
        return from_offsets(pa.string(), offsets, text.encode(), valid)
    if classes <= {int} and type_ == pa.int64():
        return to_arrow(np.array(filled, np.int64), valid)
    if classes <= {int, float} and (type_ == pa.float64() or pa.types.is_decimal(type_)):
        numbers = np.array(filled, np.float64)
        if int not in classes or np.abs(numbers).max() < 2**53:
            floats = to_arrow(numbers, valid)
            # The shortest text of a float is the decimal that was stored.
            return floats if type_ == pa.float64() else floats.cast(pa.string())
    return plain.to_array(values, type_)
