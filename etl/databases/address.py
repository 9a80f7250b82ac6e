"""Where a database is, held so that its password cannot be printed."""

import re
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import NoReturn, Self
from urllib.parse import quote, quote_plus, unquote

import sqlalchemy as sa

from etl.databases.registry import EXAMPLE, PLACE_SETTING, USUAL_PORTS
from etl.errors import UsageError

_SECRET_NAME = (
    r"[\w.-]*(?:password|passwd|passphrase|passcode|pwd|secret|token|credential"
    r"|(?:api|access|account|private|encryption)_?key)[\w.-]*|pass|odbc_connect"
)
_SECRET_PARAMETER = re.compile(rf"(?is)([?&;](?:{_SECRET_NAME})=)(.*?)(?=&\w+=|$)")
_PARAMETERS = re.compile(r"(?:/[^/?@]*|@[^/?@]*)(\?\w+=)(?![^&=]*@[^&=/]*/)")
# A secret inside another part of a URL: an ODBC string, or a setting after the wrong mark.
_NESTED_SECRET = re.compile(rf"(?is)\b((?:{_SECRET_NAME})\s*=\s*)(.+)")
_USUAL_PORT = re.compile(rf":(?:{'|'.join(map(str, USUAL_PORTS))})(?=[,/]|$)")


@dataclass(frozen=True, repr=False)
class Address:
    """A database URL. Its text forms leave out the password and the parameters."""

    url: sa.URL
    _: KW_ONLY
    jars: tuple[str, ...] = ()
    driver: str | None = None
    """The class of a JDBC driver."""
    search_path: str | None = None
    """The schemas in which to look for a name that has none."""
    followed: tuple[tuple[str, str], ...] = ()
    """Other settings of the URL that the flavour follows, as its folder has parsed them."""
    notes: tuple[str, ...] = ()
    """What a plan should say of settings that are not followed."""

    @classmethod
    def parse(cls, url: str | sa.URL, user: str | None, password: str | None) -> "Address":
        """Read a SQLAlchemy URL, whose password need not be percent-encoded."""
        parsed = url if isinstance(url, sa.URL) else _parse(url)
        if parsed is None:
            # The text is not repeated, since nobody can tell which part of it is the password.
            raise UsageError(f"The database URL cannot be read. It should look like {EXAMPLE}.")
        if user is not None:
            parsed = parsed.difference_update_query(["user"]).set(username=user)
        if password is not None:
            parsed = parsed.difference_update_query(["password"]).set(password=password)
        return cls(parsed.set(drivername=parsed.drivername.lower()))

    def __repr__(self) -> str:
        url = self.url
        user = url.username and without_secrets(url.username)
        public = sa.URL.create(url.get_backend_name(), user, None, url.host, url.port)
        return without_secrets(f"{public}/{url.database or ''}")

    @property
    def scheme(self) -> str:
        """The word by which the URL names the kind of database."""
        return self.url.get_backend_name()

    @property
    def identity(self) -> str:
        """A text without secrets that differs where one table name would mean another table."""
        settings = {k.lower(): ",".join(v) for k, v in self.url.normalized_query.items()}
        odbc = re.findall(r"(?:^|;)\s*(\w+)=([^;]*)", settings.get("odbc_connect", ""))
        settings |= {name.lower(): value for name, value in odbc}
        chosen = [f"{k}={v}" for k, v in sorted(settings.items()) if PLACE_SETTING.fullmatch(k)]
        path = [f"search_path={self.search_path}"] if self.search_path else []
        return ";".join(map(without_secrets, [_USUAL_PORT.sub("", self._place()), *chosen, *path]))

    def setting(self, name: str) -> str | None:
        """Return one of the URL's settings, whatever its letter case."""
        settings = {key.lower(): values[-1] for key, values in self.url.normalized_query.items()}
        return settings.get(name.lower())

    def without(self, *names: str) -> Self:
        """Return the address less some settings, which are named in lower case."""
        gone = [name for name in self.url.query if name.lower() in names]
        return replace(self, url=self.url.difference_update_query(gone))

    def with_setting(self, name: str, value: str) -> Self:
        """Return the address with one more setting."""
        return replace(self, url=self.url.update_query_dict({name: value}))

    def noting_zone(self, zone: str | None) -> Self:
        """Have plans say that the session's time zone, if the URL gives one, is not followed."""
        if not zone or re.fullmatch(r"(?i)(etc/)?(utc|gmt)|[-+]?0?0:00", zone):
            return self
        note = (
            f"The URL sets the session's time zone to {zone}, but sessions run in UTC. "
            "Give each time in a filter or query its offset."
        )
        return replace(self, notes=(*self.notes, note))

    def _place(self) -> str:
        url = self.url
        port = f":{url.port}" if url.port else ""
        return f"{url.host}{port}/{url.database}" if url.host else str(url.database)

    def _settings(self) -> list[tuple[str, str]]:
        return [
            (name, each) for name, values in self.url.normalized_query.items() for each in values
        ]

    def _secrets(self) -> list[str]:
        url, settings = self.url, self._settings()
        secrets = [str(url.password or "")]
        secrets += [value for name, value in settings if re.fullmatch(_SECRET_NAME, name, re.I)]
        for part in (url.username, url.host, self._place(), *(value for _, value in settings)):
            if nested := _NESTED_SECRET.search(part or ""):
                # Nothing says where such a secret ends, so each possible end counts.
                ends = re.finditer(r"[;&,) ]|$", nested[2])
                secrets += [nested[2][: end.start()].strip("{}'") for end in ends]
        return secrets

    def scrub(self, text: str) -> str:
        """Blank out every secret in a message that a driver wrote."""
        return blanked(text, self._secrets())


def blanked(text: str, secrets: Iterable[str]) -> str:
    """Blank out secrets, in any of the ways that a driver may spell them."""
    forms = {form for secret in secrets if secret for form in _spellings(secret)}
    for form in sorted(forms, key=len, reverse=True):
        # A short password may also be part of a longer word, which gives nothing away.
        word = rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
        text = re.sub(word, "***", text) if len(form) < 8 else text.replace(form, "***")
    return text


def raise_alone(error: Exception) -> NoReturn:
    """Raise an error with no chain to the one being handled, which may hold a password."""
    try:
        raise error from None
    finally:
        error.__context__ = None


def without_secrets(part: str) -> str:
    """Cut a part of a URL off where a secret starts inside it."""
    return _NESTED_SECRET.sub(r"\1***", part)


def _spellings(secret: str) -> list[str]:
    """List the ways in which a driver may repeat a secret: as it is, encoded, or escaped."""
    encoded = [quote(secret, safe=""), quote_plus(secret)]
    return [secret, *encoded, repr(secret)[1:-1], repr(secret.encode())[2:-1]]


def _encode(secret: str) -> str:
    return quote(unquote(secret), safe="")


def _parse(text: str) -> sa.URL | None:
    if not isinstance(text, str):
        return None
    text = _SECRET_PARAMETER.sub(lambda match: match[1] + _encode(match[2]), text.strip())
    scheme, slashes, rest = text.partition("://")
    if not rest.startswith("/"):
        # SQLAlchemy ends the password at the first "@", and would take its tail for the host.
        cut = match.start(1) if (match := _PARAMETERS.search(rest)) else len(rest)
        login, at, place = rest[:cut].rpartition("@")
        user, colon, password = login.partition(":")
        login = _encode(user) + colon + _encode(password)
        rest = login + at + place + rest[cut:].replace("@", "%40")
    try:
        return sa.make_url(scheme + slashes + rest)
    except (sa.exc.ArgumentError, ValueError):
        return None
