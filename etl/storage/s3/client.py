"""Requests to S3, whose faults are `EtlError`s and whose credentials show nowhere."""

import functools
import logging
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

from etl.errors import EtlError, TransientError, UsageError
from etl.storage.base import MissingPathError
from etl.storage.s3.settings import Settings

try:
    import botocore.config
    import botocore.exceptions
    import botocore.session
except ImportError:
    raise UsageError(
        's3:// paths need botocore. Run: pip install botocore (the extra "dask-etl[s3]" includes '
        "it)."
    ) from None

T = TypeVar("T")
U = TypeVar("U")

REQUESTS_AT_ONCE = 32

_CONFIG = {
    "connect_timeout": 5,
    "read_timeout": 60,
    "max_pool_connections": 4 * REQUESTS_AT_ONCE,
    "retries": {"mode": "standard", "total_max_attempts": 4},
}
_LOGIN = {"key": "aws_access_key_id", "secret": "aws_secret_access_key"}
_LOGIN["token"] = "aws_session_token"
_SECRET_NAME = re.compile(r"key|secret|token", re.IGNORECASE)
_CHANGED = ("PreconditionFailed", "ConditionalRequestConflict", "412")
_MISSING = ("NoSuchKey", "NoSuchUpload", "404")
PASSING = ("RequestTimeout", "SlowDown", "InternalError", "BadDigest", "IncompleteBody")
# An answer to HEAD has no body, so expired credentials are just a "400" there.
_REFUSED = ("ExpiredToken", "InvalidToken", "TokenRefreshRequired", "400")
_ADVICE = "Check the credentials, in storage_options or the AWS_* variables, and what they may do."

_lock = threading.Lock()
_is_ours = ContextVar("is_our_request", default=False)


class ConditionError(EtlError):
    """An object is not as a conditional request required."""


class DeniedError(EtlError):
    """The credentials are wrong, or do not allow a request."""


class Client:
    """One process's connections for some settings. Threads share it."""

    def __init__(self, settings: Settings) -> None:
        options = settings.options
        self._extra = dict(options.get("s3_additional_kwargs", {}))
        if options.get("requester_pays"):
            self._extra["RequestPayer"] = "requester"
        for name in [name for name in self._extra if name.startswith("SSECustomer")]:
            self._extra[f"CopySource{name}"] = self._extra[name]
        self._secrets = [*_secrets_in(options), *_secrets_in(_variables())]
        self._credentials: Any = None
        with self._faults("connect to S3"):
            self._client = self._connect(options)

    def _connect(self, options: dict[str, Any]) -> Any:
        arguments = {"use_ssl": options.get("use_ssl", True), **options.get("client_kwargs", {})}
        arguments |= {theirs: options[ours] for ours, theirs in _LOGIN.items() if ours in options}
        arguments["endpoint_url"] = (
            options.get("endpoint_url") or arguments.get("endpoint_url") or options.get("usual_url")
        )
        config = {**_CONFIG, **options.get("config_kwargs", {})}
        config.pop("connector_args", None)  # It is aiobotocore's own.
        if options.get("anon"):
            config["signature_version"] = botocore.UNSIGNED
        session = botocore.session.Session(profile=options.get("profile"))
        client = session.create_client("s3", config=botocore.config.Config(**config), **arguments)
        if not (options.get("anon") or arguments.get(_LOGIN["key"])):
            self._credentials = session.get_credentials()
        _filter_logs()
        return client

    def call(self, doing: str, operation: str, **arguments: Any) -> dict[str, Any]:
        """Make a request, and read any body. `doing` completes "Cannot ..." in an error."""
        meta = self._client.meta
        model = meta.service_model.operation_model(meta.method_to_api_mapping[operation])
        extra = {name: v for name, v in self._extra.items() if name in model.input_shape.members}
        with self._faults(doing):
            answer: dict[str, Any] = getattr(self._client, operation)(**extra | arguments)
            if "Body" in answer:
                answer["Body"] = answer["Body"].read()
        return answer

    @contextmanager
    def _faults(self, doing: str) -> Iterator[None]:
        token = _is_ours.set(True)
        try:
            yield
        except Exception as error:  # botocore lets those of urllib3 and of bad options through.
            kind, reason = _explained(error)
            fault = kind(f"Cannot {doing}: {self._masked(reason)}")
            # The fault keeps this as its context, which Dask would send on to the client.
            error.args, error.__context__, error.__cause__ = (), None, None
            raise fault from None
        finally:
            _is_ours.reset(token)

    def _masked(self, text: str) -> str:
        secrets = list(self._secrets)
        with suppress(Exception):  # Fetching them may be just what has failed.
            secrets += filter(None, self._credentials.get_frozen_credentials()[:3])
        for secret in sorted({each.strip() for each in secrets} - {""}, key=len, reverse=True):
            text = re.sub(rf"(?<![a-zA-Z]){re.escape(secret)}(?![a-zA-Z])", "***", text)
        return re.sub(r"(?<=://)[^/\s]*@|\?[^\s\"]+", "", text)


def client_for(settings: Settings) -> Client:
    """Return this process's client. It is made anew once the AWS variables have changed."""
    with _lock:
        return _cached(settings, os.getpid(), tuple(_variables().items()))


@functools.lru_cache(maxsize=16)
def _cached(settings: Settings, pid: int, variables: object) -> Client:
    return Client(settings)


def side_by_side(request: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """Make a request for each item. After a fault, those under way end and no more begin."""
    if len(items := list(items)) < 2:
        return list(map(request, items))
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(request, items))


def _explained(error: Exception) -> tuple[type[EtlError], str]:
    faults = botocore.exceptions
    if isinstance(error, faults.NoCredentialsError):
        return DeniedError, (
            "no credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or pass "
            'storage_options with "key" and "secret", "profile" or "anon".'
        )
    if not isinstance(error, faults.ClientError):
        passing = faults.ConnectionError | faults.HTTPClientError | faults.IncompleteReadError
        may_pass = isinstance(error, passing) and not isinstance(error, faults.SSLError)
        return TransientError if may_pass else EtlError, str(error) or type(error).__name__
    details = error.response.get("Error", {})
    code, status = details.get("Code"), error.response["ResponseMetadata"].get("HTTPStatusCode", 0)
    reason = f"{str(details.get('Message', '')).rstrip('.')} ({code})."
    if code in _MISSING:
        return MissingPathError, f"no such {'upload' if code == 'NoSuchUpload' else 'object'}."
    if code in _CHANGED:
        return ConditionError, "another program has just changed it."
    if code == "NoSuchBucket":
        return EtlError, "there is no such bucket. Make it first, or check the endpoint."
    if status in (401, 403) or code in _REFUSED:
        return DeniedError, f"{reason} {_ADVICE}"
    may_pass = code in PASSING or status in (429, 500, 502, 503, 504)
    return TransientError if may_pass else EtlError, reason


def _variables() -> dict[str, str]:
    return {name: os.environ[name] for name in os.environ if name.startswith("AWS_")}


def _secrets_in(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets_in(value)
        elif isinstance(value, str) and _SECRET_NAME.search(name):
            yield value


def _filter_logs() -> None:
    """At the level DEBUG, botocore logs each request with its token and its rows."""
    for name in list(logging.root.manager.loggerDict):
        if name.startswith("botocore"):
            logging.getLogger(name).addFilter(_may_be_logged)


def _may_be_logged(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG or not _is_ours.get()


_filter_logs()
