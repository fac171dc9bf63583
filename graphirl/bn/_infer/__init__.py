"""Answers from the tables."""
