"""Where a database is, held so that its password cannot be printed."""

import re
from dataclasses import dataclass
from urllib.parse import quote, quote_plus, unquote

import sqlalchemy as sa

from etl.errors import UsageError

_SECRET_NAME = r"\w*(?:password|passwd|pwd|secret|token)\w*|odbc_connect"
_SECRET_PARAMETER = re.compile(rf"(?i)([?&](?:{_SECRET_NAME})=)(.*?)(?=&\w+=|$)")
_PARAMETERS = re.compile(r"(?:/[^/?@]*|@[^/?@]*)(\?\w+=)(?![^&=]*@[^&=/]*/)")
_PASSWORD_IN_VALUE = re.compile(r"(?i)(?:password|pwd)=([^;]+)")


@dataclass(frozen=True, repr=False)
class Address:
    """A database URL. Its text forms leave out the password and the parameters."""

    url: sa.URL

    @classmethod
    def parse(cls, url: str | sa.URL, user: str | None, password: str | None) -> "Address":
        """Read a SQLAlchemy URL, whose password need not be percent-encoded."""
        parsed = url if isinstance(url, sa.URL) else _parse(url)
        if parsed is None:
            # The text is not repeated, since nobody can tell which part of it is the password.
            raise UsageError(
                "The database URL cannot be read. It should look like "
                "postgresql://user:password@host:5432/database or sqlite:///path/to/file.db."
            )
        if user is not None:
            parsed = parsed.difference_update_query(["user"]).set(username=user)
        if password is not None:
            parsed = parsed.difference_update_query(["password"]).set(password=password)
        return cls(parsed)

    def __repr__(self) -> str:
        url = self.url
        public = sa.URL.create(url.get_backend_name(), url.username, None, url.host, url.port)
        return f"{public}/{url.database or ''}"

    def scrub(self, text: str) -> str:
        """Blank out every secret in a message that a driver wrote."""
        secrets = [str(self.url.password or "")]
        for name, values in self.url.normalized_query.items():
            if re.fullmatch(_SECRET_NAME, name, re.IGNORECASE):
                secrets += [*values, *_PASSWORD_IN_VALUE.findall(";".join(values))]
        forms = {form for s in secrets if s for form in (s, quote(s, safe=""), quote_plus(s))}
        for form in sorted(forms, key=len, reverse=True):
            # A short password may also be part of a longer word, which gives nothing away.
            text = re.sub(rf"(?<![^\W_]){re.escape(form)}(?![^\W_])", "***", text)
        return text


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
