"""Choose among the whole rows of each group, or add to them: distinct, top and window."""
