"""Files as sources: listing, split planning, record boundaries, and one module per format."""
