"""A scripted model on loopback, for testing anything that talks to a model."""

from pinfold.testing.replies import Reply, call, fail, overflow, raw, say, think
from pinfold.testing.request import ModelRequest
from pinfold.testing.server import ScriptedModel

__all__ = [
    "ModelRequest",
    "Reply",
    "ScriptedModel",
    "call",
    "fail",
    "overflow",
    "raw",
    "say",
    "think",
]
