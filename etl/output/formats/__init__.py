"""How rows become bytes: text, CSV, JSON Lines and Parquet."""

from etl.output.formats.base import Format

__all__ = ["Format"]
