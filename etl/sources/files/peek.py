"""Look at the start of an input, where its name does not tell its format."""

from contextlib import nullcontext, suppress

from etl.formats.compression import DAMAGE, codec_of, decompress
from etl.formats.decoding import check_encoding, decode
from etl.formats.options import FileArguments, FileOptions, Paths
from etl.sources.files.listing import list_files, resolve_all

_HEAD = 64 << 10


def first_character(paths: Paths, arguments: FileArguments, encoding: str) -> str:
    """Return the first that is no space, or "". Missing and damaged files are left to a reader."""
    inputs, options = (
        resolve_all(paths, arguments.get("storage_options")),
        FileOptions.of(arguments),
    )
    encoding = check_encoding(encoding)
    for file in list_files(inputs, options.recursive, may_be_missing=lambda store, path: True):
        codec = codec_of(file.status.path, options.compression)
        with (
            suppress(*DAMAGE, UnicodeError),
            file.store.open(file.status.path) as stream,
            decompress(stream, codec) if codec else nullcontext(stream) as plain,
        ):
            if text := decode(plain.read(_HEAD), encoding, "ignore")[0].lstrip():
                return text[0]
    return ""
