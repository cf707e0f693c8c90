"""HTTP through the proxy of a real sandbox, byte by byte where that matters."""

import asyncio
import hashlib
import json
import os
from base64 import b64encode

import pytest

from pinfold.isolation.network import channel
from tests.network.mocks import PUBLIC, MockUplink, networked, sh, tcp_server, web_server

# Joins its stdin and stdout to the proxy, half-close included.
NETCAT = """
import os, socket, threading
link = socket.create_connection(("127.0.0.1", os.environ["HTTP_PROXY"].rpartition(":")[2]))
def send():
    while data := os.read(0, 65536):
        link.sendall(data)
    link.shutdown(socket.SHUT_WR)
threading.Thread(target=send, daemon=True).start()
while data := link.recv(65536):
    os.write(1, data)
"""
PYTHON = ["/usr/bin/python3", "-IS", "-c"]


async def exchange(box, request):
    done = await box.exec([*PYTHON, NETCAT], stdin=request.encode("latin-1"), timeout=30)
    return done.stdout.decode("latin-1")


def get(url, host="site.test", more=""):
    return f"GET {url} HTTP/1.1\r\nHost: {host}\r\n{more}\r\n"


async def read_until(process, marker):
    seen = b""
    while marker not in seen:
        seen += await process.stdout.read() or pytest.fail(f"It ended after {seen}")
    return seen


@pytest.fixture
async def box(bwrap, workspace, site):
    uplink = MockUplink(ports={80: site.port})
    async with networked(bwrap, workspace, "site.test", uplink=uplink) as box:
        box.uplink = uplink
        yield box


async def test_the_address_that_was_checked_is_dialled(box):
    assert await sh(box, "curl -s http://SITE.test./hello.txt") == (0, "hello from outside")
    assert box.uplink.resolved == ["site.test"]
    assert box.uplink.dialled == [(PUBLIC, 80)]


async def test_each_request_on_a_connection_is_checked(box, site):
    urls = ["http://site.test/hello.txt", "http://site.test/echo", "http://other.test/hello.txt"]
    answers = await exchange(box, "".join(map(get, urls)))
    assert answers.count("HTTP/1.1 200") == len(site.seen) == 2
    assert "HTTP/1.1 403 Denied by the sandbox, needs --allow-net other.test:80" in answers
    assert "other.test" not in box.uplink.resolved


async def test_the_host_header_cannot_name_another_site(box, site):
    more = "Proxy-Authorization: x\r\nConnection: X-Hop, Host\r\nX-Hop: 1\r\nX-Kept: 1\r\n"
    await exchange(box, get("http://site.test?/echo", "other.test", more))
    assert site.seen[0].path == "/?/echo"
    assert dict(site.seen[0].headers) == {"Host": "site.test", "X-Kept": "1", "Connection": "close"}


async def test_malformed_requests_get_an_answer_and_go_nowhere(box):
    framing = "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n"
    requests = {
        get("/hello.txt"): 400,
        get("ftp://site.test/"): 400,
        get("http://site.test@other.test/"): 400,
        get("http://site.test\\.other.test/"): 400,
        get("http://0x7f.1/"): 400,
        get("http://site.test/", more=framing): 400,
        get("http://site.test/", more=f"X: {'x' * 70_000}\r\n"): 431,
        "GET http://site.test/" + "x" * 3_000_000: 431,
        "CONNECT site.test HTTP/1.0\r\n\r\n": 400,
        "\x16\x03\x01 not HTTP\r\n\r\n": 400,
    }
    answers = [int((await exchange(box, request)).split()[1]) for request in requests]
    assert answers == list(requests.values())
    assert box.uplink.dialled == []


@pytest.mark.parametrize("how", ["--data-binary @big", "-X POST -T - < big", "-p -X POST -T big"])
async def test_a_large_upload_arrives_whole(box, workspace, how):
    (workspace / "big").write_bytes(data := os.urandom(5 * 2**20))
    _, answer = await sh(box, f"curl -sS http://site.test/echo {how}")
    assert json.loads(answer)["sha256"] == hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize("how", ["", "--http1.0", "--proxytunnel"])
async def test_a_large_download_arrives_whole(box, public, how):
    (public / "big.bin").write_bytes(data := os.urandom(5 * 2**20))
    _, answer = await sh(box, f"curl -sS {how} http://site.test/big.bin | sha256sum")
    assert answer.split()[0] == hashlib.sha256(data).hexdigest()


async def test_a_refused_upload_still_gets_its_answer(box):
    upload = "head -c 9000000 /dev/zero | curl -sS -H Expect: --data-binary @- http://other.test"
    assert "--allow-net other.test:80" in (await sh(box, upload))[1]


async def test_bodies_stream_both_ways_at_once(box):
    async def chat(reader, writer):
        await reader.readuntil(b"ping")
        writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npong\r\n")
        await reader.readuntil(b"last")
        writer.write(b"3\r\nbye\r\n0\r\n\r\n")

    async with tcp_server(chat) as port, box.spawn([*PYTHON, NETCAT], stdin=True) as client:
        head = f"POST http://site.test:{port}/ HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked"
        await client.stdin.write(f"{head}\r\n\r\n4\r\nping\r\n".encode())
        await read_until(client, b"pong")
        await client.stdin.write(b"4\r\nlast\r\n0\r\n\r\n")
        await read_until(client, b"bye")


async def test_an_https_url_gets_tls_for_its_own_name(
    bwrap, workspace, public, certificate, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
    with web_server(public, certificate[1]) as site:
        async with networked(
            bwrap, workspace, "*", uplink=MockUplink(ports={443: site.port})
        ) as box:
            assert "hello from outside" in await exchange(box, get("https://site.test/hello.txt"))
            assert "certificate" in await exchange(box, get("https://other.test/hello.txt"))
    assert len(site.seen) == 1


async def shout_at_the_end(reader, writer):
    writer.write((await reader.read()).upper())


async def test_a_tunnel_carries_early_bytes_and_a_half_close(box):
    async with tcp_server(shout_at_the_end) as port:
        answer = await exchange(box, f"CONNECT site.test:{port} HTTP/1.0\r\n\r\nquiet")
    assert answer.startswith("HTTP/1.1 200")
    assert answer.endswith("\r\n\r\nQUIET")


async def test_a_websocket_upgrade(box):
    async def upgrade(reader, writer):
        assert b"Upgrade: websocket" in await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhi ")
        await shout_at_the_end(reader, writer)

    async with tcp_server(upgrade) as port:
        more = "Connection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n"
        answer = await exchange(box, get(f"http://site.test:{port}/", more=more) + "frame")
    assert answer.endswith("Upgrade: websocket\r\n\r\nhi FRAME")


async def test_a_failing_server_is_not_taken_for_a_whole_answer(box):
    async def cut_short(reader, writer):
        if b"/cut" in await reader.readuntil(b"\r\n\r\n"):
            writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")

    async with tcp_server(cut_short) as port:
        assert await sh(box, f"curl -s http://site.test:{port}/cut") == (18, "half")
        assert "502" in await exchange(box, get(f"http://site.test:{port}/silent"))
    assert "cannot reach site.test:1" in await exchange(box, get("http://site.test:1/"))
    assert box.denials == []


async def test_a_client_that_left_does_not_hold_a_silent_server(box, monkeypatch):
    monkeypatch.setattr(channel, "HALF_CLOSED_SILENCE", 0.1)
    released = asyncio.Event()

    async def never_answer(reader, writer):
        await reader.read()
        released.set()

    async with tcp_server(never_answer) as port:
        await exchange(box, get(f"http://site.test:{port}/"))
        await released.wait()


async def test_a_reader_that_stalls_holds_back_its_server_and_nothing_else(box):
    sent = 0

    async def endless(reader, writer):
        nonlocal sent
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while not writer.is_closing():
            writer.write(bytes(2**20))
            await asyncio.gather(writer.drain(), return_exceptions=True)
            sent += 1

    async with tcp_server(endless) as port, box.spawn(["curl", "-s", f"site.test:{port}"]):
        before = 0
        while not sent or sent > before:
            before = sent
            await asyncio.sleep(0.2)
            assert sent < 100
        assert await sh(box, "curl -s site.test/hello.txt") == (0, "hello from outside")


async def test_requests_sent_ahead_wait_in_the_sandbox(box, site):
    flood = get("http://site.test/hello.txt").encode() * 2**20
    async with box.spawn([*PYTHON, NETCAT], stdin=True) as client:
        sending = asyncio.create_task(client.stdin.write(flood))
        while len(site.seen) < 150:
            await asyncio.sleep(0.05)
        assert not sending.done()
        sending.cancel()


async def test_connections_are_bounded_and_the_rest_wait(bwrap, workspace, monkeypatch):
    monkeypatch.setattr(channel, "MAX_CONNECTIONS", 3)
    active, counts = set(), []

    async def slow(reader, writer):
        active.add(writer)
        counts.append(len(active))
        await reader.readuntil(b"\r\n\r\n")
        await asyncio.sleep(0.05)
        active.remove(writer)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\nx")

    async with (
        tcp_server(slow) as port,
        networked(bwrap, workspace, "*", uplink=MockUplink()) as box,
    ):
        many = f"for i in $(seq 20); do curl -s site.test:{port} & done; wait"
        assert await sh(box, many) == (0, "x" * 20)
    assert max(counts) <= 3


class TestTheUsersOwnProxy:
    CREDENTIALS = b"Proxy-Authorization: Basic " + b64encode(b"me:p@ss")

    @pytest.fixture(params=["http", "https"])
    async def box(self, request, bwrap, workspace, site, certificate, monkeypatch):
        heads = []

        async def proxy(reader, writer):
            heads.append(head := await reader.readuntil(b"\r\n\r\n"))
            if b"forbidden" in head:
                writer.write(b"HTTP/1.1 403 No\r\nX-Squid-Error: ERR 0\r\n\r\n" + head)
            else:
                writer.write(b"HTTP/1.1 200 OK\r\n\r\nproxied")

        monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
        async with tcp_server(proxy, certificate[1] if request.param == "https" else None) as port:
            url = f"{request.param}://me:p%40ss@127.0.0.1:{port}"
            names = {"site.test": [PUBLIC], "near.test": [PUBLIC], "inner.test": ["10.0.0.1"]}
            settings = {"http": url, "https": url, "no": "near.test"}
            uplink = MockUplink(names, {80: site.port}, settings)
            async with networked(bwrap, workspace, "*.test", uplink=uplink) as box:
                box.heads = heads
                yield box

    async def test_it_gets_allowed_requests_with_its_credentials(self, box):
        assert await sh(box, "curl -s site.test/a") == (0, "proxied")
        tunnel = await exchange(box, "CONNECT only-it-knows.test:443 HTTP/1.0\r\n\r\n")
        assert tunnel.endswith("proxied")
        assert [head.split()[1] for head in box.heads] == [
            b"http://site.test/a",
            b"only-it-knows.test:443",
        ]
        assert all(self.CREDENTIALS in head for head in box.heads)

    async def test_it_gets_nothing_that_is_refused_or_exempt(self, box, site):
        assert "--allow-net a.example:80" in (await sh(box, "curl -s a.example"))[1]
        assert "--allow-net 10.0.0.1:80" in (await sh(box, "curl -s inner.test"))[1]
        assert await sh(box, "curl -s near.test/hello.txt") == (0, "hello from outside")
        assert box.heads == []
        assert "Proxy-Authorization" not in site.seen[0].headers

    async def test_its_credentials_stay_on_the_host(self, box):
        _, seen = await sh(box, "env; curl -si forbidden.test; curl -si -X TRACE site.test")
        seen += await exchange(box, "CONNECT forbidden.test:443 HTTP/1.0\r\n\r\n")
        assert seen.count("The user's proxy answered 403") == len(box.heads) == 2
        assert "p%40ss" not in seen
        assert self.CREDENTIALS.decode() not in seen
