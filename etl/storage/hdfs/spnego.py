"""Log in to a NameNode's web port with Kerberos."""

import base64
from importlib.util import find_spec

from etl.storage.hdfs.settings import NameService

INSTALL = 'Run: pip install gssapi (the extra "dask-etl[kerberos]" includes it).'


def available() -> bool:
    return find_spec("gssapi") is not None


def authorization(service: NameService, host: str) -> str:
    """Return the Authorization header for one request, from the login that RPC uses too."""
    if not available():
        raise PermissionError("a Kerberos login there needs the package gssapi")
    import gssapi

    store: dict[bytes | str, bytes | str] = {}
    if keytab := service.get("kerberos_keytab"):
        # A cache of its own leaves the user's tickets alone.
        store = {"client_keytab": keytab, "ccache": f"MEMORY:{service.get('kerberos_principal')}"}
    if cache := service.get("kerberos_cache"):
        store["ccache"] = cache
    try:
        credentials = None
        if principal := service.get("kerberos_principal"):
            name = gssapi.Name(principal, gssapi.NameType.user)
            credentials = gssapi.Credentials(name=name, usage="initiate", store=store or None)
        server = gssapi.Name(f"HTTP@{host}", gssapi.NameType.hostbased_service)
        token = gssapi.SecurityContext(name=server, creds=credentials, usage="initiate").step()
    except gssapi.exceptions.GSSError as error:
        raise PermissionError(str(error)) from None
    return f"Negotiate {base64.b64encode(token or b'').decode()}"
