"""Building, pulling, filling the runtime's volume, and pruning what that leaves."""

import asyncio
import gzip
import hashlib
import io
import json
import os
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pinfold.isolation import Policy, SandboxUnavailable
from pinfold.isolation.backends.docker import DockerBackend, images, leftovers, prune
from pinfold.isolation.backends.docker.images import RUNTIME, SANDBOX
from pinfold.isolation.backends.docker.runtime import LABEL, Runtime
from pinfold.isolation.plan import make_plan
from tests.docker.helpers import busybox_image, sh
from tests.support.engine import default_image, engine


@pytest.fixture
def new_recipes(api, tmp_path, monkeypatch):
    """Quick recipes, under names of their own, that the engine has never built."""
    mark = f"test-{os.urandom(4).hex()}"
    default_image()
    starts = {"runtime": f"FROM {RUNTIME.tag}", "sandbox": "ARG BASE\nFROM $BASE"}
    monkeypatch.setenv("PINFOLD_IMAGE_BASE", busybox_image())
    for name, start in starts.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "Dockerfile").write_text(f"{start}\nENV MARK={mark}\n")
    monkeypatch.setattr(images, "bundled", lambda _: tmp_path)
    monkeypatch.setattr(images.Recipe, "repository", property(lambda self: f"{mark}-{self.name}"))
    yield mark
    for recipe in (RUNTIME, SANDBOX):
        for image in api.images(recipe.repository):
            if Runtime(image["Id"]).has_volume(api):
                api.remove_volume(Runtime(image["Id"]).volume)
            api.remove_image(image["Id"], force=True)


async def test_two_first_runs_at_once_build_once(new_recipes, container):
    notices = []

    async def first_run():
        async with container(None, notify=notices.append) as box:
            return await sh(box, "echo $MARK")

    assert await asyncio.gather(first_run(), first_run()) == [new_recipes] * 2
    assert {notice.kind for notice in notices} == {"progress"}
    assert sum(notice.message.startswith("Building") for notice in notices) == 2
    assert any("ENV MARK" in notice.message for notice in notices)


async def test_auto_never_builds(new_recipes, workspace, api):
    plan = make_plan(workspace, workspace, Policy(), print)
    with pytest.raises(SandboxUnavailable, match="pinfold image build"):
        await DockerBackend().check_unasked(plan)
    assert not api.images(RUNTIME.repository)
    await DockerBackend().check(plan)
    await DockerBackend().check_unasked(plan)


async def test_a_failed_build_shows_its_last_output(new_recipes, container, tmp_path):
    with (tmp_path / "sandbox" / "Dockerfile").open("a") as recipe:
        recipe.write("RUN echo $((6 * 7)) problems; exit 1\n")
    with pytest.raises(SandboxUnavailable, match=r"(?s)42 problems.*--base IMAGE --network"):
        async with container(None):
            pass


async def test_an_interrupted_fill_is_completed(new_recipes, container, api):
    runtime = Runtime(images.Builder(api, print).provide(RUNTIME)["Id"])
    half_done = api.create_container(
        os.environ["PINFOLD_IMAGE_BASE"],
        ["mkdir", "-p", "/volume/draft/bin"],
        host_config={"Mounts": [runtime.mount("/volume", read_only=False)], "NetworkMode": "none"},
    )
    api.start(half_done)
    assert api.wait(half_done)["StatusCode"] == 0
    api.remove_container(half_done)
    async with container(None) as box:
        assert await sh(box, "ls /.pinfold") == "runtime"


async def test_prune(new_recipes, container, containers, api, tmp_path, monkeypatch):
    # The engine is shared, so this test marks what it makes, and has only that pruned.
    monkeypatch.setattr(leftovers, "LABEL", new_recipes)
    stopped = api.create_container(busybox_image(), "true", labels={new_recipes: "sandbox"})
    api.create_volume(new_recipes, labels={new_recipes: "runtime"})
    builder = images.Builder(api, print)
    builder.provide(SANDBOX)
    outdated = SANDBOX.tag
    with (tmp_path / "sandbox" / "Dockerfile").open("a") as recipe:
        recipe.write("ENV NEWER=1\n")
    current = Runtime(builder.provide(RUNTIME)["Id"]).volume
    api.create_volume(current, labels={new_recipes: "runtime", LABEL: "runtime"})

    async with container(None) as box:
        first, second = prune()
        assert first == f"volume {new_recipes}" and second.endswith(outdated)
        monkeypatch.setattr(leftovers, "_SECONDS_TO_START", -5)
        name = api.inspect_container(stopped)["Name"].lstrip("/")
        assert prune() == [f"container {name}"]
        assert await sh(box, "echo $NEWER") == "1"


@pytest.fixture
def registry():
    """The address of a loopback registry that has one image, `tiny`, with one file."""

    def digest(data):
        return f"sha256:{hashlib.sha256(data).hexdigest()}"

    def descriptor(kind, data):
        media_type = f"application/vnd.docker.{kind}"
        return {"mediaType": media_type, "size": len(data), "digest": digest(data)}

    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(tarfile.TarInfo(f"pulled-{os.urandom(4).hex()}"))
    layer = gzip.compress(archive.getvalue())
    with engine().client() as api:
        architecture = api.version()["Arch"]
    rootfs = {"type": "layers", "diff_ids": [digest(archive.getvalue())]}
    config = json.dumps({"os": "linux", "architecture": architecture, "rootfs": rootfs}).encode()
    manifest_type = "application/vnd.docker.distribution.manifest.v2+json"
    manifest = json.dumps(
        {
            "schemaVersion": 2,
            "mediaType": manifest_type,
            "config": descriptor("container.image.v1+json", config),
            "layers": [descriptor("image.rootfs.diff.tar.gzip", layer)],
        }
    ).encode()
    files = {
        "/v2/": b"{}",
        **{f"/v2/tiny/manifests/{name}": manifest for name in ("latest", digest(manifest))},
        **{f"/v2/tiny/blobs/{digest(blob)}": blob for blob in (config, layer)},
    }

    class Registry(BaseHTTPRequestHandler):
        def do_GET(self):
            body = files.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Type", manifest_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


async def test_a_missing_image_is_pulled(registry, container, api):
    notices = []
    async with container(f"{registry}/tiny", notify=notices.append) as box:
        assert any(name.startswith("pulled-") for name in await box.list_dir("/"))
    api.remove_image(f"{registry}/tiny")
    assert notices[0].message == f"Pulling the image {registry}/tiny."
    assert "complete" in notices[-1].message

    with pytest.raises(SandboxUnavailable, match="pulling it failed"):
        async with container(f"{registry}/misspelt"):
            pass
