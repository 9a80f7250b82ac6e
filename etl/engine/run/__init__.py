"""Tasks, and the threads or the cluster that run them."""
