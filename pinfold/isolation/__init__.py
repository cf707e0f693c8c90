"""Files and processes behind a boundary, under one policy. Usable without the rest of Pinfold."""

from pinfold.isolation.backends.base import Backend, Started
from pinfold.isolation.bootstrap import WORKER_ARGUMENTS
from pinfold.isolation.errors import (
    CommandTimeout,
    Denied,
    SandboxError,
    SandboxLost,
    SandboxUnavailable,
)
from pinfold.isolation.network.uplink import Uplink
from pinfold.isolation.opening import open_sandbox
from pinfold.isolation.plan import Notice, Plan, find_workspace
from pinfold.isolation.policy import Policy
from pinfold.isolation.process import Process
from pinfold.isolation.sandbox import Completed, FileInfo, Sandbox
from pinfold.isolation.search import Match
from pinfold.isolation.supervisor import Facts

__all__ = [
    "WORKER_ARGUMENTS",
    "Backend",
    "CommandTimeout",
    "Completed",
    "Denied",
    "Facts",
    "FileInfo",
    "Match",
    "Notice",
    "Plan",
    "Policy",
    "Process",
    "Sandbox",
    "SandboxError",
    "SandboxLost",
    "SandboxUnavailable",
    "Started",
    "Uplink",
    "find_workspace",
    "open_sandbox",
]
