"""The Protocol Buffers messages in which ORC describes a file, without their definitions."""

import io
from dataclasses import dataclass

from etl.formats.binary import Cursor, to_varint

_VARINT, _COUNTED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


@dataclass(frozen=True)
class Message:
    """A message's fields by number, each with all its values. Floats are left out."""

    fields: dict[int, list[int | bytes]]

    @classmethod
    def parse(cls, data: bytes) -> "Message":
        cursor, message = Cursor(io.BytesIO(data), len(data)), cls({})
        while cursor.at < len(data):
            number, wire = divmod(cursor.varint(), 8)
            if wire in _FIXED_BYTES:
                cursor.take(_FIXED_BYTES[wire])
            elif wire in (_VARINT, _COUNTED):
                value = cursor.varint()
                values = message.fields.setdefault(number, [])
                values.append(value if wire == _VARINT else cursor.take(value))
            else:
                raise OSError("its metadata cannot be parsed")
        return message

    def number(self, field: int) -> int:
        """Return an integer, which is 0 if it is not set."""
        return [0, *(each for each in self.fields.get(field, ()) if isinstance(each, int))][-1]

    def strings(self, field: int) -> list[bytes]:
        return [each for each in self.fields.get(field, ()) if isinstance(each, bytes)]

    def string(self, field: int) -> bytes:
        return [b"", *self.strings(field)][-1]

    def messages(self, field: int) -> list["Message"]:
        return list(map(self.parse, self.strings(field)))

    def message(self, field: int) -> "Message":
        return self.parse(self.string(field))

    def replace(self, field: int, *values: int | bytes) -> "Message":
        return Message(self.fields | {field: list(values)})

    def __bytes__(self) -> bytes:
        return b"".join(
            to_varint(8 * field + _VARINT) + to_varint(value)
            if isinstance(value, int)
            else to_varint(8 * field + _COUNTED) + to_varint(len(value)) + value
            for field, values in self.fields.items()
            for value in values
        )
