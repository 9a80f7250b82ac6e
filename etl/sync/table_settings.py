"""The settings that hold for one table of a sync file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from etl.errors import UsageError
from etl.sync.document import Document, Key

Values = Mapping[str, Any]


class TableSettings(dict[str, Any]):
    """The settings of one table, which know where in the file they stand."""

    def __init__(self, document: Document, defaults: Values) -> None:
        super().__init__(defaults)
        self._document = document
        self._sections: dict[str, Key] = {}

    def take(self, section: str, values: Values) -> None:
        self.update(values)
        self._sections |= dict.fromkeys(values, ("tables", section))

    def is_default(self, name: str) -> bool:
        return name not in self._sections

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """Give a block's `UsageError` the place of a setting."""
        try:
            yield
        except UsageError as error:
            raise self._document.error((*self._sections.get(name, ()), name), str(error)) from None
