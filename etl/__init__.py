"""Move SQL tables and big files into HDFS on Dask: every row once, every value exact."""
