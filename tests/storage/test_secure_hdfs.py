"""HDFS with Kerberos and two live NameNodes, from threads and from `distributed` workers."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest

import etl
from etl import EtlError, UsageError
from etl.storage.hdfs import connection, webhdfs
from tests.services import java, kerberos
from tests.services.dask_processes import DaskProcesses
from tests.services.secure_hdfs import SecureHdfs
from tests.support import Numbers, numbers_in, wait_until


@pytest.fixture(scope="module")
def hdfs(require, tmp_path_factory):
    require(java.installed(), "HDFS", f"`apt-get install {java.PACKAGES}`")
    require(kerberos.installed(), "Kerberos", f"`apt-get install {kerberos.PACKAGES}`")
    with SecureHdfs(tmp_path_factory.mktemp("secure")) as hdfs:
        yield hdfs


@pytest.fixture
def out(hdfs, tmp_path, monkeypatch):
    """A new path, for a process that has the cluster's configuration and has not logged in."""
    monkeypatch.setenv("HADOOP_CONF_DIR", str(hdfs.conf))
    monkeypatch.setenv("KRB5_CONFIG", str(hdfs.realm.configuration))
    monkeypatch.setenv("KRB5CCNAME", str(tmp_path / "tickets"))
    monkeypatch.setattr(connection, "_connections", {})
    monkeypatch.setattr(webhdfs, "_failures", {})
    return f"{hdfs.url}/{uuid.uuid4().hex}"


def new_user(hdfs, **how):
    name = f"user-{uuid.uuid4().hex[:8]}"
    return {"kerberos_principal": name, "kerberos_keytab": hdfs.realm.keytab(name, **how)}


def kinit(hdfs, monkeypatch):
    cache = hdfs.realm.ticket(*new_user(hdfs).values())
    monkeypatch.setenv("KRB5CCNAME", str(cache))


def test_without_a_login_the_error_advises_kinit_which_works(hdfs, out, monkeypatch):
    rows = etl.read(Numbers())
    with pytest.raises(EtlError, match=r"\(No credentials[^{]*\)\. Run kinit"):
        rows.write_text(out)
    kinit(hdfs, monkeypatch)
    rows.write_text(out)
    assert numbers_in(out) == Numbers().numbers


def test_without_the_configuration_the_error_asks_for_it(hdfs, out, monkeypatch):
    kinit(hdfs, monkeypatch)
    etl.read(Numbers()).write_text(out)
    direct = out.replace(hdfs.url, hdfs.address("one"))
    with monkeypatch.context() as patch:
        patch.delenv("HADOOP_CONF_DIR")
        with pytest.raises(EtlError, match="HADOOP_CONF_DIR"):
            etl.read_text(direct).count()
    assert etl.read_text(direct).count() == 30


@pytest.mark.parametrize("mode", ["overwrite", "append", "merge"])
def test_every_mode_works_with_a_keytab(hdfs, out, mode):
    login = {"storage_options": new_user(hdfs)}
    etl.read(Numbers()).write_parquet(out, **login)
    key = "n" if mode == "merge" else None
    etl.read(Numbers(first=20)).write_parquet(out, mode=mode, key=key, **login)
    expected = {"overwrite": 30, "append": 60, "merge": 50}[mode]
    assert etl.verify(out, **login).rows == etl.read_parquet(out, **login).count() == expected


def test_a_ticket_cache_can_be_named(hdfs, out):
    principal, keytab = new_user(hdfs).values()
    login = {"kerberos_cache": hdfs.realm.ticket(principal, keytab)}
    with pytest.raises(UsageError, match="kerberos_cache needs kerberos_principal"):
        etl.read(Numbers()).write_text(out, storage_options=login)
    login["kerberos_principal"] = principal
    assert etl.read(Numbers()).write_text(out, storage_options=login).rows == 30


def test_a_keytab_without_the_principal_is_named(hdfs, out):
    login = {**new_user(hdfs), "kerberos_principal": "nobody"}
    with pytest.raises(EtlError, match=r"klist -k .*keytab`.*nobody's key"):
        etl.read(Numbers()).write_text(out, storage_options=login)


def test_a_keytab_outlives_its_first_ticket(hdfs, out):
    login = {"storage_options": new_user(hdfs, life="4s")}
    etl.read(Numbers()).write_text(out, **login)
    time.sleep(4)  # The ticket's life.
    connection._connections.clear()
    assert etl.read_text(out, **login).count() == 30


def test_a_refusal_does_not_advise_a_user_name_that_kerberos_ignores(hdfs, out):
    etl.read(Numbers()).write_text(out, storage_options=new_user(hdfs))
    with pytest.raises(EtlError, match=r"Permission denied.*Log in to Kerberos") as caught:
        etl.read(Numbers()).write_text(f"{out}/more", storage_options=new_user(hdfs))
    assert "HADOOP_USER_NAME" not in str(caught.value)


@pytest.mark.parametrize("way", ["keytab", "kinit"])
def test_block_locations_come_through_a_kerberos_login(hdfs, out, way, require, monkeypatch):
    require(find_spec("gssapi"), "SPNEGO", "`pip install gssapi`, which needs libkrb5-dev")
    if way == "kinit":
        kinit(hdfs, monkeypatch)
    login = {"storage_options": new_user(hdfs) if way == "keytab" else None}
    etl.read(Numbers()).write_text(out, **login)
    monkeypatch.setattr(webhdfs, "SECONDS", 60)  # A NameNode's first answer is slow.
    plan = etl.read_text(out, **login).plan()
    assert {split.hosts for split in plan} == {("127.0.0.1",)}, plan.notes
    monkeypatch.setattr(webhdfs, "_has_gssapi", lambda: False)
    assert "kerberos" in etl.read_text(out, **login).plan().notes[0]


def test_jobs_on_workers_outlive_a_failover_and_a_killed_namenode(hdfs, out, tmp_path):
    """Each change of NameNode comes while tasks have files open. The first is left active."""
    login = {"storage_options": new_user(hdfs)}

    def fail_over():
        hdfs.make("one", "Standby")
        hdfs.make("two", "Active")

    def lose_the_active():
        hdfs.kill("two")
        hdfs.make("one", "Active")

    def append(source):
        with dask.client.as_current():
            return etl.read(source).write_csv(out, mode="append", **login)

    with DaskProcesses(tmp_path / "dask") as dask, ThreadPoolExecutor() as pool:
        dask.add_worker(wait=False)
        dask.add_worker()
        for turn, fault in enumerate([fail_over, lose_the_active]):
            source = Numbers(splits=4, first=40 * turn, control=tmp_path)
            gates = [tmp_path / f"wait-{split}" for split in range(4)]
            for gate in gates:
                gate.touch()
            job = pool.submit(append, source)
            try:
                wait_until(lambda source=source, job=job: len(source.reads()) > 1 or job.done())
                fault()
            finally:
                for gate in gates:
                    gate.unlink()
            assert job.result().rows == 40
            assert {pid for _, pid in source.reads()} == {w.pid for w in dask.workers.values()}
            source.take_reads()
        with dask.client.as_current():
            assert etl.verify(out, **login).rows == 80
            assert etl.read_csv(out, **login).to_arrow()["n"].to_pylist() == list(range(80))
