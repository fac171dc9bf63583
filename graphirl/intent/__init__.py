"""Where is this trip going? A network over its context gives the prior, its path the likelihood."""

from graphirl.intent._fit import fit
from graphirl.intent._model import Model
from graphirl.intent._trips import trip_context, truncate

__all__ = ["Model", "fit", "trip_context", "truncate"]
