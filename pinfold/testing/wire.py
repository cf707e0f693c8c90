"""A scripted reply as the events of each API."""

import json
from collections.abc import Iterator
from typing import Any, ClassVar

from pinfold.testing.replies import Part, Reply, Tokens
from pinfold.testing.request import ModelRequest

Json = dict[str, Any]


class Wire:
    prefix: ClassVar[str] = "/v1"
    """What the API's base URLs end in."""

    def __init__(self, reply: Reply, request: ModelRequest) -> None:
        self.reply = reply
        self.number = request.index + 1
        written = sum(len(part.text) for part in reply.parts)
        self.tokens = reply.usage or Tokens(len(request.body) // 4, written // 4 + 1)
        calls = any(part.kind == "call" for part in reply.parts)
        self.finish = reply.finish or ("toolUse" if calls else "stop")

    def content(self) -> Iterator[Json]:
        raise NotImplementedError

    def ending(self) -> Iterator[Json | str]:
        raise NotImplementedError

    def error(self) -> Json:
        """The body of an HTTP error. A reply with no message of its own is an overflow."""
        raise NotImplementedError

    def pieces(self, part: Part) -> list[str]:
        size = self.reply.piece_size or len(part.text) or 1
        return [part.text[start : start + size] for start in range(0, len(part.text), size)]


class Completions(Wire):
    def content(self) -> Iterator[Json]:
        yield self._delta({"role": "assistant", "content": ""})
        index = 0
        for part in self.reply.parts:
            if part.kind != "call":
                field = "content" if part.kind == "text" else "reasoning_content"
                yield from (self._delta({field: piece}) for piece in self.pieces(part))
                continue
            opening = {"index": index, "id": f"call_{self.number}_{index}", "type": "function"}
            function = {"name": part.name, "arguments": ""}
            yield self._delta({"tool_calls": [opening | {"function": function}]})
            for piece in self.pieces(part):
                more = {"index": index, "function": {"arguments": piece}}
                yield self._delta({"tool_calls": [more]})
            index += 1

    def ending(self) -> Iterator[Json | str]:
        tokens = self.tokens
        yield self._delta({}, "tool_calls" if self.finish == "toolUse" else self.finish)
        cache = {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write}
        usage = {
            "prompt_tokens": tokens.prompt,
            "completion_tokens": tokens.output,
            "total_tokens": tokens.prompt + tokens.output,
            "prompt_tokens_details": cache,
        }
        yield self._delta({}) | {"choices": [], "usage": usage}
        yield "[DONE]"

    def error(self) -> Json:
        if self.reply.error:
            return {"error": {"message": self.reply.error, "type": "scripted", "code": None}}
        message = "This model's maximum context length is 128000 tokens."
        kind = {"type": "invalid_request_error", "code": "context_length_exceeded"}
        return {"error": {"message": message} | kind}

    def _delta(self, delta: Json, finish: str | None = None) -> Json:
        return {
            "id": f"chatcmpl-{self.number}",
            "object": "chat.completion.chunk",
            "created": 0,
            "model": "scripted",
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
        }


class Responses(Completions):
    def content(self) -> Iterator[Json]:
        self._sent = 0
        self._output: list[Json] = []
        yield self._event("created", response=self._response("in_progress"))
        for index, part in enumerate(self.reply.parts):
            yield from self._item(index, part)

    def ending(self) -> Iterator[Json | str]:
        tokens = self.tokens
        status = "incomplete" if self.finish == "length" else "completed"
        cache = {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write}
        response = self._response(status)
        response["usage"] = {
            "input_tokens": tokens.prompt,
            "input_tokens_details": cache,
            "output_tokens": tokens.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": tokens.prompt + tokens.output,
        }
        if status == "incomplete":
            response["incomplete_details"] = {"reason": "max_output_tokens"}
        yield self._event(status, response=response)

    def _item(self, index: int, part: Part) -> Iterator[Json]:
        tag = f"{self.number}_{index}"
        item: Json
        whole: Json
        where: Json
        if part.kind == "text":
            item = {"type": "message", "id": f"msg_{tag}", "role": "assistant", "content": []}
            whole = {"content": [{"type": "output_text", "text": part.text, "annotations": []}]}
            kind, where = "output_text", {"content_index": 0, "logprobs": []}
        elif part.kind == "thinking":
            item = {"type": "reasoning", "id": f"rs_{tag}", "summary": []}
            summary = [{"type": "summary_text", "text": part.text}]
            whole = {"summary": summary, "encrypted_content": part.name}
            kind, where = "reasoning_summary_text", {"summary_index": 0}
        else:
            item = {"type": "function_call", "id": f"fc_{tag}", "call_id": f"call_{tag}"}
            item |= {"name": part.name, "arguments": ""}
            whole = {"arguments": part.text}
            kind, where = "function_call_arguments", {}
        started = item | {"status": "in_progress"}
        yield self._event("output_item.added", output_index=index, item=started)
        where |= {"output_index": index, "item_id": item["id"]}
        if part.kind == "text":
            empty = {"type": "output_text", "text": "", "annotations": []}
            place = {key: value for key, value in where.items() if key != "logprobs"}
            yield self._event("content_part.added", part=empty, **place)
        for piece in self.pieces(part):
            yield self._event(f"{kind}.delta", delta=piece, **where)
        self._output.append(item | whole | {"status": "completed"})
        yield self._event("output_item.done", output_index=index, item=self._output[-1])

    def _event(self, kind: str, **fields: Any) -> Json:
        self._sent += 1
        return {"type": f"response.{kind}", "sequence_number": self._sent, **fields}

    def _response(self, status: str) -> Json:
        return {
            "id": f"resp_{self.number}",
            "object": "response",
            "created_at": 0,
            "model": "scripted",
            "status": status,
            "output": list(self._output),
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }


class Messages(Wire):
    prefix = ""

    def content(self) -> Iterator[Json]:
        usage = {
            "input_tokens": self.tokens.input,
            "output_tokens": 1,
            "cache_read_input_tokens": self.tokens.cache_read,
            "cache_creation_input_tokens": self.tokens.cache_write,
        }
        message = {"id": f"msg_{self.number}", "type": "message", "role": "assistant"}
        empty = {"model": "scripted", "content": [], "usage": usage}
        yield {"type": "message_start", "message": message | empty}
        for index, part in enumerate(self.reply.parts):
            block: Json = {"type": part.kind, part.kind: ""}
            kind, field = f"{part.kind}_delta", str(part.kind)
            if part.kind == "call":
                call_id = f"toolu_{self.number}_{index}"
                block = {"type": "tool_use", "id": call_id, "name": part.name, "input": {}}
                kind, field = "input_json_delta", "partial_json"
            deltas = [{"type": kind, field: piece} for piece in self.pieces(part)]
            if part.kind == "thinking":
                block["signature"] = ""
                deltas.append({"type": "signature_delta", "signature": part.name})
            yield {"type": "content_block_start", "index": index, "content_block": block}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}

    def ending(self) -> Iterator[Json | str]:
        reason = {"stop": "end_turn", "length": "max_tokens", "toolUse": "tool_use"}[self.finish]
        usage = {"output_tokens": self.tokens.output}
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
        yield {"type": "message_stop"}

    def error(self) -> Json:
        message = self.reply.error or "prompt is too long: 213462 tokens > 200000 maximum"
        kind = "api_error" if self.reply.status >= 500 else "invalid_request_error"
        return {"type": "error", "error": {"type": kind, "message": message}}


class GenerateContent(Wire):
    prefix = "/v1beta"

    def content(self) -> Iterator[Json]:
        signature: Json = {}  # It rides on the first part after the thoughts.
        for part in self.reply.parts:
            if part.kind == "thinking":
                for piece in self.pieces(part):
                    yield self._chunk({"text": piece, "thought": True})
                signature = {"thoughtSignature": part.name}
                continue
            sent: list[Json] = [{"text": piece} for piece in self.pieces(part)]
            if part.kind == "call":
                sent = [{"functionCall": {"name": part.name, "args": json.loads(part.text)}}]
            for piece_sent in sent:
                yield self._chunk(piece_sent | signature)
                signature = {}

    def ending(self) -> Iterator[Json | str]:
        last = self._chunk({"text": ""})
        last["candidates"][0]["finishReason"] = "MAX_TOKENS" if self.finish == "length" else "STOP"
        usage = {
            "promptTokenCount": self.tokens.prompt,
            "cachedContentTokenCount": self.tokens.cache_read,
            "candidatesTokenCount": self.tokens.output,
            "totalTokenCount": self.tokens.prompt + self.tokens.output,
        }
        yield last | {"usageMetadata": usage}

    def error(self) -> Json:
        message = self.reply.error or (
            "The input token count (140000) exceeds the maximum number of tokens allowed (131072)."
        )
        status = "UNAVAILABLE" if self.reply.status >= 500 else "INVALID_ARGUMENT"
        return {"error": {"code": self.reply.status, "message": message, "status": status}}

    def _chunk(self, part: Json) -> Json:
        candidate = {"content": {"role": "model", "parts": [part]}, "index": 0}
        return {"candidates": [candidate], "responseId": f"response-{self.number}"}


WIRES: dict[str, type[Wire]] = {
    "openai-completions": Completions,
    "openai-responses": Responses,
    "anthropic-messages": Messages,
    "google-generative-ai": GenerateContent,
}
