"""Many tables in one run: all are staged, and only then is any published."""
