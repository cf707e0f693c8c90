"""Whose `localhost` it is: servers inside, ports of the host's, and published ports."""

import asyncio
import socket

import httpx
import pytest

from pinfold.isolation import SandboxLost, SandboxUnavailable
from tests.network.mocks import MockUplink, free_port, networked, sh, web_server
from tests.support.programs import program

CLIENTS = {
    "curl": 'curl -fsS "$URL"',
    "python": """python3 -c "import urllib.request as u; print(u.urlopen('$URL').read())" """,
    "node": "node -e 'fetch(process.env.URL).then(r => r.text()).then(console.log)'",
}


async def start_server(box, port, address="127.0.0.1"):
    await box.write_file("inside.txt", b"hello from inside")
    await sh(
        box,
        f"""python3 -um http.server {port} --bind {address} > /tmp/{port}.log 2>&1 &
        until grep -qs Serving /tmp/{port}.log; do sleep 0.02; done""",
    )


async def fetch(port, address="127.0.0.1"):
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=30) as client:
        return (await client.get(f"http://{address}:{port}/inside.txt")).text


@pytest.mark.parametrize("rules", [(), ("*",), ("localhost:1",), ("localhost",)])
async def test_a_server_from_one_call_is_fetched_in_the_next(
    confined_shell_backend, workspace, rules
):
    port = free_port()
    uplink = MockUplink({}) if rules else None
    async with networked(confined_shell_backend, workspace, *rules, uplink=uplink) as box:
        await start_server(box, port)
        for host in ("localhost", "127.0.0.1"):
            for client in CLIENTS.values():
                _, output = await sh(box, client, URL=f"http://{host}:{port}/inside.txt")
                assert "hello from inside" in output, client
        assert box.denials == []


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
async def test_one_port_of_the_host_and_not_the_one_beside_it(
    confined_shell_backend, workspace, public, site, host
):
    with web_server(public) as second:
        async with networked(confined_shell_backend, workspace, f"{host}:{site.port}") as box:
            clients = [*CLIENTS.values(), 'curl -fsS --noproxy "*" "$URL"']
            for client in clients:
                _, output = await sh(box, client, URL=f"http://{host}:{site.port}/hello.txt")
                assert "hello from outside" in output, client
            url = f"http://{host}:{second.port}/hello.txt"
            refusals = await asyncio.gather(*(sh(box, client, URL=url) for client in clients))
    flag = f"--allow-net {host}:{second.port}"
    assert flag in refusals[1][1]
    assert box.denials[0].endswith(flag)
    assert second.seen == []


async def test_nothing_leaves_but_by_the_proxy(shell_backend, workspace, site):
    """On `host` the same commands get through, which is the control."""
    program("curl")
    async with networked(shell_backend, workspace, "*", uplink=MockUplink({})) as box:
        url = f"http://127.0.0.1:{site.port}/hello.txt"
        await sh(box, f"curl -s --noproxy '*' {url}; curl -s --noproxy '' {url}")
    assert len(site.seen) == (2 if shell_backend["backend"] == "host" else 0)


async def test_a_closed_port_inside_refuses_as_it_would_outside(bwrap, workspace):
    async with networked(bwrap, workspace) as box:
        assert await sh(box, f"curl -s localhost:{free_port()}") == (7, "")


async def test_with_no_network_a_refusal_names_the_flag_in_each_command(
    confined_shell_backend, workspace
):
    async with networked(confined_shell_backend, workspace, uplink=MockUplink({})) as box:
        for _ in range(2):
            assert (await sh(box, "curl -s https://site.test/a https://site.test/b"))[0] != 0
    assert [denial.rpartition(" with ")[2] for denial in box.denials] == [
        "--allow-net site.test:443"
    ] * 2


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
async def test_a_published_port(confined_shell_backend, workspace, address):
    port = free_port()
    async with networked(confined_shell_backend, workspace, publish=[f"{port}:3000"]) as box:
        with pytest.raises(httpx.TransportError):
            await fetch(port)
        await start_server(box, 3000, address)
        assert await fetch(port) == "hello from inside"
        # A listener on every interface would answer at this address too.
        with pytest.raises(httpx.ConnectError):
            await fetch(port, "127.0.0.2")
    socket.create_server(("127.0.0.1", port)).close()


async def test_the_network_outlasts_a_worker(confined_shell_backend, workspace, site):
    port, rule = free_port(), f"localhost:{site.port}"
    async with networked(confined_shell_backend, workspace, rule, publish=[str(port)]) as box:
        with pytest.raises(SandboxLost):
            await sh(box, "kill -9 $PPID; sleep 30")
        await start_server(box, port)
        assert await fetch(port) == "hello from inside"
        assert await sh(box, f"curl -s {rule}/hello.txt") == (0, "hello from outside")


async def test_a_busy_port_is_refused_at_once(bwrap, workspace, site):
    free = free_port()
    with pytest.raises(SandboxUnavailable, match=f"Port {site.port} .*in use.*--publish"):
        async with networked(bwrap, workspace, publish=[str(free), str(site.port)]):
            pass
    socket.create_server(("127.0.0.1", free)).close()


async def test_a_port_cannot_lead_both_ways(bwrap, workspace):
    with pytest.raises(SandboxUnavailable, match="port 3000 cannot both"):
        async with networked(bwrap, workspace, "localhost:3000", publish=["3000"]):
            pass


async def test_the_host_backend_refuses_an_allowlist(workspace):
    with pytest.raises(SandboxUnavailable, match="cannot enforce the policy's allow-net"):
        async with networked({"backend": "host"}, workspace, "site.test"):
            pass


async def test_the_host_backend_publishes_under_another_number(workspace):
    outer, inner = free_port(), free_port()
    async with networked({"backend": "host"}, workspace, publish=[f"{outer}:{inner}"]) as box:
        await start_server(box, inner)
        assert await fetch(outer) == "hello from inside"
