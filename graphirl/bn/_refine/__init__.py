"""Answers that are checked, and made again from the user's functions where tables fall short."""
