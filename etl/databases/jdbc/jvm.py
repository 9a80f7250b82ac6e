"""The one JVM of this process, and the drivers that are loaded into it."""

import atexit
import functools
import glob
import os
import re
import socket
import threading
from collections.abc import Iterable
from typing import Any

from etl.databases.jdbc.address import JdbcAddress
from etl.databases.transport import CONNECT_SECONDS
from etl.errors import EtlError

_OPTIONS = (
    # Leave Ctrl-C and SIGTERM to Python.
    "-Xrs",
    # Nearly every object dies with its batch, so a larger nursery would only add to memory use.
    "-Xms160m",
    "-Xmn96m",
)

_lock = threading.RLock()


def java(name: str) -> Any:
    """Return a class of the Java runtime, which starts on first use."""
    with _lock:
        jpype = _start()
    return jpype.JClass(name)


def array(kind: str, items: Iterable[Any]) -> Any:
    """Make a Java array of objects."""
    return java(kind)[:](list(items))


@functools.cache
def _start() -> Any:
    try:
        import jpype
        import jpype.config
    except ImportError:
        raise EtlError(
            f"JDBC needs JPype, which is missing on {socket.gethostname()}. "
            'Run: pip install JPype1 (the extra "dask-etl[jdbc]" includes it), '
            "on the client and on every worker."
        ) from None
    if jpype.isJVMStarted():  # It is the caller's own, so its settings are left alone.
        return jpype
    # Otherwise Python's exit would wait for every thread that a driver has started.
    jpype.config.destroy_jvm = False
    try:
        jpype.startJVM(*_OPTIONS, *_collector(), interrupt=False)
    except (OSError, RuntimeError, ValueError) as error:
        raise EtlError(
            f"JDBC needs Java 11 or later, and none could be started on {socket.gethostname()}"
            f" ({str(error).rstrip('. ')}). Install a Java runtime on the client and on every "
            "worker, such as with: apt-get install default-jre-headless. If there is one, "
            "set JAVA_HOME to its folder."
        ) from None
    # This thread calls Python after each Java collection, which aborts a Python that exits.
    # JPype has no public way to stop it, so pyproject.toml caps its version.
    atexit.register(jpype.JClass("org.jpype.ref.JPypeReferenceQueue").getInstance().stop)
    zones = jpype.JClass("java.util.TimeZone")
    zones.setDefault(zones.getTimeZone("UTC"))
    jpype.JClass("java.sql.DriverManager").setLoginTimeout(CONNECT_SECONDS)
    return jpype


def require_fixed_zone() -> None:
    """Drivers pass a time without a zone through the default zone, which must skip no hour."""
    zone = java("java.time.ZoneId").systemDefault()
    if not zone.getRules().isFixedOffset():
        raise EtlError(
            f"This process's JVM has the default time zone {zone}, in which the JDBC driver would "
            "shift the dates and times that its clocks skip. Start the JVM with "
            "-Duser.timezone=UTC, or let the first read start it."
        )


def _collector() -> list[str]:
    """The default one grows to gigabytes on a batch's large arrays, though few stay alive."""
    chosen = (os.environ.get(name, "") for name in ("JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS"))
    return [] if re.search(r"\+Use\w+GC\b", " ".join(chosen)) else ["-XX:+UseSerialGC"]


def jar_files(address: JdbcAddress) -> tuple[str, ...]:
    """List the files that `jars` stands for on this machine."""
    files: list[str] = []
    for path in address.jars:
        if os.path.isdir(path):
            found = glob.glob(os.path.join(glob.escape(path), "*.jar"))
        else:
            found = [path] if os.path.exists(path) else glob.glob(path)
        if not found:
            raise EtlError(
                f"There is no jar at {path} on {socket.gethostname()}. {_advice(address)}"
            )
        files += sorted(found)
    return tuple(files)


def _advice(address: JdbcAddress) -> str:
    origin = (
        f"{address.maven}, from Maven Central" if address.maven else "from the database's maker"
    )
    return (
        f"Get the JDBC driver ({origin}), put it at the same path on the client and on every "
        'worker, and pass jars="/path/to/driver.jar".'
    )


def driver(address: JdbcAddress) -> Any:
    """Return the `java.sql.Driver` that takes the URL, from the jars or from CLASSPATH."""
    with _lock:
        return _driver(address)


@functools.lru_cache(maxsize=32)
def _driver(address: JdbcAddress) -> Any:
    loader = _loader(jar_files(address))
    failures = java("java.lang.Throwable")
    searched = ", ".join(address.jars) or "CLASSPATH"
    if address.driver:
        try:
            return loader.loadClass(address.driver).getDeclaredConstructor().newInstance()
        except failures as error:
            raise EtlError(
                f'The driver "{address.driver}" cannot be loaded from {searched} '
                f"({error.toString()}). {_advice(address)}"
            ) from None
    problem = ""
    drivers = java("java.util.ServiceLoader").load(java("java.sql.Driver"), loader).iterator()
    # A folder of jars may hold a driver that cannot load, ahead of the one that is wanted.
    for _ in range(100):
        try:
            if not drivers.hasNext():
                break
            if (found := drivers.next()).acceptsURL(address.text):
                return found
        except failures as error:
            problem = f" One could not be loaded: {error.getCause() or error.toString()}."
    raise EtlError(
        f"No JDBC driver in {searched} takes {address}.{address.scrub(problem)} {_advice(address)} "
        'If the jar is there, check the URL, or name its class as driver="...".'
    )


@functools.cache
def _loader(files: tuple[str, ...]) -> Any:
    """The JVM's own class path is fixed once it runs, so each set of jars gets a loader."""
    urls = array("java.net.URL", (java("java.io.File")(file).toURI().toURL() for file in files))
    system = java("java.lang.ClassLoader").getSystemClassLoader()
    return java("java.net.URLClassLoader")(urls, system)
