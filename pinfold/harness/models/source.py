"""One provider as this user has it: its built-in row, the two files and the environment."""

import re
from collections import ChainMap
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pinfold import jsonfile
from pinfold.core.messages import Json
from pinfold.core.model import Model, ProviderError
from pinfold.core.providers.client import Access
from pinfold.errors import SetupError
from pinfold.harness.models import values
from pinfold.harness.models.config import Credential, ProviderEntry
from pinfold.harness.models.families import family_of
from pinfold.harness.models.prices import PriceList
from pinfold.harness.models.providers import ROWS, Row

# Pi's names for two variants of APIs that we have.
API_ALIASES = {
    "azure-openai-responses": "openai-responses",
    "google-vertex": "google-generative-ai",
}
# The providers whose image models are built in: the API, and how such a model's id starts.
IMAGE_SOURCES = {
    "openai": ("openai-images", ("gpt-image", "chatgpt-image")),
    "google": ("google-images", ("gemini",)),
    "openrouter": ("openrouter-images", ("google/", "openai/")),
}


class Key(NamedTuple):
    value: str
    """As configured: not yet resolved."""
    origin: str
    is_token: bool = False


class Source:
    def __init__(
        self,
        name: str,
        entry: ProviderEntry | None,
        credential: Credential | None,
        environ: Mapping[str, str],
        models_file: Path,
        price_list: Callable[[str], PriceList],
    ) -> None:
        self.name = name
        self.row = ROWS.get(name, Row())
        self.entry = entry or ProviderEntry()
        self.given_key: str | None = None
        self._credential = credential
        self._environ = ChainMap(credential.env, dict(environ)) if credential else environ
        self._models_file = models_file
        self._price_list = price_list
        self._models: dict[str, Model] = {}
        self._headers: dict[str, dict[str, str]] = {}
        self._stored_key: str | None = None
        self.declared = {
            model["id"]: index
            for index, model in enumerate(self.entry.models)
            if model.get("type", "chat") == "chat"
        }
        """The ids in models.json, each with its place there."""

    @property
    def key(self) -> Key | None:
        if self.given_key:
            return Key(values.literal(self.given_key), "--api-key")
        if self._credential and self._credential.type == "api_key" and self._credential.key:
            return Key(self._credential.key, "auth.json")
        if self.entry.api_key:
            return Key(self.entry.api_key, "models.json")
        for variable in (self.row.key_variable, self.row.token_variable):
            if self._environ.get(variable, "").strip():
                return Key(f"${variable}", variable, variable == self.row.token_variable)
        return None

    @property
    def obstacle(self) -> str | None:
        """Why no request can be made, as advice; None if one can."""
        key = self.key
        if key and (unset := values.unset_variables(key.value, self._environ)):
            return f"Set {unset[0]}: the key of {self.name} in {key.origin} refers to it."
        if not key and self.row.key_variable and not self.entry.headers:
            signed_in = self._credential and self._credential.type == "oauth"
            return (
                f"No key for {self.name}{' (a sign-in from Pi is not used)' if signed_in else ''}."
                f" Set {self.row.key_variable}, or run `pinfold auth login {self.name}`."
            )
        if self.row.urls and not self._base_url:
            needed = (re.findall(r"\{(\w+)\}", url) for url in self.row.urls.split())
            return f"{self.name} needs {', or '.join(' and '.join(names) for names in needed)}."
        return None

    @cached_property
    def ids(self) -> list[str]:
        """The models to list. The first is the default."""
        priced = self._price_list(self.row.prices).ids if self.row.catalogue != "none" else []
        if self.row.prices == "google":  # Its list also has what Vertex resells.
            priced = [model_id for model_id in priced if model_id.startswith("gem")]
        elif self.name == "openrouter":
            priced = [model_id for model_id in priced if "/" in model_id]
        return list(filter(None, dict.fromkeys([*self.declared, self.row.default_model, *priced])))

    @cached_property
    def image_models(self) -> dict[str, Model]:
        api, starts = IMAGE_SOURCES.get(self.name, (None, ()))
        priced = self._price_list(self.row.prices).for_images if api else {}
        found = {
            name: facts | {"id": name, "input": ["text", "image"]}
            for name, facts in priced.items()
            if name.startswith(starts)
        }
        for declared in self.entry.models:
            if declared.get("type") == "image":
                found[declared["id"]] = _merged(found.get(declared["id"], {}), declared)
        models, file, at = {}, self._models_file, f"providers.{self.name}.models"
        for name, fields in found.items():
            place = {"api": api, "baseUrl": self._base_url}
            fields = _merged(place, fields, {"provider": self.name})
            if headers := fields.pop("headers", None):
                checked = jsonfile.validate(ProviderEntry, {"headers": headers}, file, at)
                self._headers[name] = checked.headers
            models[name] = jsonfile.validate(Model, fields, file, at)
        return models

    def takes(self, model_id: str) -> bool:
        """Whether the id is worth sending, listed or not."""
        if not model_id:
            return False
        if model_id in self.declared or model_id == self.row.default_model:
            return True
        if self.row.catalogue == "closed":
            return self._price_list(self.row.prices).facts(model_id) is not None
        return self.name in ROWS

    def model(self, model_id: str) -> Model:
        if model_id not in self._models:
            self._models[model_id] = self._build(model_id)
        return self._models[model_id]

    async def access(self, model: Model | None, workspace: Path | None) -> Access:
        """The key and headers for a request to `model`. Commands in them are run here."""
        if obstacle := self.obstacle:
            raise ProviderError(obstacle)

        async def resolve(value: str, what: str) -> str:
            return await values.resolve(value, f"{what} of {self.name}", self._environ, workspace)

        configured = self.entry.headers | (self._headers.get(model.id, {}) if model else {})
        headers = {
            name: await resolve(text, f"the header {name}") for name, text in configured.items()
        }
        if (key := self.key) is None:
            return Access(None, headers)
        if key.origin == "auth.json":  # A secret manager may ask for a fingerprint each time.
            secret = self._stored_key = self._stored_key or await resolve(key.value, "the key")
        else:
            secret = await resolve(key.value, "the key")
        bearer_header = self.row.bearer_header
        # Google's access tokens start so; its API keys do not.
        if bearer_header or key.is_token or self.entry.auth_header or secret.startswith("ya29."):
            return Access(None, {bearer_header or "authorization": f"Bearer {secret}"} | headers)
        return Access(secret, headers)

    def forget_stored_key(self) -> None:
        self._stored_key = None

    @cached_property
    def _base_url(self) -> str | None:
        if self.entry.base_url:
            return self.entry.base_url
        for template in self.row.urls.split():
            names = re.findall(r"\{(\w+)\}", template)
            if all(self._environ.get(name) for name in names):
                return template.format_map(self._environ)
        return None

    def _build(self, model_id: str) -> Model:
        at = f"providers.{self.name}"
        declared: Json = {}
        if model_id in self.declared:
            declared = self.entry.models[self.declared[model_id]]
            at += f".models.{self.declared[model_id]}"
        elif model_id in self.entry.model_overrides:
            at += f".modelOverrides.{model_id}"
        fields = _merged(
            {"name": model_id},
            self._built_in(model_id) if self.name in ROWS else {"baseUrl": self._base_url},
            {"api": self.entry.api, "compat": self.entry.compat},
            declared,
            self.entry.model_overrides.get(model_id, {}),
            {"id": model_id, "provider": self.name},
        )
        # Headers may hold secrets, so they stay off the model, which is shown to clients.
        headers = {"headers": fields.pop("headers", {})}
        checked = jsonfile.validate(ProviderEntry, headers, self._models_file, at)
        self._headers[model_id] = checked.headers
        model = jsonfile.validate(Model, fields, self._models_file, at)
        # An extension that answers by itself is its own API, and needs no URL.
        has_url = model.api == self.name or model.base_url.startswith(("http://", "https://"))
        if not has_url and not self.obstacle:
            raise SetupError(f"The base URL of {self.name} must start with http:// or https://.")
        model.api = API_ALIASES.get(model.api, model.api)
        model.base_url = _api_root(self.name, model.base_url)
        if self.name not in ROWS:
            model.compat = _compat_of_host(model.base_url) | (model.compat or {})
        if "maxTokens" not in declared | self.entry.model_overrides.get(model_id, {}):
            model.max_tokens = min(model.max_tokens, model.context_window // 2 or 1)
        return model

    def _built_in(self, model_id: str) -> Json:
        row, family = self.row, family_of(model_id)
        routes = (route for prefix, route in row.by_prefix.items() if model_id.startswith(prefix))
        api, path = next(routes, (row.api, ""))
        compat = dict(row.compat)
        if self.name == "openrouter" and family.vendor == "anthropic":
            compat["cacheControlFormat"] = "anthropic"
        if self.name == "azure":
            pairs = self._environ.get("AZURE_OPENAI_DEPLOYMENT_NAME_MAP", "").split(",")
            deployments = dict(pair.replace(" ", "").partition("=")[::2] for pair in pairs)
            compat["deployment"] = deployments.get(model_id, model_id)
        facts: Json = {}
        if (
            row.key_variable
        ):  # A local server costs nothing, and has the window it was started with.
            makers_id = model_id.rpartition("/")[2].removeprefix(f"{family.vendor}.")
            facts = self._price_list(row.prices).facts(model_id) or {}
            if "contextWindow" not in facts:
                facts = (self._price_list(family.vendor).facts(makers_id) or {}) | facts
        place = {"api": api, "baseUrl": (self._base_url or "") + path, "compat": compat}
        return _merged(family.traits(), facts, place)


def _merged(*layers: Json) -> Json:
    """Later layers win, key by key within objects."""
    merged: Json = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, dict) and isinstance(merged.get(key), dict):
                merged[key] = merged[key] | value
            elif value is not None:
                merged[key] = value
    return merged


def _api_root(provider: str, url: str) -> str:
    """Mend the forms in which these services' own consoles and variables give their URLs."""
    if provider == "azure":
        return re.sub(
            r"(\.azure\.com)(/openai(/v1(/responses)?)?)?/?(\?.*)?$", r"\1/openai/v1", url
        )
    if provider == "llama.cpp" and url.rstrip("/").count("/") == 2:
        return url.rstrip("/") + "/v1"
    return url.replace("https://global-aiplatform.", "https://aiplatform.")


def _compat_of_host(url: str) -> Json:
    """A built-in provider under a name of the user's own keeps its quirks."""
    origin = "/".join(url.split("/")[:3])
    for row in ROWS.values():
        if row.key_variable and f"{origin}/" in f"{row.urls}/":
            return dict(row.compat)
    return {}
