"""The drivers' jars and the Informix stand-in: fetched or compiled once, then kept."""

import fcntl
import functools
import zipfile
from pathlib import Path

from tests.services import ROOT, java

HOME = ROOT / "jdbc"
_POM = Path(__file__).with_name("pom.xml")
_STAND_IN = Path(__file__).parents[1] / "informix" / "standin"
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

DERBY = ("derby", "derbyclient", "derbynet", "derbyshared", "derbytools")
IBM = "jdbc"
"""The name of IBM's Informix driver."""


@functools.cache
def _prepare() -> None:
    HOME.mkdir(parents=True, exist_ok=True)
    sources, built = sorted(_STAND_IN.glob("*.java")), HOME / "standin"
    fetch = ["mvn", "-B", "-q", "-f", _POM, _COPY, "-DexcludeTransitive", "-Dmdep.stripVersion"]
    with (HOME / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        java._build(HOME / "jars", [_POM], [*fetch, f"-DoutputDirectory={HOME / 'jars'}"])
        java._build(built, sources, ["javac", "--release", "17", "-d", built, *sources])
        if not (built / "standin.jar").exists():
            with zipfile.ZipFile(built / "standin.jar", "w") as jar:
                for file in built.glob("*.class"):
                    jar.write(file, file.name)
                jar.writestr("META-INF/services/java.sql.Driver", "StandIn\n")


def paths(*names: str) -> list[str]:
    """Return the paths of jars, each named as its Maven artifact, or "standin"."""
    _prepare()
    return [str(HOME / (n if n == "standin" else "jars") / f"{n}.jar") for n in names]


def needed(request, *names: str) -> list[str]:
    """As `paths`, but skip the test if Java is not installed."""
    how = f"`apt-get install {java.PACKAGES}`"
    request.getfixturevalue("require")(java.installed(), "Java and Maven", how)
    return paths(*names)
