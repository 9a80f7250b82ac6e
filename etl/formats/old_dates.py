"""The legacy calendar in Avro and ORC, which is that of Spark's and Hive's Parquet."""

import pyarrow as pa

from etl.errors import EtlError
from etl.formats.parquet.calendars import Calendar


def rebased(name: str, values: pa.Array, zone: str | None = "UTC") -> pa.Array:
    """Return the dates or timestamps that are spelled as a writer of Julian days spelled these."""
    try:
        return Calendar(True, True, False, zone).rebase(name, values)
    except EtlError as error:
        fault, _, _ = str(error).rpartition(" Leave")  # The rest is advice for Parquet.
        raise EtlError(
            f"{fault} Leave the column out with columns=, or have the file written again in the "
            "proleptic Gregorian calendar."
        ) from None
