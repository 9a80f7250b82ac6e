"""A TOML file, which can say on what line a key stands, and take `${NAME}` from the environment."""

import bisect
import os
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from etl.databases.registry import names_database
from etl.errors import UsageError

Key = tuple[str, ...]
"""The path to a value, such as ("tables", "orders", "mode")."""

_VARIABLE = re.compile(r"\$(?P<escaped>\$)?\{(?P<name>\w+)\}")
_SECRET_NAME = re.compile(r"(?i)pass|pwd|secret|token|salt|credential|key")
_MAY_BE_URLS = ("target", "catalog", "uri")


@dataclass(frozen=True, repr=False)
class Document:
    """The `text` of the file at `path`, and its `values` as they are written."""

    path: str
    text: str
    values: dict[str, Any]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Document":
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"sync takes the path of a TOML file, not a {type(path).__name__}.")
        name = os.fspath(path)
        if "://" in name:  # It may be a database's URL, so it is not repeated.
            raise UsageError("sync takes the path of a local TOML file, and not a URL.")
        try:
            with open(os.path.expanduser(name), encoding="utf-8-sig") as file:
                text = file.read()
            return cls(name, text, tomllib.loads(text))
        except OSError as error:
            raise UsageError(f"Cannot read {name}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise UsageError(f"{name} is not UTF-8 text, as TOML must be.") from None
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{name} is not valid TOML: {error}.") from None

    def error(self, key: Key, message: str) -> UsageError:
        """Make an error that begins with the place of a key."""
        section = f", in [{'.'.join(key[:2])}]" if key[0] == "tables" and key[2:] else ""
        return UsageError(f"{self.path}, line {self._line(key)}{section}: {message}")

    def _line(self, key: Key) -> int:
        """tomllib tells no positions, so find the statement after which the file has the key."""
        lines = self.text.split("\n")

        def has_key(last: int) -> bool:
            values: Any = {}
            for end in range(last + 1, len(lines) + 1):
                with suppress(tomllib.TOMLDecodeError):  # The value goes on in the next line.
                    values = tomllib.loads("\n".join(lines[:end]))
                    break
            for name in key:
                values = values.get(name) if isinstance(values, dict) else None
            return values is not None

        return bisect.bisect_left(range(len(lines)), True, key=has_key) + 1

    def expanded(self, key: Key, value: Any) -> Any:
        """Replace each `${NAME}` in a value's strings. `$${NAME}` stands for that very text."""
        if isinstance(value, dict):
            return {name: self.expanded((*key, name), each) for name, each in value.items()}
        if isinstance(value, list):
            return [self.expanded(key, each) for each in value]

        def look_up(found: re.Match[str]) -> str:
            if found["escaped"]:
                return found[0][1:]
            if (text := os.environ.get(found["name"])) is None:
                raise self.error(key, f"The environment variable {found['name']} is not set.")
            is_url = key == ("source",) or (key[-1] in _MAY_BE_URLS and names_database(value))
            return _within_url(found, text) if is_url else text

        return _VARIABLE.sub(look_up, value) if isinstance(value, str) else value

    @property
    def secrets(self) -> list[str]:
        """The values of the variables that are named like secrets. A server may quote them."""
        names = (found["name"] for found in _VARIABLE.finditer(self.text))
        return [text for name in names if _SECRET_NAME.search(name) and (text := os.getenv(name))]


def _within_url(found: re.Match[str], text: str) -> str:
    """Spell a login or a setting so that none of its characters means anything to the URL."""
    before, after = found.string[: found.start()], found.string[found.end() :]
    in_login = re.search(r"://[^/@?;]*$", before) and re.match(r"[^/?;]*@", after)
    # A variable that is all of the login holds the colon between the user and the password.
    if in_login and before.endswith("://") and after.startswith("@"):
        return ":".join(quote(each, safe="") for each in text.split(":", 1))
    if in_login or re.search(r"[?&]\w+=$", before):
        return quote(text, safe="")
    if re.search(r"(?i)[;:]password=$", before) and re.fullmatch(r"(?s)(;.*)?", after):
        return "{" + text.replace("}", "}}") + "}"
    return text
