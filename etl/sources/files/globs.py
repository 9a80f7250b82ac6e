"""Hadoop's glob syntax: `*`, `?`, `[a-z]`, `[^a]`, `[!a]`, nested `{a,b}` and backslash escapes."""

import re
from itertools import pairwise

from etl.errors import UsageError

_TOKEN = re.compile(r"\\.|\[[!^]?(?:\\.|[^\]/\\])+\]|.", re.DOTALL)


def is_glob(pattern: str) -> bool:
    """Whether a path holds any character that is special in a glob."""
    return any(char in pattern for char in "*?[{\\")


def alternatives(pattern: str) -> list[str]:
    """Expand every `{a,b}`. A brace without a partner stands for itself."""
    depth, cuts = 0, []
    for token in _TOKEN.finditer(pattern):
        if token[0] == "{":
            depth += 1
        if depth == 1 and token[0] in ("{", ",", "}"):
            cuts.append(token.start())
        if token[0] == "}" and depth:
            depth -= 1
            if not depth:
                head, tail = pattern[: cuts[0]], pattern[cuts[-1] + 1 :]
                return [
                    head + rest
                    for left, right in pairwise(cuts)
                    for rest in alternatives(pattern[left + 1 : right] + tail)
                ]
    return [pattern]


def compile_name(pattern: str) -> re.Pattern[str]:
    """Compile one path component, without braces, for `fullmatch`."""
    pieces = re.split(r"(?<!\\)\*+", pattern)
    first, *rest = ("".join(map(_translate, _TOKEN.findall(piece))) for piece in pieces)
    # Atomic groups keep a pattern with many stars from backtracking exponentially.
    middle = "".join(f"(?>.*?{piece})" for piece in rest[:-1])
    try:
        return re.compile(first + middle + (f".*{rest[-1]}" if rest else ""), re.DOTALL)
    except re.error as error:
        raise UsageError(f'"{pattern}" is not a valid glob: {error.msg}.') from None


def _translate(token: str) -> str:
    if token == "?":
        return "."
    if len(token) == 1 or token[0] == "\\":
        return re.escape(token[-1])
    negated = token[1] in "!^" and len(token) > 3
    members = re.findall(r"\\.|.", token[1 + negated : -1], re.DOTALL)
    body = "".join("-" if each == "-" else re.escape(each[-1]) for each in members)
    return f"[{'^' * negated}{body}]"
