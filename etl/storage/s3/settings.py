"""Read an s3:// URL, and `storage_options` by the names that s3fs gives them."""

import os
import pickle
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from etl.errors import UsageError, require_known

SCHEMES = ("s3", "s3a")

_ALIASES = {"username": "key", "password": "secret"}
_OPTIONS = (
    *("key", "secret", "token", "profile", "anon", "endpoint_url", "use_ssl", "requester_pays"),
    *("client_kwargs", "config_kwargs", "s3_additional_kwargs"),
)
# These tune the caches and buffers of s3fs, and change no result.
_WITHOUT_EFFECT = (
    *("default_block_size", "default_fill_cache", "default_cache_type", "version_aware"),
    *("cache_regions", "max_concurrency", "fixed_upload_size", "local_expiry_check"),
    *("use_listings_cache", "listings_expiry_time", "max_paths", "skip_instance_cache"),
    *("asynchronous", "batch_size"),
)
# A secret may hold a "/", and an access point's name stands in for a bucket's.
_LOCATION = re.compile(
    r"(?:(?!arn:)(?P<key>[^:/@]+):(?P<secret>.*?)@)?"
    r"(?P<bucket>arn:[\w:-]+:accesspoint[/:][\w.-]+|[\w.-]+)(?P<path>/.*)?",
    re.DOTALL,
)


@dataclass(frozen=True)
class Settings:
    """The checked options. They are kept pickled, to be hashable and to show in no traceback."""

    _pickled: bytes = field(repr=False, metadata={"secret": True})

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Settings":
        from fsspec.config import conf  # It has the FSSPEC_S3_* variables and fsspec's files.

        for name, value in given.items():
            if name in SCHEMES and not isinstance(value, Mapping):
                raise UsageError(f'The S3 option "{name}" takes a dict.')
        named: dict[str, Any] = {}
        for each in (conf, given):  # Both may have the options under the name of the scheme.
            named |= {**each.get("s3a", {}), **each.get("s3", {})}
        named |= {name: value for name, value in given.items() if name not in SCHEMES}
        options = {
            _ALIASES.get(name, name): value
            for name, value in named.items()
            if value is not None and name not in _WITHOUT_EFFECT
        }
        require_known("S3 option", options, _OPTIONS)
        for name, value in options.items():
            if name.endswith("_kwargs") and not isinstance(value, Mapping):
                raise UsageError(f'The S3 option "{name}" takes a dict.')
            if name in ("anon", "use_ssl", "requester_pays") and isinstance(value, str):
                options[name] = value.lower() in ("true", "yes", "1")  # As a command line gives it.
        # The client's endpoint travels with the job, or a worker might write to another store.
        if os.getenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "").lower() != "true":
            options["usual_url"] = os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
        return cls(pickle.dumps(options))

    @property
    def options(self) -> dict[str, Any]:
        return dict(pickle.loads(self._pickled))


def parse(location: str, options: Mapping[str, Any]) -> tuple[str, str, Settings]:
    """Return the bucket, the path and the settings for what follows "s3://" in a URL."""
    if not (found := _LOCATION.fullmatch(location)):
        raise UsageError("An S3 URL starts with the name of a bucket, as in s3://bucket/folder.")
    if found["key"]:
        options = {**options, "key": unquote(found["key"]), "secret": unquote(found["secret"])}
    return found["bucket"], (found["path"] or "").rstrip("/") or "/", Settings.of(options)
