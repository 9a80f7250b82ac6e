"""Keep passwords, and the literals of users' SQL, out of text that is logged."""

import re
from collections.abc import Iterable, Iterator

_PASSWORDS = re.compile(
    r"(?i):(?P<login>(?!//)[^:]+)@|(?:password|passwd|pwd|secret|token)\w*=(?P<setting>[^&;]+)"
)
_S3_KEY = re.compile(r"(?i)\bs3a?:/+([^:/@]+):(?=.*@)")
_WITHOUT_LOGIN = re.compile(r"\w+://[\w.-]+:\d+/[^?;]*$")  # The port may be followed by any "@".
_SERVER_SAYS = "Cannot read from "
_NAME = r"\b(?:column|relation|table|schema|database|role|user) (?P<q>[\"'`])[\w$. -]+(?P=q)"
_EXCERPT = re.compile(rf"(?is){_NAME}|\b[a-z]+n't\b|(?P<rest>(?:\bLINE \d+:|[\"'`]).*)")


def without_passwords(message: str, words: Iterable[str] | None = None) -> str:
    """Blank out the password of a URL that was mistyped, or given in place of a path.

    It is sought in the `words` of a command line, or else in the message's own.
    """
    if words is None:
        words = [word for word in message.split() if not _WITHOUT_LOGIN.match(word)]
    for context, password in passwords_in(words):
        message = message.replace(context, context.replace(password, "***"))
    return message


def passwords_in(words: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each password in some URLs or settings: with the signs around it, and alone."""
    words = list(words)
    for found in (found for word in words for found in _PASSWORDS.finditer(word)):
        yield found[0], found["login"] or found["setting"]
    for found in (found for word in words for found in _S3_KEY.finditer(word)):
        yield found[0], found[1]


def without_excerpts(message: str) -> str:
    """Cut another program's message where it begins to quote anything but a name."""
    return _EXCERPT.sub(lambda found: "<hidden>" if found["rest"] else found[0], message)


def without_statements(message: str) -> str:
    """Cut one of our errors where a database's words in it may quote the user's SQL."""
    ours, start, theirs = message.partition(_SERVER_SAYS)
    return ours + start + without_excerpts(theirs)
