"""Writers, the manifest, and the commit that publishes them."""
