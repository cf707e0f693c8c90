"""The `models` global of one script. A script names a model; its address and key stay here."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field

from pinfold import jsonfile
from pinfold.codemode import ToolFunction
from pinfold.core.budget import Budget, BudgetSpent
from pinfold.core.messages import AssistantMessage, Content, Image, Json, Record, Usage, text_of
from pinfold.core.model import Model, ProviderError
from pinfold.core.providers.images import ImageRequest
from pinfold.core.retry import Retrier, RetrySettings, as_failure
from pinfold.core.session.tokens import add_usage
from pinfold.core.tool import Arguments, ToolError
from pinfold.errors import SetupError, did_you_mean
from pinfold.harness.models import Models
from pinfold.harness.models.classifier import Classification

MAX_AT_ONCE = 4
# No `baseUrl`, which may hold a password.
_SHOWN = {"provider", "id", "name", "api", "input", "reasoning", "context_window", "cost"}

Kind = Literal["chat", "classifier", "image"]
Shape = TypeVar("Shape", bound=Arguments)


def _plain_id(text: str) -> str:
    # Some APIs put it in the URL.
    if not re.fullmatch(r"[\w.:@~+/-]{1,200}", text, re.ASCII) or ".." in text:
        raise ValueError("not the id of a model")
    return text


def _plain_images(blocks: list[Content]) -> list[Content]:
    for block in blocks:
        if isinstance(block, Image) and not re.fullmatch(r"image/[\w.+-]+", block.mime_type):
            raise ValueError("a mimeType is like image/png")
    if not text_of(blocks).strip():
        raise ValueError("it needs a text block with the prompt")
    return blocks


class _Ref(Record):
    """Whatever else it has is not looked at."""

    provider: str
    id: Annotated[str, AfterValidator(_plain_id)]


class _Listing(Arguments):
    type: Kind
    provider: str | None = None


class _Lookup(Arguments):
    type: Kind
    provider: str
    id: Annotated[str, AfterValidator(_plain_id)]


class _Classify(Arguments):
    model: _Ref
    context: Classification


class _Prompt(Arguments):
    input: Annotated[list[Content], AfterValidator(_plain_images)]


class _ImageOptions(Arguments):
    aspect_ratio: str | None = None
    size: str | None = None


class _Generate(Arguments):
    model: _Ref
    context: _Prompt
    options: _ImageOptions = Field(default_factory=_ImageOptions)


class ScriptModels:
    """What it spends is added to `usage` and to `budget`, even if a call fails or is cancelled."""

    def __init__(self, models: Models, budget: Budget, retry: RetrySettings, usage: Usage) -> None:
        self._models, self._budget, self._retry, self._usage = models, budget, retry, usage
        self._slots = asyncio.Semaphore(MAX_AT_ONCE)

    def functions(self) -> dict[str, ToolFunction]:
        return {
            "getModelsOfType": partial(self._list, only_ready=False),
            "getAvailableOfType": partial(self._list, only_ready=True),
            "getModelOfType": self._get,
            "classify": self._classify,
            "generateImages": self._generate,
        }

    async def _list(self, arguments: list[Any], *, only_ready: bool) -> list[Json]:
        wanted = _parsed(_Listing, arguments)
        if wanted.type == "image":
            sources = [s for s in self._models.sources() if not (only_ready and s.obstacle)]
            found = [model for source in sources for model in source.image_models.values()]
        else:
            found = self._models.available() if only_ready else self._models.all()
        return [_info(m, wanted.type) for m in found if wanted.provider in (None, m.provider)]

    async def _get(self, arguments: list[Any]) -> Json | None:
        wanted = _parsed(_Lookup, arguments)
        model = self._find(wanted.type, wanted.provider, wanted.id)
        return _info(model, wanted.type) if model else None

    async def _classify(self, arguments: list[Any]) -> Json:
        call = _parsed(_Classify, arguments)
        model = self._require("chat", call.model)

        async def attempt(count: Callable[[Usage], None]) -> Json:
            answer = AssistantMessage(api=model.api, provider=model.provider, model=model.id)
            try:
                await self._models.respond(call.context.request(model), answer, lambda event: None)
            finally:
                count(answer.usage)
            return {"answers": call.context.answers(text_of(answer.content))}

        return {"answers": {}} | await self._ask(model, attempt, self._retry)

    async def _generate(self, arguments: list[Any]) -> Json:
        call = _parsed(_Generate, arguments)
        model, options = self._require("image", call.model), call.options
        request = ImageRequest(model, call.context.input, options.aspect_ratio, options.size)

        async def attempt(count: Callable[[Usage], None]) -> Json:
            if "image" not in model.input and any(isinstance(b, Image) for b in request.input):
                raise ProviderError(f"{model.ref} takes no images.")
            output, usage = await self._models.generate_images(request)
            count(usage)
            if not any(isinstance(block, Image) for block in output):
                raise ProviderError(f"{model.ref} made no image. {text_of(output)}".strip())
            return {"output": [block.to_json() for block in output]}

        # A request that broke off may have been billed, and images are dear.
        return {"output": []} | await self._ask(model, attempt, RetrySettings(enabled=False))

    async def _ask(
        self,
        model: Model,
        attempt: Callable[[Callable[[Usage], None]], Awaitable[Json]],
        retry: RetrySettings,
    ) -> Json:
        """A provider's failure is a result. A spent budget is not, so that a loop ends."""
        spent, retrier = Usage(), Retrier(retry, lambda event: None)

        def count(usage: Usage) -> None:
            add_usage(spent, usage)
            add_usage(self._usage, usage)
            self._budget.cost += usage.cost.total

        async with self._slots:
            while True:
                self._budget.require_prices(model)
                if limit := self._budget.cost_reached:
                    raise BudgetSpent(f"Stopped at the limit of {limit}.")
                try:
                    outcome = await attempt(count) | {"stopReason": "stop"}
                    break
                except (ProviderError, SetupError) as error:
                    if not await retrier.wait(failure := as_failure(error)):
                        outcome = {"stopReason": "error", "errorMessage": str(failure)}
                        break
        return {"provider": model.provider, "model": model.id, "usage": spent.to_json()} | outcome

    def _find(self, kind: Kind, provider: str, model_id: str) -> Model | None:
        if kind != "image":
            return self._models.find(provider, model_id)
        source = next((each for each in self._models.sources() if each.name == provider), None)
        return source.image_models.get(model_id) if source else None

    def _require(self, kind: Kind, wanted: _Ref) -> Model:
        if model := self._find(kind, wanted.provider, wanted.id):
            return model
        ref = f"{wanted.provider}/{wanted.id}"
        known = [each.ref for each in self._models.available()] if kind == "chat" else []
        raise ToolError(
            f"There is no {kind} model {ref}.{did_you_mean(ref, known)} "
            f'See models.getAvailableOfType("{kind}").'
        )


def _parsed(shape: type[Shape], arguments: list[Any]) -> Shape:
    """JavaScript's arguments go by place, and `undefined` among them arrives as None."""
    named = zip(shape.model_fields, arguments, strict=False)
    given = {name: value for name, value in named if value is not None}
    return jsonfile.validate(shape, given, 'Bad arguments; see api("models")')


def _info(model: Model, kind: Kind) -> Json:
    return {"type": kind} | model.model_dump(include=_SHOWN, exclude_none=True)
