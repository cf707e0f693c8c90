"""How hosts, ports and `--allow-net` rules are written, and what a rule covers."""

import re
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

Address = IPv4Address | IPv6Address

LOCALHOST = ("127.0.0.1", "::1")
UNSPECIFIED = ("0.0.0.0", "::")

# Resolvers take a name whose last label is a number for an address: 127.1, 0x7f.1, 2130706433.
_NUMBER = r"[0-9]+|0x[0-9a-f]*"
_LABEL = r"[a-z0-9_-]{1,63}"
_AUTHORITY = r"(?P<host>\[[^\]]*\]|[^:\[\]]*)(?::(?P<port>[^:]*))?"


class Rule(NamedTuple):
    """An entry of `allow_net`. One with a port and no wildcard is also a destination."""

    host: str
    """`*`, `*.NAME`, a name in lower-case ASCII, or an address in its shortest form."""
    port: int | None = None
    """None is every port."""

    def covers(self, other: "Rule") -> bool:
        """Whether this rule allows all that `other` does."""
        if self.port is not None and self.port != other.port:
            return False
        if self.host == other.host:
            return True
        if self.host == "localhost":
            return other.host in LOCALHOST
        if address := other.address:
            return self.host == "*" and is_public(address)
        if self.host.startswith("*"):
            return other.host != "localhost" and other.host.endswith(self.host[1:])
        return False

    @property
    def address(self) -> Address | None:
        """None for a name."""
        with suppress(ValueError):
            return ip_address(self.host)
        return None

    @property
    def loopback_addresses(self) -> tuple[str, ...]:
        """What the host stands for if it is `localhost` or a loopback address, else nothing."""
        if self.host == "localhost":
            return LOCALHOST
        return (self.host,) if (address := self.address) and address.is_loopback else ()

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port is None else f"{host}:{self.port}"


def parse_rule(text: str) -> Rule:
    """Read `HOST[:PORT]`, `*.HOST[:PORT]` or `*[:PORT]`. Raises `ValueError` with the fix."""
    try:
        return _rule(text.strip())
    except ValueError as error:
        raise ValueError(f"{text!r} is no network rule: {error}") from None


def parse_destination(authority: str, default_port: int | None = None) -> Rule:
    """Read the `HOST[:PORT]` that a client asks for. Raises `ValueError`."""
    written, port = _split(authority)
    port = port or default_port
    if port is None:
        raise ValueError("it has no port")
    host = canonical_host(written)
    # Dev servers print their address as 0.0.0.0, which clients take for this machine.
    return Rule("localhost" if host in UNSPECIFIED else host, port)


def parse_publish(text: str) -> tuple[int, int]:
    """Read `[HOST_PORT:]PORT` as the host's port and the sandbox's. Raises `ValueError`."""
    outer, colon, inner = text.strip().rpartition(":")
    try:
        return _port(outer if colon else inner), _port(inner)
    except ValueError:
        raise ValueError(
            f"{text!r} is no port to publish: write PORT or HOST_PORT:PORT, each from 1 to 65535, "
            "as in 3000 or 8080:3000. It is always offered on the host's loopback alone"
        ) from None


def canonical_host(written: str) -> str:
    """The one spelling of a name or address by which it is matched, resolved and dialled."""
    if written.startswith("[") or ":" in written:
        if "%" in written:
            raise ValueError("an address cannot have a zone")
        address = IPv6Address(written.removeprefix("[").removesuffix("]"))
        return str(address.ipv4_mapped or address)
    name = _in_ascii(written.lower().removesuffix("."))
    labels = name.split(".")
    if len(name) > 253 or not all(re.fullmatch(_LABEL, label) for label in labels):
        raise ValueError("a host name has letters, digits and hyphens, with single dots between")
    if re.fullmatch(_NUMBER, labels[-1]):
        try:
            return str(IPv4Address(name))
        except ValueError:
            raise ValueError("write an IPv4 address as four plain numbers: 192.0.2.1") from None
    return "localhost" if labels[-1] == "localhost" else name


def is_public(address: Address) -> bool:
    """Whether this is one host on the internet, and no way to a private one."""
    if isinstance(address, IPv4Address):
        # Older Pythons take most of 192.0.0.0/24 for global. The last is Azure's host agent.
        special = address.packed[:3] == b"\xc0\0\0" or str(address) == "168.63.129.16"
        return address.is_global and not address.is_multicast and not special
    if address.packed[:12] == IPv6Address("64:ff9b::").packed[:12]:  # NAT64
        return is_public(IPv4Address(address.packed[12:]))
    is_unicast = address.packed[0] >> 5 == 1  # 2000::/3, which leaves out the mapped forms.
    return is_unicast and address.is_global and address.sixtofour is None


def _rule(text: str) -> Rule:
    if "://" in text:
        authority = re.split("[/?#]", text.partition("://")[2])[0].rpartition("@")[2]
        raise ValueError(f"give the host and not a URL, as in {authority or 'example.com'}")
    if "/" in text:
        raise ValueError("it cannot have a path or an address range; name each host")
    if "," in text or " " in text:
        raise ValueError("give one host at a time, and repeat --allow-net for the next")
    written, port = _split(text)
    if written == "*":
        return Rule("*", port)
    if "*" in written.removeprefix("*."):
        raise ValueError("a * stands alone or for the subdomains of a name, as in *.example.com")
    rule = Rule(canonical_host(written.removeprefix("*.")), port)
    if rule.host in UNSPECIFIED:
        raise ValueError("write localhost for this machine, or '*' for any public host")
    if not written.startswith("*.") or rule.host == "localhost":
        return rule
    if rule.address:
        raise ValueError("an address has no subdomains")
    return Rule(f"*.{rule.host}", port)


def _split(authority: str) -> tuple[str, int | None]:
    parts = re.fullmatch(_AUTHORITY, authority)
    if not parts:
        raise ValueError("write HOST or HOST:PORT, with an IPv6 address in brackets: [::1]:8080")
    return parts["host"], None if parts["port"] is None else _port(parts["port"])


def _port(text: str) -> int:
    if not re.fullmatch("[0-9]{1,5}", text) or not 0 < int(text) < 2**16:
        raise ValueError("a port is a number from 1 to 65535")
    return int(text)


def _in_ascii(name: str) -> str:
    if name.isascii():
        return name
    # Python knows only IDNA 2003, which would turn faß.example into another site's name.
    with suppress(UnicodeError):
        encoded = name.encode("idna")
        if encoded.decode("idna") == name:
            return encoded.decode()
    raise ValueError("write this international name in its xn-- form")
