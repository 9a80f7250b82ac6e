"""The inputs that come with the package."""
