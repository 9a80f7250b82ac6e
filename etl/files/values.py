"""The text parser, as the readers of JSON Lines and partition folders call it."""

from etl.values.parsing import parse as from_text

__all__ = ["from_text"]
