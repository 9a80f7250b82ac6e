"""Write a dataset to an Iceberg table."""


class WritesIceberg:
    """The `write_iceberg` method of a dataset."""
