"""The HTTP side of the proxy: one client's requests, each checked and passed on by itself."""

import asyncio
import re
from contextlib import suppress
from http import HTTPStatus

import h11

from pinfold.isolation.network.channel import Channel, Silence, splice
from pinfold.isolation.network.gate import Blocked
from pinfold.isolation.network.router import Route, Router
from pinfold.isolation.network.rules import Rule, parse_destination

MAX_HEAD = 64 * 2**10
# Seconds that a client may hold a connection without sending a request.
IDLE_TIMEOUT = 120.0
# Closing on a client that is still sending could reset the connection before it reads the answer.
FAREWELL_TIMEOUT = 2.0

Headers = list[tuple[bytes, bytes]]

_URL = re.compile(r"(?P<scheme>https?)://(?P<authority>[^/?#]*)(?P<path>[^#]*)", re.IGNORECASE)
_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOP_BY_HOP = {
    *(b"connection", b"keep-alive", b"te", b"upgrade"),
    *(b"proxy-authenticate", b"proxy-authorization", b"proxy-connection"),
}
_FRAMING = {b"content-length", b"transfer-encoding"}
_TO_WEBSOCKET = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]


class Rejected(Exception):
    """The proxy answers this request itself."""

    def __init__(self, status: int, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason or HTTPStatus(status).phrase


class Peer:
    """One end of an HTTP conversation, over a channel."""

    def __init__(self, channel: Channel, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.channel = channel
        self.http = h11.Connection(role, max_incomplete_event_size=MAX_HEAD)

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.channel.read())
        return event

    async def send(self, event: h11.Event) -> None:
        if data := self.http.send(event):
            await self.channel.write(data)


async def serve(channel: Channel, router: Router) -> None:
    """Answer the requests on one connection from the sandbox."""
    client = Peer(channel, h11.SERVER)
    try:
        while request := await _next_request(client):
            await (_tunnel if request.method == b"CONNECT" else _forward)(client, request, router)
            if not client.http.our_state is client.http.their_state is h11.DONE:
                break
            client.http.start_next_cycle()
    except* (Rejected, OSError, h11.ProtocolError) as failures:
        if client.http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            await _answer(channel, _as_rejection(failures.exceptions[0], client))
    channel.end()
    async with asyncio.timeout(FAREWELL_TIMEOUT):
        while await channel.read():
            pass


async def _next_request(client: Peer) -> h11.Request | None:
    try:
        async with asyncio.timeout(IDLE_TIMEOUT):
            request = await client.receive()
    except TimeoutError:
        return None
    if not isinstance(request, h11.Request):
        return None
    # h11 applies its limit only to a head that arrives in pieces.
    if len(request.target) + sum(len(name + value) for name, value in request.headers) > MAX_HEAD:
        raise Rejected(431, f"The request's head is over {MAX_HEAD} bytes.")
    if {name for name, _ in request.headers} >= _FRAMING:
        raise Rejected(400, "The request has both Content-Length and Transfer-Encoding.")
    return request


async def _tunnel(client: Peer, request: h11.Request, router: Router) -> None:
    destination = _destination(request.target.decode())
    if not isinstance(await client.receive(), h11.EndOfMessage):
        raise Rejected(400, "A CONNECT request cannot have a body.")
    route = await _open(router, destination, "http" if destination.port == 80 else "https")
    server = Peer(route.channel, h11.CLIENT)
    with route.channel:
        if route.upstream:
            target = str(destination).encode()
            headers = [(b"Host", target), *route.upstream.headers]
            await server.send(h11.Request(method=b"CONNECT", target=target, headers=headers))
            await server.send(h11.EndOfMessage())
            while not isinstance(response := await server.receive(), h11.Response):
                pass
            if server.http.their_state is not h11.SWITCHED_PROTOCOL:
                raise _upstream_refusal(response)
        await client.send(h11.Response(status_code=200, reason=b"Connected", headers=[]))
        await _hand_over(client, server)


async def _forward(client: Peer, request: h11.Request, router: Router) -> None:
    url = _URL.match(request.target.decode())
    if not url:
        raise Rejected(400, "This is a proxy: ask for a whole HTTP URL, or use CONNECT.")
    # BusyBox's wget and some libraries ask for https:// this way, and leave TLS to the proxy.
    scheme = url["scheme"].lower()
    destination = _destination(url["authority"], _DEFAULT_PORTS[scheme])
    route = await _open(router, destination, scheme, tls=scheme == "https")
    server = Peer(route.channel, h11.CLIENT)
    silence = Silence()
    with route.channel:
        await server.send(_onward(request, destination, url, route))
        async with silence.limit, asyncio.TaskGroup() as tasks:
            upload = tasks.create_task(_upload(client, server, silence))
            await _download(server, client, route, silence)
            upload.cancel()
        if client.http.our_state is h11.SWITCHED_PROTOCOL:
            await _hand_over(client, server)


def _onward(
    request: h11.Request, destination: Rule, url: re.Match[str], route: Route
) -> h11.Request:
    """The request as the next hop gets it, on a connection that serves no other."""
    # The site that was checked is the one that is asked for, whatever the Host header said.
    scheme = url["scheme"].lower()
    site = str(destination).removesuffix(f":{_DEFAULT_PORTS[scheme]}")
    if destination.loopback_addresses:
        site = url["authority"]  # Dev servers tell app.localhost from localhost.
    if route.is_inside:
        site = dict(request.headers).get(b"host", site.encode()).decode("latin-1")
    headers = [(b"Host", site.encode("latin-1"))]
    headers += [header for header in _end_to_end(request) if header[0].lower() != b"host"]
    wants_websocket = dict(request.headers).get(b"upgrade", b"").lower() == b"websocket"
    headers += _TO_WEBSOCKET if wants_websocket else [(b"Connection", b"close")]
    target = url["path"] if url["path"].startswith("/") else f"/{url['path']}"
    if route.upstream:
        if request.method.upper() == b"TRACE":
            raise Rejected(405, "TRACE would show the credentials for the user's proxy.")
        target = f"{scheme}://{site}{target}"
        headers += route.upstream.headers
    return h11.Request(method=request.method, target=target, headers=headers)


async def _upload(client: Peer, server: Peer, silence: Silence) -> None:
    while client.http.their_state is h11.SEND_BODY:
        event = await client.receive()
        assert isinstance(event, h11.Data | h11.EndOfMessage)
        try:
            await server.send(event)
        except OSError:
            return  # A server may answer, and hang up, before it has read the body.
    # Learn whether the client leaves. Reading on past a waiting request would fill our memory.
    if client.http.trailing_data[0]:
        return
    if data := await client.channel.read():
        client.http.receive_data(data)
    else:
        silence.half_closed()


async def _download(server: Peer, client: Peer, route: Route, silence: Silence) -> None:
    while server.http.their_state in (h11.SEND_RESPONSE, h11.SEND_BODY):
        event = await server.receive()
        silence.broken()
        if isinstance(event, h11.Response) and route.upstream and _is_from_proxy(event):
            raise _upstream_refusal(event)
        if isinstance(event, h11.Response | h11.InformationalResponse):
            headers = _end_to_end(event) + _TO_WEBSOCKET * (event.status_code == 101)
            event = type(event)(status_code=event.status_code, reason=event.reason, headers=headers)
        if client.http.their_http_version == b"1.0":  # It knows no interim answers or trailers.
            if isinstance(event, h11.InformationalResponse):
                continue
            event = h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event
        assert isinstance(event, h11.Event)
        await client.send(event)


async def _hand_over(client: Peer, server: Peer) -> None:
    """Leave HTTP behind, with whatever each side has already sent after it."""
    for source, target in ((client, server), (server, client)):
        if early := source.http.trailing_data[0]:
            await target.channel.write(early)
    await splice(client.channel, server.channel)


def _end_to_end(message: h11.Request | h11.Response | h11.InformationalResponse) -> Headers:
    listed = b",".join(value for name, value in message.headers if name == b"connection")
    dropped = _HOP_BY_HOP | ({name.strip() for name in listed.lower().split(b",")} - _FRAMING)
    return [header for header in message.headers.raw_items() if header[0].lower() not in dropped]


def _destination(authority: str, default_port: int | None = None) -> Rule:
    try:
        return parse_destination(authority, default_port)
    except ValueError as error:
        raise Rejected(400, f"{authority[:300]!r} is no destination: {error}.") from None


async def _open(router: Router, destination: Rule, scheme: str, *, tls: bool = False) -> Route:
    try:
        return await router.open(destination, scheme, tls=tls)
    except Blocked as blocked:
        # Many clients show nothing of a proxy's answer but its first line.
        raise Rejected(403, str(blocked), f"Denied by the sandbox, needs {blocked.flag}") from None
    except OSError as error:
        cause = str(error) or "it timed out"
        raise Rejected(502, f"The sandbox's proxy cannot reach {destination}: {cause}.") from None


def _is_from_proxy(response: h11.Response) -> bool:
    """Squid's error pages quote the request, and with it the user's credentials."""
    return response.status_code == 407 or b"x-squid-error" in dict(response.headers)


def _upstream_refusal(response: h11.Response) -> Rejected:
    advice = "The user can check HTTP_PROXY and HTTPS_PROXY on the host"
    return Rejected(502, f"The user's proxy answered {response.status_code}. {advice}.")


def _as_rejection(error: Exception, client: Peer) -> Rejected:
    if isinstance(error, Rejected):
        return error
    if isinstance(error, h11.RemoteProtocolError) and client.http.their_state is h11.ERROR:
        return Rejected(error.error_status_hint, f"This is no valid HTTP request: {error}.")
    return Rejected(502, "The server hung up, or its answer was no valid HTTP.")


async def _answer(channel: Channel, rejected: Rejected) -> None:
    body = f"{rejected}\n".encode()
    head = (
        f"HTTP/1.1 {rejected.status} {rejected.reason}\r\n"
        "Content-Type: text/plain; charset=utf-8\r\n"
        f"Content-Length: {len(body)}\r\n"
        "Connection: close\r\n\r\n"
    )
    with suppress(OSError):
        await channel.write(head.encode() + body)
