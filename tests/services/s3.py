"""SeaweedFS as S3, with a key that may do everything and a bucket, both named etl."""

import json
import os
import signal
from dataclasses import dataclass

from tests.services import conda
from tests.services.daemon import (
    LOOPBACK,
    DaemonServer,
    claim_port,
    listening,
    password,
    run,
    saved_port,
)

SETTINGS = [
    f"-ip={LOOPBACK}",
    f"-ip.bind={LOOPBACK}",
    f"-s3.ip.bind={LOOPBACK}",
    "-master.telemetry=false",
    "-master.peers=none",
    "-master.volumeSizeLimitMB=256",
    "-volume.max=100",
    "-s3",
    "-s3.port.iceberg=0",
    "-s3.config=keys.json",
    "-s3.localSocket=s3.sock",
    "-filer.localSocket=filer.sock",
    "-dir=data",
]
PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


@dataclass(frozen=True)
class S3(DaemonServer):
    title = "S3"
    process = "seaweedfs"
    stop_signal = signal.SIGKILL  # It would first wait for other servers to notice.
    install = conda.INSTALL
    package = conda.CondaPackage("seaweedfs", "4.18")

    def installed(self) -> bool:
        return self.package.available()

    def _launch(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.folder / "data").mkdir(exist_ok=True)
        key = {"accessKey": "etl", "secretKey": password(self.folder)}
        identity = {"name": "etl", "credentials": [key], "actions": ["Admin"]}
        (self.folder / "keys.json").write_text(json.dumps({"identities": [identity]}))
        weed = self.package.programs() / "weed"
        ports = {name: claim_port(self.folder, name) for name in PORTS}
        command = [weed, "server", *SETTINGS, *(f"-{n}={p}" for n, p in ports.items())]
        # It would take the caller's keys for its own.
        variables = {n: value for n, value in os.environ.items() if not n.startswith("AWS_")}
        self.daemon.start(command, env=variables)
        self.daemon.wait_until(lambda: listening(ports["s3.port"]))
        master = f"-master={LOOPBACK}:{ports['master.port']}.{ports['master.port.grpc']}"
        if "etl" not in run([weed, "shell", master], input="s3.bucket.list\n").split():
            run([weed, "shell", master], input="s3.bucket.create -name etl\n")

    def environment(self) -> dict[str, str]:
        return {
            "ETL_S3_URL": "s3://etl",
            "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{saved_port(self.folder, 's3.port')}",
            "AWS_ACCESS_KEY_ID": "etl",
            "AWS_SECRET_ACCESS_KEY": password(self.folder),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
