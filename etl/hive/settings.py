"""Where the metastore is, by the caller's word or by hive-site.xml."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from etl.errors import UsageError
from etl.storage.hdfs.settings import read_properties

_PORT = 9083
_FOLDERS = (
    ("HIVE_CONF_DIR", ""),
    ("HIVE_HOME", "conf"),
    ("SPARK_CONF_DIR", ""),
    ("SPARK_HOME", "conf"),
    ("HADOOP_CONF_DIR", ""),
)


@dataclass(frozen=True)
class Settings:
    """The hosts and ports of one metastore, and its Kerberos `service` if it demands that."""

    addresses: tuple[tuple[str, int], ...]
    service: str | None = None

    def __str__(self) -> str:
        return ",".join(f"thrift://{host}:{port}" for host, port in self.addresses)


def find_metastore(metastore: str | Settings | None = None, folder: str | None = None) -> Settings:
    """Settle `metastore=`. `folder` is the first place in which to look for hive-site.xml."""
    if isinstance(metastore, Settings):
        return metastore
    site = _hive_site(folder)
    configured = site.get("hive.metastore.uris") or site.get("metastore.thrift.uris")
    if not (urls := configured if metastore is None else metastore):
        raise UsageError(
            f'No metastore is named. Pass metastore="thrift://HOST:{_PORT}", or set HIVE_CONF_DIR '
            "to a folder whose hive-site.xml gives hive.metastore.uris."
        )
    addresses = tuple(_address(each.strip()) for each in str(urls).split(","))
    if site.get("hive.metastore.sasl.enabled", "").lower() != "true":
        return Settings(addresses)
    principal = site.get("hive.metastore.kerberos.principal") or "hive"
    return Settings(addresses, principal.partition("/")[0].partition("@")[0])


def _hive_site(first: str | None) -> dict[str, str]:
    folders = [Path(os.environ[name], below) for name, below in _FOLDERS if os.environ.get(name)]
    files = (each / "hive-site.xml" for each in ([Path(first), *folders] if first else folders))
    return next((read_properties(file) for file in files if os.path.exists(file)), {})


def _address(url: str) -> tuple[str, int]:
    try:
        parts = urlsplit(url)
        if parts.scheme == "thrift" and parts.hostname and "@" not in parts.netloc:
            return parts.hostname, parts.port or _PORT
    except ValueError:
        pass
    raise UsageError(
        f"A metastore's URL looks like thrift://HOST:{_PORT}, with commas between several. It is "
        "not HiveServer2's jdbc:hive2:// URL: see hive.metastore.uris in hive-site.xml."
    )
