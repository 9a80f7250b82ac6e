"""What can be told of a user's SQL without parsing it."""

import re


def strip_terminator(sql: str, quoted: str, comment: str) -> str:
    """Cut off a final semicolon and the comments after it, given the patterns of a `Syntax`."""
    end = None
    tokens = rf"(?P<comment>{comment})|(?P<semicolon>;)|{quoted}|\S"
    for token in re.finditer(tokens, sql, re.DOTALL):
        if token["semicolon"]:
            end = token.start() if end is None else end
        elif not token["comment"]:
            end = None
    return sql[:end].strip().rstrip("; \t\r\n")


def is_ordered(query: str) -> bool:
    """Tell whether a query ends in an ORDER BY of its own."""
    return bool(re.search(r"(?i)\border\s+by\b(?:[^()]|\([^()]*\))*$", query))


def words(text: str) -> set[str]:
    """List whatever in some SQL could be the name of a table, view or function."""
    found = re.findall(r'`([^`]+)`|"([^"]+)"', text)
    return {*re.findall(r"[\w$]+", text), *("".join(quoted) for quoted in found)}
