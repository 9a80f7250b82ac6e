"""Move SQL tables and big files into HDFS on Dask: every row once, every value exact.

Examples
--------
>>> etl.read_sql("sqlite:///shop.db", "orders").write_parquet("orders").rows
100
"""

import copyreg
import gc
import importlib
import sys
from typing import Any

import lazy_loader

__version__ = "0.1.0"

# A name loads its module on first use, so `etl --help` is quick and a file job skips SQLAlchemy.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Since `sync` names a function and a package, lazy_loader gives this module a class that
# cloudpickle does not know. A user's function that mentions `etl` must still reach a worker.
copyreg.pickle(
    type(sys.modules[__name__]), lambda module: (importlib.import_module, (module.__name__,))
)


def __getattr__(name: str) -> Any:
    modules = len(sys.modules)
    if collecting := gc.isenabled():
        gc.disable()  # Imports make many objects and little garbage.
    try:
        return _load(name)
    finally:
        if collecting and len(sys.modules) > modules and not gc.get_freeze_count():
            gc.freeze()  # These two make the new objects old, without a walk through them.
            gc.unfreeze()
        if collecting:
            gc.enable()
