"""Databases. Each is a flavour, which knows a vendor, and a transport, which knows a driver."""
