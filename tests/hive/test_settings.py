"""Finding the metastore, and saying why it cannot be reached."""

import socket
import sys

import pytest

import etl
from etl.hive.settings import Settings, find_metastore
from etl.hive.table import describe


@pytest.fixture(autouse=True)
def no_site(monkeypatch):
    for name in ("HIVE_CONF_DIR", "HIVE_HOME", "SPARK_CONF_DIR", "SPARK_HOME", "HADOOP_CONF_DIR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def dead_url():
    with socket.socket() as bound:  # It does not listen, so it refuses.
        bound.bind(("127.0.0.1", 0))
        yield f"thrift://127.0.0.1:{bound.getsockname()[1]}"


def test_hive_site_names_the_metastore_and_its_kerberos_service(tmp_path, monkeypatch):
    with pytest.raises(etl.UsageError, match="HIVE_CONF_DIR"):
        find_metastore()
    properties = {
        "uris": "thrift://a:1, thrift://b",
        "sasl.enabled": "true",
        "kerberos.principal": "hms/_HOST@EXAMPLE.COM",
    }
    entries = (
        f"<property><name>hive.metastore.{name}</name><value>{value}</value></property>"
        for name, value in properties.items()
    )
    (tmp_path / "hive-site.xml").write_text(f"<configuration>{''.join(entries)}</configuration>")
    monkeypatch.setenv("HIVE_CONF_DIR", str(tmp_path))
    assert find_metastore() == Settings((("a", 1), ("b", 9083)), "hms")


@pytest.mark.parametrize(
    "url", ["jdbc:hive2://h:10000", "h:9083", "thrift://h:x", "thrift://u:pw@h"]
)
def test_another_kind_of_url_is_refused(url):
    with pytest.raises(etl.UsageError, match="looks like thrift://HOST") as caught:
        find_metastore(url)
    assert "pw" not in str(caught.value)


def test_the_next_of_several_metastores_serves(metastore, dead_url):
    assert describe("no_such_table", f"{dead_url},{metastore}") is None
    with pytest.raises(etl.EtlError, match=f"Cannot reach the metastore at {dead_url}"):
        describe("no_such_table", dead_url)


def test_a_missing_client_names_the_extra(monkeypatch, dead_url):
    monkeypatch.setitem(sys.modules, "hive_metastore", None)
    with pytest.raises(etl.EtlError, match=r"dask-etl\[hive\]"):
        describe("t", dead_url)
