"""Google's generateContent, on the Gemini API and on Vertex."""

import re
from urllib.parse import quote

from pinfold.core.messages import (
    AssistantContent,
    AssistantMessage,
    Content,
    Image,
    Json,
    Text,
    Thinking,
    ToolResultMessage,
)
from pinfold.core.model import ProviderError, Request
from pinfold.core.providers.answer import AnswerBuilder
from pinfold.core.providers.api import Api, images_of, result_text

# Gemini 3 and later refuse a call that they did not sign, unless it has this mark from their docs.
UNSIGNED = "skip_thought_signature_validator"
WORTH_ANOTHER_TRY = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL")


class GenerateContent(Api):
    history_field = "contents"

    def __init__(self, request: Request, answer: AnswerBuilder) -> None:
        super().__init__(request, answer)
        name = self.model.id.lower()
        self._modern = re.search(r"gemini-(?![12]\.)", name) is not None
        """Gemini 3 or later."""
        default = "level" if self._modern or "gemma-4" in name else "budget"
        self._by_level = self.compat.get("thinkingConfig", default) == "level"
        self._with_ids = self.compat.get("requiresToolCallId", self._modern)

    def path(self) -> str:
        name = quote(self.served_as.removeprefix("models/"), safe="/@")
        return f"/models/{name}:streamGenerateContent?alt=sse"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def body(self) -> Json:
        config: Json = {"maxOutputTokens": self.max_tokens}
        if self.model.reasoning:
            config["thinkingConfig"] = self._thinking_config()
        body: Json = {"generationConfig": config}
        if self.request.system:
            body["systemInstruction"] = {"parts": [{"text": self.request.system}]}
        if self.request.tools:
            declarations = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "parametersJsonSchema": tool.parameters,
                }
                for tool in self.request.tools
            ]
            body["tools"] = [{"functionDeclarations": declarations}]
        return body

    def _thinking_config(self) -> Json:
        on = self.thinking != "off"
        if self._by_level:  # These models cannot stop thinking; LOW is the least that all take.
            return {"includeThoughts": on, "thinkingLevel": (self.effort or "low").upper()}
        return {"includeThoughts": on, "thinkingBudget": self.thinking_budget if on else 0}

    def user(self, content: list[Content]) -> list[Json]:
        parts = [{"text": b.text} if isinstance(b, Text) else _inline(b) for b in content]
        return [{"role": "user", "parts": parts}]

    def assistant(self, message: AssistantMessage) -> list[Json]:
        parts = [self._part(block) for block in message.content]
        first_call = next((part for part in parts if "functionCall" in part), None)
        if first_call and self._modern:
            first_call.setdefault("thoughtSignature", UNSIGNED)
        return [{"role": "model", "parts": parts}]

    def results(self, results: list[ToolResultMessage]) -> list[Json]:
        parts = []
        loose: list[Content] = []
        for result in results:
            outcome = {"error" if result.is_error else "output": result_text(result)}
            response = self._id(result.tool_call_id) | {"name": result.tool_name}
            response["response"] = outcome
            if not self._modern:
                loose += images_of(result.content)
            elif images := images_of(result.content):
                response["parts"] = [_inline(image) for image in images]
            parts.append({"functionResponse": response})
        return [{"role": "user", "parts": parts}, *self.images_after_results(loose)]

    def _part(self, block: AssistantContent) -> Json:
        part: Json
        if isinstance(block, Text):
            part, signature = {"text": block.text}, block.text_signature
        elif isinstance(block, Thinking):
            part, signature = {"text": block.thinking, "thought": True}, block.thinking_signature
        else:
            call = self._id(block.id) | {"name": block.name, "args": block.arguments}
            part, signature = {"functionCall": call}, block.thought_signature
        return part | ({"thoughtSignature": signature} if signature else {})

    def _id(self, call_id: str) -> Json:
        return {"id": call_id} if self._with_ids else {}

    def read(self, event: Json) -> None:
        answer = self.answer
        answer.message.response_id = answer.message.response_id or event.get("responseId")
        if usage := event.get("usageMetadata"):
            cached = usage.get("cachedContentTokenCount") or 0
            thoughts = usage.get("thoughtsTokenCount")
            answer.count(
                fresh=(usage.get("promptTokenCount") or 0) - cached,
                output=(usage.get("candidatesTokenCount") or 0) + (thoughts or 0),
                cache_read=cached,
                reasoning=thoughts,
            )
        if blocked := (event.get("promptFeedback") or {}).get("blockReason"):
            raise ProviderError(f"The server's filter refused the prompt ({blocked}).")
        candidate = (event.get("candidates") or [{}])[0]
        for part in (candidate.get("content") or {}).get("parts") or ():
            self._read_part(part)
        reason = candidate.get("finishReason")
        if reason in ("STOP", "MAX_TOKENS"):
            answer.stop("stop" if reason == "STOP" else "length", reason)
            self.over = True
        elif reason and reason != "FINISH_REASON_UNSPECIFIED":
            raise ProviderError(
                f"The model stopped without an answer ({reason}). "
                + candidate.get("finishMessage", ""),
                "transient" if reason in WORTH_ANOTHER_TRY else "fatal",
            )

    def _read_part(self, part: Json) -> None:
        answer, signature = self.answer, part.get("thoughtSignature")
        if function := part.get("functionCall"):
            call = answer.start_call(function.get("id"), function["name"])
            call.block.thought_signature = signature
            answer.add_arguments(call, function.get("args"))
            answer.end_call(call)
        elif part.get("thought"):
            thought = answer.thinking(part.get("text") or "")
            thought.thinking_signature = signature or thought.thinking_signature
        elif part.get("text") or signature:  # The signature can come last, with no text.
            text = answer.text(part.get("text") or "")
            text.text_signature = signature or text.text_signature


def _inline(image: Image) -> Json:
    return {"inlineData": {"mimeType": image.mime_type, "data": image.data}}
