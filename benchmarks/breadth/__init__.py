"""Every reader, verb, sink and mode beside the best peer, on inputs that are drawn from a seed."""
