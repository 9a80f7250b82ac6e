"""A catalog's properties become the options of our stores."""

import pickle

import pytest

import etl
from etl.iceberg.io import Storage


def test_s3_properties_become_storage_options():
    properties = {
        "client.access-key-id": "general",
        "s3.access-key-id": "own",
        "client.region": "here",
        "s3.server-side-encryption": "aws:kms",
        "s3.force-virtual-addressing": True,
        "token": "for the catalog alone",
    }
    storage = Storage.of(properties)
    assert storage.url("s3n://bucket/a") == "s3://bucket/a"
    assert storage.options("s3a://bucket/a") == {
        "key": "own",
        "client_kwargs": {"region_name": "here"},
        "config_kwargs": {"s3": {"addressing_style": "virtual"}},
        "s3_additional_kwargs": {"ServerSideEncryption": "aws:kms"},
    }
    assert storage.options("file:/a") == {}
    assert b"alone" not in pickle.dumps(storage)
    assert "own" not in repr(storage)


@pytest.mark.parametrize("name", ["s3.role-arn", "s3.signer"])
def test_a_login_that_would_be_ignored_is_refused(name):
    with pytest.raises(etl.EtlError, match=name):
        Storage.of({name: "x"}).options("s3://bucket/a")


def test_a_worker_acts_as_the_clients_user(hdfs_dir, monkeypatch):
    monkeypatch.setenv("HADOOP_USER_NAME", "ann")
    storage = Storage.of({})
    store, path = storage.locate(hdfs_dir)
    monkeypatch.setenv("HADOOP_USER_NAME", "worker")
    copy = pickle.loads(pickle.dumps(storage))
    assert copy.locate(f"{hdfs_dir}/a#b%20") == (store, f"{path}/a#b%20")
    assert Storage.of({"hdfs.user": "bob"}).locate(hdfs_dir)[0].service.user == "bob"
