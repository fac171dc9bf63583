"""From a specification and settings to a table for each variable."""
