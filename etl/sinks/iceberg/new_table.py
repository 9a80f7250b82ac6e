"""Ask a catalog where a new table would be, without making the table."""

import tempfile

from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import TableAlreadyExistsError
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.types import LongType, NestedField

from etl.errors import OvertakenError, UsageError
from etl.iceberg.catalog import table_identifier
from etl.sinks.iceberg.clearing import DROPS_METADATA
from etl.sinks.iceberg.target import IcebergTarget

# The columns may be unknown until the tasks have run. The commit gives the real ones.
_STAND_IN = Schema(NestedField(1, "unknown", LongType(), required=False))


def staged_table(catalog: Catalog, target: IcebergTarget) -> Table:
    """Make any missing namespace, and return the table that a commit may create in it."""
    identifier = table_identifier(target.name)
    # Each metadata file lists every snapshot, so all of them together would grow as a square.
    properties = {DROPS_METADATA: "true", **target.properties}
    with target.address.faults(f"create {target.name}"):
        _ensure_namespace(catalog, identifier[:-1])
        try:
            transaction = catalog.create_table_transaction(
                identifier, _STAND_IN, target.location, properties=properties
            )
        except TableAlreadyExistsError:
            raise OvertakenError(f"Another job has just made {target.name}. Run again.") from None
        except ValueError as error:
            if "specify a location" not in str(error):
                raise
            raise UsageError(
                f"The Iceberg catalog {target.address.label} does not say where {target.name} "
                "should go. Pass warehouse=, or location=."
            ) from None
    # Only this has the keys that a catalog may lend for the table's files.
    return transaction._table


def _ensure_namespace(catalog: Catalog, namespace: tuple[str, ...]) -> None:
    if not namespace or catalog.namespace_exists(namespace):
        return
    _ensure_namespace(catalog, namespace[:-1])
    properties = catalog.properties
    # A metastore would put the database in its own warehouse.
    is_placed = properties.get("uri", "").startswith("thrift:") and "warehouse" in properties
    place = {"location": f"{properties['warehouse']}/{namespace[-1]}.db"} if is_placed else {}
    try:
        catalog.create_namespace(namespace, place)
    except Exception:  # Each kind of catalog has its own error for a job that came first.
        if not catalog.namespace_exists(namespace):
            raise


def trial_location(catalog: Catalog | None, target: IcebergTarget) -> str:
    """Choose storage like that of a new table, for a trial that may make no namespace."""
    namespace, properties = table_identifier(target.name)[:-1], dict(target.address.properties)
    with target.address.faults(f"look for the namespace of {target.name}"):
        if catalog and catalog.namespace_exists(namespace):
            properties |= catalog.load_namespace_properties(namespace)
    places = (target.location, properties.get("location"), properties.get("warehouse"))
    return next((each for each in places if each and ":/" in each), tempfile.gettempdir())
