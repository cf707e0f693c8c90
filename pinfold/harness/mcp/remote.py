"""A server over streamable HTTP: its headers, its OAuth sign-in, and the network policy."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client import oauth
from mcp.client.streamable_http import streamable_http_client

from pinfold.errors import SetupError
from pinfold.harness.mcp.config import OAuthEntry
from pinfold.harness.mcp.errors import LoginNeeded, Lost, Refused
from pinfold.harness.mcp.processes import MAX_MESSAGE_BYTES
from pinfold.harness.mcp.site import Site
from pinfold.isolation import Sandbox, Uplink
from pinfold.isolation.network.gate import Gate
from pinfold.isolation.network.rules import Rule, canonical_host, parse_rule

CONNECT_SECONDS = 30


class Remote:
    def __init__(self, site: Site) -> None:
        self._site, self._url = site, site.entry.url or ""
        self._signs_in = "authorization" not in map(str.lower, site.entry.headers)
        self._unauthorised = False

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        async with self._http_client() as client:
            client.headers.update(await self._site.headers())
            client.event_hooks["response"].append(self._note_status)
            # With no tokens it would do nothing but read the store for each request.
            if self._signs_in and await (await self._auth(discover=False)).get_tokens():
                client.auth = await self._auth(discover=True)
            async with streamable_http_client(
                self._url,
                http_client=client,
                max_sse_event_size=MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            ) as streams:
                yield streams

    def explain(self, error: BaseException) -> Lost | Refused | None:
        """What an error means, if it has to do with HTTP."""
        if self._unauthorised or isinstance(error, oauth.AuthorizationRequiredError):
            if self._signs_in:
                return LoginNeeded(self._site.server.name)
            return Lost("It does not accept the Authorization header in mcp.json (HTTP 401).")
        cause = error.__cause__ if isinstance(error.__cause__, httpx2.RequestError) else error
        if isinstance(cause, httpx2.RequestError):
            host = urlsplit(self._url).hostname
            return Lost(f"Cannot reach {host}: {str(cause) or type(cause).__name__}")
        return Lost(str(error)) if isinstance(error, oauth.OAuthError | SetupError) else None

    async def login(self, show_url: Callable[[str], None], seconds: float) -> None:
        """`show_url` is given a loopback address, which leads to the sign-in page."""

        async def open_url(url: str) -> None:
            show_url(url)

        if not self._signs_in:
            raise SetupError("It has an Authorization header in mcp.json, and needs no sign-in.")
        try:
            auth = await self._auth(discover=True)
            await oauth.authorize_in_browser(auth, open_url=open_url, timeout=seconds)
        except (oauth.OAuthError, ValueError) as error:
            raise SetupError(f"The sign-in failed: {error}") from None

    async def logout(self) -> bool:
        """Whether there were tokens."""
        try:
            auth = await self._auth(discover=False)
            had_tokens = await auth.get_tokens() is not None
            await auth.delete_tokens()
        except oauth.OAuthError as error:
            raise SetupError(f"Cannot sign out: {error}") from None
        return had_tokens

    async def _auth(self, *, discover: bool) -> oauth.UserAuth:
        """A client of the user's own is bound to an issuer, which may have to be discovered."""
        entry = self._site.entry.oauth or OAuthEntry()
        issuer = entry.auth_server_metadata_url
        issuer = issuer and re.sub(r"/\.well-known/[^/]+", "", issuer)
        client = None
        if entry.client_id and discover:
            secret = entry.client_secret
            found = None if issuer else await (await self._auth(discover=False)).discover()
            client = oauth.RegisteredClient(
                issuer=found.authorization_server.issuer if found else str(issuer),
                client_id=entry.client_id,
                client_secret=secret and await self._site.value(secret, "oauth.clientSecret"),
            )
        redirect = _redirect(entry)
        settings = oauth.ServerSettings(
            client=client,
            issuer=issuer,
            scopes=entry.scope.split() if entry.scope else None,
            redirect_uri=redirect,
            allow_fixed_redirect_uri=redirect is not None,
        )
        app = oauth.OAuthApp(
            entry.client_name,
            store=oauth.FileOAuthStore(self._site.agent_dir, encryption_key=None),
            server_settings={self._url: settings},
            http_client_factory=self._http_client,
        )
        # A project that names the same URL must not get the user's tokens, nor another project's.
        server = self._site.server
        owner = "user" if server.scope == "user" else f"project {self._site.workspace}"
        return app.auth(self._url, user_id=owner, account=server.name)

    def _http_client(self) -> httpx2.AsyncClient:
        timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS)
        if self._site.is_confined:
            transport = _PolicyTransport(self._site.sandbox)
            return httpx2.AsyncClient(transport=transport, timeout=timeout, trust_env=False)
        return httpx2.AsyncClient(timeout=timeout)

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._unauthorised = response.status_code == 401


def _redirect(entry: OAuthEntry) -> str | None:
    if entry.callback_url is None and entry.callback_port is None:
        return None
    url = urlsplit(entry.callback_url or "http://127.0.0.1/callback")
    if url.port is None:
        url = url._replace(netloc=f"{url.netloc}:{entry.callback_port or 0}")
    return url.geturl()


class _PolicyTransport(httpx2.AsyncHTTPTransport):
    """Reaches only what commands may: each name is resolved once, checked, and then dialled."""

    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__()
        rules = map(parse_rule, sandbox.policy.allow_net)
        self._gate = Gate(rules, Uplink(), lambda notice: None)
        self._addresses: dict[Rule, list[str]] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, name = request.url, request.url.raw_host.decode()
        try:
            wanted = Rule(canonical_host(name), url.port or (443 if url.scheme == "https" else 80))
            addresses = self._addresses.get(wanted) or await self._gate.admit(wanted)
        except (OSError, ValueError) as error:
            raise httpx2.ConnectError(str(error)) from None
        for address in addresses[:-1]:
            with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                return await self._send(request, wanted, address)
        return await self._send(request, wanted, addresses[-1])

    async def _send(self, request: httpx2.Request, wanted: Rule, address: str) -> httpx2.Response:
        dialled = httpx2.Request(
            request.method,
            request.url.copy_with(host=address),
            headers=request.headers,
            stream=request.stream,
            extensions={**request.extensions, "sni_hostname": wanted.host},
        )
        response = await super().handle_async_request(dialled)
        self._addresses[wanted] = [address]
        return response
