"""Arrow tables to and from pandas, with no value rounded."""

from typing import TYPE_CHECKING

import pyarrow as pa

from etl.steps.strays import refuse_strays

if TYPE_CHECKING:
    import pandas as pd


def to_frame(table: pa.Table) -> "pd.DataFrame":
    """Convert to Arrow-backed columns: NumPy's would make floats of integers beside a NULL."""
    import pandas as pd

    frame: pd.DataFrame = table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    return frame


def from_frame(frame: "pd.DataFrame") -> pa.Table:
    """Convert back. A named index is data, and becomes the first columns."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if named:
        frame = frame.reset_index(named)
    table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
    for field, (_, column) in zip(table.schema, frame.items(), strict=True):
        refuse_strays(field.name, column, field.type)
    return table.replace_schema_metadata()
