"""Compacting a session, and moving in its tree with a summary of the branch that is left."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from pinfold.core.compaction import prompts
from pinfold.core.compaction.errors import CompactionError
from pinfold.core.compaction.files import FileLists, without_file_lists
from pinfold.core.compaction.plan import Plan, plan_compaction
from pinfold.core.compaction.settings import CompactionSettings
from pinfold.core.compaction.summariser import Ask, Summariser
from pinfold.core.compaction.transcript import flatten
from pinfold.core.messages import Json, Record, Usage
from pinfold.core.model import Model
from pinfold.core.session import CompactionSummary, Item, Session


class Compaction(Record):
    """What a compaction did. As JSON, it is the result in Pi's streams."""

    summary: str
    first_kept_entry_id: str
    tokens_before: int
    estimated_tokens_after: int
    usage: Usage
    details: Json


class Summary(NamedTuple):
    text: str
    details: Json | None = None
    usage: Usage | None = None


async def compact(
    session: Session,
    model: Model,
    settings: CompactionSettings,
    ask: Ask,
    instructions: str | None = None,
    write: Callable[[list[Item]], Awaitable[Summary | None]] | None = None,
) -> Compaction:
    """Append a summary that stands in for the older part of the context.

    `write` is given that part first, and may supply the summary. On `CompactionError` or
    cancellation, the session is as it was.
    """
    leaf, tokens_before = session.leaf_id, session.context.tokens
    plan = plan_compaction(session.context, model, settings)
    previous = [plan.previous] if plan.previous else []
    older = previous + plan.history + plan.turn_start
    given = await write(older) if write else None
    summary = given or await _summarise(
        plan, FileLists(session, older), Summariser(model, ask, instructions)
    )

    added = _added_since(session, leaf)
    entry = session.append_compaction(
        summary.text,
        plan.kept[0].entry_id if plan.kept else next(iter(added), None),
        tokens_before,
        **_fields(summary, from_hook=given is not None),
    )
    result = {key: entry[key] for key in ("summary", "firstKeptEntryId", "usage", "details")}
    sizes = {"tokensBefore": tokens_before, "estimatedTokensAfter": session.context.tokens}
    return Compaction.model_validate(result | sizes)


async def _summarise(plan: Plan, files: FileLists, summariser: Summariser) -> Summary:
    earlier = plan.previous.message if plan.previous else None
    text = without_file_lists(earlier.summary) if isinstance(earlier, CompactionSummary) else ""
    text = await summariser.summarise(prompts.HISTORY, flatten(plan.history), text)
    if plan.turn_start:
        turn = await summariser.summarise(prompts.TURN_START, flatten(plan.turn_start))
        text = f"{text}\n\n{prompts.TURN_HEADING}\n\n{turn}".lstrip()
    return Summary(text + files.to_text(), files.to_json(), summariser.usage)


async def move(
    session: Session,
    entry_id: str | None,
    model: Model,
    ask: Ask,
    instructions: str | None = None,
    given: Summary | None = None,
) -> Json | None:
    """As `Session.branch`, with a summary of the messages left behind. Returns its entry, if any.

    On `CompactionError` or cancellation, the session has not moved.
    """
    if (summary := given) is None:
        left = left_behind(session, entry_id)
        summariser = Summariser(model, ask, instructions)
        if not (text := await summariser.summarise(prompts.BRANCH, flatten(left))):
            session.branch(entry_id)
            return None
        files = FileLists(session, left)
        summary = Summary(text + files.to_text(), files.to_json(), summariser.usage)
    fields = _fields(summary, from_hook=given is not None)
    return session.branch_with_summary(entry_id, summary.text, **fields)


def _fields(summary: Summary, *, from_hook: bool) -> Json:
    if not summary.text.strip():
        raise CompactionError("An extension gave an empty summary. The history is unchanged.")
    usage = (summary.usage or Usage()).to_json()
    return {"details": summary.details or {}, "usage": usage, "fromHook": from_hook}


def left_behind(session: Session, entry_id: str | None) -> list[Item]:
    # From the context and not the file, so that what an edit hid stays hidden.
    tree = session.tree
    shared = set(tree.ancestry(tree.number_of(entry_id)))
    return [item for item in session.context.items if tree.number_of(item.entry_id) not in shared]


def _added_since(session: Session, leaf_id: str | None) -> list[str]:
    """The ids of what was appended while the model wrote, which its summary cannot cover."""
    tree = session.tree
    added: list[str] = []
    for number in tree.ancestry(tree.number_of(session.leaf_id)):
        if (entry_id := str(tree.id_of(number))) == leaf_id:
            return added[::-1]
        added.append(entry_id)
    raise CompactionError("The session moved to another branch meanwhile. Compact again there.")
