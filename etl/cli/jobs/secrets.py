"""Keep passwords and keys out of a job that is about to be saved."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import unquote

import click

from etl.cli.common import note
from etl.cli.sqoop_command import Flag
from etl.databases.address import Address
from etl.databases.jdbc import address as jdbc
from etl.databases.registry import DATABASE_URL
from etl.errors import UsageError
from etl.redaction import without_passwords

HOW_TO_SUPPLY = "add `-- --password-file PATH` to --exec, or create the job with --password-file"
_SQL_FLAGS = ("-e", "--query", "--where", "--boundary-query")
_SQL_LITERAL = re.compile(r"'((?:[^']|'')*)'")
_CONNECTION_STRING = re.compile(r"(?i)\b(?:password|pwd)\s*=|://[^/\s:]*:[^/\s]+@")
_KEY_SETTING = re.compile(r"(?i)[^=]*(?:secret|key(?!tab)|token|pass|credential|connection_string)")
_SIGNED_URL = re.compile(r"(?i)://.*[?&][\w-]*(?:sig|signature|key|credential)=")


def without_password(flags: Sequence[Flag]) -> list[Flag]:
    """Put -P in the place of a password that --password or the URL gives."""
    values = {flag: value for flag, *value in flags}
    url, user, in_url = _split_login(values["--connect"][0])
    kept = [["--connect", url] if each[0] == "--connect" else each for each in flags]
    kept = [each for each in kept if each[0] != "--password"]
    if user and "--username" not in values:
        kept.append(["--username", user])
    if (in_url or "--password" in values) and values.keys().isdisjoint({"-P", "--password-file"}):
        note(
            "the password is not saved, so each run asks for it. To run unattended, "
            f"{HOW_TO_SUPPLY}."
        )
        kept.append(["-P"])
    return kept


def has_password_in_url(flags: Sequence[Flag]) -> bool:
    return any(_split_login(each[1])[2] for each in flags if each[0] == "--connect")


def refuse_secrets(words: Sequence[str]) -> None:
    """Raise if a command line holds a secret, without repeating it."""
    for before, word in zip(["", *words], words, strict=False):
        flag, equals, value = word.partition("=")
        if not (equals and flag.startswith("-")):
            flag, value = before if before.startswith("-") else "", word
        if flag == "--connect" or DATABASE_URL.match(value):
            is_secret, flag, placeholder = _is_secret_url(value), "--connect", "URL"
        else:
            is_secret, placeholder = _is_secret(flag, value), "..."
        if is_secret:
            later = f"`etl job --exec NAME -- {flag} {placeholder}`"
            advice = f"give it at run time, as in {later}" if flag else "put it in the environment"
            raise UsageError(
                f"{flag or 'A path'} holds a password or a key, and a job saves none. Create the "
                f"job without the secret, and {advice}."
            )


@contextmanager
def explaining_no_answer() -> Iterator[None]:
    """Say how to supply the password where nobody is there to type it."""
    try:
        yield
    except click.Abort as error:
        if isinstance(error.__context__, EOFError):
            raise UsageError(f"The job needs a password: {HOW_TO_SUPPLY}.") from None
        raise


def _address(url: str) -> Address:
    return jdbc.parse(url) if jdbc.is_jdbc(url) else Address.parse(url, None, None)


def _split_login(url: str) -> tuple[str, str | None, bool]:
    """Return a URL without its password, a user that went with that, and whether it had one."""
    address = _address(url)
    parsed = address.url
    if parsed.password is None and "password" not in parsed.query:
        return url, None, False
    if isinstance(address, jdbc.JdbcAddress):
        return address.text, parsed.username, bool(parsed.password)
    bare = parsed._replace(password=None).difference_update_query(["password"])
    return bare.render_as_string(), None, bool(parsed.password or parsed.query.get("password"))


def _is_secret_url(url: str) -> bool:
    address = _address(url)
    # Decoded, a secret stands in the URL as the address knows it.
    return any(address.scrub(text) != text for text in (url, unquote(url)))


def _is_secret(flag: str, value: str) -> bool:
    if flag in _SQL_FLAGS:  # As dblink and OPENROWSET take them.
        return any(map(_CONNECTION_STRING.search, _SQL_LITERAL.findall(value)))
    if flag.endswith("-storage-option") and _KEY_SETTING.match(value):
        return True
    has_host = "//" in value and ":///" not in value
    return has_host and (without_passwords(value) != value or bool(_SIGNED_URL.search(value)))
