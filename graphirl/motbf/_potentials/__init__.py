"""Products of factors, and how they are summed and integrated."""
