"""Write to any database that has a SQLAlchemy dialect and no folder here."""
