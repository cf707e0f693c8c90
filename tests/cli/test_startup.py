"""What a plain run may load and send, and that the work which is put off still gets done."""

import json
import subprocess
import sys

from pinfold.cli.deferral import SELDOM_USED
from pinfold.testing import call

HEAVY = {
    *("PIL", "anyio", "click", "docker", "filelock", "genai_prices", "httpcore", "markdown_it"),
    *("mcp", "prompt_toolkit", "pygments", "requests", "rich", "wasmtime", "yaml"),
    *("importlib.metadata", "email.parser", "multiprocessing", "sqlite3", "tarfile", "zipfile"),
    *("pinfold.cli.rpc", "pinfold.cli.tui", "pinfold.harness.export", "pinfold.codemode.engine"),
}
LIST_MODULES_AT_EXIT = """
import os, sys
def leave(code, leave=os._exit):
    has_run = lambda module: any(not key.startswith("__") for key in vars(module))
    names = [name for name, module in list(sys.modules.items()) if module and has_run(module)]
    print(*names, file=sys.stderr, flush=True)
    leave(code)
os._exit = leave
from pinfold.cli import main
main()
"""


def modules_run_by(workspace, *arguments):
    command = [sys.executable, "-c", LIST_MODULES_AT_EXIT, *arguments]
    done = subprocess.run(command, cwd=workspace, input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "Done\n"), done.stderr
    return set(done.stderr.split())


def test_one_turn_runs_no_heavy_module(model, workspace):
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    model.play(["Done", call("codemode", code="return 1"), "Done"])
    assert modules_run_by(workspace, "-p", "Hello") & {*HEAVY, *SELDOM_USED} == set()
    assert "pinfold.codemode.engine" in modules_run_by(workspace, "-p", "Run a script")


def test_the_prompt_and_schemas_as_sent_are_under_5200_characters(pinfold, model):
    model.play(["Done"])
    pinfold("-p", "Hello")
    (request,) = model.requests
    assert "codemode" in request.tool_names
    assert len(request.system) + len(json.dumps(request.json["tools"])) < 5200


PUT_OFF = """
from pinfold.cli import startup
startup.begin()
import dataclasses, inspect, pickle, sys, typing
from concurrent.futures import ThreadPoolExecutor
sys.modules["httpx._main"] = None
import httpx, typer, bz2, http.cookiejar, mimetypes
assert "CookieJar" not in vars(http.cookiejar) and "compress" not in vars(bz2)

with ThreadPoolExecutor(8) as pool:
    assert set(pool.map(lambda _: mimetypes.guess_type("a.png")[0], range(8))) == {"image/png"}
assert bz2.decompress(bz2.compress(b"a")) == b"a" and not hasattr(bz2, "nothing")
assert httpx.URL("http://b\\xfccher.example").raw_host == b"xn--bcher-kva.example"
transport = httpx.MockTransport(lambda _: httpx.Response(200, headers={"set-cookie": "a=b"}))
client = httpx.Client(transport=transport)
client.get("http://example.com")
assert client.cookies["a"] == "b" and isinstance(client.cookies.jar, http.cookiejar.CookieJar)
from http.client import HTTPSConnection
assert isinstance(HTTPSConnection, type)

@dataclasses.dataclass(frozen=True, slots=True, order=True)
class Point:
    x: "int"
    y: typing.Optional["Point"] = None
class Child(Point):
    pass
assert Child(1).x == 1 and Point(1) == Point(1) < Point(2) and len({Point(1), Point(1)}) == 1
assert repr(pickle.loads(pickle.dumps(Point(1)))) == "Point(x=1, y=None)"
assert list(inspect.signature(Point).parameters) == ["x", "y"]
assert typing.get_type_hints(Point) == {"x": int, "y": typing.Optional[Point]}
try:
    Point(1).x = 2
except dataclasses.FrozenInstanceError:
    print("frozen")
"""


def test_what_is_put_off_works_when_it_is_used():
    done = subprocess.run([sys.executable, "-c", PUT_OFF], capture_output=True, text=True)
    assert done.stdout == "frozen\n", done.stderr


def test_the_shorter_way_to_bytecode_notices_what_python_would(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    (package := tmp_path / "here" / "package").mkdir(parents=True)
    (package / "__init__.py").touch()
    program = (
        "from pinfold.cli import finder; finder.install(); from package import part\n"
        "print(part.value(), part.value.__code__.co_filename == part.__file__)"
    )

    def value_in(folder):
        return subprocess.check_output([sys.executable, "-c", program], cwd=folder, text=True)

    (package / "part.py").write_text("value = lambda: 1")
    assert value_in(package.parent) == value_in(package.parent) == "1 True\n"
    (package / "part.py").write_text("value = lambda: 22")
    assert value_in(package.parent) == "22 True\n"
    moved = package.parent.rename(tmp_path / "there")
    assert value_in(moved) == "22 True\n"
    (moved / "package/part").mkdir()
    (moved / "package/part/__init__.py").write_text("value = lambda: 3")
    assert value_in(moved) == "3 True\n"
