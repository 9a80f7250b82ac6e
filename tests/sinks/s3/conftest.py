import uuid

import pytest

from etl.storage import resolve


@pytest.fixture
def lake(s3_url):
    """A new folder in the bucket."""
    yield (url := f"{s3_url}/{uuid.uuid4().hex}")
    store, path = resolve(url)
    store.delete(path)


@pytest.fixture
def out(lake):
    return f"{lake}/out"
