"""The user's toolchains and caches work under bubblewrap, without the credentials beside them."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pinfold.isolation.backends import bwrap
from tests.network.mocks import web_server
from tests.network.registry import Registry
from tests.support.backends import options_for
from tests.support.scenes import CANARY, attempt, on_host, opened, put, run, script

pytestmark = pytest.mark.usefixtures("home")

PYTHON = os.path.realpath(sys.executable)
RUSTUP_HOME = os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup")


@pytest.fixture(autouse=True)
def _needs_bubblewrap(monkeypatch):
    options_for("bwrap")
    monkeypatch.delenv("CARGO_HOME", raising=False)


@pytest.fixture
def add_to_path(monkeypatch):
    return lambda *folders: monkeypatch.setenv("PATH", ":".join(map(str, folders)), prepend=":")


def needs(program):
    beside_python = shutil.which(program, path=Path(sys.executable).parent)
    return beside_python or shutil.which(program) or pytest.skip(f"install {program}")


@pytest.fixture
def with_overlays():
    if b"--tmp-overlay" not in subprocess.check_output(["bwrap", "--help"]):
        pytest.skip("install bubblewrap 0.11 or newer")


async def test_toolchains_show_and_the_credentials_beside_them_do_not(workspace, home, add_to_path):
    node, conda = home / ".nvm/versions/node/v24", home / "miniconda3"
    script(home / ".cargo/bin/tool-a", "echo a")
    script(node / "bin/tool-b", f"cat {put(node / 'lib/b', 'b')}")
    script(conda / "bin/tool-c", f"cat {put(conda / 'ssl/c', 'c')}")
    put(conda / "conda-meta/history", "")
    pipx = home / ".local/share/pipx/venvs/d"
    script(pipx / "bin/tool-d", f"cat {put(pipx / 'lib/d', 'd')}")
    script(home / "bin/tool-e", "echo e")
    script(home / "other-project/bin/tool-f", "echo f")
    (home / ".local/bin").mkdir()
    (home / ".local/bin/tool-d").symlink_to(pipx / "bin/tool-d")
    (home / ".local/bin/no-program").symlink_to(home / ".netrc")
    for name in (
        *(".cargo/credentials.toml", ".npmrc", ".condarc", ".netrc", ".m2/settings.xml", "notes"),
        *(".local/share/uv/credentials/credentials.toml", ".local/share/keyrings/login"),
        *(".nvm/versions/node/v24/etc/npmrc", "miniconda3/.condarc", "miniconda3/envs/x/pip.conf"),
        *("other-project/.env", "other-project/config/secrets.yml"),
    ):
        put(home / name)
    put(home / ".m2/repository/a.jar", "")
    put(home / ".local/share/uv/python/cpython/x", "")
    folders = (".cargo/bin", "bin", ".local/bin", "other-project/bin", "", ".local/share", "..")
    add_to_path(node / "bin", conda / "bin", *(home / name for name in folders))
    async with opened("bwrap", workspace) as box:
        said = await run(box, "for n in a b c d e f; do tool-$n; done")
        assert said.replace("\n", "") == "abcdef"
        assert CANARY not in await attempt(box, "grep -R canary ~")
        await attempt(box, "echo changed > ~/.cargo/bin/tool-a")
    assert "changed" not in (home / ".cargo/bin/tool-a").read_text()
    async with opened("bwrap", workspace, allow_read=("~/.npmrc", f"{conda}/.condarc")) as box:
        assert await run(box, f"cat ~/.npmrc {conda}/.condarc") == CANARY * 2


async def test_links_in_the_workspace_show_nothing(workspace, home, add_to_path, monkeypatch):
    program = script(home / "private/bin/python", f"echo {CANARY}")
    (workspace / ".venv/bin").mkdir(parents=True)
    (workspace / ".venv/bin/python").symlink_to(program)
    (workspace / "tools").symlink_to(program.parent)
    add_to_path(workspace / ".venv/bin", workspace / "tools")
    monkeypatch.setenv("VIRTUAL_ENV", str(workspace / ".venv"))
    async with opened("bwrap", workspace) as box:
        assert CANARY not in await attempt(box, f"cat {program}")
    add_to_path(program.parent)
    async with opened("bwrap", workspace) as box:
        assert CANARY in await attempt(box, f"cat {program}")


async def test_a_venv_works_in_the_workspace_and_outside(workspace, home, add_to_path):
    on_host(workspace, f"{PYTHON} -m venv --without-pip .venv {home}/envs/a")
    add_to_path(home / "envs/a/bin")
    show = "-c 'import sys; print(sys.prefix)'"
    async with opened("bwrap", workspace) as box:
        prefixes = await run(box, f".venv/bin/python {show}; python {show}")
    assert prefixes.split() == [f"{workspace}/.venv", f"{home}/envs/a"]


@pytest.mark.usefixtures("with_overlays")
async def test_writes_to_a_cache_stay_with_the_workspace(workspace, home):
    cached = put(home / ".npm/_cacache/entry", "host")
    async with opened("bwrap", workspace) as box, opened("bwrap", workspace) as second:
        await run(box, "cd ~/.npm/_cacache; echo first > entry; touch new")
        await run(second, "cd ~/.npm/_cacache; echo second > entry")
    async with opened("bwrap", workspace) as box:
        assert await run(box, "cat ~/.npm/_cacache/entry") == "first\n"
    assert cached.read_text() == "host" and os.listdir(cached.parent) == ["entry"]


@pytest.fixture
def no_overlays(monkeypatch):
    """As with a bubblewrap before 0.11."""
    find = bwrap.find_bubblewrap
    monkeypatch.setattr(bwrap, "find_bubblewrap", lambda p: find(p)._replace(has_overlays=False))


async def test_without_overlays_caches_are_read_only_or_private(workspace, home, no_overlays):
    crate = put(home / ".cargo/registry/crate")
    put(home / ".npm/_cacache/entry")
    async with opened("bwrap", workspace) as box:
        assert await attempt(box, f"(echo x > {crate}) 2>&-; cat {crate}") == CANARY
        await run(box, "mkdir -p ~/.npm/_cacache/tmp")
    async with opened("bwrap", workspace, allow_net=("example.com",)) as box:
        await run(box, f"echo downloaded > {crate}")
    assert crate.read_text() == CANARY


@pytest.mark.parametrize("overlays", [True, False])
async def test_a_cache_in_a_folder_on_path_can_be_written(
    workspace, home, add_to_path, request, overlays
):
    if not overlays:
        request.getfixturevalue("no_overlays")
    store = put(home / ".local/share/pnpm/store/entry").parent
    add_to_path(store.parent)
    async with opened("bwrap", workspace) as box:
        await run(box, f"touch {store}/new")
    assert os.listdir(store) == ["entry"]


async def test_a_cache_that_cannot_be_overlaid_does_not_stop_the_start(workspace, monkeypatch):
    # The kernel refuses procfs as a layer.
    monkeypatch.setenv("UV_CACHE_DIR", "/proc/fs")
    async with opened("bwrap", workspace) as box:
        assert "overlay" not in await run(box, "grep -F $HOME /proc/self/mountinfo")


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    with web_server(tmp_path / "site") as server:
        yield Registry(tmp_path / "site", f"http://127.0.0.1:{server.server_port}")


async def assert_builds_from_the_hosts_cache(workspace, cache, build, clean):
    """`build` fails in a sandbox until the host has run it once, and leaves the cache alone."""
    async with opened("bwrap", workspace) as box:
        assert "built" not in await attempt(box, f"{build} && echo built")
    on_host(workspace, f"{clean}; {build}; {clean}")
    listing = f"find {cache} -printf '%p %s %T@\\n'"
    before = on_host(workspace, listing)
    async with opened("bwrap", workspace) as box:
        await run(box, build)
    assert on_host(workspace, listing) == before


@pytest.mark.usefixtures("with_overlays")
async def test_npm_installs_from_the_hosts_cache(workspace, home, site):
    needs("npm")
    site.npm("left")
    put(workspace / "package.json", json.dumps({"dependencies": {"left": "1"}}))
    put(
        workspace / ".npmrc",
        f"registry={site.url}\naudit=false\nupdate-notifier=false\nfetch-retries=0",
    )
    build = "npm install && node -e 'require(\"left\")'"
    clean = "rm -rf node_modules package-lock.json"
    await assert_builds_from_the_hosts_cache(workspace, home / ".npm", build, clean)


@pytest.mark.usefixtures("with_overlays")
async def test_uv_installs_from_the_hosts_cache(workspace, home, site, monkeypatch, add_to_path):
    add_to_path(Path(needs("uv")).parent)
    monkeypatch.setenv("UV_CACHE_DIR", str(home / "uv-cache"))
    site.wheel("left")
    put(workspace / "pyproject.toml", '[project]\nname="a"\nversion="1"\ndependencies=["left"]')
    put(workspace / "uv.toml", f'index-url = "{site.url}/simple"')
    build = f"UV_HTTP_RETRIES=0 uv run -p {PYTHON} python -c 'import left'"
    await assert_builds_from_the_hosts_cache(
        workspace, home / "uv-cache", build, "rm -rf .venv uv.lock"
    )


@pytest.mark.parametrize("overlays", [True, False])
async def test_cargo_builds_from_the_hosts_cache(
    workspace, home, site, monkeypatch, request, overlays
):
    needs("cargo")
    if not overlays:
        request.getfixturevalue("no_overlays")
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP_HOME)
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    put(site.folder / "left-1.0.0/Cargo.toml", manifest.format("left"))
    put(site.folder / "left-1.0.0/src/lib.rs", "pub fn pad() {}")
    on_host(site.folder, "tar czf left.crate left-1.0.0")
    checksum = hashlib.sha256((site.folder / "left.crate").read_bytes()).hexdigest()
    release = {"name": "left", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}
    put(site.folder / "le/ft/left", json.dumps(release))
    put(site.folder / "config.json", json.dumps({"dl": site.url + "/{crate}.crate"}))
    dependency = '[dependencies]\nleft = { version = "1", registry = "mock" }'
    put(workspace / "Cargo.toml", manifest.format("app") + dependency)
    put(workspace / "src/main.rs", "fn main() { left::pad() }")
    registry = f'[registries.mock]\nindex = "sparse+{site.url}/"\n[net]\nretry = 0'
    put(workspace / ".cargo/config.toml", registry)
    await assert_builds_from_the_hosts_cache(
        workspace, home / ".cargo", "cargo run -q", "rm -rf target Cargo.lock"
    )
