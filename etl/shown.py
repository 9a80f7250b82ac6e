"""How a dataset, a plan or a result shows itself."""


class Shown:
    """Gives a class its text and HTML forms. `display` knows every layer, so it is loaded late."""

    def __repr__(self) -> str:
        from etl.display import card_of

        return card_of(self).text()

    def _repr_html_(self) -> str:
        from etl.display import card_of

        return card_of(self).html()
