"""Offers the proxy to a sandbox's commands, and the host's allowed ports on its loopback."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pinfold.isolation.companion import Companion
from pinfold.isolation.errors import SandboxLost
from pinfold.isolation.network.channel import Channel, serving, splice
from pinfold.isolation.network.gate import Gate
from pinfold.isolation.network.inside import Inside
from pinfold.isolation.network.rules import Rule, parse_rule
from pinfold.isolation.network.uplink import Uplink
from pinfold.isolation.plan import Plan
from pinfold.isolation.supervisor import Worker

if TYPE_CHECKING:
    from pinfold.isolation.network.router import Router

# Yarn Berry reads none but its own.
_PROXY_VARIABLES = (
    *("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"),
    *("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"),
)
# No brackets around ::1, which httpx could not read.
_OWN_LOOPBACK = "localhost,127.0.0.1,::1,0.0.0.0"
# Or a plain `npm test` ends in a refusal, or a question, about a host that nobody needs.
_NO_UPDATE_CHECKS = {
    "npm_config_update_notifier": "false",
    "pnpm_config_update_notifier": "false",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}


class Egress(Companion):
    def __init__(self, plan: Plan, uplink: Uplink | None) -> None:
        self._plan = plan
        self._may_connect = bool(plan.policy.allow_net or uplink)
        self._uplink = uplink or Uplink()
        self._gate = Gate(map(parse_rule, plan.policy.allow_net), self._uplink, plan.notify)

    @asynccontextmanager
    async def accompany(self, worker: Worker) -> AsyncIterator[None]:
        inside = Inside(worker.link)

        @cache
        def router() -> "Router":
            from pinfold.isolation.network.router import Router

            return Router(self._gate, self._uplink, inside)

        async def proxy(client: Channel) -> None:
            from pinfold.isolation.network.proxy import serve

            await serve(client, router())

        async def forward(destination: Rule, client: Channel) -> None:
            with (await router().open(destination, "http")).channel as server:
                await splice(client, server)

        async with AsyncExitStack() as stack:
            # These come first, or the proxy might be given one of their ports.
            for address, rule in self._host_ports().items():
                try:
                    listener = await inside.listen(*address)
                except SandboxLost:
                    raise
                except OSError:
                    continue  # No IPv6, or a port below 1024. The proxy still leads there.
                await stack.enter_async_context(serving(listener.accept, partial(forward, rule)))
            listener = await inside.listen("127.0.0.1")
            await stack.enter_async_context(serving(listener.accept, proxy))
            await self._point_commands_at(listener.port, worker)
            yield

    def after_change(self) -> None:
        self._gate.forget_notices()

    def _host_ports(self) -> dict[tuple[str, int], Rule]:
        """Ports to mirror inside, for clients that use no proxy, or none for localhost."""
        return {
            (address, rule.port): rule
            for rule in self._gate.rules
            for address in rule.loopback_addresses
            if rule.port
        }

    async def _point_commands_at(self, port: int, worker: Worker) -> None:
        variables = dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{port}") | _NO_UPDATE_CHECKS
        # Where some of localhost is the host's, only the proxy can explain a refusal.
        shares_localhost = any(rule.loopback_addresses for rule in self._gate.rules)
        variables["NO_PROXY"] = variables["no_proxy"] = "" if shares_localhost else _OWN_LOOPBACK
        if self._may_connect:
            preload = f"{worker.facts.scratch}/proxy.cjs"
            source = Path(__file__).with_name("proxy.cjs").read_text()
            await worker.link.ask("provide", object, files={preload: source})
            options = self._plan.environment.get("NODE_OPTIONS", "")
            variables["NODE_OPTIONS"] = f'--require "{preload}" {options}'.strip()
            variables["NODE_USE_ENV_PROXY"] = "1"
        await worker.link.ask("set_environment", object, variables=variables)
