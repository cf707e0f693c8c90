"""What a wire format has to supply, and the few helpers that all of them use."""

import json
from collections.abc import Sequence
from importlib import import_module
from typing import Any, ClassVar

from pinfold.core.messages import (
    AssistantMessage,
    Content,
    Image,
    Json,
    Text,
    ToolResultMessage,
    text_of,
)
from pinfold.core.model import Request
from pinfold.core.providers.answer import AnswerBuilder

# The value of `api` in models.json, and its class. Only a module in use is imported.
APIS = {
    "openai-completions": "openai_completions.Completions",
    "openai-responses": "openai_responses.Responses",
    "anthropic-messages": "anthropic_messages.Messages",
    "google-generative-ai": "google_generative_ai.GenerateContent",
}
THINKING_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192}
LARGEST_THINKING_BUDGET = 16_384
ROOM_FOR_ANSWER = 1024


class Api:
    """One request in one wire format: how to write it, and how to read the stream that answers."""

    history_field: ClassVar[str]
    """The list in the body that holds the conversation."""

    def __init__(self, request: Request, answer: AnswerBuilder) -> None:
        self.request = request
        self.answer = answer
        self.model = request.model
        self.compat = request.model.compat or {}
        self.served_as: str = self.compat.get("deployment", self.model.id)
        self.thinking = request.model.nearest_thinking(request.thinking)
        self.max_tokens = min(request.max_tokens or self.model.max_tokens, self.model.max_tokens)
        self.over = False
        """Set by `read` at the event after which no other comes."""

    def path(self) -> str:
        """What follows the base URL."""
        raise NotImplementedError

    def headers(self, key: str | None) -> dict[str, str]:
        """With names in lower case."""
        return self.affinity_headers() | ({"authorization": f"Bearer {key}"} if key else {})

    def body(self) -> Json:
        """All but the conversation."""
        raise NotImplementedError

    def opening(self) -> list[Json]:
        """Items that go before the conversation."""
        return []

    # The next five may depend on the model and their arguments alone: their results are kept.

    def user(self, content: list[Content]) -> list[Json]:
        raise NotImplementedError

    def assistant(self, message: AssistantMessage) -> list[Json]:
        raise NotImplementedError

    def results(self, results: list[ToolResultMessage]) -> list[Json]:
        """The results of all the calls of one assistant message."""
        raise NotImplementedError

    def call_id(self, foreign_id: str) -> str:
        """An id that this server accepts, for a call that another model made."""
        plain = foreign_id.isascii() and foreign_id.replace("_", "").replace("-", "").isalnum()
        return foreign_id if plain and len(foreign_id) <= 40 else f"call_{digest(foreign_id, 24)}"

    def bridge(self, before: Json, after: Json) -> list[Json]:
        """Items that the server needs between two others."""
        return []

    def mark_for_cache(self, item: Json) -> None:
        """Ask the server to cache the conversation up to this item, if it has to be asked."""

    def read(self, event: Json) -> None:
        """Take one event of the stream."""
        raise NotImplementedError

    def end(self, said_done: bool) -> None:
        """The stream is over, with or without a `[DONE]` line."""

    def images_after_results(self, images: Sequence[Content]) -> list[Json]:
        """For an API whose tool results hold text only."""
        return self.user([Text(text="The images in those results:"), *images]) if images else []

    @property
    def effort(self) -> str | None:
        """The server's word for the thinking level. For `off` only the model's map has one."""
        named = (self.model.thinking_level_map or {}).get(self.thinking)
        return named or (None if self.thinking == "off" else self.thinking)

    @property
    def thinking_budget(self) -> int:
        """The thinking level in tokens, for servers that count."""
        wanted = THINKING_BUDGETS.get(self.thinking, LARGEST_THINKING_BUDGET)
        return max(0, min(wanted, self.max_tokens - ROOM_FOR_ANSWER))

    @property
    def sampling(self) -> Json:
        by_level = self.model.sampling_params_by_thinking_level or {}
        return (self.model.sampling_params or {}) | by_level.get(self.thinking, {})

    def affinity_headers(self) -> dict[str, str]:
        """Send a session's requests to the replica that has its cache."""
        if not (self.request.session_id and self.compat.get("sendSessionAffinityHeaders")):
            return {}
        openrouter = self.compat.get("sessionAffinityFormat") == "openrouter"
        return {"x-session-id" if openrouter else "x-session-affinity": self.cache_key}

    @property
    def cache_key(self) -> str:
        """The session's id, made fit for a header and for a field of 64 characters."""
        session = self.request.session_id or ""
        fit = session.isascii() and session.replace("-", "").isalnum() and len(session) <= 64
        return session if fit else digest(session, 32)


def load_api(name: str) -> type[Api]:
    module, _, member = APIS[name].partition(".")
    api: type[Api] = getattr(import_module(f"{__package__}.{module}"), member)
    return api


def to_json_text(value: Any) -> str:
    return _ENCODER.encode(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)


def signature_json(signature: str | None) -> Any:
    """The JSON in a stored signature; None if it holds something else."""
    try:
        return json.loads(signature or "")
    except ValueError:
        return None


def digest(text: str, length: int) -> str:
    import hashlib

    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def data_url(image: Image) -> str:
    return f"data:{image.mime_type};base64,{image.data}"


def images_of(content: list[Content]) -> list[Image]:
    return [block for block in content if isinstance(block, Image)]


def result_text(result: ToolResultMessage) -> str:
    """Never blank, which several servers refuse."""
    text = text_of(result.content)
    if text.strip():
        return text
    return "(see the image)" if images_of(result.content) else "(no output)"
