"""Token counts for what no server has counted yet."""

from pinfold.core.messages import Image, ModelMessage, Text, Thinking, Usage

CHARACTERS_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1200


def text_tokens(text: str) -> int:
    # By bytes: a character of Chinese is nearer to one token than to a quarter.
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return -(-size // CHARACTERS_PER_TOKEN)


def estimate_tokens(message: ModelMessage) -> int:
    if isinstance(message.content, str):
        return text_tokens(message.content)
    tokens = 0
    for block in message.content:
        if isinstance(block, Text):
            tokens += text_tokens(block.text)
        elif isinstance(block, Thinking):
            tokens += text_tokens(block.thinking)
        elif isinstance(block, Image):
            tokens += TOKENS_PER_IMAGE
        else:
            tokens += text_tokens(f"{block.name}{block.arguments}")
    return tokens


def reported_tokens(usage: Usage) -> int:
    """The size of a request and its answer; 0 if the server did not say."""
    return usage.total_tokens or usage.input + usage.output + usage.cache_read + usage.cache_write


def add_usage(total: Usage, more: Usage) -> None:
    for name in ("input", "output", "cache_read", "cache_write"):
        setattr(total, name, getattr(total, name) + getattr(more, name))
        setattr(total.cost, name, getattr(total.cost, name) + getattr(more.cost, name))
    total.total_tokens += reported_tokens(more)
    total.cost.total += more.cost.total
    if more.reasoning is not None:
        total.reasoning = (total.reasoning or 0) + more.reasoning
