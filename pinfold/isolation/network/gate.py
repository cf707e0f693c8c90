"""Decides where a connection may go, and tells of each refusal."""

import asyncio
import shlex
from collections.abc import Iterable

from pinfold.isolation.errors import Denied
from pinfold.isolation.network.rules import UNSPECIFIED, Rule, canonical_host
from pinfold.isolation.network.uplink import Uplink
from pinfold.isolation.plan import Notice, Notify

# A command that tries host after host must not fill the model's context.
MAX_NOTICES = 10
# Look-ups block threads of the pool that the rest of Pinfold uses too.
MAX_LOOKUPS = 4

_NO_RULE = "the network policy does not allow it"
_NO_SERVER = "nothing listens there in the sandbox, and that port of the host's is not allowed"


class Blocked(Denied):
    def __init__(self, destination: Rule, reason: str, wanted: Rule) -> None:
        self.flag = f"--allow-net {shlex.quote(str(wanted))}"
        super().__init__(
            f"The sandbox denied a connection to {destination}: {reason}. "
            f"The user can allow it with {self.flag}"
        )


class Unresolved(OSError):
    """An allowed name has no address."""


class Gate:
    def __init__(self, rules: Iterable[Rule], uplink: Uplink, notify: Notify) -> None:
        self.rules = list(rules)
        self._uplink, self._notify = uplink, notify
        self._told: set[Rule] = set()
        self._asking = asyncio.Lock()
        self._lookups = asyncio.Semaphore(MAX_LOOKUPS)

    async def admit(self, destination: Rule) -> list[str]:
        """The addresses that may be dialled for a destination. Raises `Blocked` if none may.

        A name is resolved here and nowhere else, and only once it is allowed: the look-up alone
        would carry data out.
        """
        port = destination.port
        if destination.address or destination.loopback_addresses:
            addresses = list(destination.loopback_addresses or [destination.host])
            if named := [a for a in addresses if self.is_named(Rule(a, port))]:
                return named
            if not (self._covered(destination) and self._is_public(destination.host)):
                reason = _NO_SERVER if destination.loopback_addresses else _NO_RULE
                await self._demand(destination, reason, destination)
            return addresses

        if not self._covered(destination):
            await self._demand(destination, _NO_RULE, destination)
        addresses = await self._resolve(destination.host)
        if usable := [a for a in addresses if self.is_named(Rule(a, port)) or self._is_public(a)]:
            return usable
        reason = f"the name leads to {addresses[0]}, and such an address must be named itself"
        await self._demand(destination, reason, Rule(addresses[0], port))
        return addresses[:1]

    def is_named(self, destination: Rule) -> bool:
        """Whether a rule other than `*` allows it."""
        return any(rule.host != "*" and rule.covers(destination) for rule in self.rules)

    def forget_notices(self) -> None:
        """Tell of each refusal anew, since the next command has a result of its own."""
        self._told.clear()

    def _covered(self, destination: Rule) -> bool:
        return any(rule.covers(destination) for rule in self.rules)

    def _is_public(self, address: str) -> bool:
        return Rule("*").covers(Rule(address)) and not self._uplink.is_own(address)

    async def _resolve(self, name: str) -> list[str]:
        try:
            async with self._lookups:
                found = await self._uplink.resolve(name)
        except OSError as error:
            raise Unresolved(f"{name} has no address ({error.strerror or error})") from None
        # Filtering resolvers answer 0.0.0.0 for a name that they block.
        addresses = [canonical_host(address.partition("%")[0]) for address in found]
        if usable := [a for a in dict.fromkeys(addresses) if a not in UNSPECIFIED]:
            return usable
        raise Unresolved(f"{name} has no address")

    async def _demand(self, destination: Rule, reason: str, wanted: Rule) -> None:
        """Return if a person grants the rule that is `wanted`, else raise."""
        async with self._asking:
            if wanted in self.rules:
                return
            if await self._uplink.ask(wanted):
                self.rules.append(wanted)
                return
        blocked = Blocked(destination, reason, wanted)
        if wanted not in self._told and len(self._told) < MAX_NOTICES:
            self._told.add(wanted)
            self._notify(Notice("denied", str(blocked)))
        raise blocked
