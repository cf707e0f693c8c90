"""The decision alone: nothing here opens a connection."""

import asyncio

import pytest

from pinfold.isolation import Uplink
from pinfold.isolation.network.gate import MAX_NOTICES, Blocked, Gate, Unresolved
from pinfold.isolation.network.rules import Rule, parse_destination, parse_rule
from pinfold.isolation.network.upstream import upstream_for
from tests.network.mocks import PUBLIC, MockUplink


def gate_for(rules, uplink=None, notices=None):
    notify = ([] if notices is None else notices).append
    return Gate(map(parse_rule, rules.split()), uplink or MockUplink(), notify)


async def flag_for(gate, destination):
    with pytest.raises(Blocked) as refusal:
        await gate.admit(parse_destination(destination))
    return refusal.value.flag


async def test_a_refused_name_is_never_resolved():
    uplink = MockUplink()
    gate = gate_for("a.test", uplink)
    assert await flag_for(gate, "secret.b.test:443") == "--allow-net secret.b.test:443"
    assert await gate.admit(Rule("a.test", 443)) == [PUBLIC]
    assert uplink.resolved == ["a.test"]


@pytest.mark.parametrize(
    ("address", "named"),
    [
        ("127.0.0.1", "127.0.0.1:80"),
        ("10.0.0.1", "10.0.0.1:80"),
        ("169.254.169.254", "169.254.169.254:80"),
        ("::ffff:10.0.0.1", "10.0.0.1:80"),
        ("64:ff9b::a00:1", "[64:ff9b::a00:1]:80"),
        ("fe80::1%eth0", "[fe80::1]:80"),
        ("11.0.0.9", "11.0.0.9:80"),  # The host's own.
    ],
)
async def test_an_address_that_is_not_public_must_be_named(address, named):
    uplink = MockUplink({"a.test": [address]}, own=["11.0.0.9"])
    for destination in ("a.test:80", named):
        flag = await flag_for(gate_for("* a.test", uplink), destination)
        assert flag.replace("'", "") == f"--allow-net {named}"
        admitted = await gate_for(f"a.test {named}", uplink).admit(parse_destination(destination))
        assert admitted == [parse_rule(named).host]


async def test_of_mixed_answers_only_the_public_ones_are_kept():
    uplink = MockUplink({"a.test": ["10.0.0.1", PUBLIC, "::1"], "blocked.test": ["0.0.0.0"]})
    assert await gate_for("*", uplink).admit(Rule("a.test", 80)) == [PUBLIC]
    with pytest.raises(Unresolved):
        await gate_for("*", uplink).admit(Rule("blocked.test", 80))


async def test_localhost_is_not_for_the_resolver_to_define():
    uplink = MockUplink()
    assert await flag_for(gate_for("*", uplink), "a.localhost:80") == "--allow-net localhost:80"
    assert await gate_for("127.0.0.1:80", uplink).admit(Rule("localhost", 80)) == ["127.0.0.1"]
    assert uplink.resolved == []


async def test_notices_are_once_for_a_command_and_few():
    notices = []
    gate = gate_for("", notices=notices)
    for host in ["a", "a", *(f"h{number}" for number in range(50))]:
        await flag_for(gate, f"{host}.test:80")
    assert len({notice.message for notice in notices}) == len(notices) == MAX_NOTICES
    gate.forget_notices()
    await flag_for(gate, "a.test:80")
    assert notices[MAX_NOTICES:] == notices[:1]


async def test_a_person_can_allow_one_more_host():
    asked = []

    class Person(MockUplink):
        async def ask(self, wanted):
            asked.append(str(wanted))
            await asyncio.sleep(0)
            return wanted.host == "yes.test"

    gate = gate_for("", Person())
    answers = await asyncio.gather(*(gate.admit(Rule("yes.test", 443)) for _ in range(3)))
    assert answers == [[PUBLIC]] * 3
    await flag_for(gate, "no.test:443")
    assert asked == ["yes.test:443", "no.test:443"]


async def test_the_real_uplink_knows_this_machine(monkeypatch):
    monkeypatch.setenv("https_proxy", "http://proxy.test:3128")
    assert Uplink().proxies()["https"] == "http://proxy.test:3128"
    assert await Uplink().resolve("127.0.0.1") == ["127.0.0.1"]
    assert Uplink().is_own("127.0.0.1")


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("a.test", "a.test:1 b.a.test:1", "ba.test:1"),
        (".a.test, *.b.test", "x.a.test:1 x.b.test:1", "c.test:1"),
        ("a.test:80 <local>", "a.test:80", "a.test:81"),
        ("11.0.0.0/8,2400::1", "11.2.3.4:1 [2400::1]:1", "12.0.0.1:1 a.test:1"),
        ("*", "a.test:1", ""),
    ],
)
def test_no_proxy(no_proxy, direct, proxied):
    settings = {"all": "proxy.test:3128", "no": no_proxy}
    hosts = [*direct.split(), *proxied.split()]
    chosen = [host for host in hosts if upstream_for(parse_destination(host), "https", settings)]
    assert chosen == proxied.split()


def test_an_unusable_proxy_setting_is_named_and_not_shown():
    with pytest.raises(OSError, match="HTTPS_PROXY") as failure:
        upstream_for(Rule("a.test", 443), "https", {"https": "socks5://me:hunter2@proxy.test"})
    assert "hunter2" not in str(failure.value)
