"""Turn a file's bytes into text. No other module knows of byte order marks."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import webencodings

from etl.errors import EtlError, UsageError

HEAD_SIZE = 1 << 10
"""How many of a file's first bytes `TextFile.of` needs."""

_CONVERT = "Convert it to CSV or Parquet first."
_EXCEL = "Use etl.read_excel."
# The binary formats that get read as text by mistake.
_SIGNATURES = {
    rb"PK\x03\x04.*(?:\[Content_Types\]\.xml|_rels/|docProps/|xl/)": ("an xlsx workbook", _EXCEL),
    rb"PK\x03\x04.*opendocument\.spreadsheet": (
        "an ods workbook",
        "Save the sheet as xlsx or CSV first.",
    ),
    rb"PK\x03\x04": (
        "a zip archive or an xlsx workbook",
        "End the name in .zip, or use etl.read_excel.",
    ),
    rb"\xd0\xcf\x11\xe0": ("an xls workbook", _EXCEL),
    rb"Obj\x01": ("an Avro file", "Use etl.read_avro."),
    rb"ORC": ("an ORC file", "Use etl.read_orc."),
    rb"SEQ[\x01-\x06]": ("a Hadoop SequenceFile", "Use etl.read_sequencefile."),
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


def check_encoding(encoding: str) -> str:
    """Return an encoding's standard name. A mark is always dropped, so utf-8-sig is utf-8."""
    try:
        "".encode(encoding)
    except (LookupError, TypeError):
        raise UsageError(
            f'There is no encoding {encoding!r}. Use a name such as "utf-16" or "cp1252".'
        ) from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def decode(data: bytes, encoding: str = "utf-8", errors: str = "strict") -> tuple[str, str]:
    """Return the text and its encoding: the one that a byte order mark names, else `encoding`."""
    unmarked = webencodings.Encoding(encoding, codecs.lookup(encoding))
    text, used = webencodings.decode(data, unmarked, errors)
    return text, used.codec_info.name


@dataclass(frozen=True)
class TextFile:
    """A file of text: its encoding, and the offset of its first character."""

    path: str
    encoding: str
    start: int

    @classmethod
    def of(cls, path: str, head: bytes, encoding: str) -> "TextFile":
        """Describe the file that begins with `head`, and is in `encoding` unless it is marked."""
        _refuse_binary(path, head)
        # The web has no UTF-32, so the library would take this mark for UTF-16's and a NUL.
        if not head.startswith(codecs.BOM_UTF32_LE):
            encoding = decode(head[:4], encoding, "ignore")[1]
        if head and encoding == "utf-16":
            raise _no_byte_order(path, encoding)
        mark = "\ufeff".encode(encoding, errors="ignore")
        return cls(path, encoding, len(mark) if head.startswith(mark) else 0)

    def transcode(self, data: Iterable[bytes], skip: bool) -> Iterator[bytes]:
        """Turn the file's bytes from `start` on into UTF-8.

        Bytes that are not valid raise an error. With `skip` they become bytes that are not valid
        UTF-8 either, so that the reader can reject the record around them.
        """
        decoder = codecs.getincrementaldecoder(self.encoding)(KEEP_INVALID if skip else "strict")
        position = self.start
        try:
            for chunk in data:
                position += len(chunk)
                yield decoder.decode(chunk).encode(errors="surrogateescape")
            yield decoder.decode(b"", final=True).encode(errors="surrogateescape")
        except UnicodeDecodeError as error:
            offset = position - len(error.object) + error.start
            reason = undecodable(error, self.encoding)
            raise EtlError(f"{self.path}, byte {offset}: {reason}") from None
        except UnicodeError:
            raise _no_byte_order(self.path, self.encoding) from None


def _refuse_binary(path: str, head: bytes) -> None:
    """Raise if a file's first bytes are those of a known format that is not text."""
    head = head[:HEAD_SIZE]
    if not _CONTROL.search(head):
        return
    for signature, (name, advice) in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            raise EtlError(f"{path} is not text: it looks like {name}. {advice}")


def _no_byte_order(path: str, encoding: str) -> EtlError:
    return EtlError(
        f'{path} has no byte order mark. Pass encoding="{encoding}-le" or "{encoding}-be".'
    )


def undecodable(error: UnicodeDecodeError, encoding: str) -> str:
    """Say which bytes are not valid, and what to do."""
    return (
        f"0x{error.object[error.start : error.end].hex()} is not valid {encoding}. "
        'Pass the file\'s encoding=, such as "gb18030" or "cp1252".'
    )


def _keep_invalid(error: UnicodeError) -> tuple[str | bytes, int]:
    """Stand in for each bad byte with one that UTF-8 never holds, in either direction."""
    assert isinstance(error, UnicodeDecodeError | UnicodeEncodeError)
    count = error.end - error.start
    return ("\udcff" if isinstance(error, UnicodeDecodeError) else b"\xff") * count, error.end


KEEP_INVALID = "etl-keep-invalid"
codecs.register_error(KEEP_INVALID, _keep_invalid)
