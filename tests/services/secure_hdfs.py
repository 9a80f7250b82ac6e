"""HDFS as companies run it: Kerberos, encrypted connections, and two live NameNodes."""

import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

from tests.services import hdfs
from tests.services.daemon import LOOPBACK, Daemon, claim_port, listening, run, saved_port
from tests.services.kerberos import REALM, Realm

SERVICE = "secure"
NAMENODES = ("one", "two")
SUPERUSER = f"hdfs/{LOOPBACK}"
WEB = f"HTTP/{LOOPBACK}"
TOOLS = {
    "failover": "org.apache.hadoop.hdfs.tools.DFSHAAdmin",
    "shell": "org.apache.hadoop.fs.FsShell",
}


@dataclass(frozen=True)
class SecureHdfs:
    """A name service and its realm, for the length of a `with` block. Anyone may write in /."""

    folder: Path

    url = f"hdfs://{SERVICE}"

    @property
    def realm(self) -> Realm:
        return Realm(self.folder / "realm")

    @property
    def conf(self) -> Path:
        return self.folder / "conf"

    def namenode(self, name: str) -> Daemon:
        return Daemon(self.folder, f"namenode-{name}")

    def address(self, name: str) -> str:
        return f"hdfs://{LOOPBACK}:{saved_port(self.folder, f'rpc {name}')}"

    @property
    def datanode(self) -> Daemon:
        return Daemon(self.folder, "datanode")

    def __enter__(self) -> "SecureHdfs":
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for daemon in (self.datanode, *map(self.namenode, NAMENODES)):
            daemon.stop(signal.SIGKILL)
        self.realm.stop()

    def make(self, name: str, state: str) -> None:
        """Make a NameNode "Active" or "Standby"."""
        # Without "--forceactive" the tool would ask the other NameNode first, which may be dead.
        force = ["--forceactive"] if state == "Active" else []
        self._tool(
            "failover", "-Dipc.client.connect.max.retries=0", f"-transitionTo{state}", *force, name
        )

    def kill(self, name: str) -> None:
        self.namenode(name).stop(signal.SIGKILL)

    def _start(self) -> None:
        self.realm.start()
        keytab = self.realm.keytab(SUPERUSER, WEB)
        self.realm.ticket(SUPERUSER, keytab)
        self._configure(keytab)
        (self.folder / "edits").mkdir()
        first, second = NAMENODES
        run([*self._namenode_command(first), "-format", "-force"], env=self._environment())
        shutil.copytree(self.folder / f"name-{first}", self.folder / f"name-{second}")
        for name in NAMENODES:
            self.namenode(name).start(self._namenode_command(name), env=self._environment())
        self.datanode.start([*self._java(), hdfs.DATANODE], env=self._environment())
        for name in NAMENODES:
            port = saved_port(self.folder, f"rpc {name}")
            self.namenode(name).wait_until(lambda port=port: listening(port))
        self.make(first, "Active")
        self._tool("shell", "-chmod", "1777", "/")

    def _configure(self, keytab: Path) -> None:
        def address(name: str) -> str:
            return f"{LOOPBACK}:{claim_port(self.folder, name)}"

        (self.folder / "cookie-secret").write_text(self.realm.folder.name)
        core = {
            "fs.defaultFS": self.url,
            "hadoop.security.authentication": "kerberos",
            "hadoop.rpc.protection": "privacy",
            "hadoop.http.authentication.type": "kerberos",
            "hadoop.http.authentication.kerberos.principal": f"{WEB}@{REALM}",
            "hadoop.http.authentication.kerberos.keytab": keytab,
            "hadoop.http.authentication.signature.secret.file": self.folder / "cookie-secret",
            "hadoop.http.filter.initializers": (
                "org.apache.hadoop.security.AuthenticationFilterInitializer"
            ),
        }
        settings = {
            **hdfs.SETTINGS,
            "dfs.replication": 1,
            "dfs.nameservices": SERVICE,
            f"dfs.ha.namenodes.{SERVICE}": ",".join(NAMENODES),
            f"dfs.client.failover.proxy.provider.{SERVICE}": (
                "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
            ),
            # A folder that both can see takes the place of JournalNodes.
            "dfs.namenode.shared.edits.dir": (self.folder / "edits").as_uri(),
            "dfs.heartbeat.interval": 1,
            # The NameNode stays read-only until it has a place for blocks.
            "dfs.namenode.safemode.min.datanodes": 1,
            "dfs.block.access.token.enable": "true",
            "dfs.data.transfer.protection": "privacy",
            "ignore.secure.ports.for.testing": "true",
            "dfs.datanode.hostname": LOOPBACK,
            "dfs.datanode.data.dir": "file:///proc/self/cwd/data",
        }
        for role in ("namenode", "datanode"):
            settings[f"dfs.{role}.kerberos.principal"] = f"{SUPERUSER}@{REALM}"
            settings[f"dfs.{role}.keytab.file"] = keytab
        for name in ("address", "http.address", "ipc.address"):
            settings[f"dfs.datanode.{name}"] = address(name)
        for name in NAMENODES:
            for kind in ("rpc", "http"):
                key = f"dfs.namenode.{kind}-address.{SERVICE}.{name}"
                settings[key] = address(f"{kind} {name}")
        hdfs.write_configuration(self.conf / "core-site.xml", core)
        hdfs.write_configuration(self.conf / "hdfs-site.xml", settings)

    def _namenode_command(self, name: str) -> list[str]:
        folder = (self.folder / f"name-{name}").as_uri()
        own = [f"-Ddfs.ha.namenode.id={name}", f"-Ddfs.namenode.name.dir={folder}"]
        return [*self._java(), hdfs.NAMENODE, *own]

    def _tool(self, tool: str, *arguments: str) -> None:
        run([*self._java(), TOOLS[tool], *arguments], env=self._environment())

    def _java(self) -> list[str]:
        realm = f"-Djava.security.krb5.conf={self.realm.configuration}"
        return [*hdfs.java_command(self.folder), realm]

    def _environment(self) -> dict[str, str]:
        return {**hdfs.java_environment(), "KRB5CCNAME": str(self.realm.folder / "hdfs.cache")}
