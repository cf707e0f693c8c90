"""A conversation with a scripted model, through the real catalogue and provider."""

import json

from pinfold.core.messages import (
    AssistantMessage,
    Image,
    Text,
    ToolResultMessage,
    ToolSpec,
    UserMessage,
)
from pinfold.core.model import Request

COMPLETIONS, RESPONSES, MESSAGES, GOOGLE = APIS = (
    "openai-completions",
    "openai-responses",
    "anthropic-messages",
    "google-generative-ai",
)
BASH = ToolSpec(
    name="bash",
    description="Run a command.",
    parameters={"type": "object", "properties": {"command": {"type": "string"}}},
)
PICTURE = Image(data="iVBORw0KGgo=", mime_type="image/png")


class Chat:
    def __init__(self, models, model, server=None):
        self.models = models
        self.model = model
        self.server = server
        self.messages = []
        self.changes = []
        self.answer = None

    @property
    def sent(self):
        """The newest request."""
        return self.server.requests[-1]

    async def ask(self, content="hello", *, system="Be brief.", tools=(BASH,), **options):
        """Add a user message, unless `content` is None, and then the model's answer."""
        if content is not None:
            self.messages.append(UserMessage(content=content))
        model = self.model
        self.answer = AssistantMessage(api=model.api, provider=model.provider, model=model.id)
        self.changes = []
        request = Request(model, system, self.messages, tools, **options)
        await self.models.respond(request, self.answer, lambda e: self.changes.append(e.change))
        self.messages.append(self.answer)
        return self.answer

    async def reply_to_calls(self, *content, is_error=False, **options):
        for call in self.answer.tool_calls:
            self.messages.append(result_of(call, *content, is_error=is_error))
        return await self.ask(None, **options)


def result_of(call, *content, is_error=False):
    blocks = [Text(text=block) if isinstance(block, str) else block for block in content]
    return ToolResultMessage(
        tool_call_id=call.id, tool_name=call.name, content=blocks, is_error=is_error
    )


def delta(finish=None, **fields):
    """One Chat Completions event."""
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def write_providers(agent_dir, **providers):
    (agent_dir / "models.json").write_text(json.dumps({"providers": providers}))
