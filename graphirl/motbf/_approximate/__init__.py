"""From a user's distribution to a density or a table."""
