"""TLS, proxies and servers that hang up, against loopback servers of the test's own."""

import asyncio
import datetime
import gzip
import json
import re
import socket
import ssl
import subprocess
import sys

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from pinfold.core.messages import text_of
from pinfold.core.model import ProviderError
from pinfold.testing import fail
from tests.providers.support import COMPLETIONS, Chat, delta, write_providers

EVENTS = f"data: {json.dumps(delta('stop', content='hi'))}\n\n".encode()


def ok(body=EVENTS, headers=b""):
    return b"HTTP/1.1 200 OK\r\n%scontent-length: %d\r\n\r\n%s" % (headers, len(body), body)


@pytest.fixture
def listen(cleanup):
    """A server that sends each connection these responses in turn, then hangs up."""

    async def start(*responses, tls=None):
        heads = []

        async def handle(reader, writer):
            for response in responses:
                heads.append(head := await reader.readuntil(b"\r\n\r\n"))
                await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                writer.write(response)
            writer.close()

        server = await asyncio.start_server(handle, "127.0.0.1", 0, ssl=tls)
        cleanup.callback(server.close)
        return server.sockets[0].getsockname()[1], heads

    return start


@pytest.fixture
def chat_at(agent_dir, open_models):
    def start(url, **entry):
        entry |= {"baseUrl": url, "api": COMPLETIONS, "models": [{"id": "m"}]}
        write_providers(agent_dir, local=entry)
        models = open_models()
        return Chat(models, models.choose()[0])

    return start


@pytest.fixture
def certificate(tmp_path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=localhost")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path = tmp_path / "localhost.pem"
    path.write_bytes(signed.public_bytes(pem) + private)
    return path


async def test_tls_needs_a_trusted_certificate_for_that_name(
    listen, chat_at, certificate, monkeypatch
):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    port, heads = await listen(ok(), tls=tls)
    with pytest.raises(ProviderError, match="SSL_CERT_FILE") as caught:
        await chat_at(f"https://localhost:{port}").ask()
    assert caught.value.kind == "fatal"

    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with pytest.raises(ProviderError, match="CERTIFICATE_VERIFY_FAILED"):
        await chat_at(f"https://127.0.0.1:{port}").ask()
    assert heads == []
    assert text_of((await chat_at(f"https://localhost:{port}").ask()).content) == "hi"


async def test_a_proxy_carries_all_but_loopback_requests(listen, chat_at, monkeypatch):
    proxy_port, proxied = await listen(ok())
    port, direct = await listen(ok())
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy_port}")
    await chat_at("http://model.invalid/v1").ask()
    await chat_at(f"http://127.0.0.1:{port}/v1").ask()
    assert len(proxied) == len(direct) == 1
    assert proxied[0].startswith(b"POST http://model.invalid/v1/chat/completions ")


async def test_a_kept_connection_that_dies_unanswered_is_replaced(listen, chat_at):
    port, heads = await listen(ok(), b"")
    chat = chat_at(f"http://127.0.0.1:{port}")
    assert [text_of((await chat.ask()).content) for _ in range(3)] == ["hi"] * 3
    assert len(heads) == 5


@pytest.mark.parametrize("response", [b"", b"SSH-2.0\r\n\r\n", ok()[:-60]])
async def test_a_new_connection_that_breaks_is_left_to_the_retry_policy(listen, chat_at, response):
    port, heads = await listen(response)
    with pytest.raises(ProviderError, match="broke") as caught:
        await chat_at(f"http://127.0.0.1:{port}").ask()
    assert (caught.value.kind, len(heads)) == ("transient", 1)


@pytest.mark.parametrize(
    "response",
    [
        b"HTTP/1.0 200 OK\r\n\r\n" + EVENTS,
        b"HTTP/1.1 100 Continue\r\n\r\n" + ok(),
        ok(gzip.compress(EVENTS, mtime=0), b"content-encoding: gzip\r\n"),
    ],
    ids=["ended by closing", "informational first", "compressed"],
)
async def test_other_framings(listen, chat_at, response):
    port, _ = await listen(response)
    chat = chat_at(f"http://127.0.0.1:{port}")
    assert [text_of((await chat.ask()).content) for _ in range(2)] == ["hi"] * 2


async def test_a_base_url_keeps_its_password_and_query_out_of_errors(serve, chat_at):
    server = serve([fail(500)])
    url = server.base_url.replace("//", "//me:hunter2@") + "/?api-version=7"
    with pytest.raises(ProviderError, match="HTTP 500") as caught:
        await chat_at(url).ask()
    assert server.requests[0].path == "/v1/chat/completions?api-version=7"
    assert server.requests[0].headers["authorization"].startswith("Basic ")
    assert "hunter2" not in str(caught.value)


async def test_a_redirect_is_not_followed_with_the_key(serve, chat_at):
    elsewhere = serve(["hi"])
    server = serve([fail(307, headers={"location": f"{elsewhere.base_url}/chat/completions"})])
    with pytest.raises(ProviderError, match="redirected to"):
        await chat_at(server.base_url, apiKey="secret-1").ask()
    assert elsewhere.requests == []


async def test_a_server_that_is_down_is_named(chat_at):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(ProviderError, match=f"Cannot connect to {address}"):
            await chat_at(f"http://{address}").ask()


ONE_TURN = """
import asyncio, pathlib, sys
from pinfold.harness.models import Models
from tests.providers.support import Chat
environ = {"OPENAI_API_KEY": "key", "OPENAI_BASE_URL": sys.argv[2]}
models = Models(pathlib.Path(sys.argv[1]), environ)
asyncio.run(Chat(models, models.choose()[0]).ask())
print(*sys.modules)
"""


async def test_a_turn_with_a_priced_model_imports_nothing_heavy(
    serve, agent_dir, open_models, request
):
    open_models().all()  # Fills the price cache.
    server = serve(["hi"], "openai-responses")
    command = [sys.executable, "-c", ONE_TURN, agent_dir, server.base_url]
    loaded = set(subprocess.check_output(command, text=True, cwd=request.config.rootpath).split())
    assert {"httpx", "pinfold.core.providers.openai_responses"} <= loaded
    heavy = {"genai_prices", "httpcore", "anyio", "click", "rich", "certifi", "filelock"}
    assert not loaded & {*heavy, "pinfold.core.providers.anthropic_messages"}
