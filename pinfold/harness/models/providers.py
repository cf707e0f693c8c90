"""The built-in providers. Their order decides which key is used when no model is named."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

COMPLETIONS = "openai-completions"
RESPONSES = "openai-responses"
MESSAGES = "anthropic-messages"
GOOGLE = "google-generative-ai"


class Row(NamedTuple):
    urls: str = ""
    """Base URLs, apart by spaces. The first whose `{VARIABLES}` are all set is used."""
    key_variable: str = ""
    """Empty for a server that needs no key."""
    default_model: str = ""
    api: str = COMPLETIONS
    compat: Mapping[str, Any] = {}
    prices: str = ""
    """The provider's id in genai-prices."""
    catalogue: Literal["closed", "open", "none"] = "none"
    """Whether genai-prices has the ids that the server takes: all of them, some, or none."""
    token_variable: str = ""
    """Another source of the key, which is then sent as a bearer token."""
    bearer_header: str = ""
    """A header of its own for the key."""
    by_prefix: Mapping[str, tuple[str, str]] = {}
    """For ids with this prefix, another API, and a path under the base URL; `""` matches any."""


_PLAIN = {"maxTokensField": "max_tokens"}
_NO_EFFORT = _PLAIN | {"supportsReasoningEffort": False}
_OPENAI = {"supportsDeveloperRole": True, "supportsStore": True, "promptCacheKeyMode": "enabled"}
_DEEPSEEK = _PLAIN | {
    "thinkingFormat": "deepseek",
    "requiresReasoningContentOnAssistantMessages": True,
}
_TOGGLE = _DEEPSEEK | _NO_EFFORT
_KIMI = _PLAIN | {"requiresReasoningContentOnAssistantMessages": True}
_ZAI = _PLAIN | {"thinkingFormat": "zai", "zaiToolStream": True}
_QWEN = _PLAIN | {"thinkingFormat": "qwen"}
_TEMPLATE = _PLAIN | {"thinkingFormat": "qwen-chat-template"}
_MISTRAL = _NO_EFFORT | {
    "supportsUsageInStreaming": False,  # It sends usage unasked, and refuses unknown fields.
    "requiresShortToolCallIds": True,
    "requiresToolResultName": True,
    "requiresAssistantAfterToolResult": True,
}
_OPENROUTER = _PLAIN | {
    "thinkingFormat": "openrouter",
    "sendSessionAffinityHeaders": True,
    "sessionAffinityFormat": "openrouter",
}
_OPENCODE = {
    "claude-": (MESSAGES, "/anthropic"),
    "gemini-": (GOOGLE, "/google/v1beta"),
    "gpt-": (RESPONSES, "/openai/v1"),
    "": (COMPLETIONS, "/openai/v1"),
}
_BEDROCK = {
    "anthropic.": (MESSAGES, "/anthropic"),
    "openai.": (RESPONSES, "/openai/v1"),
    "": (COMPLETIONS, "/openai/v1"),
}
_QWEN_GLOBAL = "https://token-plan.maas.qwencloudapi.com/compatible-mode/v1"
_QWEN_CHINA = "https://token-plan.maas.qianwenaiapi.com/compatible-mode/v1"

# fmt: off
ROWS = {
    "anthropic": Row(
        "{ANTHROPIC_BASE_URL} https://api.anthropic.com", "ANTHROPIC_API_KEY", "claude-opus-5-5",
        MESSAGES, prices="anthropic", catalogue="closed", token_variable="ANTHROPIC_AUTH_TOKEN"),
    "openai": Row(
        "{OPENAI_BASE_URL} https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-6.2-sol",
        RESPONSES, _OPENAI, "openai", "closed"),
    "google": Row(
        "https://generativelanguage.googleapis.com/v1beta", "GEMINI_API_KEY", "gemini-4-argon",
        GOOGLE, prices="google", catalogue="closed"),
    "azure": Row(
        "{AZURE_OPENAI_BASE_URL} https://{AZURE_OPENAI_RESOURCE_NAME}.openai.azure.com",
        "AZURE_OPENAI_API_KEY", "gpt-6.2-sol", RESPONSES, _OPENAI, "azure",
        token_variable="AZURE_OPENAI_AD_TOKEN"),
    "amazon-bedrock": Row(
        "https://bedrock-mantle.{AWS_REGION}.api.aws"
        " https://bedrock-mantle.{AWS_DEFAULT_REGION}.api.aws"
        " https://bedrock-mantle.us-east-1.api.aws",
        default_model="anthropic.claude-opus-5-5", prices="aws",
        token_variable="AWS_BEARER_TOKEN_BEDROCK", key_variable="AWS_BEARER_TOKEN_BEDROCK",
        by_prefix=_BEDROCK),
    "google-vertex": Row(
        "https://{GOOGLE_CLOUD_LOCATION}-aiplatform.googleapis.com/v1/projects/"
        "{GOOGLE_CLOUD_PROJECT}/locations/{GOOGLE_CLOUD_LOCATION}/publishers/google"
        " https://aiplatform.googleapis.com/v1/publishers/google",
        "GOOGLE_CLOUD_API_KEY", "gemini-4-argon", GOOGLE, {"requiresToolCallId": False},
        "google", "open", token_variable="GOOGLE_OAUTH_ACCESS_TOKEN"),
    "openrouter": Row(
        "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "moonshotai/kimi-k2.7-code",
        compat=_OPENROUTER, prices="openrouter", catalogue="open"),
    "vercel-ai-gateway": Row(
        "https://ai-gateway.vercel.sh", "AI_GATEWAY_API_KEY", "zai/glm-5.3", MESSAGES),
    "deepseek": Row(
        "https://api.deepseek.com", "DEEPSEEK_API_KEY", "deepseek-v4-pro",
        compat=_DEEPSEEK, prices="deepseek", catalogue="closed"),
    "xai": Row(
        "https://api.x.ai/v1", "XAI_API_KEY", "grok-4.7",
        RESPONSES, prices="x-ai", catalogue="closed"),
    "meta": Row(
        "https://api.meta.ai/v1", "META_API_KEY", "muse-spark-1.3",
        RESPONSES, prices="meta", catalogue="closed"),
    "mistral": Row(
        "https://api.mistral.ai/v1", "MISTRAL_API_KEY", "mistral-medium-latest",
        compat=_MISTRAL, prices="mistral", catalogue="open"),
    "groq": Row(
        "https://api.groq.com/openai/v1", "GROQ_API_KEY", "openai/gpt-oss-120b",
        prices="groq", catalogue="open"),
    "cerebras": Row(
        "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY", "gpt-oss-120b",
        prices="cerebras", catalogue="open"),
    "zai": Row(
        "https://api.z.ai/api/coding/paas/v4", "ZAI_API_KEY", "glm-5.3", compat=_ZAI, prices="zai"),
    "zai-coding-cn": Row(
        "https://open.bigmodel.cn/api/coding/paas/v4", "ZAI_CODING_CN_API_KEY", "glm-5.3",
        compat=_ZAI, prices="zhipuai"),
    "moonshotai": Row(
        "https://api.moonshot.ai/v1", "MOONSHOT_API_KEY", "kimi-k2.7-code",
        compat=_TOGGLE, prices="moonshotai", catalogue="open"),
    "moonshotai-cn": Row(
        "https://api.moonshot.cn/v1", "MOONSHOT_API_KEY", "kimi-k2.7-code",
        compat=_TOGGLE, prices="moonshotai", catalogue="open"),
    "kimi-coding": Row(
        "https://api.kimi.com/coding/v1", "KIMI_API_KEY", "kimi-for-coding", compat=_KIMI),
    "minimax": Row(
        "https://api.minimax.io/anthropic", "MINIMAX_API_KEY", "MiniMax-M3",
        MESSAGES, prices="minimax"),
    "minimax-cn": Row(
        "https://api.minimaxi.com/anthropic", "MINIMAX_CN_API_KEY", "MiniMax-M3",
        MESSAGES, prices="minimax"),
    "fireworks": Row(
        "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY",
        "accounts/fireworks/models/kimi-k3",
        compat=_PLAIN | {"sendSessionAffinityHeaders": True}, prices="fireworks"),
    "together": Row(
        "https://api.together.ai/v1", "TOGETHER_API_KEY", "moonshotai/Kimi-K3",
        compat=_NO_EFFORT | {"thinkingFormat": "together"}, prices="together", catalogue="open"),
    "baseten": Row(
        "https://inference.baseten.co/v1", "BASETEN_API_KEY", "zai-org/GLM-5.3",
        compat=_PLAIN, prices="baseten", catalogue="open"),
    "nvidia": Row(
        "https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY",
        "nvidia/nemotron-3.5-super-vl-120b-a12b", compat=_NO_EFFORT),
    "opencode": Row(
        "https://opencode.ai/inference", "OPENCODE_API_KEY", "kimi-k3.1-pro",
        compat=_PLAIN, by_prefix=_OPENCODE),
    "opencode-go": Row(
        "https://opencode.ai/inference/go", "OPENCODE_API_KEY", "kimi-k3.1-pro",
        compat=_PLAIN, by_prefix=_OPENCODE),
    "cloudflare-workers-ai": Row(
        "https://api.cloudflare.com/client/v4/accounts/{CLOUDFLARE_ACCOUNT_ID}/ai/v1",
        "CLOUDFLARE_API_KEY", "@cf/zai-org/glm-5.3", prices="cloudflare", catalogue="open"),
    "cloudflare-ai-gateway": Row(
        "https://gateway.ai.cloudflare.com/v1/{CLOUDFLARE_ACCOUNT_ID}/{CLOUDFLARE_GATEWAY_ID}/compat",
        "CLOUDFLARE_API_KEY", "workers-ai/@cf/zai-org/glm-5.3",
        compat=_PLAIN, bearer_header="cf-aig-authorization"),
    "ant-ling": Row(
        "https://api.ant-ling.com/v1", "ANT_LING_API_KEY", "Ling-3.1-flash",
        compat=_NO_EFFORT | {"thinkingFormat": "deepseek"}),
    "qwen-token-plan": Row(
        _QWEN_GLOBAL, "QWEN_TOKEN_PLAN_TEAM_API_KEY", "qwen3.8-max", compat=_QWEN),
    "qwen-token-plan-cn": Row(
        _QWEN_CHINA, "QWEN_TOKEN_PLAN_TEAM_CN_API_KEY", "qwen3.8-max", compat=_QWEN),
    "qwen-token-plan-individual": Row(
        _QWEN_GLOBAL, "QWEN_TOKEN_PLAN_INDIVIDUAL_API_KEY", "qwen3.8-max", compat=_QWEN),
    "qwen-token-plan-individual-cn": Row(
        _QWEN_CHINA, "QWEN_TOKEN_PLAN_INDIVIDUAL_CN_API_KEY", "qwen3.8-max", compat=_QWEN),
    "xiaomi": Row(
        "https://api.xiaomimimo.com/v1", "XIAOMI_API_KEY", "mimo-v2.6-pro", compat=_TOGGLE),
    "xiaomi-token-plan-cn": Row(
        "https://token-plan-cn.xiaomimimo.com/v1", "XIAOMI_TOKEN_PLAN_CN_API_KEY",
        "mimo-v2.6-pro", compat=_TOGGLE),
    "xiaomi-token-plan-ams": Row(
        "https://token-plan-ams.xiaomimimo.com/v1", "XIAOMI_TOKEN_PLAN_AMS_API_KEY",
        "mimo-v2.6-pro", compat=_TOGGLE),
    "xiaomi-token-plan-sgp": Row(
        "https://token-plan-sgp.xiaomimimo.com/v1", "XIAOMI_TOKEN_PLAN_SGP_API_KEY",
        "mimo-v2.6-pro", compat=_TOGGLE),
    # Last of those with keys: HF_TOKEN is often set only to download models.
    "huggingface": Row(
        "https://router.huggingface.co/v1", "HF_TOKEN", "moonshotai/Kimi-K2.7-Code", compat=_PLAIN),
    "ollama": Row("http://localhost:11434/v1", compat=_PLAIN),
    "llama.cpp": Row("{LLAMA_BASE_URL} http://127.0.0.1:8080/v1", compat=_TEMPLATE,
        token_variable="LLAMA_API_KEY"),
    "vllm": Row("http://localhost:8000/v1", compat=_TEMPLATE, token_variable="VLLM_API_KEY"),
    "lmstudio": Row("http://localhost:1234/v1", compat=_PLAIN),
}
# fmt: on
