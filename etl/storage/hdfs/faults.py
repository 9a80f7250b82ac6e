"""The errors of hdfs-native, which are mostly Java exceptions inside a RuntimeError, as ours."""

import re

from etl.errors import EtlError, TransientError
from etl.storage.base import MissingPathError, PathExistsError
from etl.storage.hdfs.settings import NameService

_REMOTE = re.compile(r'\w*RPCError\("[\w.]*?(?P<kind>[\w$]+)", "(?P<text>.*?)(\\n|"\)$)', re.DOTALL)
_TRANSIENT = {
    "NotReplicatedYetException",
    "ObserverRetryOnActiveException",
    "RetriableException",
    "SafeModeException",
    "StandbyException",
}
_DATANODE_FAULTS = ("DataTransferError", "ChecksumError", "OperationFailed", "ErasureCodingError")


def translate(error: BaseException, doing: str, service: NameService) -> EtlError:
    """Turn whatever a call raised into an error that says what it was `doing`."""
    remote = _REMOTE.match(str(error))
    kind, text = (remote["kind"], remote["text"]) if remote else ("", str(error))
    text = text.partition("\n")[0].replace('\\"', '"').rstrip(". ")
    cannot = f"Cannot {doing}:"
    if isinstance(error, FileNotFoundError):
        return MissingPathError(f"{cannot} no such file or folder.")
    if kind == "ParentNotDirectoryException" or "(is not a directory)" in text:
        return MissingPathError(f"{cannot} part of the path is a file, not a folder.")
    if isinstance(error, FileExistsError) or text.endswith("must both be directories"):
        return PathExistsError(f"{cannot} it exists already.")
    if kind == "PathIsNotEmptyDirectoryException":
        return PathExistsError(f"{cannot} the folder is not empty.")
    if isinstance(error, IsADirectoryError):
        return EtlError(f"{cannot} it is a folder.")
    if "SIMPLE authentication is not enabled" in text or text.startswith(
        ("GSSAPI", "SASL", "NoSASL")
    ):
        why = text.rpartition(', "')[2].removesuffix('")')  # What comes before is status codes.
        return EtlError(
            f"{cannot} the NameNode wants a Kerberos login ({why}). {_how_to_log_in(service)}"
        )
    if kind == "AccessControlException":
        become = f'Set HADOOP_USER_NAME to act as another user than "{service.user}"'
        if service.kerberos:
            become = "Log in to Kerberos as a user who may"
        return EtlError(f"{cannot} {text}. {become}, or choose another path.")
    if kind == "InvalidPathException" or isinstance(error, UnicodeError):
        return EtlError(f'{cannot} a name on HDFS must be UTF-8, and cannot hold ":".')
    if kind in _TRANSIENT or (kind == "IOException" and "datanode" in text.lower()):
        return TransientError(f"{cannot} {text}.")
    if text.startswith(_DATANODE_FAULTS):
        # What follows the first colon is a dump of every DataNode's state.
        return TransientError(f"{cannot} a DataNode failed ({_first_phrase(text)}).")
    if isinstance(error, OSError | PanicError):
        return TransientError(f"{cannot} the connection to a DataNode or NameNode failed: {text}.")
    return EtlError(f"{cannot} {text}.")


class PanicError(Exception):
    """The client's Rust code gave up, as it does when a connection ends at a bad moment."""


def _how_to_log_in(service: NameService) -> str:
    if keytab := service.get("kerberos_keytab"):
        principal = service.get("kerberos_principal")
        return f"Check with `klist -k {keytab}`, on each machine, that it has {principal}'s key."
    if service.kerberos:
        return "Run kinit, on each machine."
    return "Run kinit, and set HADOOP_CONF_DIR to the cluster's configuration."


def _first_phrase(text: str) -> str:
    return (text.partition('("')[2] or text).partition(":")[0].removesuffix('")')
