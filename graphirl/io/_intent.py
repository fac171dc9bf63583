"""How intent models are stored."""

from graphirl.intent import Model
from graphirl.io._values import record

INTENT_KINDS = {"intent": record(Model, "movement", "network", "group", "weight", "calibration")}
