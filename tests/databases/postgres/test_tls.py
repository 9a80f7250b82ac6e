"""COPY over TLS, whose records do not end where rows do."""

import datetime as dt
import select
import socket
import socketserver
import ssl
import threading

import pytest
import sqlalchemy as sa
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import etl


@pytest.fixture
def context(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), dt.datetime.now(dt.UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + dt.timedelta(1))
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (tmp_path / "pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
        + builder.sign(key, hashes.SHA256()).public_bytes(pem)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "pem")
    return context


@pytest.fixture
def tls_url(native, context):
    """The URL of a proxy that gives the test server TLS."""
    url = sa.make_url(native.url)

    def relay(plain, *_):
        plain.recv(8)  # The client asks for TLS.
        plain.sendall(b"S")
        with (
            context.wrap_socket(plain, server_side=True) as client,
            socket.create_connection((url.host, url.port)) as server,
        ):
            while data := (end := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                (server if end is client else client).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        query = {"sslmode": "require", "channel_binding": "disable", "gssencmode": "disable"}
        yield url.set(port=proxy.server_address[1], query=query)
        proxy.shutdown()


def test_rows_of_any_size_and_a_long_statement_pass(tls_url):
    sizes = [*range(0, 40_000, 997), 9_000_000, 1, 16_384]
    rows = f"unnest(ARRAY{sizes}) n /* {'long ' * 200_000} */"
    found = etl.read_sql(tls_url, query=f"SELECT repeat('é', n) AS v FROM {rows}").to_arrow()
    assert found["v"].to_pylist() == ["é" * size for size in sizes]
