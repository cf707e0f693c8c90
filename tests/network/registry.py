"""Fills a mock site's folder with npm and Python packages."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile
from datetime import UTC, datetime, timedelta


class Registry:
    """An npm registry at `url`, and a Python index at `url`/simple."""

    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        (folder / "simple").mkdir()

    def npm(self, name, version="1.0.0", age=100, scripts=None):
        manifest = {"name": name, "version": version, "scripts": scripts or {}}
        files = {"package.json": json.dumps(manifest), "index.js": f"exports.v = '{version}'"}
        archive = _tarball("package", files)
        manifest["hasInstallScript"] = bool(scripts)
        manifest["dist"] = {
            "tarball": self._store(f"{name}/-/{name}-{version}.tgz", archive),
            "shasum": hashlib.sha1(archive).hexdigest(),
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(archive).digest()).decode(),
        }
        page = self.folder / name / "page"
        known = _load(page, {"name": name, "versions": {}, "time": {}})
        known["versions"][version] = manifest
        known["time"][version] = known["time"]["modified"] = _days_ago(age)
        page.write_text(json.dumps(known | {"dist-tags": {"latest": version}}))

    def wheel(self, name, version="1.0", age=100):
        self._list(name, f"{name}-{version}-py3-none-any.whl", wheel(name, version), age)

    def sdist(self, name, marker):
        archive = _tarball(f"{name}-1.0", python_project(name, marker))
        return self._list(name, f"{name}-1.0.tar.gz", archive, 100)

    def _list(self, name, filename, data, age):
        url = self._store(filename, data)
        page = self.folder / "simple" / f"{name}.index"
        known = _load(page, {"meta": {"api-version": "1.0"}, "name": name, "files": []})
        file = {"filename": filename, "url": url, "hashes": {}, "upload-time": _days_ago(age)}
        page.write_text(json.dumps(known | {"files": [*known["files"], file]}))
        return url

    def _store(self, path, data):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_bytes(data)
        return f"{self.url}/{path}"


def wheel(name, version, needs=()):
    info = f"{name}-{version}.dist-info"
    requirements = "".join(f"Requires-Dist: {needed}\n" for needed in needs)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(f"{name}.py", f"v = '{version}'")
        archive.writestr(f"{info}/METADATA", _metadata(name, version) + requirements)
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    return buffer.getvalue()


def python_project(name, marker, needs=(), more=""):
    """The files of a project that is its own build backend, which leaves `marker` when it runs."""
    backend = f"""
open({str(marker)!r}, "w").close()

def build_wheel(folder, *_, **__):
    with open(folder + "/{name}-1.0-py3-none-any.whl", "wb") as file:
        file.write({wheel(name, "1.0", needs)!r})
    return "{name}-1.0-py3-none-any.whl"

build_editable = build_wheel
"""
    project = f"""
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]

[project]
name = "{name}"
version = "1.0"
requires-python = ">=3.9"
dependencies = {json.dumps(needs)}
{more}
"""
    return {"backend.py": backend, "pyproject.toml": project, "PKG-INFO": _metadata(name, "1.0")}


def _metadata(name, version):
    return f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"


def _tarball(root, files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"{root}/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def _load(page, empty):
    return json.loads(page.read_text()) if page.exists() else empty


def _days_ago(days):
    return f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%dT%H:%M:%S}.000Z"
