"""The fields that set the thinking level, on which no two Chat Completions servers agree."""

from pinfold.core.messages import Json
from pinfold.core.providers.api import Api


def thinking_fields(api: Api) -> Json:
    if not api.model.reasoning:
        return {}
    compat, effort, on = api.compat, api.effort, api.thinking != "off"
    fields: Json = {}
    if budget_field := compat.get("thinkingTokenBudgetField") or (
        compat.get("supportsThinkingTokenBudget") and "thinking_token_budget"
    ):
        fields |= {budget_field: api.thinking_budget} if on else {}
    stated = {"reasoning_effort": effort} if effort else {}
    if not compat.get("supportsReasoningEffort", True):
        stated = {}
    match compat.get("thinkingFormat"):
        case "openrouter":
            return fields | {"reasoning": {"effort": effort or "none"}}
        case "deepseek" | "ant-ling" | "zai":
            return fields | stated | {"thinking": {"type": "enabled" if on else "disabled"}}
        case "together":
            return fields | stated | {"reasoning": {"enabled": on}}
        case "qwen":
            return fields | stated | {"enable_thinking": on}
        case "qwen-chat-template":
            switches = {"enable_thinking": on, "preserve_thinking": True}
            return fields | {"chat_template_kwargs": switches}
        case "chat-template":
            return fields | {"chat_template_kwargs": _filled(api, "chatTemplateKwargs")}
        case "baseten":
            return fields | stated | {"chat_template_args": _filled(api, "chatTemplateArgs")}
        case "string-thinking":
            return fields | {"thinking": effort or "none"}
        case _:
            return fields | stated


def _filled(api: Api, compat_key: str) -> Json:
    """A template's arguments, with each `{"$var": NAME}` replaced by its value, if it has one."""
    on = api.thinking != "off"
    variables = {
        "thinking.enabled": on,
        "thinking.effort": api.effort,
        "thinking.budget": api.thinking_budget if on else None,
    }
    filled = {}
    for name, value in (api.compat.get(compat_key) or {}).items():
        if not (isinstance(value, dict) and "$var" in value):
            filled[name] = value
        elif (on or not value.get("omitWhenOff")) and variables.get(value["$var"]) is not None:
            filled[name] = variables[value["$var"]]
    return filled
