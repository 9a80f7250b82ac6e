"""A JDBC URL with its jars, held so that its password cannot be printed."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import unquote, unquote_plus

import sqlalchemy as sa

from etl.databases.address import Address, without_secrets
from etl.databases.registry import JDBC_EXAMPLE
from etl.errors import UsageError

Jars = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
"""One or more jars, folders of jars, or globs."""

# Each driver has its own marks before and between settings: ?a=1&b=2, ;a=1;b=2, :a=1;b=2, /a=1,b=2.
_BEFORE_SETTINGS = re.compile(r"(?is)(jdbc:teradata://[^/]*|.*?(?=[?;:]))(.)(?=[a-z][\w.]*=)")
_BETWEEN = {"?": "&", "/": ","}
_USER = r"(?P<start>jdbc:[\w:-]+//)(?P<user>[^:/?;(\[]*):"
_PORT = r"\d+(?:[/?;,]|$)"
_LATER_AT = r".*@[\w.,:-]+/\w*[?;]\w+=.*@"  # An @ in a setting, after a host and a database.
# The password may hold any mark, so it runs to the last @ that a host follows. What looks like a
# port is one if a setting comes before that @.
_LOGINS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        rf"{_USER}(?!{_LATER_AT})(?P<password>(?!{_PORT}).*|[^=]*)@(?=[\w.,:\[\]-]+/)",
        rf"{_USER}(?!{_PORT})(?P<password>.*?)@(?=[^@/?;]*(?:[/;?][^@=]*)?(?:=|$))",
        rf"{_USER}(?P<password>[^=]*)@(?=[\w.-]+(?::\d+)?(?:[?;]|$))",
    )
]
_ORACLE_LOGIN = re.compile(r'(?is)(jdbc:oracle:\w+:)([^/@]+)/"?(.*?)"?(?=@[^@]*$)')
_USER_IS_SCHEMA = ("oracle", "db2", "as400", "derby")


@dataclass(frozen=True, repr=False)
class JdbcAddress(Address):
    """`text` is for the driver, and has no login. `url` holds the login and the settings."""

    text: str = ""
    place: str = ""
    added: tuple[tuple[str, str], ...] = ()
    maven: str = field(default="", compare=False)
    """Where to get the usual driver."""
    has_native_url: bool = False
    """Whether a native driver reaches the database too, and the identity must be the same."""

    @property
    def scheme(self) -> str:
        """The word after "jdbc:", such as "derby"."""
        return self.place.split(":")[1].lower()

    def __repr__(self) -> str:
        database = self.setting("databaseName") or self.setting("database")
        return without_secrets(f"{self.place};database={database}" if database else self.place)

    def without(self, *names: str) -> Self:
        if all(self.setting(name) is None for name in names):
            return self
        return replace(super().without(*names), text=_cut(self.text, names)[1])

    def with_setting(self, name: str, value: str) -> Self:
        # A driver is given the settings that its URL lacks as properties.
        return replace(super().with_setting(name, value), added=(*self.added, (name, value)))

    def _place(self) -> str:
        start = r"(?i)^jdbc:(\w+:(\w+:)?//)?" if self.has_native_url else "(?i)^jdbc:"
        place = re.sub(start, "", self.place)
        by_user = self.scheme in _USER_IS_SCHEMA and not self.setting("currentSchema")
        return f"{place};user={(self.url.username or '').lower()}" if by_user else place

    def _settings(self) -> list[tuple[str, str]]:
        # A driver may repeat its URL, where the settings stand as they were typed.
        return [*super()._settings(), *_cut(self.text, ())[2]]


def is_jdbc(url: object) -> bool:
    """Tell a JDBC URL from a SQLAlchemy one."""
    return isinstance(url, str) and url.lstrip().lower().startswith("jdbc:")


def parse(
    url: str,
    user: str | None = None,
    password: str | None = None,
    jars: Jars | None = None,
    driver: str | None = None,
) -> JdbcAddress:
    """Take the login out of a URL, because drivers repeat URLs in their errors and logs."""
    url = url.strip()
    if not re.match(r"(?i)jdbc:[\w-]+:", url):
        raise UsageError(f"The JDBC URL cannot be read. It should look like {JDBC_EXAMPLE}.")
    login: dict[str, str] = {}
    if found := _ORACLE_LOGIN.match(url):
        url, login = found[1] + url[found.end() :], {"user": found[2], "password": found[3]}
    elif found := next(filter(None, (each.match(url) for each in _LOGINS)), None):
        url = found["start"] + url[found.end() :]
        login = {name: unquote(found[name]) for name in ("user", "password")}

    place, text, pairs = _cut(url, ("user", "password"))
    settings: dict[str, str] = {}
    for name, value in pairs:
        decode = unquote_plus if name == "options" else unquote
        meant = decode(value) if url.startswith("?", len(place)) else _unbrace(value)
        if name.lower() in ("user", "password"):
            login[name.lower()] = meant
        else:
            settings[name] = meant

    user = login.get("user") if user is None else user
    password = login.get("password") if password is None else password
    holder = sa.URL.create("jdbc", user, password, query=settings)
    address = JdbcAddress(holder, text, place, jars=jar_paths(jars), driver=driver)
    if (address.setting("maxRows") or "0") not in ("0", "-1"):
        raise UsageError(
            f"{address}: the setting maxRows would cut each page short. Remove it. To read only "
            "some rows, put a limit in a query."
        )
    return address


def _cut(url: str, unwanted: Sequence[str]) -> tuple[str, str, list[tuple[str, str]]]:
    """Return what precedes the settings, the URL less the unwanted ones, and all as typed."""
    first = _BEFORE_SETTINGS.match(url)
    place, mark = first.groups() if first else (url, "")
    between = _BETWEEN.get(mark, ";")
    pairs = _pairs(url[len(place) + 1 :], between)
    kept = [f"{name}={value}" for name, value in pairs if name.lower() not in unwanted]
    # Db2 insists on a last semicolon.
    end = ";" if url.endswith(";") or place.lower().startswith("jdbc:db2") else ""
    return place, place + mark + between.join(kept) + end if kept else place, pairs


def _pairs(settings: str, between: str) -> list[tuple[str, str]]:
    """Cut only where a name follows, so that a password may hold the mark itself."""
    value = r"(\{(?:[^}]|\}\})*\}|.*?)"
    return re.findall(rf"(?s)([\w.-]+)={value}(?:{between}+\s*(?=[\w.-]+=)|;?$)", settings)


def _unbrace(value: str) -> str:
    braced = value.startswith("{") and value.endswith("}")
    return value[1:-1].replace("}}", "}") if braced else value


def jar_paths(jars: Jars | None) -> tuple[str, ...]:
    """Make the paths absolute, since workers may run in other folders."""
    if isinstance(jars, str):
        jars = [jars] if glob.glob(glob.escape(jars)) else re.split(f"[,{os.pathsep}]", jars)
    elif isinstance(jars, os.PathLike):
        jars = [jars]
    paths = (os.fspath(jar).strip().removeprefix("file://") for jar in jars or ())
    return tuple(os.path.abspath(os.path.expanduser(path)) for path in paths if path)
