"""Jars from Maven, and the few Java classes of ours that go with them."""

import fcntl
import hashlib
import shutil
from pathlib import Path

from tests.services import ROOT
from tests.services.daemon import run

HERE = Path(__file__).parent
HOME = ROOT / "hadoop"
PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
PACKAGES = "default-jdk-headless maven"
# Short-lived JVMs start in half the time without the optimising compiler.
QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]


def installed() -> bool:
    return all(shutil.which(program) for program in ("java", "javac", "mvn"))


def classpath() -> str:
    """Return Hadoop's class path, after fetching and compiling whatever is out of date."""
    built = build(HERE, HOME)
    for pages in ("hdfs", "datanode", "static"):  # Not in the jars; WebHDFS needs only folders.
        (HOME / "classes/webapps" / pages).mkdir(parents=True, exist_ok=True)
    return built


def build(project: Path, home: Path) -> str:
    """Fetch the jars of a folder's pom.xml, compile its classes, and return the class path."""
    home.mkdir(parents=True, exist_ok=True)
    jars, classes = home / "jars", home / "classes"
    pom, sources = project / "pom.xml", sorted(project.glob("*.java"))
    goal = f"{PLUGIN}:copy-dependencies"
    # One lock for all projects, since two Mavens may spoil each other's downloads.
    with (ROOT / "maven.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _build(jars, [pom], ["mvn", "-B", "-q", "-f", pom, goal, f"-DoutputDirectory={jars}"])
        javac = ["javac", "-proc:none", "-cp", f"{jars}/*", "-d", classes, *sources]
        _build(classes, [pom, *sources], javac)
    return f"{classes}:{HERE / 'logging'}:{jars}/*"


def _build(folder: Path, inputs: list[Path], command: list[object]) -> None:
    stamp = folder / hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    if not stamp.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        run(command)
        stamp.touch()
