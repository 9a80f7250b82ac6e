"""Write a dataset to a database."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Unpack

from etl.engine.run.tracebacks import with_users_frames
from etl.result import Result
from etl.sink import Sink
from etl.sinks.sql.options import SqlArguments

if TYPE_CHECKING:
    import sqlalchemy as sa


class WritesSql(ABC):
    """The `write_sql` method of a dataset."""

    @abstractmethod
    def write(self, sink: Sink[Any]) -> Result:
        """Run the job and publish its output."""

    @with_users_frames
    def write_sql(
        self, url: "str | sa.URL | sa.Engine", table: str, **options: Unpack[SqlArguments]
    ) -> Result:
        """Write a database table: all rows or none, each once, and every value exact.

        Tasks load a staging table by the database's bulk path, and one transaction publishes it.
        Columns match by name. A value that its column would round, cut or replace is an error.

        Parameters
        ----------
        url : str
            A SQLAlchemy or JDBC URL, as for `read_sql`.
        table : str
            Its name, or schema.name. It is made if it is not there.
        mode : {"error", "append", "overwrite", "merge", "update"}
            What to do if the table exists. "overwrite" replaces only its rows. "merge" replaces
            those with a `key` of the new rows and adds the others, which "update" leaves out.
        key : str or list of str, optional
            The columns that identify a row. They are the primary key of a new table.
        deletes : {"keep", "remove", "flag"}
            What a merge does with a row whose key the dataset no longer has.
        max_deletes : float
            The share of the table's rows that may be deleted in one run. By default, 0.5.
        schema_change : {"error", "evolve"}
            Whether the table gets the columns that it lacks, and the wider types that values need.
        column_types : dict, optional
            SQL types for some of the columns that this write makes, as in {"code": "CHAR(3)"}.
        staging_schema : str, optional
            Where to keep staging tables and incremental state, if not beside the table.
        allow_emptied : bool
            Let an incremental read go on, although the table has been emptied since its last run.
        max_connections : int
            The most connections at once. By default 5, of which one marks the job as alive.
        user, password, jars, driver
            As for `read_sql`.

        Examples
        --------
        >>> sales = etl.read_csv("sales.csv").groupby("region").agg(qty=("qty", "sum"))
        >>> sales.write_sql("sqlite:///mart.db", "totals", key="region").rows
        2
        >>> result = sales.write_sql("sqlite:///mart.db", "totals", mode="merge", key="region")
        >>> result.counters["ROWS_REPLACED"]
        2
        """
        # A job without a database does not pay for importing SQLAlchemy.
        from etl.sinks.sql.sink import SqlSink
        from etl.sinks.sql.target import SqlTarget

        return self.write(SqlSink(SqlTarget.of(url, table, options)))
