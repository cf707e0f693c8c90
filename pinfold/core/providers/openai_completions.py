"""OpenAI's Chat Completions, and the many servers that speak something near it."""

from pinfold.core.messages import (
    AssistantMessage,
    Content,
    Json,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    text_of,
)
from pinfold.core.model import ProviderError, Request
from pinfold.core.providers.answer import AnswerBuilder
from pinfold.core.providers.api import (
    Api,
    data_url,
    digest,
    images_of,
    result_text,
    signature_json,
    to_json_text,
)
from pinfold.core.providers.failures import stream_failure
from pinfold.core.providers.openai_calls import CallAssembler
from pinfold.core.providers.openai_thinking import thinking_fields

# A thinking block's signature is the field that it came in, or the JSON of `reasoning_details`.
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
LENGTH_REASONS = ("length", "max_tokens", "model_length")
FAILED_REASONS = ("error", "network_error", "abort", "insufficient_system_resource")
# `compat` keys whose value goes into the body as it is.
PASSED_ON = {"openRouterRouting": "provider", "vllmPriority": "priority"}


class Completions(Api):
    history_field = "messages"

    def __init__(self, request: Request, answer: AnswerBuilder) -> None:
        super().__init__(request, answer)
        answer.interleaved = True
        self._calls = CallAssembler(answer)
        self._details: list[Json] = []

    def path(self) -> str:
        return "/chat/completions"

    def body(self) -> Json:
        compat = self.compat
        body: Json = {"model": self.served_as, "stream": True}
        body[compat.get("maxTokensField", "max_completion_tokens")] = self.max_tokens
        if compat.get("supportsUsageInStreaming", True):
            body["stream_options"] = {"include_usage": True}
        if compat.get("supportsStore"):
            body["store"] = False
        if self.request.session_id and compat.get("promptCacheKeyMode") == "enabled":
            body["prompt_cache_key"] = self.cache_key
        if self.request.tools or compat.get("requiresToolsWithToolHistory"):
            body["tools"] = [
                {"type": "function", "function": tool.to_json()} for tool in self.request.tools
            ]
            if compat.get("zaiToolStream"):
                body["tool_stream"] = True
        if routing := compat.get("vercelGatewayRouting"):
            body["providerOptions"] = {"gateway": routing}
        body |= {field: compat[key] for key, field in PASSED_ON.items() if key in compat}
        return body | thinking_fields(self) | self.sampling

    def opening(self) -> list[Json]:
        if not self.request.system:
            return []
        developer = self.model.reasoning and self.compat.get("supportsDeveloperRole")
        item = {"role": "developer" if developer else "system", "content": self.request.system}
        self.mark_for_cache(item)
        return [item]

    def user(self, content: list[Content]) -> list[Json]:
        if not images_of(content):
            return [{"role": "user", "content": text_of(content)}]
        parts = [
            {"type": "text", "text": block.text}
            if isinstance(block, Text)
            else {"type": "image_url", "image_url": {"url": data_url(block)}}
            for block in content
        ]
        return [{"role": "user", "content": parts}]

    def assistant(self, message: AssistantMessage) -> list[Json]:
        thoughts = [block for block in message.content if isinstance(block, Thinking)]
        thought = "".join(block.thinking for block in thoughts)
        text = text_of(message.content)
        item: Json = {"role": "assistant"}
        if not self.compat.get("requiresThinkingAsText"):
            item |= _reasoning_sent_back(thoughts, thought)
        elif thought:
            text = f"<thinking>\n{thought}\n</thinking>\n{text}"
        if self.model.reasoning and self.compat.get("requiresReasoningContentOnAssistantMessages"):
            item.setdefault("reasoning_content", "")
        item["content"] = text or (
            "" if self.compat.get("requiresNonNullAssistantContent") else None
        )
        if calls := message.tool_calls:
            item["tool_calls"] = [_call_item(call) for call in calls]
        return [item]

    def results(self, results: list[ToolResultMessage]) -> list[Json]:
        named = self.compat.get("requiresToolResultName")
        items: list[Json] = [
            {"role": "tool", "tool_call_id": result.tool_call_id, "content": result_text(result)}
            | ({"name": result.tool_name} if named else {})
            for result in results
        ]
        images = [image for result in results for image in images_of(result.content)]
        after = self.images_after_results(images)
        return items + (self.bridge(items[-1], after[0]) if after else []) + after

    def bridge(self, before: Json, after: Json) -> list[Json]:
        needed = self.compat.get("requiresAssistantAfterToolResult")
        if needed and (before["role"], after["role"]) == ("tool", "user"):
            return [{"role": "assistant", "content": "I have the results."}]
        return []

    def call_id(self, foreign_id: str) -> str:
        if self.compat.get("requiresShortToolCallIds"):
            return digest(foreign_id, 9)
        return super().call_id(foreign_id)

    def mark_for_cache(self, item: Json) -> None:
        if self.compat.get("cacheControlFormat") == "anthropic" and item["content"]:
            if isinstance(item["content"], str):
                item["content"] = [{"type": "text", "text": item["content"]}]
            item["content"][-1]["cache_control"] = {"type": "ephemeral"}

    def read(self, event: Json) -> None:
        if event.get("object") == "error":
            raise stream_failure(event)
        self.answer.message.response_id = self.answer.message.response_id or event.get("id")
        choice = (event.get("choices") or [{}])[0]
        if usage := event.get("usage") or choice.get("usage"):
            self._read_usage(usage)
        if delta := choice.get("delta"):
            self._read_delta(delta)
        elif choice.get("message") and not self.answer.message.content:
            self._read_delta(choice["message"])
        if reason := choice.get("finish_reason"):
            if reason in FAILED_REASONS:
                raise stream_failure(choice.get("error") or f"The server gave up ({reason}).")
            if reason in ("content_filter", "sensitive"):
                raise ProviderError(f"The server's filter stopped the answer ({reason}).")
            self.answer.stop("length" if reason in LENGTH_REASONS else "stop", reason)

    def end(self, said_done: bool) -> None:
        answer = self.answer
        self._calls.drop_repeats()
        if self._details:
            answer.thinking().thinking_signature = to_json_text(self._details)
        # Some servers give no finish reason. Their word that the stream is done will do instead,
        # unless the answer shows that it was cut.
        vouched = said_done or self.compat.get("supportsFinishReason") is False
        answered = any(not isinstance(block, Thinking) for block in answer.message.content)
        whole = all(call.is_whole() for call in answer.open_calls)
        if not answer.stopped and vouched and answered and whole:
            answer.stop("stop", None)

    def _read_delta(self, delta: Json) -> None:
        # Servers that fill two of these fields repeat themselves.
        if field := next((name for name in REASONING_FIELDS if delta.get(name)), None):
            block = self.answer.thinking(delta[field])
            block.thinking_signature = block.thinking_signature or field
        for detail in delta.get("reasoning_details") or ():
            self._read_detail(detail)
        content = delta.get("content") or delta.get("refusal")
        if isinstance(content, list):
            self._read_parts(content)
        elif content:
            self.answer.text(content)
        calls = delta.get("tool_calls") or []
        for piece in [calls] if isinstance(calls, dict) else calls:
            self._calls.take(piece)
        if legacy := delta.get("function_call"):
            self._calls.take({"function": legacy})

    def _read_parts(self, parts: list[Json]) -> None:
        for part in parts:
            if part.get("type") == "thinking":
                self.answer.thinking("".join(inner.get("text", "") for inner in part["thinking"]))
            elif part.get("text"):
                self.answer.text(part["text"])

    def _read_detail(self, detail: Json) -> None:
        """OpenRouter streams its signed reasoning in pieces, and wants it back in whole items."""
        self.answer.thinking()
        last = self._details[-1] if self._details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail["type"])
        if field and all(last.get(key) == detail.get(key) for key in ("type", "index")):
            grown = last.pop(field, None) or ""
            grown += detail.get(field) or ""
            last |= {key: value for key, value in detail.items() if value} | {field: grown}
        else:
            self._details.append(detail)

    def _read_usage(self, usage: Json) -> None:
        prompt = usage.get("prompt_tokens_details") or {}
        cached = prompt.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
        cached = cached or usage.get("cached_tokens") or 0
        written = prompt.get("cache_write_tokens") or 0
        billed = usage.get("cost")
        self.answer.count(
            fresh=(usage.get("prompt_tokens") or 0) - cached - written,
            output=usage.get("completion_tokens") or 0,
            cache_read=cached,
            cache_write=written,
            reasoning=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
            billed=billed if isinstance(billed, float | int) else None,
        )


def _reasoning_sent_back(thoughts: list[Thinking], thought: str) -> Json:
    """The model's reasoning, in the field that it came in."""
    signature = next((block.thinking_signature for block in thoughts), None)
    if signature in REASONING_FIELDS:
        return {signature: thought}
    details = signature_json(signature)
    return {"reasoning_details": details} if isinstance(details, list) else {}


def _call_item(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": to_json_text(call.arguments)}
    item: Json = {"id": call.id, "type": "function", "function": function}
    if call.thought_signature:
        item["extra_content"] = {"google": {"thought_signature": call.thought_signature}}
    return item
