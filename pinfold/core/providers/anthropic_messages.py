"""Anthropic's Messages API."""

from pinfold.core.messages import (
    AssistantContent,
    AssistantMessage,
    Content,
    Image,
    Json,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
)
from pinfold.core.model import ProviderError, Request
from pinfold.core.providers.answer import AnswerBuilder, OpenCall
from pinfold.core.providers.api import Api, result_text

# Not the newest: this is the one that every model on Bedrock and every imitation takes.
VERSION = "2023-06-01"
LEAST_THINKING_BUDGET = 1024
CACHE_MARK = {"cache_control": {"type": "ephemeral"}}


class Messages(Api):
    history_field = "messages"

    def __init__(self, request: Request, answer: AnswerBuilder) -> None:
        super().__init__(request, answer)
        self._calls: dict[int, tuple[OpenCall, Json | None]] = {}
        self._usage: Json = {}

    def path(self) -> str:
        return "/messages" if self.model.base_url.rstrip("/").endswith("/v1") else "/v1/messages"

    def headers(self, key: str | None) -> dict[str, str]:
        headers = self.affinity_headers() | {"anthropic-version": VERSION}
        if self.model.reasoning and not self.compat.get("forceAdaptiveThinking"):
            headers["anthropic-beta"] = "interleaved-thinking-2025-05-14"
        return headers | ({"x-api-key": key} if key else {})

    def body(self) -> Json:
        body: Json = {"model": self.served_as, "max_tokens": self.max_tokens, "stream": True}
        if self.request.system.strip():
            # The cache runs tools, system, messages: this mark covers the tools too.
            body["system"] = [{"type": "text", "text": self.request.system} | CACHE_MARK]
        if self.request.tools:
            # Without this the server is silent while it writes a long argument, and may look idle.
            eager = self.compat.get("supportsEagerToolInputStreaming", True)
            body["tools"] = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "input_schema": tool.parameters,
                }
                | ({"eager_input_streaming": True} if eager else {})
                for tool in self.request.tools
            ]
        return body | self._thinking_fields()

    def _thinking_fields(self) -> Json:
        if not self.model.reasoning:
            return {}
        if self.thinking != "off" and self.compat.get("forceAdaptiveThinking"):
            return {
                "thinking": {"type": "adaptive", "display": "summarized"},
                "output_config": {"effort": "low" if self.effort == "minimal" else self.effort},
            }
        if self.thinking != "off" and self.thinking_budget >= LEAST_THINKING_BUDGET:
            return {"thinking": {"type": "enabled", "budget_tokens": self.thinking_budget}}
        return {"thinking": {"type": "disabled"}}

    def user(self, content: list[Content]) -> list[Json]:
        return [{"role": "user", "content": [self._block(block) for block in content]}]

    def assistant(self, message: AssistantMessage) -> list[Json]:
        blocks = (self._block(block) for block in message.content)
        return [{"role": "assistant", "content": [block for block in blocks if block]}]

    def results(self, results: list[ToolResultMessage]) -> list[Json]:
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": result.tool_call_id,
                "content": [self._block(block) for block in result.content] or result_text(result),
                "is_error": result.is_error,
            }
            for result in results
        ]
        return [{"role": "user", "content": blocks}]

    def mark_for_cache(self, item: Json) -> None:
        if item["content"][-1]["type"] in ("text", "image", "tool_use", "tool_result"):
            item["content"][-1] |= CACHE_MARK

    def _block(self, block: Content | AssistantContent) -> Json:
        match block:
            case Text():
                return {"type": "text", "text": block.text}
            case Image():
                source = {"type": "base64", "media_type": block.mime_type, "data": block.data}
                return {"type": "image", "source": source}
            case ToolCall():
                call = {"id": block.id, "name": block.name, "input": block.arguments}
                return {"type": "tool_use"} | call
            case Thinking(redacted=True):
                return {"type": "redacted_thinking", "data": block.thinking_signature}
        if block.thinking_signature or self.compat.get("allowEmptySignature"):
            signature = block.thinking_signature or ""
            return {"type": "thinking", "thinking": block.thinking, "signature": signature}
        return {"type": "text", "text": block.thinking} if block.thinking.strip() else {}

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._read_delta(event["index"], event["delta"])
            case "content_block_start":
                self._start_block(event["index"], event["content_block"])
            case "content_block_stop":
                self._end_block(event["index"])
            case "message_start":
                self.answer.message.response_id = event["message"].get("id")
                self._read_usage(event["message"].get("usage"))
            case "message_delta":
                self._read_usage(event.get("usage"))
                self._read_stop(event["delta"])
            case "message_stop":
                self.over = True

    def _start_block(self, index: int, block: Json) -> None:
        answer = self.answer
        answer.end_prose()
        match block["type"]:
            case "text":
                answer.text(block.get("text") or "")
            case "thinking":
                thought = answer.thinking(block.get("thinking") or "")
                thought.thinking_signature = block.get("signature") or None
            case "redacted_thinking":
                thought = answer.thinking()
                thought.redacted, thought.thinking_signature = True, block["data"]
            case "tool_use":
                call = answer.start_call(block.get("id"), block["name"])
                self._calls[index] = call, block.get("input")

    def _read_delta(self, index: int, delta: Json) -> None:
        match delta["type"]:
            case "text_delta":
                self.answer.text(delta["text"])
            case "thinking_delta":
                self.answer.thinking(delta["thinking"])
            case "signature_delta" if delta["signature"]:
                thought = self.answer.thinking()
                thought.thinking_signature = (thought.thinking_signature or "") + delta["signature"]
            case "input_json_delta" if index in self._calls:
                self.answer.add_arguments(self._calls[index][0], delta["partial_json"])

    def _end_block(self, index: int) -> None:
        self.answer.end_prose()
        if index in self._calls:
            call, given_at_start = self._calls.pop(index)
            if not call.pieces:
                self.answer.add_arguments(call, given_at_start)
            self.answer.end_call(call)

    def _read_usage(self, usage: Json | None) -> None:
        """Each report has running totals, but only of the counts that it names."""
        self._usage |= {name: count for name, count in (usage or {}).items() if count}
        self.answer.count(
            fresh=self._usage.get("input_tokens", 0),
            output=self._usage.get("output_tokens", 0),
            cache_read=self._usage.get("cache_read_input_tokens", 0),
            cache_write=self._usage.get("cache_creation_input_tokens", 0),
            reasoning=self._usage.get("output_tokens_details", {}).get("thinking_tokens"),
        )

    def _read_stop(self, delta: Json) -> None:
        match reason := delta.get("stop_reason"):
            case None:
                pass
            case "end_turn" | "tool_use" | "stop_sequence" | "pause_turn":
                self.answer.stop("stop", reason)
            case "max_tokens":
                self.answer.stop("length", reason)
            case "model_context_window_exceeded":
                raise ProviderError("The answer filled the context window.", "overflow")
            case _:
                why = (delta.get("stop_details") or {}).get("explanation") or ""
                raise ProviderError(f"The model stopped without an answer ({reason}). {why}")
