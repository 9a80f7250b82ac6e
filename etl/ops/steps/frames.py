"""Arrow tables to and from pandas, with no value rounded."""

from collections import Counter
from typing import TYPE_CHECKING

import pyarrow as pa

from etl.errors import UsageError
from etl.ops.steps.from_python import to_column

if TYPE_CHECKING:
    import pandas as pd


def to_frame(table: pa.Table) -> "pd.DataFrame":
    """Convert to Arrow-backed columns: NumPy's would make floats of integers beside a NULL."""
    import pandas as pd

    frame: pd.DataFrame = table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    return frame


def from_frame(frame: "pd.DataFrame", given: pa.Schema | None = None) -> pa.Table:
    """Convert back. A named index is data, and becomes the first columns.

    Columns of Python objects take the types that are `given`.
    """
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if named:
        frame = frame.reset_index(named)
    types = {field.name: field.type for field in given or ()}
    names = list(map(str, frame.columns))
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UsageError(f'A DataFrame has two columns called "{twice[0]}". Rename one.')
    columns = [
        to_column(name, column, types.get(name), name in types)
        for name, (_, column) in zip(names, frame.items(), strict=True)
    ]
    return pa.Table.from_arrays(columns, names)
