"""OpenAI's Responses API, without state on the server.

A block's signature holds what its item needs to be sent back: a whole reasoning item, or a
message's id and phase. A call's id is `CALL_ID|ITEM_ID`. Pi's sessions have the same forms.
"""

from pinfold.core.messages import (
    AssistantContent,
    AssistantMessage,
    Content,
    Json,
    Text,
    Thinking,
    ToolResultMessage,
)
from pinfold.core.model import ProviderError, Request
from pinfold.core.providers.answer import AnswerBuilder, OpenCall
from pinfold.core.providers.api import (
    Api,
    data_url,
    images_of,
    result_text,
    signature_json,
    to_json_text,
)
from pinfold.core.providers.failures import stream_failure

LEAST_OUTPUT_TOKENS = 16


class Responses(Api):
    history_field = "input"

    def __init__(self, request: Request, answer: AnswerBuilder) -> None:
        super().__init__(request, answer)
        self._calls: dict[object, OpenCall] = {}
        self._thoughts: dict[object, Thinking] = {}
        self._streamed = False
        """Whether the current message or reasoning item has had a delta."""

    def path(self) -> str:
        return "/responses"

    def body(self) -> Json:
        body: Json = {"model": self.served_as, "stream": True, "store": False}
        if self.compat.get("supportsMaxOutputTokens", True):
            body["max_output_tokens"] = max(self.max_tokens, LEAST_OUTPUT_TOKENS)
        if self.request.session_id and self.compat.get("promptCacheKeyMode") != "disabled":
            body["prompt_cache_key"] = self.cache_key
        if self.request.tools:
            # Strict mode, the default here, would make every optional parameter required.
            kind = {"type": "function", "strict": False}
            body["tools"] = [kind | tool.to_json() for tool in self.request.tools]
        if self.model.reasoning:
            body["include"] = ["reasoning.encrypted_content"]
            if self.effort:
                summary = {} if self.thinking == "off" else {"summary": "auto"}
                body["reasoning"] = {"effort": self.effort} | summary
        return body | self.sampling

    def opening(self) -> list[Json]:
        developer = self.model.reasoning and self.compat.get("supportsDeveloperRole", True)
        item = {"role": "developer" if developer else "system", "content": self.request.system}
        return [item] if self.request.system else []

    def user(self, content: list[Content]) -> list[Json]:
        return [{"role": "user", "content": _parts(content)}]

    def assistant(self, message: AssistantMessage) -> list[Json]:
        blocks = list(message.content)
        while isinstance(blocks[-1], Thinking):  # Reasoning must lead to something.
            blocks.pop()
        items = [_output_item(block) for block in blocks]
        if None in items:  # An item's id is refused without the reasoning that went before it.
            return [_anonymous(item) for item in items if item and item["type"] != "reasoning"]
        return [item for item in items if item]

    def results(self, results: list[ToolResultMessage]) -> list[Json]:
        return [
            {
                "type": "function_call_output",
                "call_id": result.tool_call_id.partition("|")[0],
                "output": (
                    _parts(result.content) if images_of(result.content) else result_text(result)
                ),
            }
            for result in results
        ]

    def read(self, event: Json) -> None:
        answer = self.answer
        match event.get("type", "").removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                answer.text(event["delta"])
                self._streamed = True
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                answer.thinking(event["delta"])
                self._streamed = True
            case "reasoning_summary_part.added" if self._streamed:
                answer.thinking("\n\n")
            case "function_call_arguments.delta":
                call = self._calls.get(event.get("item_id")) or answer.open_calls[-1]
                answer.add_arguments(call, event["delta"])
            case "output_item.added":
                self._start_item(event["item"])
            case "output_item.done":
                self._end_item(event["item"])
            case "completed" | "incomplete" | "done":
                self._end_response(event["response"])
            case "failed":
                raise stream_failure(event["response"].get("error"))
            case "error":
                raise stream_failure(event)

    def _start_item(self, item: Json) -> None:
        self._streamed = False
        if item["type"] == "function_call":
            call_id = "|".join(filter(None, [item["call_id"], item.get("id")]))
            self._calls[_call_key(item)] = self.answer.start_call(call_id, item["name"])
        else:
            self.answer.end_prose()
        if item["type"] == "reasoning":
            self._thoughts[item.get("id")] = self.answer.thinking()

    def _end_item(self, item: Json) -> None:
        """The whole item comes again here, and from some servers only here."""
        answer = self.answer
        if item["type"] == "function_call":
            if _call_key(item) not in self._calls:
                self._start_item(item)
            call = self._calls[_call_key(item)]
            if item.get("arguments") and call.pieces:
                call.pieces = [item["arguments"]]
            else:
                answer.add_arguments(call, item.get("arguments"))
            answer.end_call(call)
        elif item["type"] == "reasoning":
            if item.get("id") not in self._thoughts:
                self._thoughts[item.get("id")] = answer.thinking()
            block = self._thoughts[item.get("id")]
            if not block.thinking and block is answer.message.content[-1]:
                parts = item.get("summary") or item.get("content") or ()
                answer.thinking("\n\n".join(part["text"] for part in parts))
            block.thinking_signature = to_json_text(item)
        elif item["type"] == "message":
            if not self._streamed:
                for part in item.get("content") or ():
                    answer.text(part.get("text") or part.get("refusal") or "")
            texts = (b for b in reversed(answer.message.content) if isinstance(b, Text))
            if (text := next(texts, None)) and not text.text_signature and item.get("id"):
                phase = {"phase": item["phase"]} if item.get("phase") else {}
                text.text_signature = to_json_text({"v": 1, "id": item["id"]} | phase)
            answer.end_prose()
            self._streamed = False

    def _end_response(self, response: Json) -> None:
        self.over = True
        self.answer.message.response_id = response.get("id")
        unseen = not self.answer.message.content
        for item in response.get("output") or ():
            if unseen:
                self._start_item(item)
                self._end_item(item)
            elif item.get("encrypted_content") and item.get("id") in self._thoughts:
                block = self._thoughts[item["id"]]  # Azure sends it only now.
                if not (signature_json(block.thinking_signature) or {}).get("encrypted_content"):
                    block.thinking_signature = to_json_text(item)
        if usage := response.get("usage"):
            details = usage.get("input_tokens_details") or {}
            cached = details.get("cached_tokens") or 0
            written = details.get("cache_write_tokens") or 0
            self.answer.count(
                fresh=(usage.get("input_tokens") or 0) - cached - written,
                output=usage.get("output_tokens") or 0,
                cache_read=cached,
                cache_write=written,
                reasoning=(usage.get("output_tokens_details") or {}).get("reasoning_tokens"),
            )
        status = response.get("status") or "completed"
        reason = (response.get("incomplete_details") or {}).get("reason")
        if reason == "content_filter":
            raise ProviderError("The server's filter stopped the answer (content_filter).")
        if status not in ("completed", "incomplete"):
            raise stream_failure(response.get("error") or f"The response is {status}.")
        # llama.cpp says "completed" even when it ran into the limit.
        cut = status == "incomplete" or self.answer.message.usage.output == self.max_tokens
        self.answer.stop("length" if cut else "stop", reason or status)


def _call_key(item: Json) -> object:
    return item.get("id") or item["call_id"]


def _parts(content: list[Content]) -> list[Json]:
    return [
        {"type": "input_text", "text": block.text}
        if isinstance(block, Text)
        else {"type": "input_image", "image_url": data_url(block), "detail": "auto"}
        for block in content
    ]


def _output_item(block: AssistantContent) -> Json | None:
    """The item that a block was made from. None for reasoning that cannot be sent back."""
    if isinstance(block, Thinking):
        item = signature_json(block.thinking_signature)
        # With nothing stored on the server, an id alone would be "not found".
        whole = isinstance(item, dict) and (item.get("encrypted_content") or item.get("content"))
        return item if whole else None
    if isinstance(block, Text):
        signature = signature_json(block.text_signature)
        if not (isinstance(signature, dict) and signature.get("id")):
            return {"type": "message", "role": "assistant", "content": block.text}
        part = {"type": "output_text", "text": block.text, "annotations": []}
        kept = {key: signature[key] for key in ("id", "phase") if signature.get(key)}
        return {
            "type": "message",
            "role": "assistant",
            "content": [part],
            "status": "completed",
        } | kept
    call_id, _, item_id = block.id.partition("|")
    call = {"type": "function_call", "call_id": call_id, "name": block.name}
    call |= {"arguments": to_json_text(block.arguments), "status": "completed"}
    return call | ({"id": item_id} if item_id else {})


def _anonymous(item: Json) -> Json:
    if item["type"] == "message" and "id" in item:
        kept = {key: item[key] for key in ("type", "role", "phase") if key in item}
        return kept | {"content": item["content"][0]["text"]}
    return {key: value for key, value in item.items() if key != "id"}
