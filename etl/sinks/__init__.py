"""The destinations that come with the package."""
