"""Keep passwords, and the literals of users' SQL, out of text that is logged."""

import re
from collections.abc import Iterable

_PASSWORDS = re.compile(
    r"(?i):(?P<login>(?!//)[^:]+)@|(?:password|passwd|pwd|secret|token)\w*=(?P<setting>[^&;]+)"
)
_SERVER_SAYS = "Cannot read from "
_NAME = r"\b(?:column|relation|table|schema|database|role|user) (?P<q>[\"'`])[\w$. -]+(?P=q)"
_EXCERPT = re.compile(rf"(?is){_NAME}|\b[a-z]+n't\b|(?P<rest>(?:\bLINE \d+:|[\"'`]).*)")


def without_passwords(message: str, words: Iterable[str] = ()) -> str:
    """Blank out the password of a URL that was mistyped, or given in place of a path.

    `words` are those of a command line, where a password may hold spaces.
    """
    for found in (f for word in (*words, *message.split()) for f in _PASSWORDS.finditer(word)):
        password = found["login"] or found["setting"]
        message = message.replace(found[0], found[0].replace(password, "***"))
    return message


def without_excerpts(message: str) -> str:
    """Cut another program's message where it begins to quote anything but a name."""
    return _EXCERPT.sub(lambda found: "<hidden>" if found["rest"] else found[0], message)


def without_statements(message: str) -> str:
    """Cut one of our errors where a database's words in it may quote the user's SQL."""
    ours, start, theirs = message.partition(_SERVER_SAYS)
    return ours + start + without_excerpts(theirs)
