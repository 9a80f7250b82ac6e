"""s3fs remembers listings, and with them each file's size. Our reads must not."""

import uuid

import fsspec
import pytest

import etl


@pytest.fixture
def folder(s3_url):
    return f"{s3_url}/{uuid.uuid4().hex}"


def put(url, text):
    """Write as another process would, without telling this one's filesystem."""
    fsspec.filesystem("s3", skip_instance_cache=True).pipe(url, text.encode())


@pytest.mark.parametrize("path", ["in/a.txt", "in", "in/*.txt"])
def test_a_file_that_grew_since_a_listing_is_read_whole(folder, path):
    put(f"{folder}/in/a.txt", "row\n" * 10)
    assert etl.read_text(f"{folder}/in").count() == 10
    fsspec.url_to_fs(folder)[0].ls(f"{folder}/in")
    put(f"{folder}/in/a.txt", "row\n" * 500)
    assert etl.read_text(f"{folder}/{path}").count() == 500


def test_a_file_that_came_since_a_listing_is_found(folder):
    put(f"{folder}/in/a.txt", "a")
    lines = etl.read_text(f"{folder}/in")
    assert lines.count() == 1
    put(f"{folder}/in/b.txt", "b")
    assert etl.read_text(f"{folder}/in/b.txt").count() == 1
    assert lines.to_arrow()["line"].to_pylist() == ["a", "b"]
