"""The commands that start, find, copy and describe sessions."""

import asyncio
import os
import time
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from pinfold.cli.tui.parts.blocks import Facts
from pinfold.cli.tui.parts.menu import Choice
from pinfold.cli.tui.parts.text import count
from pinfold.cli.tui.status import tidy
from pinfold.core.compaction import NothingToCompact
from pinfold.core.session import user_messages
from pinfold.core.session.lines import encode
from pinfold.errors import SetupError
from pinfold.harness.sessions import SessionInfo

if TYPE_CHECKING:
    from pinfold.cli.tui.app import App

MAX_LISTED = 200
_EVERYWHERE = "tui.input.tab"


async def new(app: "App", _: str) -> None:
    await app.agent.new_session()
    app.show_session("New session")


async def resume(app: "App", reference: str) -> None:
    agent, everywhere = app.agent, False
    while not reference:
        listing = islice(agent.sessions.listing(everywhere=everywhere), MAX_LISTED)
        with app.display.working("Reading sessions"):
            found = await asyncio.to_thread(list[SessionInfo], listing)
        choices = [_describe(info, everywhere) for info in found if info.id != agent.session.id]
        extra = {_EVERYWHERE: "this folder" if everywhere else "all folders"}
        if not (picked := await app.display.pick("Resume", choices, searchable=True, extra=extra)):
            return
        if picked.action == _EVERYWHERE:
            everywhere = not everywhere
        else:
            reference = str(picked.value)
    with app.display.working("Opening the session"):
        await agent.switch_session(reference)
    app.show_session(f"Resumed {agent.session.name or 'a session'}")


async def fork(app: "App", _: str) -> None:
    if not (choices := [Choice(*prompt) for prompt in user_messages(app.agent.session)]):
        raise SetupError("There is no prompt to fork from yet.")
    options = {"index": len(choices) - 1, "searchable": True}
    if entry_id := await app.display.choose("Fork from which prompt?", choices, **options):
        app.show_session("Forked into a new session", await app.agent.fork(entry_id))


async def clone(app: "App", _: str) -> None:
    await app.agent.clone()
    app.show_session("Going on in a copy")


async def compact(app: "App", instructions: str) -> None:
    try:
        await app.agent.compact(instructions or None)
    except NothingToCompact as nothing:
        app.display.note(str(nothing))


async def name(app: "App", text: str) -> None:
    old = app.agent.session.name or ""
    if (new := text or await app.display.read("Name this session", text=old)) is not None:
        app.agent.set_name(new)
        app.display.note(f"The session is named {new}." if new else "The session has no name.")


async def session(app: "App", _: str) -> None:
    opened, stats = app.agent.session, app.agent.stats()
    tokens, context = stats["tokens"], stats["contextUsage"]
    messages = (
        count(stats["userMessages"], "prompt"),
        count(stats["assistantMessages"], "answer"),
        count(stats["toolCalls"], "call"),
    )
    cached = f"{tokens['cacheRead']:,} from the cache, {tokens['cacheWrite']:,} to it"
    rows = [
        ("Id", opened.id),
        ("File", tidy(opened.path) if opened.path else "not saved"),
        ("Model", app.agent.model.ref),
        ("Messages", ", ".join(messages)),
        ("Tokens", f"{tokens['input']:,} in, {tokens['output']:,} out, {cached}"),
        ("Context", f"{context['tokens']:,} of {context['contextWindow']:,} tokens"),
        ("Cost", f"${stats['cost']:.4f}"),
    ]
    app.display.add(Facts(opened.name or "Session", rows))


async def export(app: "App", name: str) -> None:
    path, opened = _path(name) if name else None, app.agent.session
    if path and path.suffix == ".jsonl":
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError as error:
            raise SetupError(
                f"Cannot export to {path}: {error.strerror}. Name another file."
            ) from None
        with open(descriptor, "wb") as file:
            file.writelines(map(encode, (opened.header, *opened.entries())))
    else:
        path = app.agent.export_html(path)
    app.display.note(f"Wrote {tidy(path)}", "success")


async def import_(app: "App", name: str) -> None:
    if not name:
        raise SetupError("Name the file: /import PATH.jsonl")
    with app.agent.sessions.fork(str(_path(name))) as copy:
        path = copy.path
    if not (path and path.exists()):
        raise SetupError(f"{name} holds no conversation.")
    await app.agent.switch_session(path)
    app.show_session(f"Imported {name}")


def _path(name: str) -> Path:
    return Path(os.path.expanduser(name.removeprefix("@").strip("\"'"))).absolute()


def _describe(info: SessionInfo, with_folder: bool) -> Choice:
    minutes = max(time.time() - info.modified, 0) / 60
    units = ((60 * 24, "d"), (60, "h"), (1, "m"))
    age = next(
        (f"{minutes // size:.0f}{unit} ago" for size, unit in units if minutes >= size), "now"
    )
    about = info.cwd.name if with_folder else count(info.message_count, "message")
    return Choice(info.path, info.name or info.first_message[:500] or info.id, f"{age} · {about}")
