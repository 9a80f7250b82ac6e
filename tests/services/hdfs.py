"""HDFS: a NameNode with WebHDFS, and three DataNodes, each a process on an address of its own."""

import getpass
import json
import os
import signal
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from tests.services import java
from tests.services.daemon import LOOPBACK, Daemon, claim_port, listening, run, saved_port

DATANODE_HOSTS = ("127.0.0.2", "127.0.0.3", "127.0.0.4")
SETTINGS = {
    # Two copies survive the loss of a DataNode, yet leave each block a host that lacks it.
    "dfs.replication": 2,
    "dfs.permissions.enabled": "true",
    "dfs.namenode.ec.system.default.policy": "RS-3-2-1024k",  # The smallest that clients write.
    "dfs.namenode.fs-limits.min-block-size": 512,
    "dfs.namenode.datanode.registration.ip-hostname-check": "false",
    "dfs.namenode.safemode.extension": 0,
    # Blocks left half-written by a stop must not keep the next start read-only.
    "dfs.namenode.safemode.threshold-pct": 0,
    "dfs.namenode.redundancy.considerLoad": "false",
    # Stop sending new blocks to a lost DataNode after three missed heartbeats, not ten minutes.
    "dfs.namenode.avoid.write.stale.datanode": "true",
    "dfs.namenode.stale.datanode.interval": 9000,
    "dfs.block.scanner.volume.bytes.per.second": 0,
    "dfs.datanode.directoryscan.interval": -1,
}
NAMENODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
DATANODE = "org.apache.hadoop.hdfs.server.datanode.DataNode"
KEY_SHELL = "org.apache.hadoop.crypto.key.KeyShell"
ZONE_KEY = "test"  # For encryption zones.


@dataclass(frozen=True)
class Hdfs:
    """A cluster whose state is all in `folder`. Whoever starts it is its superuser.

    A test that breaks things starts its own::

        with Hdfs(tmp_path / "hdfs") as hdfs:
            hdfs.kill_datanode("127.0.0.2")
            hdfs.start()  # Brings back whatever is down.
    """

    folder: Path
    settings: tuple[tuple[str, object], ...] = ()

    title = "HDFS"
    install = f"`apt-get install {java.PACKAGES}`"

    @property
    def url(self) -> str:
        return f"hdfs://{LOOPBACK}:{saved_port(self.folder, 'rpc')}"

    @property
    def webhdfs(self) -> str:
        return f"http://{LOOPBACK}:{saved_port(self.folder, 'http')}"

    @property
    def namenode(self) -> Daemon:
        return Daemon(self.folder, "namenode")

    def datanode(self, host: str) -> Daemon:
        return Daemon(self.folder, f"datanode-{host}")

    def installed(self) -> bool:
        return java.installed()

    def running(self) -> bool:
        return self.namenode.running()

    def start(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if not self.running():
            self.stop()  # DataNodes that outlived their NameNode may know it by an old port.
            self._start_namenode()
        down = [host for host in DATANODE_HOSTS if not self.datanode(host).running()]
        for host in down:
            self._start_datanode(host)
        self.namenode.wait_until(lambda: listening(saved_port(self.folder, "rpc")))
        for host in down:
            self.datanode(host).wait_until(lambda host=host: self._has_reported(host))
        user = getpass.getuser()
        for path, permission in (("/tmp", 1777), (f"/user/{user}", 755)):
            query = f"op=MKDIRS&permission={permission}&user.name={user}"
            _http(f"{self.webhdfs}/webhdfs/v1{path}?{query}", "PUT")

    def kill_datanode(self, host: str) -> None:
        self.datanode(host).stop(signal.SIGKILL)

    def stop(self) -> None:
        for host in DATANODE_HOSTS:
            self.kill_datanode(host)
        self.namenode.stop()

    def environment(self) -> dict[str, str]:
        return {"ETL_HDFS_URL": self.url, "HADOOP_CONF_DIR": str(self.folder / "conf")}

    def __enter__(self) -> "Hdfs":
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _start_namenode(self) -> None:
        claim_port(self.folder, "rpc")
        settings = {
            **SETTINGS,
            **dict(self.settings),
            "dfs.namenode.http-address": f"{LOOPBACK}:{claim_port(self.folder, 'http')}",
            "dfs.namenode.name.dir": (self.folder / "name").as_uri(),
        }
        write_configuration(self.folder / "conf/core-site.xml", {"fs.defaultFS": self.url})
        write_configuration(self.folder / "conf/hdfs-site.xml", settings)
        command, keys = java_command(self.folder), self.folder / "keys.jceks"
        provider = keys.as_uri().replace("file://", "jceks://file")
        if not keys.exists():
            create = [KEY_SHELL, "create", ZONE_KEY, "-provider", provider]
            run([*command, *create], env=java_environment())
        if not (self.folder / "name/current/VERSION").exists():
            run([*command, NAMENODE, "-format", "-force"], env=java_environment())
        own = f"-Dhadoop.security.key.provider.path={provider}"
        self.namenode.start([*command, NAMENODE, own], env=java_environment())

    def _start_datanode(self, host: str) -> None:
        settings = {
            "dfs.datanode.hostname": host,
            # A DataNode fails on a folder whose URL has a "%", as that of any odd path does.
            "dfs.datanode.data.dir": f"file:///proc/self/cwd/data-{host}",
            "hadoop.rpc.socket.factory.class.default": "OwnAddressSockets",
        }
        for name in ("address", "http.address", "ipc.address"):
            port = claim_port(self.folder, f"{host} {name}", host)
            settings[f"dfs.datanode.{name}"] = f"{host}:{port}"
        flags = [f"-D{name}={value}" for name, value in settings.items()]
        command = [*java_command(self.folder), f"-Down.address={host}", DATANODE, *flags]
        self.datanode(host).start(command, env=java_environment())

    def _has_reported(self, host: str) -> bool:
        """Ask the DataNode, since the NameNode lists a killed one as live for ten minutes."""
        port = saved_port(self.folder, f"{host} http.address")
        query = "qry=Hadoop:service=DataNode,name=DataNodeInfo"
        try:
            (state,) = _http(f"http://{host}:{port}/jmx?{query}")["beans"]
            (link,) = json.loads(state["BPServiceActorInfo"])
            (volume,) = json.loads(state["VolumeInfo"]).values()
        except (OSError, ValueError, KeyError):
            return False
        reported = link["maxBlockReportSize"] != "0" or not volume["numBlocks"]
        return link["ActorState"] == "RUNNING" and reported


def java_command(folder: Path) -> list[str]:
    (folder / "tmp").mkdir(exist_ok=True)
    return [
        "java",
        *java.QUICK_START,
        "-Xmx768m",
        "-Djava.net.preferIPv4Stack=true",
        f"-Djava.io.tmpdir={folder / 'tmp'}",
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        "-cp",
        f"{folder / 'conf'}:{java.classpath()}",
    ]


def write_configuration(path: Path, settings: dict[str, object]) -> None:
    root = ElementTree.Element("configuration")
    for name, value in settings.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = name
        ElementTree.SubElement(entry, "value").text = str(value)
    ElementTree.indent(root)
    path.parent.mkdir(exist_ok=True)
    ElementTree.ElementTree(root).write(path, encoding="utf-8")


def _http(url: str, method: str = "GET") -> dict:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, method=method), timeout=60) as response:
        return json.load(response)


def java_environment() -> dict[str, str]:
    """Keep the caller's Hadoop settings out, and let the JVM spell any file name."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("HADOOP_")}
    return {**kept, "LC_ALL": "C.UTF-8"}
