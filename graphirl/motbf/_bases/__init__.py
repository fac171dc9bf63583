"""Bases, and the one-dimensional numerics that they rest on."""
