"""A number that knows its error."""

from typing import Self


class Estimate(float):
    """A probability or a log-probability. It is a float, with two more attributes.

    Attributes
    ----------
    error
        Its estimated error, in its own units: the true value should lie within this of it. It is
        NaN if the network has only approximate tables, which cannot be checked.
    method
        How it was obtained: "tables", "exact", "grid", "sampling" or "unchecked tables".
    """

    error: float
    method: str

    def __new__(cls, value: float, error: float = 0.0, method: str = "exact") -> Self:
        estimate = super().__new__(cls, value)
        estimate.error, estimate.method = float(error), method
        return estimate
