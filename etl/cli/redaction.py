"""Report a bad command line without repeating it, since any word of it may be a password."""

import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator, Sequence

import click

from etl.redaction import passwords_in

_SECRET_VALUE = re.compile(r"(?:^|\0)-+(?:password|storage-option[=\0][^=\0]*)[=\0]([^\0]+)")
_LITERAL = re.compile(r"'([^']+)'")


def suggestion(word: str, known: Iterable[str]) -> str:
    """Name the known word that was probably meant, if there is one."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


@contextlib.contextmanager
def unquoted_usage_errors() -> Iterator[None]:
    """Replace those of click's errors that quote the word at fault."""
    try:
        yield
    except click.UsageError as error:
        if message := _reworded(error):
            raise click.UsageError(message, error.ctx) from None
        raise


def _reworded(error: click.UsageError) -> str | None:
    hidden = "It is not shown, in case it holds a password."
    if isinstance(error, click.NoSuchOption):
        meant = suggestion(error.option_name, error.possibilities or ())
        return f"One of the flags is unknown. {hidden}{meant}"
    if isinstance(error, click.NoSuchCommand):
        return (
            f"There is no such command.{suggestion(error.command_name, error.possibilities or ())}"
        )
    if error.message.startswith("Got unexpected extra"):
        return "There are too many arguments. Quote a value that holds spaces."
    if type(error) is click.BadParameter and error.param:
        kind, name = error.param.type, error.param.get_error_hint(error.ctx)
        if isinstance(kind, click.Choice):
            return f"{name} takes one of: {' '.join(map(str, kind.choices))}"
        if isinstance(kind, click.IntRange):
            return f"{name} takes a whole number from {kind.min}."
        if kind is click.INT:
            return f"{name} takes a whole number."
        if kind is click.FLOAT:
            return f"{name} takes a number, such as 0.8."
    return None


def without_secrets(message: str, words: Sequence[str]) -> str:
    """In another program's message, blank out each password, key and SQL literal that was typed."""
    secrets = {password for _, password in passwords_in(words)}
    secrets.update(_SECRET_VALUE.findall("\0".join(words)), *map(_LITERAL.findall, words))
    for secret in sorted(secrets, key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
    return message
