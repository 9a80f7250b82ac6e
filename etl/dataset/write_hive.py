"""Write a dataset to a Hive table."""


class WritesHive:
    """The `write_hive` method of a dataset."""
