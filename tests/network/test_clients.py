"""Real clients, told nothing of the proxy, against a mock site with and without TLS."""

import os
import shutil
import subprocess

import pytest

from tests.network.mocks import MockUplink, find_pip, find_uv, networked, sh, web_server
from tests.network.registry import Registry

FETCH = "node -e 'fetch(process.env.SITE + `/hello.txt`).then(r => r.text()).then(console.log)'"
# Each ends by printing "hello from outside" or "1.0", and fetches afresh from each $SITE.
CLIENTS = {
    "curl": "curl -fsS $SITE/hello.txt",
    "git": "git clone -q $SITE/repo.git clone && cat clone/hello.txt",
    "pip": "/usr/bin/python3 $PIP -q install --retries 0 --no-cache-dir -t . -i $SITE/simple plain"
    " && cat plain.py",
    "uv": "$UV pip install -q --no-cache --target . --default-index $SITE/simple plain"
    " && cat plain.py",
    "npm": "npm install -s --prefix . --no-audit --cache cache --registry $SITE plain"
    " && cat node_modules/plain/index.js",
    "fetch": FETCH,
}
TRUST = (
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
)


def publish_repository(folder):
    script = """
        git init -q --bare repo.git && export GIT_DIR=repo.git GIT_WORK_TREE=. &&
        git add hello.txt && git -c user.name=a -c user.email=a@example.com commit -qm first &&
        git update-server-info
    """
    subprocess.run(script, shell=True, cwd=folder, check=True)


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_everyday_clients_need_no_setting(
    confined_shell_backend, workspace, public, certificate, scheme
):
    registry = Registry(public, f"{scheme}://site.test")
    registry.wheel("plain")
    registry.npm("plain")
    publish_repository(public)
    uv, pip = find_uv(), find_pip()
    env = dict.fromkeys(TRUST, str(shutil.copy(certificate[0], workspace)))
    env |= {
        "SITE": registry.url,
        "UV": uv,
        "PIP": pip,
        "PIP_TRUSTED_HOST": "site.test" * (scheme == "http"),
    }

    with web_server(public, certificate[1] if scheme == "https" else None) as site:
        uplink = MockUplink(ports={443 if scheme == "https" else 80: site.port})
        options = (confined_shell_backend, workspace, "site.test")
        async with networked(*options, uplink=uplink, allow_read=[uv, pip]) as box:
            for name, command in CLIENTS.items():
                code, output = await sh(box, f"cd $(mktemp -d) && {command}", **env)
                assert code == 0, (name, output)
                assert "hello from outside" in output or "v = '1.0" in output, (name, output)
                assert "Warning" not in output
            assert box.denials == []


async def test_a_refused_client_fails_and_the_flag_is_named(bwrap, workspace):
    uv, pip = find_uv(), find_pip()
    env = {"SITE": "https://other.test", "UV": uv, "PIP": pip, "UV_HTTP_RETRIES": "0"}
    uplink = MockUplink({})
    async with networked(bwrap, workspace, "site.test", uplink=uplink, allow_read=[uv, pip]) as box:
        for name, command in CLIENTS.items():
            code, _ = await sh(box, f"cd $(mktemp -d) && {command}", **env)
            assert code != 0, name
            assert box.denials.pop().endswith("--allow-net other.test:443"), name
            assert box.denials == [], name
    assert uplink.resolved == []


async def test_fetch_in_a_node_that_knows_no_proxy(bwrap, workspace, public, certificate):
    if not os.path.exists("/usr/bin/node"):
        pytest.skip("install Debian's nodejs")
    env = {"PATH": "/usr/bin", "NODE_EXTRA_CA_CERTS": str(shutil.copy(certificate[0], workspace))}
    with web_server(public, certificate[1]) as secure, web_server(public) as plain:
        uplink = MockUplink(ports={443: secure.port, 80: plain.port})
        async with networked(bwrap, workspace, "*.test", uplink=uplink) as box:

            async def fetch(site):
                return (await sh(box, FETCH, SITE=site, **env))[1]

            assert await fetch("http://site.test") == "hello from outside\n"
            assert await fetch("https://site.test") == "hello from outside\n"
            assert "ERR_TLS_CERT_ALTNAME_INVALID" in await fetch("https://other.test")
            assert "403" in await fetch("https://a.example")


async def test_node_survives_a_cleared_temp_folder(bwrap, workspace, site):
    uplink = MockUplink(ports={80: site.port})
    async with networked(bwrap, workspace, "site.test", uplink=uplink) as box:
        await box.exec(["rm", "-r", (await box.facts()).scratch])
        assert await sh(box, FETCH, SITE="http://site.test") == (0, "hello from outside\n")
