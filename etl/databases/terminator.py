"""Take the semicolon off a statement, which is to stand inside another."""

import re

# PostgreSQL's E'...' and $tag$...$tag$ mean nothing else elsewhere.
STANDARD_QUOTED = (
    r"""\b[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|`[^`]*`|(?<![\w$])(?P<tag>\$\w*\$).*?(?P=tag)"""
)
STANDARD_COMMENT = r"--[^\n]*|/\*.*?\*/"


def strip(sql: str, quoted: str, comment: str) -> str:
    """Cut off a final semicolon and the comments after it, given the dialect's patterns."""
    end = None
    tokens = rf"(?P<comment>{comment})|(?P<semicolon>;)|{quoted}|\S"
    for token in re.finditer(tokens, sql, re.DOTALL):
        if token["semicolon"]:
            end = token.start() if end is None else end
        elif not token["comment"]:
            end = None
    return sql[:end].strip().rstrip("; \t\r\n")
