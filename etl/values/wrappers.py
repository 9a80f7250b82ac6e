"""Put values into the types that only change how they are stored. `spelling.plain` undoes it."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from etl.values.misfits import MisfitError


def is_wrapper(type_: pa.DataType) -> bool:
    """Whether a type is a dictionary, a run-end encoding, or an extension other than UUID."""
    encoded = pa.types.is_dictionary(type_) or pa.types.is_run_end_encoded(type_)
    return bool(encoded or (isinstance(type_, pa.BaseExtensionType) and type_ != pa.uuid()))


def unwrap(type_: pa.DataType) -> pa.DataType:
    """Return the type of the values inside any wrappers."""
    if not is_wrapper(type_):
        return type_
    extension = isinstance(type_, pa.BaseExtensionType)
    return unwrap(type_.storage_type if extension else type_.value_type)


def wrap(convert: Callable[[pa.DataType], pa.Array], type_: pa.DataType) -> pa.Array:
    """Get the values in the type inside a wrapper, and wrap them."""
    if isinstance(type_, pa.BaseExtensionType):
        return type_.wrap_array(convert(type_.storage_type))
    values = convert(type_.value_type)
    try:
        if pa.types.is_run_end_encoded(type_):
            return pc.run_end_encode(values, run_end_type=type_.run_end_type)
        return pc.dictionary_encode(values).cast(type_)
    except pa.ArrowException as error:
        raise MisfitError(f"the values cannot be encoded as {type_}: {error}") from None
