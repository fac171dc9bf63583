"""Networks over time: a first slice, and a transition that repeats."""
