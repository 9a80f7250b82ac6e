"""Informix, on IBM's JDBC driver or its ODBC driver."""
