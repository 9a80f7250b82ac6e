"""From a location in an Iceberg table to the store that holds it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from etl.errors import EtlError
from etl.storage import resolve
from etl.storage.base import Store

# Each storage option, and the properties that give it. The first of them that is set wins.
_S3 = {
    "endpoint_url": ("s3.endpoint",),
    "key": ("s3.access-key-id", "client.access-key-id"),
    "secret": ("s3.secret-access-key", "client.secret-access-key"),
    "token": ("s3.session-token", "client.session-token"),
    "profile": ("s3.profile-name", "client.profile-name"),
    "region": ("s3.region", "client.region"),
}
_ENCRYPTION = {
    "ServerSideEncryption": ("s3.server-side-encryption",),
    "SSEKMSKeyId": ("s3.sse-kms-key-id",),
}
_HDFS = {"user": ("hdfs.user",)}
_ROLES = ("s3.role-arn", "client.role-arn")
_S3_SCHEME = re.compile(r"(?i)s3[an]?://")
_HDFS_SCHEME = re.compile(r"(?i)(hdfs|viewfs):/")
_ON_A_SERVER = re.compile(r"(?P<root>(?:s3|hdfs)://[^/]*)(?P<path>(?:/[^/]+)+)/?")


@dataclass(frozen=True)
class Storage:
    """Reaches a table's files without its catalog. It is small and picklable, and holds keys.

    It keeps the stores that it has found, so that workers use the client's servers and user.
    """

    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    _stores: dict[str, Store] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, properties: Mapping[str, Any]) -> Self:
        """Keep what concerns storage of `table.io.properties`, which has any vended keys too."""
        prefixes = ("s3.", "client.", "hdfs.")
        return cls({k: str(value) for k, value in properties.items() if k.startswith(prefixes)})

    def locate(self, location: str) -> tuple[Store, str]:
        """Return the store and the path of a file or folder."""
        url = self.url(location)
        if not (parts := _ON_A_SERVER.fullmatch(url)):
            return resolve(url, self.options(location))
        if parts["root"] not in self._stores:
            self._stores[parts["root"]], _ = resolve(url, self.options(location))
        return self._stores[parts["root"]], parts["path"]

    def url(self, location: str) -> str:
        """Spell a location as `etl.storage.resolve` takes it."""
        if scheme := _S3_SCHEME.match(location):
            return f"s3://{location[scheme.end() :]}"
        if location.startswith("hdfs:///") and (host := self.properties.get("hdfs.host")):
            port = self.properties.get("hdfs.port")
            return f"hdfs://{host}{f':{port}' if port else ''}{location.removeprefix('hdfs://')}"
        return location

    def options(self, location: str) -> dict[str, Any]:
        """Return the `storage_options` for a location."""
        if _HDFS_SCHEME.match(location):
            return self._chosen(_HDFS)
        if not _S3_SCHEME.match(location):
            return {}
        options = self._chosen(_S3)
        unusable = _ROLES if "key" in options else (*_ROLES, "s3.signer")
        if login := next((name for name in unusable if self.properties.get(name)), None):
            raise EtlError(
                f'Cannot reach {location} with the catalog\'s property "{login}". Give it '
                '"s3.access-key-id" and "s3.secret-access-key", or "s3.profile-name", instead.'
            )
        if region := options.pop("region", None):
            options["client_kwargs"] = {"region_name": region}
        if self._is_set("s3.anonymous"):
            options["anon"] = True
        config: dict[str, Any] = {}
        if self._is_set("s3.force-virtual-addressing"):
            config["s3"] = {"addressing_style": "virtual"}
        if proxy := self.properties.get("s3.proxy-uri"):
            config["proxies"] = {"http": proxy, "https": proxy}
        more = {"config_kwargs": config, "s3_additional_kwargs": self._chosen(_ENCRYPTION)}
        return options | {name: value for name, value in more.items() if value}

    def _is_set(self, flag: str) -> bool:
        return self.properties.get(flag, "").lower() == "true"

    def _chosen(self, names: Mapping[str, tuple[str, ...]]) -> dict[str, Any]:
        return {
            option: self.properties[name]
            for option, candidates in names.items()
            for name in reversed(candidates)
            if self.properties.get(name)
        }
