"""Remote servers, and OAuth against the SDK's own authorisation server, all on loopback."""

import os
import socket
import stat
import threading
from contextlib import contextmanager

import httpx
import pytest
import uvicorn
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken
from mcp.server.auth.provider import construct_redirect_uri as redirect
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken

from pinfold.errors import SetupError
from pinfold.isolation import Policy
from tests.mcp.support import data_of, error_of, states
from tests.network.mocks import free_port
from tests.support.agents import wait_until


class Authority:
    """Says yes to everyone, and remembers what it has issued."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = os.urandom(16).hex()
        fields = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, scopes=[], expires_at=2**40, client_id=client.client_id, **fields
        )
        return redirect(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, code):
        access, refresh = os.urandom(16).hex(), os.urandom(16).hex()
        self.access[access] = AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def exchange_refresh_token(self, client, token, scopes):
        del self.refresh[token.token]
        return await self.exchange_authorization_code(client, None)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()


@contextmanager
def serving(authority=None, port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        auth = authority and AuthSettings(
            issuer_url=origin,
            resource_server_url=f"{origin}/mcp",
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        app = MCPServer("web", auth_server_provider=authority, auth=auth, log_level="CRITICAL")

        @app.tool()
        def double(n: int) -> int:
            return 2 * n

        config = uvicorn.Config(
            app.streamable_http_app(), log_config=None, timeout_graceful_shutdown=0.1, ws="none"
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        wait_until(lambda: server.started)
        try:
            yield f"{origin}/mcp"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def browser(monkeypatch):
    """Follows the redirects, as the browser of someone who is signed in would."""

    def visit(url):
        httpx.get(url, follow_redirects=True, trust_env=False)

    monkeypatch.setattr("webbrowser.open", visit)


async def works(agent, name):
    return await data_of(agent, f"mcp__{name}__double", n=2) == {"result": 4}


async def test_a_server_that_goes_away_and_comes_back(servers, agent_with):
    port = free_port()
    servers(web={"url": f"http://127.0.0.1:{port}/mcp"})
    async with agent_with() as agent:
        with serving(port=port):
            assert await works(agent, "web")
        with serving(port=port):  # It knows nothing of our session.
            assert await works(agent, "web")
        assert "web was lost" in await error_of(agent, "await tools.mcp__web__double({n: 1})")
        with serving(port=port):
            assert await works(agent, "web")


async def test_headers(servers, agent_with, monkeypatch):
    monkeypatch.setenv("WEB_TOKEN", "right")
    authority = Authority()
    authority.access["right"] = AccessToken(token="right", client_id="me", scopes=[])
    with serving(authority) as url:
        servers(
            good={"url": url, "headers": {"Authorization": "Bearer ${WEB_TOKEN}"}},
            bad={"url": url, "headers": {"Authorization": "!echo Bearer wrong"}},
        )
        async with agent_with() as agent:
            assert await works(agent, "good")
            assert "HTTP 401" in await error_of(agent, "await tools.mcp__bad__double()")


async def test_a_projects_server_obeys_the_network_policy(project_servers, agent_with):
    with serving() as url:
        allowed = url.split("/")[2]
        project_servers(web={"url": url}, named={"url": url.replace("127.0.0.1", "localhost")})
        async with agent_with(trust=True) as agent:
            message = await error_of(agent, "await tools.mcp__web__double()")
            assert f"--allow-net {allowed}" in message
        async with agent_with(trust=True, policy=Policy(allow_net=[allowed])) as agent:
            assert await works(agent, "web")
            assert await works(agent, "named")


async def test_signing_in_refreshing_and_signing_out(
    servers, project_servers, agent_with, agent_dir, browser
):
    with serving(authority := Authority()) as url:
        servers(web={"url": url})
        async with agent_with() as agent:
            assert "pinfold mcp login web" in await error_of(
                agent, "await tools.mcp__web__double()"
            )
            assert states(agent) == {"web": "needs-login"}
            await agent.submit("/mcp login web")
            assert await works(agent, "web")
        (token,) = authority.refresh
        (store,) = [
            path
            for path in agent_dir.rglob("*")
            if path.is_file() and token in path.read_text("latin-1")
        ]
        assert (store.parent, stat.S_IMODE(store.stat().st_mode)) == (agent_dir, 0o600)

        servers()
        project_servers(web={"url": url})
        async with agent_with(trust=True, policy=Policy(allow_net=[url.split("/")[2]])) as agent:
            await agent.tools.mcp.settle()
            assert states(agent) == {"web": "needs-login"}

        servers(web={"url": url})
        authority.access.clear()
        async with agent_with() as agent:
            assert await works(agent, "web")
            assert token not in authority.refresh
            await agent.submit("/mcp logout web")
            assert states(agent) == {"web": "needs-login"}
        assert not authority.refresh


async def test_a_client_of_the_users_own(servers, agent_with, browser, monkeypatch):
    monkeypatch.setenv("CLIENT_SECRET", "hush")
    authority, port = Authority(), free_port()
    authority.clients["mine"] = OAuthClientInformationFull(
        client_id="mine",
        client_secret="hush",
        token_endpoint_auth_method="client_secret_post",
        redirect_uris=[f"http://127.0.0.1:{port}/callback"],
    )
    with serving(authority) as url:
        oauth = {"clientId": "mine", "clientSecret": "$CLIENT_SECRET", "callbackPort": port}
        servers(web={"url": url, "oauth": oauth}, wrong={"url": url, "oauth": {"clientId": "x"}})
        async with agent_with() as agent:
            await agent.tools.mcp.get("web").login(print)
            assert await works(agent, "web")
            with pytest.raises(SetupError, match="sign-in failed"):
                await agent.tools.mcp.get("wrong").login(print, 0.2)
    assert list(authority.clients) == ["mine"]


def test_the_login_and_logout_commands(servers, pinfold):
    with serving(authority := Authority()) as url:
        servers(web={"url": url})
        env = os.environ | {"BROWSER": "true"}
        process = pinfold.start("mcp", "login", "web", "--sandbox", "wasm", env=env)
        line = next(line for line in process.stderr if line.startswith("To sign in, open"))
        httpx.get(line.split()[-1], follow_redirects=True, trust_env=False)
        assert "connected. Tools: 1" in process.communicate()[1]
        assert authority.access
        assert "Signed out" in pinfold("mcp", "logout", "web", "--sandbox", "wasm").stderr
        assert not authority.access
