from tests.sinks.hive.conftest import table  # noqa: F401
