"""How a dataset, a plan or a result shows itself."""

from typing import Any


class Shown:
    """Gives a class its text and HTML forms. `display` knows every layer, so it is loaded late."""

    def __repr__(self) -> str:
        from etl.display import card_of

        return card_of(self).text()

    def _repr_html_(self) -> str:
        from etl.display import card_of

        return card_of(self).html()


def draw(table: Any, footer: str) -> None:
    """Show an Arrow table in a notebook, or print it."""
    from etl.display import draw

    draw(table, footer)
