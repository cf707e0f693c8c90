"""Reads what a server says went wrong, and decides what may help."""

import json
import math
import re
import time
from collections.abc import Iterable, Mapping
from typing import Any

from pinfold.core.model import ProviderError

MAX_MESSAGE_CHARS = 1000

# Servers share no code for a full context window, so it is known by their wording.
_OVERFLOW = "|".join(
    [
        r"context[_ ](length|window|size)[_ ](has been )?exceeded",  # OpenAI, Anthropic, llama.cpp
        r"exceed\w* (the |this |model's |available |maximum |max )*context",
        r"(maximum|max) (context|prompt|model) (length|size)",  # vLLM, OpenRouter, Mistral, xAI
        r"(prompt|input) (is )?too long",  # Anthropic, Bedrock, Ollama
        r"request_too_large",  # Anthropic
        r"input token count.{0,40} exceeds",  # Google
        r"prompt token count.{0,40} exceeds",  # Copilot
        r"reduce the length of the messages",  # Groq, Cerebras
        r"(longer|greater) than the (model's )?context length",  # Together, LM Studio
        r"context window exceeds limit",  # MiniMax
        r"exceeded model token limit",  # Moonshot
        r"range of input length",  # Qwen
        r"prompt exceeds max length",  # Z.ai
    ]
)
_STALE_SIGNATURE = r"signature.{1,8}thinking|thought[_ ]signature|encrypted[_ ]content"
_OUT_OF_CREDIT = r"insufficient[_ ](quota|balance|credit)|credit balance|spend(ing)? limit"
_REFUSED = r"invalid|authentication|permission|not_found|policy|content_filter"


class ConnectionFailure(ProviderError):
    """The connection could not be made, broke, or fell silent."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "transient")


class StaleSignature(ProviderError):
    """The server no longer accepts reasoning that it signed: the key or the history has changed."""


def http_failure(status: int, headers: Mapping[str, str], body: bytes) -> ProviderError:
    text = body.decode(errors="replace")
    try:
        report = json.loads(text)
    except (ValueError, RecursionError):
        report = text
    message = f"HTTP {status}: {_message(report) or 'no reason given'}"
    if status == 400 and re.search(_STALE_SIGNATURE, text, re.IGNORECASE):
        return StaleSignature(message)
    if status in (401, 403):
        message += " (check the key: `pinfold auth list` shows where it comes from)"
    elif 300 <= status < 400:
        message += f" (redirected to {headers.get('location')}: check the base URL)"
    return _classify(message, text, status, _retry_after(headers, text))


def stream_failure(report: Any) -> ProviderError:
    """An error that came as an event, after the server had answered 200."""
    code = report.get("code") if isinstance(report, dict) else None
    status = int(str(code)) if re.fullmatch(r"[45]\d\d", str(code)) else None
    return _classify(_message(report) or "The server failed.", json.dumps(report), status, None)


def presentable(message: str, secrets: Iterable[str]) -> str:
    """One short line without secrets, which servers echo, or control characters."""
    for secret in sorted(secrets, key=len, reverse=True):
        # A short plain word is a placeholder for a local server, and would match ordinary text.
        if len(secret) >= (12 if secret.isalpha() else 4):
            message = message.replace(secret, "[redacted]")
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", message).strip()[:MAX_MESSAGE_CHARS]


def _classify(message: str, report: str, status: int | None, wait: float | None) -> ProviderError:
    def says(pattern: str) -> bool:
        return re.search(pattern, report, re.IGNORECASE) is not None

    # A rate limit can speak of too many tokens too, but a summary would not cure it.
    if status == 413 or (status != 429 and says(_OVERFLOW)):
        return ProviderError(message, "overflow")
    passing = not says(_REFUSED) if status is None else status in (408, 409, 429) or status >= 500
    if passing and not says(_OUT_OF_CREDIT):
        return ProviderError(message, "transient", wait)
    return ProviderError(message)


def _message(report: Any) -> str:
    if isinstance(report, list) and report:
        return _message(report[0])
    if not isinstance(report, dict):
        return str(report or "").strip()
    for key in ("error", "message", "detail"):
        if report.get(key):
            # OpenRouter keeps the real server's words apart from its own.
            metadata = report.get("metadata")
            upstream = metadata.get("raw", "") if isinstance(metadata, dict) else ""
            return f"{_message(report[key])} {upstream}".strip()
    return json.dumps(report)


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    """Seconds to wait, from either header or from the body, where Google puts them."""
    from email.utils import parsedate_to_datetime

    delay = re.search(r'"retryDelay":\s*"([\d.]+)s"', body)
    stated = headers.get("retry-after") or (delay[1] if delay else "")
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif ":" in stated:
            seconds = parsedate_to_datetime(stated).timestamp() - time.time()
        else:
            seconds = float(stated)
    except ValueError:
        return None
    return max(seconds, 0) if math.isfinite(seconds) else None
