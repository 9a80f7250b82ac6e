"""What Hadoop's configuration, the environment and `storage_options` say about an HDFS."""

import os
import pwd
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementInclude, ElementTree

from etl.errors import EtlError, UsageError, require_known

RPC_PORT = 8020
KERBEROS_OPTIONS = ("kerberos_principal", "kerberos_keytab", "kerberos_cache")

_ALIASES = {"block_size": "dfs.blocksize", "replication": "dfs.replication"}
_OPTIONS = ("user", "webhdfs", "config_dir", *_ALIASES, *KERBEROS_OPTIONS)
# What a worker needs to reach the cluster. The rest of the files may hold passwords.
_SHARED = re.compile(
    r"dfs\.(blocksize$|replication$|client\.|ha\.namenodes\.|http\.policy|data\.transfer\.prot"
    r"|namenode\.(rpc|https?)-address|user\.home)|fs\.(defaultFS|viewfs\.|permissions\.)"
    r"|hadoop\.security\.(authentication$|key\.provider\.path)|hadoop\.rpc\.protection"
)
_KEY_PROVIDER = "hadoop.security.key.provider.path"
_ADDRESS = re.compile(r"(?P<host>[\w.-]+|\[[0-9a-f:]+\])(:(?P<port>\d{1,5}))?", re.IGNORECASE)


@dataclass(frozen=True)
class NameService:
    """How to reach one HDFS. It is settled on the client, so workers need no Hadoop files.

    `address` is a NameNode's "host:port", or the name of a highly available name service.
    """

    address: str
    user: str
    settings: tuple[tuple[str, str], ...] = field(repr=False)

    def get(self, name: str, default: str = "") -> str:
        return next((value for key, value in self.settings if key == name), default)

    @property
    def kerberos(self) -> bool:
        return self.get("hadoop.security.authentication").lower() == "kerberos"

    def namenodes(self) -> list[str]:
        """Return the ids of a name service's NameNodes. A lone NameNode has none."""
        return re.findall(r"[^,\s]+", self.get(f"dfs.ha.namenodes.{self.address}"))

    def identity(self) -> str:
        """Return a name that all spellings of this HDFS's address share."""
        if self.namenodes():
            return self.address
        for name, value in self.settings:
            member = re.fullmatch(r"dfs\.namenode\.rpc-address\.([^.]+)\..+", name)
            if member and _numeric(value) == _numeric(self.address):
                return member[1]
        return _numeric(self.address)

    def web_addresses(self) -> list[str]:
        """Return the URLs at which this HDFS's NameNodes serve WebHDFS, where known."""
        if given := self.get("webhdfs"):
            return [each if "://" in each else f"http://{each}" for each in given.split(",")]
        secure = self.get("dfs.http.policy") == "HTTPS_ONLY"
        scheme, port = ("https", 9871) if secure else ("http", 9870)
        default = self.get("fs.defaultFS").removeprefix("hdfs://").rstrip("/")
        rpc, urls = "dfs.namenode.rpc-address", []
        for name, address in {rpc: default, **dict(self.settings)}.items():
            if not (name.startswith(rpc) and _ADDRESS.fullmatch(address)):
                continue
            suffix = name.removeprefix(rpc)
            if suffix.startswith(f".{self.address}.") or (
                not self.namenodes() and _numeric(address) == _numeric(self.address)
            ):
                web = self.get(f"dfs.namenode.{scheme}-address{suffix}", f"0.0.0.0:{port}")
                urls.append(f"{scheme}://{web.replace('0.0.0.0', _split(address)[0])}")
        return urls

    def number(self, name: str) -> int | None:
        """Read a setting such as "3", "128m" or "64MiB"."""
        if not (text := self.get(name)):
            return None
        if not (parts := re.fullmatch(r"([1-9]\d{0,11}) ?(?:([kmg])(?:i?b)?)?", text.lower())):
            raise UsageError(f'{name} is "{text}". Give a positive number, such as 3 or "128m".')
        return int(parts[1]) << 10 * " kmg".index(parts[2] or " ")

    def permission(self, widest: int) -> int:
        umask = self.get("fs.permissions.umask-mode", "022")
        if not re.fullmatch("[0-7]{1,4}", umask):
            raise UsageError(f'fs.permissions.umask-mode is "{umask}". Write it in octal, as 027.')
        return widest & ~int(umask, 8)


def find_name_service(
    scheme: str, authority: str, path: str, options: Mapping[str, Any]
) -> tuple[NameService, str]:
    """Return the HDFS that an hdfs:// or viewfs:// URL leads to, and the path on it."""
    settings = _settings(options)
    login, _, address = authority.rpartition("@")
    if not address:
        default = settings.get("fs.defaultFS", "")
        if not default.startswith(f"{scheme}://"):
            raise UsageError(
                f"{scheme}://{path} names no NameNode. Write hdfs://HOST:{RPC_PORT}{path}, or set "
                "HADOOP_CONF_DIR to a folder whose core-site.xml gives fs.defaultFS."
            )
        address = default.split("/")[2]
    if scheme == "viewfs":
        address, path = _mounted(settings, address, path)
    if f"dfs.ha.namenodes.{address}" not in settings:
        address = "{}:{}".format(
            *_split(settings.get(f"dfs.namenode.rpc-address.{address}", address))
        )
    user = settings.pop("user", "") or login.partition(":")[0] or current_user()
    return NameService(address, user, tuple(sorted(settings.items()))), path


def default_fs() -> str | None:
    """Return fs.defaultFS, such as "hdfs://nn:8020", or None where that is the local disk."""
    default = _settings({}).get("fs.defaultFS", "file:")
    return None if default.startswith("file:") else default.rstrip("/")


def home_folder() -> str:
    """Return the folder in which Hadoop's tools put a relative path, such as "/user/ada"."""
    prefix = _settings({}).get("dfs.user.home.dir.prefix", "/user")
    return f"{prefix.rstrip('/')}/{current_user()}"


def current_user() -> str:
    return os.environ.get("HADOOP_USER_NAME") or login_name()


@cache
def login_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # Containers often run under an id without a name.
        return "unknown"


def _settings(options: Mapping[str, Any]) -> dict[str, str]:
    given = {name: str(value) for name, value in options.items() if value is not None}
    require_known("HDFS storage option", (name for name in given if "." not in name), _OPTIONS)
    if "kerberos_principal" not in given and (names := given.keys() & KERBEROS_OPTIONS):
        raise UsageError(
            f"The storage option {min(names)} needs kerberos_principal too, such as "
            '"ada@EXAMPLE.COM". `klist` shows it.'
        )
    if given.keys() & KERBEROS_OPTIONS:
        given.setdefault("hadoop.security.authentication", "kerberos")
    folder = given.pop("config_dir", None) or os.environ.get("HADOOP_CONF_DIR")
    if not folder and (home := os.environ.get("HADOOP_HOME")):
        folder = f"{home}/etc/hadoop"
    files = [Path(folder, name) for name in ("core-site.xml", "hdfs-site.xml")] if folder else []
    found = _read(tuple((file, file.stat().st_mtime_ns) for file in files if os.path.exists(file)))
    return found | {_ALIASES.get(name, name): value for name, value in given.items()}


def read_properties(file: Path) -> dict[str, str]:
    """Read one of the XML files in which Hadoop and Hive keep their configuration."""
    try:
        root = ElementTree.parse(file).getroot()
        ElementInclude.include(root, base_url=str(file))
    except (OSError, SyntaxError) as error:
        raise EtlError(f"Cannot read Hadoop's configuration in {file}: {error}.") from None
    return {
        entry.findtext("name", "").strip(): entry.findtext("value", "").strip()
        for entry in root.iter("property")
    }


@lru_cache(maxsize=8)
def _read(files_and_times: tuple[tuple[Path, int], ...]) -> dict[str, str]:
    found: dict[str, str] = {}
    for file, _ in files_and_times:
        found |= read_properties(file)
    if not found.get(_KEY_PROVIDER, "").startswith("kms://"):
        found.pop(_KEY_PROVIDER, None)  # The client would refuse every path, encrypted or not.
    if "fs.default.name" in found:  # Hadoop still honours this older name.
        found.setdefault("fs.defaultFS", found["fs.default.name"])
    return {
        name: re.sub(r"\$\{(.+?)\}", lambda variable: found.get(variable[1], variable[0]), value)
        for name, value in found.items()
        if _SHARED.match(name) and value
    }


def _mounted(settings: Mapping[str, str], table: str, path: str) -> tuple[str, str]:
    prefix = f"fs.viewfs.mounttable.{table}.link"
    mounts = {"": settings.get(f"{prefix}Fallback", "")}
    for name, target in settings.items():
        if name.startswith(f"{prefix}."):
            mounts[name.removeprefix(f"{prefix}.").rstrip("/")] = target
    mount = max((each for each in mounts if f"{path}/".startswith(f"{each}/")), key=len)
    if not (found := re.fullmatch("hdfs://([^/]+)(.*?)/*", mounts[mount])):
        raise UsageError(f"Hadoop's configuration mounts no HDFS folder at viewfs://{table}{path}.")
    return found[1], (found[2] + path.removeprefix(mount)).rstrip("/") or "/"


def _split(address: str) -> tuple[str, int]:
    parts = _ADDRESS.fullmatch(address)
    if not parts or int(parts["port"] or 0) >= 2**16:
        raise UsageError(f"An HDFS URL must look like hdfs://HOST:{RPC_PORT}/folder/name.")
    return parts["host"], int(parts["port"] or RPC_PORT)


@lru_cache(maxsize=64)
def _numeric(address: str) -> str:
    host, port = _split(address)
    try:
        return f"{socket.gethostbyname(host)}:{port}"
    except (OSError, UnicodeError):
        return f"{host.lower()}:{port}"
