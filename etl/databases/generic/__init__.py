"""What writing through any JDBC driver and through any SQLAlchemy dialect have in common."""
