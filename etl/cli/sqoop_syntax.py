"""The spellings of Sqoop's command line that click does not know."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import click

from etl.cli.redaction import suggestion
from etl.formats.decoding import decode

_ESCAPES = {"b": "\b", "n": "\n", "r": "\r", "t": "\t", '"': '"', "'": "'", "\\": "\\"}
# A value in double quotes is a name in these, which is read with or without them.
_NAMES = ("--table", "--split-by", "--check-column", "--merge-key")


def expand_options_files(args: list[str]) -> list[str]:
    """Put the words of each options file in the place of `--options-file PATH`."""
    words, expanded = iter(args), []
    for word in words:
        flag, equals, path = word.partition("=")
        if flag != "--options-file":
            expanded.append(word)
            continue
        path = path if equals else next(words, "")
        if not path:
            raise click.UsageError("--options-file needs a path.")
        try:
            expanded += _words(decode(Path(path).read_bytes())[0], path)
        except (OSError, UnicodeError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
            raise click.UsageError(f"Cannot read the options file {path}: {reason}.") from None
    return expanded


def _words(text: str, path: str) -> Iterator[str]:
    """Read one word a line. A backslash continues a line, and quotes around a word are dropped."""
    held = ""
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        line = line.strip()
        if not line or line.startswith("#"):
            continue
        if line.endswith("\\"):
            held += line[:-1]
            continue
        word, held = held + line, ""
        if word[0] in "'\"" and word.count(word[0]) == 1:
            raise click.UsageError(f"{path}, line {number}: the quote is not closed.")
        yield word[1:-1] if word[0] in "'\"" and word[-1] == word[0] else word
    if held:
        raise click.UsageError(f"{path} ends with a backslash, which continues nothing.")


def canonical(args: list[str], takes_value: Mapping[str, bool]) -> Iterator[list[str]]:
    """Yield each flag with its value. Sqoop takes any flag with one dash or two, as in `--m 1`.

    No error shows a word that is not a known flag, because it may be a password.
    """
    words = list(reversed(args))
    previous = "the command"
    while words:
        word = words.pop()
        if word == "--":
            yield [word]
            continue
        if not word.startswith("-"):
            raise click.UsageError(
                f"The word after {previous} belongs to no flag. Quote a value that holds spaces."
            )
        _, equals, value = word.partition("=")
        if (flag := _known(word, takes_value)) is None:
            if not re.fullmatch(r"(?s)-m\d+|-D.+|-e.*\s.*", word) or word[:2] not in takes_value:
                meant = suggestion(word.partition("=")[0], (f for f in takes_value if f[2:]))
                raise click.UsageError(f"The flag after {previous} is unknown.{meant}")
            flag, equals, value = word[:2], "=", word[2:]
        if not takes_value[flag]:
            if equals:
                raise click.UsageError(f"{flag} takes no value.")
            previous = flag
            yield [flag]
            continue
        previous = f"the value of {flag}"
        if equals:
            yield [flag, _unquoted(flag, value)]
        elif words and not _known(words[-1], takes_value):
            yield [flag, _unquoted(flag, words.pop())]
        else:
            yield [flag]


def _known(word: str, takes_value: Mapping[str, bool]) -> str | None:
    name = word.lstrip("-").partition("=")[0]
    spellings = (f"--{name}", f"-{name}") if word.startswith("-") else ()
    return next((flag for flag in spellings if flag in takes_value), None)


def _unquoted(flag: str, value: str) -> str:
    """Drop a pair of double quotes around a whole value, as Sqoop does."""
    match = re.fullmatch(r'"([^"]*|\\?")"', value)
    return match[1] if match and flag not in _NAMES else value


def sql_literal(text: str) -> str:
    """Read a value that Sqoop pastes into SQL, and that may therefore come in single quotes."""
    match = re.fullmatch(r"'((?:[^']|'')*)'", text.strip())
    return match[1].replace("''", "'") if match else text


def character(text: str) -> str:
    r"""Read a delimiter: itself, an escape such as \t, octal \001 or hex \0x01."""
    if len(text) == 1:
        return text
    if text[:1] == "\\" and text[1:] in _ESCAPES:
        return _ESCAPES[text[1:]]
    if match := re.fullmatch(r"\\0(?:[xX]([0-9a-fA-F]{1,4})|([0-7]{0,5}))", text):
        code = int(match[1], 16) if match[1] else int(match[2] or "0", 8)
        if not 0xD800 <= code <= 0xDFFF:
            return chr(code)
    raise ValueError(r"It is not one character. Write it as ',', '\t', '\001' or '\0x01'.")


def java_string(text: str) -> str:
    r"""Undo the escapes of a Java literal, which is what Sqoop makes of a marker such as \\N."""

    def undo(match: re.Match[str]) -> str:
        octal, unicode, other = match.groups()
        if other:
            return _ESCAPES.get(other, match[0])
        return chr(int(octal, 8) if octal else int(unicode, 16))

    return re.sub(r"\\(?:([0-3]?[0-7]{1,2})|u(?![dD][89a-fA-F])([0-9a-fA-F]{4})|(.))", undo, text)
