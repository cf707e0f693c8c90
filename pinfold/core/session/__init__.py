"""Sessions: conversations as append-only trees, in Pi's file format. See docs/sessions.md."""

from pinfold.core.session.context import Context, Item
from pinfold.core.session.errors import SessionError, SessionLocked
from pinfold.core.session.messages import (
    BashExecution,
    BranchSummary,
    CompactionSummary,
    CustomMessage,
    Message,
    SystemMessage,
    for_model,
    message_of,
    parse_message,
)
from pinfold.core.session.session import Session
from pinfold.core.session.views import (
    Totals,
    rewind_point,
    totals,
    tree_json,
    user_messages,
    walk_tree,
)

__all__ = [
    "BashExecution",
    "BranchSummary",
    "CompactionSummary",
    "Context",
    "CustomMessage",
    "Item",
    "Message",
    "Session",
    "SessionError",
    "SessionLocked",
    "SystemMessage",
    "Totals",
    "for_model",
    "message_of",
    "parse_message",
    "rewind_point",
    "totals",
    "tree_json",
    "user_messages",
    "walk_tree",
]
