"""The tag under which intent models are stored."""

from graphirl.intent import Model
from graphirl.io._values import stateful

INTENT_KINDS = {"intent": stateful(Model)}
