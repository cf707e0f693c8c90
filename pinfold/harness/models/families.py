"""What genai-prices does not record: which models think, and how, and which can see."""

import re
from typing import NamedTuple

from pinfold.core.messages import Json
from pinfold.core.model import THINKING_LEVELS

_FROM_LOW = "low medium high"


class Family(NamedTuple):
    pattern: str
    """Sought in the lower-cased id."""
    vendor: str = ""
    """Its maker in genai-prices, whose figures stand in for a reseller's."""
    levels: str = ""
    """The thinking levels that it takes. `off=none` sends the word `none` for `off`."""
    sees: bool = True
    max_tokens: int = 32_000
    adaptive: bool = False
    """Anthropic's API takes its thinking level as an effort, not as a budget."""
    window: int | None = None
    """For those of its models that genai-prices gives none."""

    def traits(self) -> Json:
        """As fields of a model in models.json."""
        traits: Json = {"input": ["text", "image"] if self.sees else ["text"]}
        traits |= {"maxTokens": self.max_tokens, "contextWindow": self.window}
        if self.levels:
            words = dict(level.partition("=")[::2] for level in self.levels.split())
            level_map: Json = {level: None for level in THINKING_LEVELS if level not in words}
            level_map |= {level: word or level for level, word in words.items() if level != "off"}
            level_map |= {"off": words["off"]} if words.get("off") else {}
            traits |= {"reasoning": True, "thinkingLevelMap": level_map}
        return traits | ({"compat": {"forceAdaptiveThinking": True}} if self.adaptive else {})


# The first match wins, so each vendor's newest models, and those yet to come, take its last row.
# fmt: off
FAMILIES = (
    Family(r"claude-(2|v1|3-(haiku|opus|sonnet))", "anthropic", max_tokens=4096),
    Family(r"claude-3[.-]5", "anthropic", max_tokens=8192),
    Family(r"claude-(3[.-]7|4-|\w+-4(?![.-][6-9]\b))", "anthropic", f"off minimal {_FROM_LOW}"),
    Family(r"claude-\w+-4[.-]6", "anthropic", f"off {_FROM_LOW} max", True, 64_000, True),
    Family(r"claude-(haiku|\w+-4|(opus|sonnet)-5(?![.-]\d\b))", "anthropic",
           f"off {_FROM_LOW} xhigh max", True, 64_000, True),
    Family(r"claude", "anthropic", f"{_FROM_LOW} xhigh max", True, 64_000, True),
    Family(r"gpt-oss", "openai", _FROM_LOW, sees=False),
    Family(r"gpt-4o|gpt-4\.\d|gpt-(5\S*-)?chat", "openai", max_tokens=16_384),
    Family(r"gpt-[34]", "openai", sees=False, max_tokens=4096),
    Family(r"(^|/)(o1|o3)-mini", "openai", _FROM_LOW, sees=False),
    Family(r"(^|/)o\d|codex", "openai", _FROM_LOW),
    Family(r"gpt-\S+-pro", "openai", "high", max_tokens=64_000),
    Family(r"gpt-5(?!\.)", "openai", f"minimal {_FROM_LOW}", max_tokens=64_000),
    Family(r"gpt-5\.1", "openai", f"off=none {_FROM_LOW}", max_tokens=64_000),
    Family(r"gpt-5\.[2-5]", "openai", f"off=none {_FROM_LOW} xhigh", max_tokens=64_000),
    Family(r"gpt-\d", "openai", f"{_FROM_LOW} xhigh max", max_tokens=64_000, window=400_000),
    Family(r"gemini-(1\.|2\.0|pro$|(pro|flash)-1)", "google", max_tokens=8192),
    Family(r"gemini-2\.5-pro", "google", f"minimal {_FROM_LOW}", window=1_048_576),
    Family(r"gemini-2\.5", "google", f"off minimal {_FROM_LOW}"),
    Family(r"gemini", "google", _FROM_LOW, window=1_048_576),
    Family(r"gemma-?4", "google", "minimal high"),
    Family(r"grok-4\.[3-9]|grok-[5-9]", "x-ai", f"{_FROM_LOW} xhigh", max_tokens=30_000),
    Family(r"grok-4", "x-ai", max_tokens=30_000),
    Family(r"muse-", "meta", f"minimal {_FROM_LOW} xhigh"),
    Family(r"deepseek-flash", "deepseek", "off high max"),
    Family(r"deepseek-(v[4-9]|reasoner)", "deepseek", "off high max", sees=False),
    Family(r"kimi-k2[.p][56]", "moonshotai", "off high"),
    Family(r"kimi-k2[.p]7", "moonshotai", "high"),
    Family(r"kimi-(k[3-9]|for-coding)|^k3", "moonshotai", "low high max"),
    Family(r"glm-5[.p-][3-9]", "zai", "low high max", sees=False),
    Family(r"glm-(4[.p][5-9]|5)", "zai", "off high", sees=False),
    Family(r"minimax-m2", "minimax", f"off {_FROM_LOW}", sees=False),
    Family(r"minimax-m3$", "minimax", f"off {_FROM_LOW}"),
    Family(r"minimax-m[3-9]", "minimax", f"{_FROM_LOW} xhigh max", adaptive=True),
    Family(r"mimo-v", levels="off high"),
    Family(r"qwen-?3\.[5-9]", levels=f"off {_FROM_LOW}", max_tokens=16_384),
    Family(r"mistral-(medium|large|small)|pixtral|llama-?4|gemma-?3|[\d-]vl\b|vision|llava",
           max_tokens=8192),
)
# fmt: on
UNKNOWN = Family("", sees=False, max_tokens=16_384)


def family_of(model_id: str) -> Family:
    name = model_id.lower()
    return next((family for family in FAMILIES if re.search(family.pattern, name)), UNKNOWN)
