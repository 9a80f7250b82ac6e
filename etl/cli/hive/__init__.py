"""Sqoop's flags for Hive and HCatalog: what they mean, and the load or statement that follows."""
