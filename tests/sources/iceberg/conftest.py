import pytest

from tests.iceberg.tables import Lake


@pytest.fixture
def lake(tmp_path):
    lake = Lake(tmp_path)
    with lake.catalog:
        yield lake
