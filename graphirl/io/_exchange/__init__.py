"""Discrete networks in the formats of other tools."""
