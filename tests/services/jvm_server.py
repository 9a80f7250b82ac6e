"""Servers that are one Java class of ours on jars from Maven, and reach local disk, HDFS and S3."""

import getpass
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from tests.services import ROOT, java
from tests.services.daemon import LOOPBACK, DaemonServer, claim_port, listening, saved_port
from tests.services.hdfs import java_environment, write_configuration
from tests.services.s3 import S3

S3A = "org.apache.hadoop.fs.s3a.S3AFileSystem"
OPEN_PACKAGES = (
    "java.lang",
    "java.lang.invoke",
    "java.net",
    "java.nio",
    "java.util",
    "sun.nio.ch",
    "sun.util.calendar",
)


@dataclass(frozen=True)
class JvmServer(DaemonServer):
    primary: S3  # It starts first, since its address goes into the settings.

    project: ClassVar[str]  # A folder in jvm/.
    main: ClassVar[str]  # A class there, which takes a host and a port.
    heap = "512m"
    install = f"`apt-get install {java.PACKAGES}`"
    stop_signal = signal.SIGKILL  # None has anything to save.

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{saved_port(self.folder, 'port')}"

    @property
    def warehouse(self) -> Path:
        """Where tables go that name no location. It is emptied at each start."""
        return self.folder / "warehouse"

    def installed(self) -> bool:
        return java.installed()

    def _properties(self) -> dict[str, object]:
        """Return the JVM's system properties, from which Hive and Spark take their settings."""
        return {}

    def _variables(self) -> dict[str, str]:
        return {}

    def _launch(self) -> None:
        (self.folder / "tmp").mkdir(parents=True, exist_ok=True)
        shutil.rmtree(self.warehouse, ignore_errors=True)
        home = ROOT / "jvm" / self.project
        classpath = java.build(java.HERE / "jvm" / self.project, home)
        # It goes first, since the jar of Iceberg's tests has a stand-in for one of its classes.
        (hadoop_aws,) = home.glob("jars/hadoop-aws-*.jar")
        s3 = self.primary.environment() if self.primary.running() else {}
        write_configuration(self.folder / "conf/core-site.xml", _hadoop_settings(s3))
        properties = {
            "java.net.preferIPv4Stack": "true",
            "java.io.tmpdir": self.folder / "tmp",
            "user.timezone": "UTC",
            **self._properties(),
        }
        port = claim_port(self.folder, "port")
        command = [
            *("java", *java.QUICK_START, f"-Xmx{self.heap}", "-XX:ReservedCodeCacheSize=200m"),
            *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPEN_PACKAGES),
            *(f"-D{name}={value}" for name, value in properties.items()),
            *("-cp", f"conf:{hadoop_aws}:{classpath}", self.main, LOOPBACK, port),
        ]
        own = {n: value for n, value in java_environment().items() if not n.startswith("AWS_")}
        self.daemon.start(command, env=own | s3 | self._variables())
        self.daemon.wait_until(lambda: listening(port))


def _hadoop_settings(s3: dict[str, str]) -> dict[str, object]:
    user = getpass.getuser()
    settings = {
        f"hadoop.proxyuser.{user}.hosts": "*",
        f"hadoop.proxyuser.{user}.groups": "*",
        "dfs.replication": 2,
        "fs.s3a.impl": "S3IsNotRunning",  # Fail, where the default would be to call Amazon.
    }
    if s3:
        settings |= {
            "fs.s3.impl": S3A,
            "fs.s3a.impl": S3A,
            "fs.s3a.endpoint": s3["AWS_ENDPOINT_URL"],
            "fs.s3a.endpoint.region": s3["AWS_DEFAULT_REGION"],
            "fs.s3a.path.style.access": "true",
            "fs.s3a.connection.ssl.enabled": "false",
            "fs.s3a.aws.credentials.provider": (
                "software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider"
            ),
            "fs.s3a.fast.upload.buffer": "array",
        }
    return settings
