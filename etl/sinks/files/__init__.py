"""What the sinks that write files share: pieces, partitions, fitting a schema, and merging."""
