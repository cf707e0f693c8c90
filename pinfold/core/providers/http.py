"""A streamed POST on httpx. Its errors become `ProviderError`s here and nowhere else."""

import asyncio
import os
from collections.abc import Callable, Mapping
from urllib.request import getproxies

import httpx

from pinfold.core.model import ProviderError
from pinfold.core.providers.failures import ConnectionFailure, http_failure
from pinfold.core.providers.transport import DirectTransport

CONNECT_SECONDS = 30
LINGER_SECONDS = 0.5
"""How long a finished stream has to end properly, which lets its connection be used again."""
MAX_ERROR_BYTES = 64 * 1024
LOOPBACK = ("localhost", "127.0.0.1", "::1")

Carrier = DirectTransport | httpx.AsyncClient
"""httpx's client is needed only for a proxy, or for a password in the URL."""


class Http:
    def __init__(self, idle_timeout: float | None) -> None:
        timeout = httpx.Timeout(idle_timeout or None, connect=CONNECT_SECONDS)
        self._extensions = {"timeout": timeout.as_dict()}
        self._routes: dict[str, tuple[httpx.URL, Carrier]] = {}

    async def post(
        self,
        url: str,
        headers: dict[str, str],
        body: bytes,
        take: Callable[[bytes], bool],
        answered: Callable[[int, Mapping[str, str]], None] | None = None,
    ) -> None:
        """Pass each chunk of the response to `take`, which says whether it has had the last."""
        target, carrier = self._routes.get(url) or self._add_route(url)
        server = target.netloc.decode()
        try:
            request = httpx.Request(
                "POST", target, headers=headers, content=body, extensions=self._extensions
            )
            if isinstance(carrier, DirectTransport):
                response = await carrier.handle_async_request(request)
            else:
                response = await carrier.send(request, stream=True)
            try:
                if answered:
                    answered(response.status_code, response.headers)
                if not response.is_success:
                    report = await _error_body(response)
                    raise http_failure(response.status_code, response.headers, report)
                await _consume(response, take)
            finally:
                await response.aclose()
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            message = f"Cannot connect to {server}: {str(error) or 'timed out'}."
            if "CERTIFICATE_VERIFY_FAILED" in message:
                raise ProviderError(f"{message} Name your own CA in SSL_CERT_FILE.") from None
            raise ConnectionFailure(f"{message} Check the base URL and the server.") from None
        except httpx.TimeoutException:
            raise ConnectionFailure(
                f"{server} sent nothing for too long (setting: httpIdleTimeoutMs)."
            ) from None
        except httpx.HTTPError as error:
            raise ConnectionFailure(f"The connection to {server} broke: {error}") from None

    async def aclose(self) -> None:
        while self._routes:
            _, (_, carrier) = self._routes.popitem()
            await carrier.aclose()

    def _add_route(self, url: str) -> tuple[httpx.URL, Carrier]:
        carrier: Carrier
        try:
            target = httpx.URL(url)
            if target.scheme not in ("http", "https") or not target.host:
                raise ProviderError("The base URL must start with http:// or https:// and a host.")
            if target.host not in LOOPBACK and getproxies().keys() & {target.scheme, "all"}:
                carrier = httpx.AsyncClient()
            else:
                tls = httpx.create_ssl_context() if target.scheme == "https" else None
                carrier = DirectTransport(tls)
                if target.userinfo:
                    carrier = httpx.AsyncClient(transport=carrier)
        except (httpx.InvalidURL, ImportError, ValueError) as error:
            raise ProviderError(f"The base URL or the proxy's URL is unusable: {error}") from None
        except OSError as error:
            named = os.environ.get("SSL_CERT_FILE", "the CA certificates")
            raise ProviderError(f"Cannot load {named}: {error}") from None
        self._routes[url] = target, carrier
        return target, carrier


async def _consume(response: httpx.Response, take: Callable[[bytes], bool]) -> None:
    try:
        async with asyncio.timeout(None) as linger:
            async for chunk in response.aiter_bytes():
                if take(chunk) and linger.when() is None:
                    linger.reschedule(asyncio.get_running_loop().time() + LINGER_SECONDS)
    except TimeoutError:
        pass


async def _error_body(response: httpx.Response) -> bytes:
    body = b""
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_ERROR_BYTES:
            break
    return body[:MAX_ERROR_BYTES]
