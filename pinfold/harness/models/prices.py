"""Context windows and prices from genai-prices, which takes longer to import than a whole run.

So what we need of it is kept in the cache folder, in one small file for each provider.
"""

import os
import re
import time
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from pinfold import __version__, jsonfile, locations
from pinfold.core.messages import Json
from pinfold.errors import SetupError

_FORMAT = 2
_UNITS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cacheRead": "cache_read_mtok",
    "cacheWrite": "cache_write_mtok",
}
_NOT_FOR_CHAT = (
    r"embed|tts|whisper|transcri|translat|audio|voice|voxtral|realtime|live|image|banana|omni|ocr"
    r"|guard|moderation|rerank|decision|search|robotics|^ft:|\.ft-|turbo-instruct"
    r"|ada$|babbage|curie|davinci|computer-use"
)


class PriceList:
    """One provider's models."""

    def __init__(self, provider: str) -> None:
        self._models: dict[str, Json] = _load(provider)["models"] if provider else {}

    @property
    def ids(self) -> list[str]:
        """Of the chat models that are still on sale."""
        return [model_id for model_id, model in self._models.items() if model["listed"]]

    @property
    def for_images(self) -> dict[str, Json]:
        """By id, the fields of the image models that are still on sale."""
        return {name: model["image"] for name, model in self._models.items() if "image" in model}

    def facts(self, model_id: str) -> Json | None:
        """Fields for models.json. Dated and other variant ids are known too."""
        name = model_id.lower()
        matching = (model for model in self._models.values() if _matches(model["match"], name))
        found = self._models.get(model_id) or next(matching, None)
        return found and found["facts"]


def _matches(clause: Json, name: str) -> bool:
    ((kind, operand),) = clause.items()
    match kind:
        case "or_":
            return any(_matches(inner, name) for inner in operand)
        case "and_":
            return all(_matches(inner, name) for inner in operand)
        case "regex":
            return re.search(operand, name) is not None
        case "starts_with":
            return name.startswith(operand.lower())
        case "ends_with":
            return name.endswith(operand.lower())
        case "contains":
            return operand.lower() in name
        case _:
            return bool(name == operand.lower())


def _load(provider: str) -> Json:
    spec = find_spec("genai_prices")
    if spec is None or spec.origin is None:
        raise SetupError("The package genai-prices is missing. Reinstall Pinfold.")
    source = os.stat(os.path.join(os.path.dirname(spec.origin), "data.py"))
    stamp = f"{__version__} {_FORMAT} {source.st_size} {source.st_mtime_ns}"
    folder = locations.cache_dir() / "prices"
    with suppress(SetupError):
        cached = jsonfile.read(folder / f"{provider}.json")
        if cached.get("stamp") == stamp and time.time() < cached["expires"]:
            return cached

    from genai_prices.data import providers

    # All at once, so that no later run has to import it for another provider.
    derived = {source.id: _derive(source) | {"stamp": stamp} for source in providers}
    with suppress(OSError):  # With a read-only home it is only slower.
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in derived.items():
            jsonfile.replace(folder / f"{name}.json", data)
    return derived.get(provider, {"models": {}})


def _derive(provider: Any) -> Json:
    from dataclasses import asdict
    from datetime import UTC, datetime

    now = datetime.now(UTC)
    expires = float(2**40)
    models = {}
    for model in provider.models:
        # Announced changes end the file's life. Off-peak discounts are left out: we may overstate.
        current = model.prices
        if isinstance(current, list):
            options = [current[0].prices]
            for option in current:
                if start := getattr(option.constraint, "start_date", None):
                    starts = datetime(start.year, start.month, start.day, tzinfo=UTC)
                    if starts > now:
                        expires = min(expires, starts.timestamp())
                    else:
                        options = [option.prices]
                else:
                    options.append(option.prices)
            current = max(options, key=lambda prices: _rates(prices, 0)["output"])
        facts: Json = {"name": model.name or model.id, "cost": _cost(current)}
        facts |= {"contextWindow": model.context_window} if model.context_window else {}
        listed = not model.deprecated and not re.search(_NOT_FOR_CHAT, model.id.lower())
        models[model.id] = {"match": asdict(model.match), "listed": listed, "facts": facts}
        if "image" in model.id and not model.deprecated:
            models[model.id]["image"] = {"name": facts["name"], "cost": _image_cost(current)}
    return {"expires": expires, "models": models}


def _image_cost(prices: Any) -> Json:
    """Every token at the dearer of the prices for text and for images: we may overstate."""
    rates = _rates(prices, 0)
    return {
        side: max(rates[side], float(getattr(prices, f"{side}_image_mtok", None) or 0))
        for side in ("input", "output")
    }


def _cost(prices: Any) -> Json:
    starts = {
        tier.start
        for unit in _UNITS.values()
        for tier in getattr(getattr(prices, unit, None), "tiers", ())
    }
    tiers = [{"inputTokensAbove": start} | _rates(prices, start + 1) for start in sorted(starts)]
    return _rates(prices, 0) | ({"tiers": tiers} if tiers else {})


def _rates(prices: Any, prompt_tokens: int) -> Json:
    rates: Json = {}
    for name, unit in _UNITS.items():
        price: Any = getattr(prices, unit, None)
        if hasattr(price, "tiers"):
            passed = [tier.price for tier in price.tiers if prompt_tokens > tier.start]
            price = passed[-1] if passed else price.base
        # Cached tokens with no price of their own cost what other input does.
        fallback = rates["input"] if name.startswith("cache") else 0
        rates[name] = fallback if price is None else float(price)
    return rates
