"""Name the binary formats that get read as text by mistake."""

import re

from etl.errors import EtlError

HEAD_SIZE = 1 << 10
"""How many of a file's first bytes `refuse_binary` needs."""

_CONVERT = "Convert it to CSV or Parquet first."
_SAVE = "Save the sheet as CSV first."
_FORMATS = {
    rb"PK\x03\x04.*(?:\[Content_Types\]\.xml|_rels/|docProps/|xl/)": ("an xlsx workbook", _SAVE),
    rb"PK\x03\x04.*opendocument\.spreadsheet": ("an ods workbook", _SAVE),
    rb"PK\x03\x04": ("a zip archive or an xlsx workbook", "Unpack it, or save the sheet as CSV."),
    rb"\xd0\xcf\x11\xe0": ("an xls workbook", _SAVE),
    rb"Obj\x01": ("an Avro file", _CONVERT),
    rb"ORC": ("an ORC file", _CONVERT),
    rb"SEQ[\x01-\x06]": ("a Hadoop SequenceFile", _CONVERT),
    rb"RCF\x01": ("a Hive RCFile", _CONVERT),
    rb"ARROW1": ("an Arrow (Feather) file", _CONVERT),
    rb"PAR1": ("a Parquet file", "Use etl.read_parquet."),
    rb"SQLite format 3": ("a SQLite database", "Use etl.read_sql."),
    rb"\x1f\x8b\x08": ("gzip", 'End the name in .gz, or pass compression="gzip".'),
    rb"BZh\d1AY": ("bzip2", 'End the name in .bz2, or pass compression="bzip2".'),
    rb"\x28\xb5\x2f\xfd": ("zstd", 'End the name in .zst, or pass compression="zstd".'),
    rb"\xfd7zXZ": ("xz", 'End the name in .xz, or pass compression="xz".'),
}
# A header may well begin with "ORCID" or "PAR1", but it holds no such bytes. Hive's delimiters
# are \x01 to \x03.
_CONTROL = re.compile(rb"[\x00\x04-\x08\x0e-\x19]")


def refuse_binary(path: str, head: bytes) -> None:
    """Raise if a file's first bytes are those of a known format that is not text."""
    head = head[:HEAD_SIZE]
    if not _CONTROL.search(head):
        return
    for signature, (name, advice) in _FORMATS.items():
        if re.match(signature, head, re.DOTALL):
            raise EtlError(f"{path} is not text: it looks like {name}. {advice}")
