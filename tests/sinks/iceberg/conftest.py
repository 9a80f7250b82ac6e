import pytest

from tests.sinks.iceberg.destination import Iceberg, InSpark, Orders


@pytest.fixture
def out(tmp_path):
    return Iceberg.local(tmp_path)


@pytest.fixture
def in_spark(spark, out):
    return InSpark(spark, out)


@pytest.fixture
def orders(tmp_path):
    return Orders(tmp_path / "shop.db")
