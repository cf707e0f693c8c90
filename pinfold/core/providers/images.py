"""Image generation in three wire formats: OpenAI's, OpenRouter's and Gemini's."""

import json
import os
from base64 import b64decode
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import quote

from pinfold.core.messages import AssistantMessage, Content, Image, Json, Text, Usage, text_of
from pinfold.core.model import Model, ProviderError
from pinfold.core.providers.answer import AnswerBuilder
from pinfold.core.providers.api import data_url, images_of
from pinfold.core.providers.failures import stream_failure

MAX_REPLY_BYTES = 128 << 20
_OPENAI_SIZES = {"1:1": "1024x1024", "3:2": "1536x1024", "2:3": "1024x1536"}


class ImageRequest(NamedTuple):
    model: Model
    input: Sequence[Content]
    aspect_ratio: str | None = None
    size: str | None = None


class Pictures(NamedTuple):
    output: list[Content]
    """May hold no image, if the model declined."""
    usage: Usage


class Post(NamedTuple):
    path: str
    body: bytes
    content_type: str = "application/json"


class Reply(NamedTuple):
    output: list[Content]
    input_tokens: int
    output_tokens: int
    billed: float | None = None


class ImageApi(NamedTuple):
    write: Callable[[ImageRequest], Post]
    read: Callable[[Json], Reply]
    key_header: str = "authorization"
    key_prefix: str = "Bearer "

    def pictures(self, model: Model, body: bytes) -> Pictures:
        try:
            data = json.loads(body)
            if data.get("error"):
                raise stream_failure(data["error"])
            reply = self.read(data)
            tally = AssistantMessage(api=model.api, provider=model.provider, model=model.id)
            AnswerBuilder(tally, model.cost, lambda event: None).count(
                fresh=reply.input_tokens, output=reply.output_tokens, billed=reply.billed
            )
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ProviderError(f"The server's reply is not {model.api} ({error!r}).") from None
        return Pictures(reply.output, tally.usage)


def _json(path: str, body: Json) -> Post:
    return Post(path, json.dumps({k: v for k, v in body.items() if v}).encode())


def _write_openai(request: ImageRequest) -> Post:
    """This API has pixel sizes only."""
    size = request.size or _OPENAI_SIZES.get(request.aspect_ratio or "")
    if request.aspect_ratio and (request.size or not size):
        ratios = ", ".join(_OPENAI_SIZES)
        raise ProviderError(f"Give either an aspectRatio of {ratios}, or a size like 1024x1024.")
    fields = {"model": request.model.id, "prompt": text_of(list(request.input)), "size": size}
    images = images_of(list(request.input))
    if not images:
        return _json("/images/generations", fields)
    boundary = os.urandom(16).hex()
    parts = [(f'name="{k}"', v.encode(errors="replace")) for k, v in fields.items() if v]
    for image in images:
        about = f'name="image[]"; filename="image"\r\nContent-Type: {image.mime_type}'
        parts.append((about, b64decode(image.data)))
    body = b"".join(
        f"--{boundary}\r\nContent-Disposition: form-data; {about}\r\n\r\n".encode() + data + b"\r\n"
        for about, data in parts
    )
    ending = f"--{boundary}--\r\n".encode()
    return Post("/images/edits", body + ending, f"multipart/form-data; boundary={boundary}")


def _read_openai(data: Json) -> Reply:
    kind, usage = f"image/{data.get('output_format') or 'png'}", data.get("usage") or {}
    output: list[Content] = [Image(data=each["b64_json"], mime_type=kind) for each in data["data"]]
    return Reply(output, usage.get("input_tokens", 0), usage.get("output_tokens", 0))


def _write_openrouter(request: ImageRequest) -> Post:
    references = [
        {"type": "image_url", "image_url": {"url": data_url(image)}}
        for image in images_of(list(request.input))
    ]
    body = {"model": request.model.id, "prompt": text_of(list(request.input))}
    options = {"aspect_ratio": request.aspect_ratio, "resolution": request.size}
    rest = {"response_format": "b64_json", "input_references": references}
    return _json("/images", {**body, **options, **rest})


def _read_openrouter(data: Json) -> Reply:
    output: list[Content] = []
    for each in data["data"]:
        head, _, encoded = each["b64_json"].rpartition(";base64,")
        kind = head.removeprefix("data:") or each["media_type"]
        output.append(Image(data=encoded, mime_type=kind))
    usage = data.get("usage") or {}
    tokens = usage.get("prompt_tokens", 0), usage.get("completion_tokens", 0)
    return Reply(output, *tokens, usage.get("cost"))


def _write_google(request: ImageRequest) -> Post:
    parts = [
        {"text": block.text}
        if isinstance(block, Text)
        else {"inlineData": {"mimeType": block.mime_type, "data": block.data}}
        for block in request.input
    ]
    options = {"aspectRatio": request.aspect_ratio, "imageSize": request.size}
    config: Json = {"responseModalities": ["TEXT", "IMAGE"]}
    if any(options.values()):
        config["imageConfig"] = {key: value for key, value in options.items() if value}
    body = {"contents": [{"role": "user", "parts": parts}], "generationConfig": config}
    return _json(f"/models/{quote(request.model.id)}:generateContent", body)


def _read_google(data: Json) -> Reply:
    output: list[Content] = []
    for candidate in data.get("candidates", [])[:1]:
        for part in candidate.get("content", {}).get("parts", []):
            match part:
                case {"thought": True}:
                    pass
                case {"inlineData": {"data": encoded, "mimeType": kind}}:
                    output.append(Image(data=encoded, mime_type=kind))
                case {"text": text}:
                    output.append(Text(text=text))
    usage = data.get("usageMetadata", {})
    written = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
    return Reply(output, usage.get("promptTokenCount", 0), written)


IMAGE_APIS = {
    "openai-images": ImageApi(_write_openai, _read_openai),
    "openrouter-images": ImageApi(_write_openrouter, _read_openrouter),
    "google-images": ImageApi(_write_google, _read_google, "x-goog-api-key", ""),
}
