"""Compaction: a summary in place of old messages. It appends one entry and deletes nothing."""

from pinfold.core.compaction.errors import CompactionError, NothingToCompact
from pinfold.core.compaction.operations import Compaction, Summary, compact, left_behind, move
from pinfold.core.compaction.plan import Plan, plan_compaction
from pinfold.core.compaction.settings import CompactionSettings
from pinfold.core.compaction.summariser import Ask

__all__ = [
    "Ask",
    "Compaction",
    "CompactionError",
    "CompactionSettings",
    "NothingToCompact",
    "Plan",
    "Summary",
    "compact",
    "left_behind",
    "move",
    "plan_compaction",
]
