"""The bytes that mean something in a CSV file."""

from dataclasses import dataclass

LF, CR = b"\n\r"


@dataclass(frozen=True)
class Syntax:
    """The bytes that give a file its structure. `quote` and `escape` may be empty.

    If `padded`, one space after a delimiter is no part of the field. If `lf_only`, CR is data.
    """

    delimiter: bytes
    quote: bytes = b'"'
    escape: bytes = b""
    padded: bool = False
    lf_only: bool = False
