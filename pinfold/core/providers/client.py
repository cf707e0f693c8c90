"""The provider: one POST for each answer, read as a stream."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

from pinfold import __version__
from pinfold.core.events import Emit
from pinfold.core.messages import AssistantMessage, Json
from pinfold.core.model import Model, ProviderError, Request
from pinfold.core.providers.answer import AnswerBuilder
from pinfold.core.providers.api import APIS, Api, load_api
from pinfold.core.providers.failures import (
    ConnectionFailure,
    StaleSignature,
    presentable,
    stream_failure,
)
from pinfold.core.providers.history import BodyEncoder
from pinfold.core.providers.sse import EventReader

if TYPE_CHECKING:
    from pinfold.core.providers.http import Http
    from pinfold.core.providers.images import ImageRequest, Pictures

COMMON_HEADERS = {"content-type": "application/json", "user-agent": f"pinfold/{__version__}"}


class Access(NamedTuple):
    """What a server needs to let a request in."""

    key: str | None = None
    """Sent in the header that the API uses for keys."""
    headers: Mapping[str, str] = {}
    """These win over the API's own. Like the key, their values are kept out of errors."""


class Tap(Protocol):
    """Sees each exchange with a server."""

    async def sending(
        self, model: Model, headers: dict[str, str], body: bytes
    ) -> tuple[dict[str, str], bytes]:
        """The headers and the body to send in place of these."""

    def answered(self, status: int, headers: Mapping[str, str]) -> None: ...

    def streamed(self, data: Json) -> None: ...


class HttpProvider:
    """Speaks the API that each request's model names. `access` is asked once for each request."""

    def __init__(
        self, access: Callable[[Model], Awaitable[Access]], idle_timeout: float | None = 300
    ) -> None:
        self.tap: Tap | None = None
        self._access = access
        self._idle_timeout = idle_timeout
        self._encoder = BodyEncoder()
        self._http: Http | None = None

    async def respond(self, request: Request, answer: AssistantMessage, emit: Emit) -> None:
        model = request.model
        if model.api not in APIS:
            raise ProviderError(f"{model.ref} needs the API {model.api}, which Pinfold lacks.")
        access = await self._access(model)
        api = load_api(model.api)(request, AnswerBuilder(answer, model.cost, emit))
        try:
            try:
                await self._exchange(api, access)
            except StaleSignature:
                # Else this conversation could never go on. Nothing of the answer has come yet.
                self._encoder.drop_signatures(request.messages)
                await self._exchange(api, access)
        except asyncio.CancelledError:
            api.answer.end_prose()
            raise
        except ProviderError as error:
            raise _without_secrets(error, model, access) from None

    async def generate_images(self, request: "ImageRequest") -> "Pictures":
        from pinfold.core.providers.images import IMAGE_APIS, MAX_REPLY_BYTES

        model, reply = request.model, bytearray()
        if (api := IMAGE_APIS.get(model.api)) is None:
            raise ProviderError(f"{model.ref} needs an api of {', '.join(IMAGE_APIS)}.")
        access, post = await self._access(model), api.write(request)
        headers = COMMON_HEADERS | {"content-type": post.content_type}
        headers |= {api.key_header: api.key_prefix + access.key} if access.key else {}
        headers |= {name.lower(): value for name, value in access.headers.items()}

        def take(chunk: bytes) -> bool:
            reply.extend(chunk)
            if len(reply) > MAX_REPLY_BYTES:
                raise ProviderError(f"The reply is over {MAX_REPLY_BYTES >> 20} MiB.")
            return False

        self._http = self._http or _open_http(self._idle_timeout)
        try:
            await self._http.post(_join(model.base_url, post.path), headers, post.body, take, None)
            return api.pictures(model, bytes(reply))
        except ProviderError as error:
            raise _without_secrets(error, model, access) from None

    async def aclose(self) -> None:
        if self._http:
            await self._http.aclose()

    async def _exchange(self, api: Api, access: Access) -> None:
        headers = COMMON_HEADERS | api.headers(access.key)
        headers |= {name.lower(): value for name, value in access.headers.items()}
        url = _join(api.model.base_url, api.path())
        events, tap, body = EventReader(), self.tap, self._encoder.encode(api)
        if tap:
            headers, body = await tap.sending(api.model, headers, body)

        def take(chunk: bytes) -> bool:
            _read(api, events.feed(chunk), tap)
            return events.said_done or api.over

        self._http = self._http or _open_http(self._idle_timeout)
        try:
            await self._http.post(url, headers, body, take, tap.answered if tap else None)
        except ConnectionFailure:
            # A whole answer stands, however rudely the server then hangs up.
            if not (api.answer.stopped or events.said_done):
                raise
        _read(api, events.close(), tap)
        api.end(events.said_done)
        api.answer.finish()


def _without_secrets(error: ProviderError, model: Model, access: Access) -> ProviderError:
    secrets = [access.key or "", *" ".join(access.headers.values()).split()]
    message = f"{model.ref}: {presentable(str(error), secrets)}"
    return ProviderError(message, error.kind, error.retry_after)


def _read(api: Api, events: Iterable[Json], tap: Tap | None) -> None:
    for event in events:
        if tap:
            tap.streamed(event)
        if event.get("error"):
            raise stream_failure(event["error"])
        try:
            api.read(event)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            fault = f"The server's stream is not {api.model.api} ({error!r}): {event}"
            raise ProviderError(fault) from error


def _join(base_url: str, path: str) -> str:
    """Keep a query on the base URL, such as Azure's `api-version`, at the end."""
    base, _, query = base_url.partition("?")
    url = base.rstrip("/") + path
    return f"{url}{'&' if '?' in path else '?'}{query}" if query else url


def _open_http(idle_timeout: float | None) -> "Http":
    """Import httpx without its command line, which would bring click, rich and pygments along."""
    if "httpx" not in sys.modules:
        sys.modules["httpx._main"] = None  # type: ignore[assignment]
        try:
            import httpx  # noqa: F401
        finally:
            del sys.modules["httpx._main"]
    from pinfold.core.providers.http import Http

    return Http(idle_timeout)
