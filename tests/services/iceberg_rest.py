"""Iceberg's own REST catalog. It keeps its tables in memory, so it is empty after a start."""

from dataclasses import dataclass

from tests.services.jvm_server import JvmServer


@dataclass(frozen=True)
class IcebergRest(JvmServer):
    title = "Iceberg's REST catalog"
    process = "rest"
    project = "rest"
    main = "RestCatalog"

    def environment(self) -> dict[str, str]:
        return {"ETL_ICEBERG_REST_URL": f"http://{self.address}"}

    def _properties(self) -> dict[str, object]:
        return {"warehouse": f"file://{self.warehouse}"}
