from ipaddress import ip_address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinfold.isolation.network.rules import (
    Rule,
    is_public,
    parse_destination,
    parse_publish,
    parse_rule,
)


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("Example.COM.", "example.com"),
        (" example.com:0443\r", "example.com:443"),
        ("*.Example.com:8080", "*.example.com:8080"),
        ("Bücher.example", "xn--bcher-kva.example"),
        ("[0:0::1]:80", "[::1]:80"),
        ("[::ffff:10.0.0.1]", "10.0.0.1"),
        ("app.localhost:3000", "localhost:3000"),
        ("*:443", "*:443"),
    ],
)
def test_a_rule_has_one_spelling(written, canonical):
    assert str(parse_rule(written)) == canonical


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        ("https://user:pw@example.com:8443/path", "as in example.com:8443$"),
        ("10.0.0.0/8", "name each host"),
        ("a.example,b.example", "repeat --allow-net"),
        ("*example.com", r"as in \*.example.com"),
        ("a.*.example.com", r"as in \*.example.com"),
        ("*.10.0.0.1", "no subdomains"),
        ("::1", "in brackets"),
        ("[fe80::1%eth0]", "zone"),
        ("0.0.0.0", "write localhost"),
        ("example.com:0", "from 1 to 65535"),
        ("example.com:65536", "from 1 to 65535"),
        ("example.com:", "from 1 to 65535"),
        ("faß.example", "xn--"),
        ("", "host name"),
        ("a..example", "host name"),
        ("evil.test\0.example.com", "host name"),
        ("example.com@evil.test", "host name"),
        *((odd, "four plain") for odd in ("127.1", "0x7f.0.0.1", "0177.0.0.1", "2130706433")),
    ],
)
def test_a_bad_rule_says_what_to_write(written, advice):
    with pytest.raises(ValueError, match=advice):
        parse_rule(written)


@pytest.mark.parametrize(
    ("rule", "covered", "uncovered"),
    [
        ("a.test", "a.test:22 A.TEST.", "ba.test b.a.test a.test.evil *.a.test"),
        ("a.test:443", "a.test:443", "a.test a.test:80"),
        ("*.a.test", "b.a.test c.b.a.test:1 *.b.a.test", "a.test ba.test *.test *"),
        ("*", "a.test *.a.test 11.0.0.1 *:80", "localhost a.localhost 127.0.0.1 10.0.0.1 [::1]"),
        ("localhost:80", "127.0.0.1:80 [::1]:80", "127.0.0.2:80 localhost:81"),
        ("127.0.0.1", "127.0.0.1:80 [::ffff:127.0.0.1]", "localhost [::1]"),
    ],
)
def test_rules_match_on_label_boundaries(rule, covered, uncovered):
    candidates = [*covered.split(), *uncovered.split()]
    assert [c for c in candidates if parse_rule(rule).covers(parse_rule(c))] == covered.split()


def test_only_internet_addresses_are_public():
    public = ["11.0.0.1", "2400::1", "64:ff9b::b00:1"]
    others = """
        0.0.0.0 0.1.2.3 10.0.0.1 100.100.100.200 127.0.0.2 168.63.129.16 169.254.169.254 172.16.0.1
        192.0.0.192 192.168.1.1 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1
        ::ffff:10.0.0.1 ::ffff:0:a00:1 64:ff9b::a9fe:a9fe 64:ff9b::7f00:1 64:ff9b:1::b00:1
        2001::a00:1 2002:a00:1::1 fd00:ec2::254 fe80::1 fec0::1 ff0e::1
    """
    assert [a for a in [*public, *others.split()] if is_public(ip_address(a))] == public


def test_a_destination_needs_a_port_and_takes_no_wildcard():
    assert parse_destination("0.0.0.0", 80) == Rule("localhost", 80)
    for text in ("a.test", "*:80", "*.a.test:80"):
        with pytest.raises(ValueError):
            parse_destination(text)


def test_published_ports():
    assert parse_publish("3000") == (3000, 3000)
    assert parse_publish("8080:3000") == (8080, 3000)
    for text in ("", ":80", "0", "0.0.0.0:80:80", "http"):
        with pytest.raises(ValueError, match="HOST_PORT:PORT"):
            parse_publish(text)


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from([*"aB1.:[]*%-ü", "0x", "::", "localhost", "1.2.3.4"]), max_size=7))
def test_any_text_is_refused_or_reads_back_as_the_same_rule(pieces):
    try:
        rule = parse_rule("".join(pieces))
    except ValueError:
        return
    assert parse_rule(str(rule)) == rule
    assert rule.covers(rule)
