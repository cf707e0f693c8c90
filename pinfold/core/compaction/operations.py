"""Compacting a session, and moving in its tree with a summary of the branch that is left."""

from pinfold.core.compaction import prompts
from pinfold.core.compaction.errors import CompactionError
from pinfold.core.compaction.files import FileLists, without_file_lists
from pinfold.core.compaction.plan import plan_compaction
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


async def compact(
    session: Session,
    model: Model,
    settings: CompactionSettings,
    ask: Ask,
    instructions: str | None = None,
) -> Compaction:
    """Append a summary that stands in for the older part of the context.

    On `CompactionError` or cancellation, the session is as it was.
    """
    leaf, tokens_before = session.leaf_id, session.context.tokens
    plan = plan_compaction(session.context, model, settings)
    previous = [plan.previous] if plan.previous else []
    files = FileLists(session, previous + plan.history + plan.turn_start)
    summariser = Summariser(model, ask, instructions)

    earlier = plan.previous.message if plan.previous else None
    summary = without_file_lists(earlier.summary) if isinstance(earlier, CompactionSummary) else ""
    summary = await summariser.summarise(prompts.HISTORY, flatten(plan.history), summary)
    if plan.turn_start:
        turn = await summariser.summarise(prompts.TURN_START, flatten(plan.turn_start))
        summary = f"{summary}\n\n{prompts.TURN_HEADING}\n\n{turn}".lstrip()

    added = _added_since(session, leaf)
    entry = session.append_compaction(
        summary + files.to_text(),
        plan.kept[0].entry_id if plan.kept else next(iter(added), None),
        tokens_before,
        **_fields(files, summariser),
    )
    result = {key: entry[key] for key in ("summary", "firstKeptEntryId", "usage", "details")}
    sizes = {"tokensBefore": tokens_before, "estimatedTokensAfter": session.context.tokens}
    return Compaction.model_validate(result | sizes)


async def move(
    session: Session,
    entry_id: str | None,
    model: Model,
    ask: Ask,
    instructions: str | None = None,
) -> Json | None:
    """As `Session.branch`, with a summary of the messages left behind. Returns its entry, if any.

    On `CompactionError` or cancellation, the session has not moved.
    """
    left = _left_behind(session, entry_id)
    summariser = Summariser(model, ask, instructions)
    if not (summary := await summariser.summarise(prompts.BRANCH, flatten(left))):
        session.branch(entry_id)
        return None
    files = FileLists(session, left)
    fields = _fields(files, summariser)
    return session.branch_with_summary(entry_id, summary + files.to_text(), **fields)


def _fields(files: FileLists, summariser: Summariser) -> Json:
    return {"details": files.to_json(), "usage": summariser.usage.to_json(), "fromHook": False}


def _left_behind(session: Session, entry_id: str | None) -> list[Item]:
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
