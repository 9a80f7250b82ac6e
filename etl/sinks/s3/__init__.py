"""Files on S3 as a sink. The commit is a conditional put of the manifest."""
