"""The models that this user can reach: which there are, which is meant, and their keys."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pinfold.core.events import Emit
from pinfold.core.messages import AssistantMessage
from pinfold.core.model import (
    THINKING_LEVELS,
    Model,
    Provider,
    ProviderError,
    Request,
    ThinkingLevel,
)
from pinfold.core.providers.api import APIS
from pinfold.core.providers.client import Access, HttpProvider, Tap
from pinfold.errors import SetupError, did_you_mean
from pinfold.harness.models.config import ProviderEntry, read_credentials, read_providers
from pinfold.harness.models.prices import PriceList
from pinfold.harness.models.providers import ROWS
from pinfold.harness.models.source import Source

if TYPE_CHECKING:
    from pinfold.core.providers.images import ImageRequest, Pictures

NO_MODEL = (
    "No model is set up. Set a key such as ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY,"
    " run `pinfold auth login PROVIDER`, or name a local model: --model ollama/NAME."
)


class MissingKey(SetupError):
    """Logging in would help. `provider` is empty if any would do."""

    def __init__(self, message: str, provider: str = "") -> None:
        super().__init__(message)
        self.provider = provider


class Models:
    """The catalogue, and a `Provider` for every model in it.

    `api_key` is for the provider of the first model chosen or used, and is sent to no other.
    A `!command` finds no program inside `workspace`. `idle_timeout` is in seconds; 0 is never.
    """

    def __init__(
        self,
        agent_dir: Path,
        environ: Mapping[str, str] = os.environ,
        api_key: str | None = None,
        *,
        workspace: Path | None = None,
        idle_timeout: float = 300,
    ) -> None:
        self._models_file = agent_dir / "models.json"
        self._entries = self._users_entries = read_providers(self._models_file)
        self._added: Mapping[str, tuple[ProviderEntry, Provider | None]] = {}
        self._credentials = read_credentials(agent_dir / "auth.json")
        self._environ = environ
        self._unbound_key = api_key
        self._workspace = workspace
        self._price_list = cache(PriceList)
        self._sources: dict[str, Source] = {}
        self._http = HttpProvider(self._access, idle_timeout)

    def extend(
        self, providers: Mapping[str, tuple[ProviderEntry, Provider | None]], tap: Tap | None
    ) -> None:
        """Take the extensions' providers in place of their last. One may answer by itself."""
        stale = [self._sources.pop(n) for n in {*self._added, *providers} if n in self._sources]
        self._entries = self._users_entries | {name: each[0] for name, each in providers.items()}
        self._added, self._http.tap = providers, tap
        for source in stale:
            if source.name in self._names:
                self.source(source.name).given_key = source.given_key

    def reread_keys(self) -> None:
        """Take in what has been saved to auth.json, or removed from it."""
        self._credentials = read_credentials(self._models_file.with_name("auth.json"))
        given = {name: source.given_key for name, source in self._sources.items()}
        self._sources = {
            name: each for name, each in self._sources.items() if name not in self._names
        }
        for name in given.keys() - self._sources.keys():
            self.source(name).given_key = given[name]

    def choose(
        self,
        spec: str | None = None,
        provider: str | None = None,
        default: tuple[str | None, str | None] = (None, None),
    ) -> tuple[Model, ThinkingLevel | None]:
        """The model for `--model` and `--provider`, ready for use, and the level in `spec`.

        `spec` is `[provider/]id[:level]`. Whole words of an id, such as `sonnet`, mean the newest
        model that has them. `default` is the settings' provider and model, for when neither is
        given; without that too, the first provider with a key answers.
        """
        if not spec and (not provider or provider == default[0]):
            provider, spec = default
        name, level = _split_level((spec or "").strip())
        source = self.source(provider) if provider else None
        prefix, slash, rest = name.partition("/")
        if slash and not source and self._provider_named(prefix):
            source, name = self.source(prefix), rest
        elif slash and source and prefix == source.name and name not in source.ids:
            name = rest
        source, model_id = (source, self._id_in(source, name)) if source else self._search(name)
        self._bind_key(source)
        if obstacle := source.obstacle:
            raise SetupError(obstacle) if source.key else MissingKey(obstacle, source.name)
        model = source.model(model_id)
        if not self._speaks(model):
            raise SetupError(
                f"{self._models_file}: {model.ref} has the api {model.api!r};"
                f" Pinfold speaks {', '.join(APIS)}."
            )
        return model, level

    def find(self, provider: str, model_id: str) -> Model | None:
        """The model with exactly these names, whether or not it has a key."""
        if provider in self._names and (source := self.source(provider)).takes(model_id):
            return source.model(model_id)
        return None

    def is_ready(self, model: Model) -> bool:
        """Whether the model's provider has all that a request needs."""
        return model.provider in self._names and self.source(model.provider).obstacle is None

    def available(self) -> list[Model]:
        """The listed models whose providers are ready."""
        return self._listed(self._ready_sources())

    def all(self) -> list[Model]:
        return self._listed(self.sources())

    def sources(self) -> list[Source]:
        """Every provider: those in models.json, then the built-in ones."""
        return [self.source(name) for name in self._names]

    def source(self, provider: str) -> Source:
        if provider not in self._sources:
            if (name := self._provider_named(provider)) is None:
                raise SetupError(
                    f"Unknown provider {provider}.{did_you_mean(provider, self._names)}"
                )
            if name != provider:
                return self.source(name)
            entry, credential = self._entries.get(name), self._credentials.get(name)
            self._sources[name] = Source(
                name, entry, credential, self._environ, self._models_file, self._price_list
            )
        return self._sources[provider]

    async def respond(self, request: Request, answer: AssistantMessage, emit: Emit) -> None:
        try:
            await (self._own_provider(request.model) or self._http).respond(request, answer, emit)
        except ProviderError as error:
            if error.kind == "fatal" and (source := self._sources.get(request.model.provider)):
                source.forget_stored_key()  # It may have expired.
            raise

    async def generate_images(self, request: "ImageRequest") -> "Pictures":
        return await self._http.generate_images(request)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _access(self, model: Model) -> Access:
        if model.provider not in self._sources and model.provider not in self._names:
            # A model that the caller built: it gets the caller's key, if that is still free.
            self._sources[model.provider] = Source(
                model.provider, None, None, self._environ, self._models_file, self._price_list
            )
        source = self.source(model.provider)
        self._bind_key(source)
        return await source.access(model, self._workspace)

    def _own_provider(self, model: Model) -> Provider | None:
        return self._added[model.provider][1] if model.provider in self._added else None

    def _speaks(self, model: Model) -> bool:
        return model.api in APIS or self._own_provider(model) is not None

    def _listed(self, sources: Iterable[Source]) -> list[Model]:
        models = (source.model(model_id) for source in sources for model_id in source.ids)
        return [model for model in models if self._speaks(model)]

    @property
    def _names(self) -> list[str]:
        return [*self._entries, *(name for name in ROWS if name not in self._entries)]

    def _provider_named(self, name: str) -> str | None:
        if name in self._entries or name in ROWS:
            return name
        return next((known for known in self._names if known.lower() == name.lower()), None)

    def _bind_key(self, source: Source) -> None:
        if self._unbound_key:
            source.given_key, self._unbound_key = self._unbound_key, None

    def _ready_sources(self) -> list[Source]:
        return [source for source in self.sources() if source.obstacle is None]

    def _id_in(self, source: Source, name: str) -> str:
        if name in source.declared or (name and name == source.row.default_model):
            return name
        if not name and source.ids:
            return source.ids[0]
        if found := _same(name, source.ids):
            return found
        if source.takes(name):
            return name
        if found := _newest_with_words(name, source.ids):
            return found
        if not name:
            raise SetupError(f"Name a model of {source.name}: --model {source.name}/NAME.")
        raise SetupError(
            f"{source.name} has no model {name}.{did_you_mean(name, source.ids)}"
            f" To use one that Pinfold does not know, add it to {self._models_file}."
        )

    def _search(self, name: str) -> tuple[Source, str]:
        """A model whose provider was not named."""
        if self._unbound_key:  # Only an unmistakable provider may be sent this key.
            owners = [source for source in self.sources() if name in source.declared]
            owners = owners or [source for source in self.sources() if name in source.ids]
            if len(owners) != 1:
                raise SetupError("Say whose key --api-key is: --model PROVIDER/ID.")
            return owners[0], name
        ready = self._ready_sources()
        for match in (_same, _newest_with_words) if name else (_first,):
            for source in ready:
                if found := match(name, source.ids):
                    return source, found
        for source in ready:
            if source.row.catalogue == "closed" and source.takes(name):
                return source, name
        # From here on there is only an error to word: `choose` reports a provider's obstacle.
        for source in self.sources():
            if found := _same(name, source.ids) if name else _first(name, list(source.declared)):
                return source, found
        if not name:
            raise MissingKey(NO_MODEL)
        refs = [f"{source.name}/{model_id}" for source in ready for model_id in source.ids]
        if "/" in name:
            prefix = name.partition("/")[0]
            hint = did_you_mean(name, refs) or did_you_mean(prefix, self._names)
        else:
            hint = did_you_mean(name, [ref.partition("/")[2] for ref in refs])
        raise SetupError(f"Unknown model {name}.{hint} `pinfold --list-models` shows them all.")


def _split_level(spec: str) -> tuple[str, ThinkingLevel | None]:
    name, colon, suffix = spec.rpartition(":")
    level = next((level for level in THINKING_LEVELS if colon and level == suffix.lower()), None)
    return (name, level) if level else (spec, None)


def _first(name: str, ids: list[str]) -> str | None:
    return ids[0] if ids else None


def _same(name: str, ids: list[str]) -> str | None:
    return name if name in ids else next((i for i in ids if i.lower() == name.lower()), None)


def _newest_with_words(name: str, ids: list[str]) -> str | None:
    def age(model_id: str) -> tuple[list[int], int]:
        version = re.findall(r"(?<!\d)\d{1,2}(?![\db])", model_id)  # Not dates or sizes.
        return [int(number) for number in version], -len(model_id)

    words = re.compile(rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", re.IGNORECASE)
    return max(filter(words.search, ids), key=age, default=None) if name else None
