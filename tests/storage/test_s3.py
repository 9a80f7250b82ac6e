"""The S3 store, on a real server."""

import gc
import gzip
import logging
import os
import pickle
import random
import subprocess
import sys
import traceback
import uuid
from contextlib import closing, suppress
from pathlib import Path

import botocore.exceptions
import pytest

import etl
from etl.redaction import without_passwords
from etl.storage import resolve, resolve_output
from etl.storage.s3 import upload
from etl.storage.s3.client import Client, ConditionError
from etl.storage.s3.store import ABSENT, S3Store

LARGE = random.Random(0).randbytes(2 * upload.PART_BYTES + 17)


@pytest.fixture
def place(s3_url):
    store, path = resolve_output(f"{s3_url}/{uuid.uuid4().hex}")
    yield store, path
    store.delete(path)


@pytest.mark.parametrize("size", [0, 1, upload.PART_BYTES, len(LARGE)])
def test_what_is_written_appears_when_closed_and_reads_back(place, size):
    store, folder = place
    with store.create(path := f"{folder}/a b+%é=1/#?") as stream:
        stream.write(LARGE[:size])
        assert store.stat(path) is None
    with store.open(path) as stream:
        assert stream.read() == LARGE[:size]
    (child,) = store.listdir(folder)
    assert child == store.stat(f"{folder}/a b+%é=1")
    assert store.listdir(child.path) == [store.stat(path)]
    assert store.delete(folder)
    assert store.stat(folder) is None
    assert not store.delete(folder)


@pytest.mark.parametrize("size", [10, len(LARGE)])
@pytest.mark.parametrize("closes_early", [False, True])
def test_an_exception_publishes_nothing_and_leaves_no_upload(place, size, closes_early):
    store, folder = place

    def write():
        with store.create(f"{folder}/a") as stream:
            try:
                stream.write(LARGE[:size])
                raise KeyboardInterrupt
            finally:
                if closes_early:
                    stream.close()

    with pytest.raises(KeyboardInterrupt):
        write()
    assert store.stat(folder) is None
    assert store.uploads(folder) == []


def test_a_block_that_catches_the_exception_hears_that_nothing_was_published(place):
    store, folder = place

    def write():
        with store.create(f"{folder}/a") as stream, suppress(KeyError), closing(stream):
            raise KeyError

    with pytest.raises(etl.EtlError, match="cut off"):
        write()
    assert store.stat(folder) is None


def test_a_stream_that_is_dropped_publishes_nothing(place):
    store, folder = place
    store.create(f"{folder}/a").write(gzip.compress(b"half"))
    gc.collect()
    assert store.stat(folder) is None


def test_a_part_that_fails_fails_the_stream(place, monkeypatch):
    store, folder = place
    send = S3Store.send_part

    def fail_second(self, upload, number, content):
        if number == 2:
            raise etl.TransientError("dropped")
        return send(self, upload, number, content)

    monkeypatch.setattr(S3Store, "send_part", fail_second)
    with pytest.raises(etl.TransientError), store.create(f"{folder}/a") as stream:
        stream.write(LARGE)
    assert store.stat(folder) is None
    assert store.uploads(folder) == []


def test_a_conditional_put_has_one_winner(place):
    store, folder = place
    first = store.put(path := f"{folder}/a", b"1", ABSENT)
    second = store.put(path, b"2", first)
    for stale in (ABSENT, first):
        with pytest.raises(ConditionError):
            store.put(path, b"3", stale)
    assert store.get(path) == (b"2", second)


def test_an_object_that_is_replaced_while_it_is_read_is_an_error(place):
    store, folder = place
    store.put(path := f"{folder}/a", LARGE[: 1 << 20])
    with store.open(path) as stream:
        stream.read(1)
        store.put(path, LARGE[1 : 1 + (1 << 20)])
        with pytest.raises(etl.EtlError, match="has just changed"):
            stream.read()


@pytest.mark.parametrize("how", ["key", "username", "client_kwargs", "url", "profile"])
def test_the_logins_of_s3fs_are_taken(place, how, monkeypatch, tmp_path):
    store, folder = place
    store.put(f"{folder}/a", b"row")
    key, secret = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    (file := tmp_path / "keys").write_text(
        f"[p]\naws_access_key_id={key}\naws_secret_access_key={secret}\n"
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    options = {
        "key": {"key": key, "secret": secret, "config_kwargs": {"read_timeout": 9}},
        "username": {"username": key, "password": secret, "default_cache_type": "none"},
        "client_kwargs": {
            "client_kwargs": {"aws_access_key_id": key, "aws_secret_access_key": secret}
        },
        "url": {},
        "profile": {"profile": "p"},
    }[how]
    url = store.url(folder).replace("s3://", f"s3a://{key}:{secret}@" if how == "url" else "s3://")
    assert etl.read_text(url, storage_options=options).count() == 1
    with pytest.raises(etl.EtlError, match="Check the credentials"):
        etl.read_text(store.url(folder)).count()


@pytest.mark.parametrize("secret", ["s3cret", "s3cret/s3cret+", "s3cret\n"])
def test_keys_show_in_no_error_log_or_repr(s3_url, secret, caplog):
    caplog.set_level(logging.DEBUG)
    url = s3_url.replace("://", f"://K3YID:{secret}@") + "/a"
    store, path = resolve(url, {"token": f"t0ken{secret}"})
    with pytest.raises(etl.EtlError) as raised:
        pickle.loads(pickle.dumps(store)).stat(path)
    said = "".join(traceback.format_exception(raised.value)) + caplog.text + repr(store)
    said += repr(raised.value.__context__)
    assert f"{s3_url}/a" in said
    assert not any(each in said for each in ("s3cret", "t0ken", "K3YID"))


@pytest.mark.parametrize("url", ["s3://", "s3://key:s3cret/a", Path("s3://key:s3cret@bucket/a")])
def test_a_url_without_a_bucket_is_refused_without_being_quoted(url):
    with pytest.raises(etl.UsageError) as raised:
        resolve(url)
    assert "s3cret" not in str(raised.value)


def test_both_keys_of_a_url_are_blanked_in_a_message():
    assert without_passwords("Cannot use s3a://K3YID:s3/cret@b/a") == "Cannot use s3a://***:***@b/a"


def test_mistakes_are_named(s3_url):
    with pytest.raises(etl.UsageError, match='Did you mean "endpoint_url"'):
        resolve(s3_url, {"endpoint": "x"})
    with pytest.raises(etl.EtlError, match="no such bucket"):
        etl.read_text(f"{s3_url}-missing/a").count()


def test_a_missing_botocore_is_explained():
    code = "import sys, etl.storage as s; sys.modules['botocore'] = None; s.resolve('s3://a/b')"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install botocore" in ran.stderr


def test_options_may_stand_under_the_name_of_the_scheme_as_in_fsspec(s3_url):
    assert resolve(s3_url, {"s3": {"anon": True}}) == resolve(s3_url, {"anon": True})
    with pytest.raises(etl.UsageError, match="takes a dict"):
        resolve(s3_url, {"s3": "anon"})


def test_keys_that_a_delete_was_too_busy_for_are_tried_again(place, monkeypatch):
    store, folder = place
    real, busy = Client.call, [{"Errors": [{"Key": f"{folder[1:]}/a", "Code": "SlowDown"}]}]
    store.put(f"{folder}/a", b"")
    monkeypatch.setattr(Client, "call", lambda *a, **k: busy.pop() if busy else real(*a, **k))
    store.delete_objects([f"{folder}/a"])
    assert store.stat(f"{folder}/a") is None


def test_an_upload_with_a_checksum_algorithm_ends_with_the_checksum_of_each_part(
    place, monkeypatch
):
    """AWS answers a part with its checksum, which SeaweedFS does not."""
    requests, part = [], {"ETag": "e", "ChecksumSHA256": "c"}
    monkeypatch.setattr(Client, "call", lambda *_, **request: requests.append(request) or part)
    store, path = resolve(
        place[0].url("/a"), {"s3_additional_kwargs": {"ChecksumAlgorithm": "SHA256"}}
    )
    tag = store.send_part(upload.OpenUpload(path, "id"), 1, bytearray(b"rows"))
    store.complete(upload.OpenUpload(path, "id", (tag,)))
    monkeypatch.undo()
    assert requests[-1]["MultipartUpload"] == {"Parts": [{"PartNumber": 1, **part}]}


def test_expired_credentials_are_named_though_a_head_request_has_no_room_to(place, monkeypatch):
    def refuse(client, operation, request):
        code = "400" if operation == "HeadObject" else "ExpiredToken"
        answer = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": 400}}
        raise botocore.exceptions.ClientError(answer, operation)

    with monkeypatch.context() as patch:
        patch.setattr("botocore.client.BaseClient._make_api_call", refuse)
        with pytest.raises(etl.EtlError, match=r"ExpiredToken.*Check the credentials"):
            place[0].stat(place[1])
