"""The commands. Each function has the name of its `type`, and its fields as parameters."""

import binascii
from collections.abc import Awaitable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator

from pinfold.cli.rpc.protocol import NULL, Data, Encoded, Handler, Later, Refusal
from pinfold.core.messages import Image, Json
from pinfold.core.model import ThinkingLevel
from pinfold.core.queues import QueueMode
from pinfold.core.session import tree_json, user_messages
from pinfold.core.session.lines import encode
from pinfold.harness.agent import Agent
from pinfold.harness.commands import Command
from pinfold.harness.hooks import Cancelled
from pinfold.harness.runs import AgentBusy
from pinfold.tools.images import image_type, prepare_image

H = TypeVar("H", bound=Handler)
COMMANDS: dict[str, Handler] = {}


def command(handler: H) -> H:
    COMMANDS[handler.__name__] = handler
    return handler


def _as_path(text: str) -> str:
    if "\0" in text:
        raise ValueError("A path cannot hold NUL")
    return text and str(Path(text).expanduser())


PathText = Annotated[str, AfterValidator(_as_path)]


# Prompting


@command
async def prompt(
    agent: Agent,
    message: str,
    images: list[Image] | None = None,
    streaming_behavior: Literal["steer", "followUp"] | None = None,
) -> Data:
    async def submit() -> Data:
        try:
            done = await agent.submit(*content, queue=streaming_behavior, source="rpc")
        except AgentBusy:
            raise Refusal(
                "The agent is busy. Wait, abort, or during a run queue the message with "
                '"streamingBehavior": "steer" or "followUp".'
            ) from None
        return {"disposition": done.disposition}

    content = await _content(agent, message, images)
    return Later(submit()) if _runs_command(agent, message) else await submit()


@command
async def steer(agent: Agent, message: str, images: list[Image] | None = None) -> Data:
    return await _queue(agent, "steer", message, images)


@command
async def follow_up(agent: Agent, message: str, images: list[Image] | None = None) -> Data:
    return await _queue(agent, "followUp", message, images)


async def _queue(
    agent: Agent, queue: Literal["steer", "followUp"], message: str, images: list[Image] | None
) -> Data:
    if _runs_command(agent, message):
        raise Refusal("An extension's command cannot be queued. Send it with prompt.")
    content = await _content(agent, message, images)
    done = await agent.submit(*content, queue=queue, source="rpc", start=False)
    return {"disposition": done.disposition}


def _runs_command(agent: Agent, message: str) -> bool:
    found = agent.commands.match(message)
    return found is not None and found[0].run is not None


@command
async def abort(agent: Agent) -> None:
    await agent.abort()


@command
async def clear_queue(agent: Agent) -> Data:
    if not agent.queues:
        agent.queues.announce()  # A client may wait for the update.
    held = agent.queues.clear()
    return {"steering": held.steering, "followUp": held.follow_up}


@command
async def set_steering_mode(agent: Agent, mode: QueueMode) -> None:
    agent.queues.steering.mode = mode


@command
async def set_follow_up_mode(agent: Agent, mode: QueueMode) -> None:
    agent.queues.follow_up.mode = mode


@command
async def get_commands(agent: Agent) -> Data:
    return {"commands": [_described(each) for each in agent.commands]}


@command
async def reload(agent: Agent) -> None:
    await agent.reload()


def _described(slash: Command) -> Json:
    where = {
        "path": str(slash.path or f"<{slash.name}>"),
        "source": slash.package or ("cli" if slash.scope == "temporary" else "local"),
        "scope": slash.scope,
        "origin": "package" if slash.package else "top-level",
    }
    about = {"name": slash.name, "description": slash.description, "source": slash.source}
    return about | {"sourceInfo": where}


async def _content(agent: Agent, text: str, images: list[Image] | None) -> tuple[str, list[Image]]:
    """A provider refuses an image that is damaged or too large, and then the whole session."""
    if not (text.strip() or images):
        raise Refusal("A message cannot be empty.")
    fitted, resize = [], agent.project.settings.images.auto_resize
    for number, given in enumerate(images or (), 1):
        try:
            data = binascii.a2b_base64(given.data)
        except ValueError:
            data = b""
        if not image_type(data):
            raise Refusal(f"Image {number} is not a PNG, JPEG, GIF, WebP or BMP file in base64.")
        image, note = await prepare_image(data, f"number {number}", resize=resize)
        if binascii.a2b_base64(image.data) != data:
            text += f"\n\n[Image {number}: {note}]"
        fitted.append(image)
    return text, fitted


# State


@command
async def get_state(agent: Agent) -> Data:
    session = agent.session
    return _given(
        model=agent.model.to_json(),
        thinkingLevel=agent.thinking_level,
        isStreaming=agent.is_streaming,
        isCompacting=agent.compactor.is_running,
        steeringMode=agent.queues.steering.mode,
        followUpMode=agent.queues.follow_up.mode,
        sessionFile=session.path and str(session.path),
        sessionId=session.id,
        sessionName=session.name,
        autoCompactionEnabled=agent.compactor.settings.enabled,
        messageCount=len(agent.messages),
        pendingMessageCount=len(agent.queues),
    )


@command
async def get_messages(agent: Agent) -> Data:
    return {"messages": [message.to_json() for message in agent.messages]}


@command
async def get_last_assistant_text(agent: Agent) -> Data:
    return {"text": agent.last_text}


@command
async def get_session_stats(agent: Agent) -> Data:
    return agent.stats()


@command
async def get_entries(agent: Agent, since: str | None = None) -> Data:
    return {"entries": list(agent.session.entries(since)), "leafId": agent.session.leaf_id}


@command
async def get_tree(agent: Agent) -> Data:
    leaf = encode({"leafId": agent.session.leaf_id}).decode().strip()
    return Encoded(f'{{"tree":{tree_json(agent.session)},{leaf.removeprefix("{")}')


@command
async def get_fork_messages(agent: Agent) -> Data:
    prompts = user_messages(agent.session)
    return {"messages": [{"entryId": entry_id, "text": text} for entry_id, text in prompts]}


# The model


@command
async def get_available_models(agent: Agent) -> Data:
    return {"models": [model.to_json() for model in agent.models.available()]}


@command
async def set_model(agent: Agent, provider: str, model_id: str) -> Data:
    model = agent.models.find(provider, model_id)
    if model is None or not agent.models.is_ready(model):
        raise Refusal(
            f"Model not found: {provider}/{model_id}. get_available_models lists those with a key."
        )
    return agent.set_model(model).to_json()


@command
async def cycle_model(agent: Agent) -> Data:
    if (model := agent.cycle_model()) is None:
        return NULL
    is_scoped = bool(agent.chooser.scope)
    return {"model": model.to_json(), "thinkingLevel": agent.thinking_level, "isScoped": is_scoped}


@command
async def get_available_thinking_levels(agent: Agent) -> Data:
    return {"levels": agent.model.thinking_levels}


@command
async def set_thinking_level(agent: Agent, level: ThinkingLevel) -> None:
    agent.set_thinking_level(level)


@command
async def cycle_thinking_level(agent: Agent) -> Data:
    return {"level": level} if (level := agent.cycle_thinking_level()) else NULL


# Compaction and retries


@command
async def compact(agent: Agent, custom_instructions: str | None = None) -> Data:
    async def summarise() -> Data:
        return (await agent.compact(custom_instructions)).to_json()

    await agent.abort()
    return Later(summarise())


@command
async def set_auto_compaction(agent: Agent, enabled: bool) -> None:
    agent.compactor.settings.enabled = enabled


@command
async def set_auto_retry(agent: Agent, enabled: bool) -> None:
    agent.retrier.settings.enabled = enabled


@command
async def abort_retry(agent: Agent) -> None:
    agent.retrier.give_up()


# The user's own commands


@command
async def bash(
    agent: Agent, command: str, exclude_from_context: bool | None = None, id: Any = None
) -> Data:
    async def run() -> Data:
        done = await agent.bash(command, exclude_from_context=bool(exclude_from_context), id=id)
        return _given(
            output=done.output,
            exitCode=done.exit_code,
            cancelled=done.cancelled,
            truncated=done.truncated,
            fullOutputPath=done.full_output_path,
        )

    return Later(run())


@command
async def abort_bash(agent: Agent) -> None:
    await agent.abort_bash()


# Sessions


@command
async def new_session(agent: Agent, parent_session: PathText | None = None) -> Data:
    return await _change(agent.new_session(Path(parent_session) if parent_session else None))


@command
async def switch_session(agent: Agent, session_path: PathText) -> Data:
    return await _change(agent.switch_session(session_path))


@command
async def fork(agent: Agent, entry_id: str) -> Data:
    return await _change(agent.fork(entry_id))


@command
async def clone(agent: Agent) -> Data:
    return await _change(agent.clone())


@command
async def set_session_name(agent: Agent, name: str) -> None:
    if not name.strip():
        raise Refusal("A session's name cannot be empty.")
    agent.set_name(name)


@command
async def export_html(agent: Agent, output_path: PathText | None = None) -> Data:
    return {"path": str(agent.export_html(Path(output_path) if output_path else None))}


async def _change(of_session: Awaitable[str | None]) -> Data:
    try:
        return _given(text=await of_session, cancelled=False)
    except Cancelled:
        return {"cancelled": True}


def _given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
