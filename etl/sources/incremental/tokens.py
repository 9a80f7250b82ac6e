"""A row's token: 64 bits that stand for the values which tell it from every other row.

Outputs keep tokens for good, so a change to how one is computed needs a new `method`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from etl.databases.dialect import Dialect
from etl.databases.model import Column
from etl.errors import EtlError
from etl.sources.sql.layout import Layout
from etl.values.arrays import to_numpy

Tokens = npt.NDArray[np.uint64]

_COLUMN = "etl row token"


@dataclass(frozen=True)
class Tokenizer:
    """How to get the tokens of some columns: from the database by `sql`, or else from the rows."""

    method: str
    fields: pa.Schema
    columns: tuple[Column, ...]
    sql: str | None

    @classmethod
    def of(cls, dialect: Dialect, layout: Layout) -> "Tokenizer":
        """Make the tokenizer of all the columns of a layout."""
        backend = dialect.address.url.get_backend_name().replace("mariadb", "mysql")
        if write := {"postgresql": _postgres, "mysql": _mysql}.get(backend):
            # The database hashes its own values, whatever type they are to be read as.
            columns = tuple(layout.relation.column(column.name) for column in layout.columns)
            fields = pa.schema((column.name, column.type) for column in columns)
            return cls(backend, fields, columns, write(dialect, columns))
        return cls("client", layout.schema, layout.columns, None)

    @property
    def recipe(self) -> dict[str, str]:
        """Each column with its kind. While these stay the same, so does a row's token."""
        integer = pa.types.is_integer
        return {f.name: "integer" if integer(f.type) else str(f.type) for f in self.fields}

    def added_to(self, layout: Layout) -> Layout:
        """Return a layout with the further columns that `take` needs."""
        more = list(zip(self.columns, self.fields, strict=True))
        if self.sql:
            field = pa.field(_COLUMN, pa.uint64() if self.method == "mysql" else pa.int64())
            fetch = self.sql.replace("{", "{{").replace("}", "}}")
            more = [(Column(_COLUMN, field.type, fetch=fetch), field)]
        more = [pair for pair in more if pair[0].name not in layout.schema.names]
        columns = (*layout.columns, *(column for column, _ in more))
        schema = pa.schema([*layout.schema, *(field for _, field in more)])
        return replace(layout, columns=columns, schema=schema)

    def take(self, batch: pa.RecordBatch) -> Tokens:
        """Return the token of each row."""
        if not self.sql:
            return _client([batch[name] for name in self.fields.names])
        column = batch[_COLUMN]
        if column.null_count:
            raise EtlError("A row is too large for the server to hash. Raise max_allowed_packet.")
        return to_numpy(column, np.uint64)

    def is_in(self, tokens: Tokens) -> str:
        """Write the test for some tokens."""
        numbers = tokens.view(np.int64) if self.method == "postgresql" else tokens
        return f"{self.sql} IN ({', '.join(map(str, numbers.tolist()))})"


def _postgres(dialect: Dialect, columns: Sequence[Column]) -> str:
    """Use the functions of hash partitioning, which PostgreSQL cannot change between versions."""

    def term(seed: int, column: Column) -> str:
        name = dialect.quote(column.name)
        if pa.types.is_integer(column.type):
            # The function folds a number into 32 bits, so the seed carries the upper half.
            return f"hashint8extended({name}::int8, ({name}::int8 >> 32 << 16) + {seed})"
        if pa.types.is_timestamp(column.type):
            return f"hashfloat8extended(date_part('epoch', {name}), {seed})"
        return f'hashtextextended({name}::text COLLATE "C", {seed})'

    terms = (f"coalesce({term(i, column)}, {i})" for i, column in enumerate(columns, 1))
    return f"hashint4extended(0, {' # '.join(terms)})"


def _mysql(dialect: Dialect, columns: Sequence[Column]) -> str:
    """Join two CRCs, one from each end. MD5 would take several times as long as the scan."""

    def term(column: Column) -> str:
        value = column.fetch.format(dialect.quote(column.name))
        if pa.types.is_timestamp(column.type):
            value = f"CAST({value} AS DATETIME(6))"
        if pa.types.is_string(column.type):
            value = f"CAST(CONVERT({value} USING utf8mb4) AS BINARY)"
        elif not pa.types.is_binary(column.type):
            return f"IFNULL({value}, '')" if column.nullable else value
        return (
            f"IFNULL(LENGTH({value}), ''), IF(LENGTH({value}) > 255, SHA2({value}, 256), {value})"
        )

    text = f"CONCAT_WS(',', {', '.join(map(term, columns))})"
    return f"(CRC32({text}) << 32 | CRC32(REVERSE({text})))"


def _client(arrays: Sequence[pa.Array]) -> Tokens:
    # Imported late, as it is slow and the fast readers do without it. And whole: threads that
    # import one of its modules at once can deadlock.
    import pandas as pd

    hash_array = pd.util.hash_array
    tokens = np.zeros(len(arrays[0]), np.uint64)
    for array in arrays:
        kind, present = array.type, array.is_valid().to_numpy(zero_copy_only=False)
        if pa.types.is_temporal(kind):
            array = array.view(pa.int32() if kind.bit_width == 32 else pa.int64())
        if pa.types.is_integer(array.type) or pa.types.is_boolean(kind):
            values = pc.cast(array, pa.int64(), safe=False).fill_null(0)
        elif pa.types.is_floating(kind):
            values = array.cast(pa.float64()).fill_null(0)
        else:
            text = array.cast(pa.string()) if pa.types.is_decimal(kind) else array
            values = text.cast(pa.large_binary()).fill_null(b"")
        hashes = hash_array(values.to_numpy(zero_copy_only=False), categorize=False)
        tokens = hash_array(hash_array(tokens + present) ^ hashes)
    return tokens
