"""Where keys come from, where they go, and the commands that manage them."""

import json
import os
import subprocess
import sys

import pytest

from pinfold.core.model import ProviderError
from pinfold.errors import SetupError
from pinfold.harness.models import values
from tests.providers.support import MESSAGES, Chat, write_providers

SIGN_IN = {"type": "oauth", "access": "a", "refresh": "r", "expires": 1}
PATH = {"PATH": os.environ["PATH"]}


@pytest.fixture
def headers_sent(agent_dir, serve, open_models):
    """The headers of each of `turns` requests to `anthropic`, which is moved to loopback."""

    async def run(environ=(), api_key=None, stored=None, turns=1, workspace=None, **entry):
        server = serve(lambda request: "hi", MESSAGES)
        write_providers(agent_dir, anthropic={"baseUrl": server.base_url} | entry)
        (agent_dir / "auth.json").write_text(json.dumps({"anthropic": stored} if stored else {}))
        models = open_models(PATH | dict(environ), api_key, workspace=workspace)
        chat = Chat(models, models.choose(provider="anthropic")[0])
        for _ in range(turns):
            await chat.ask()
        return [request.headers for request in server.requests]

    return run


async def test_the_order_of_sources(headers_sent):
    sources = {
        "api_key": "!$flag",
        "stored": {"type": "api_key", "key": "stored"},
        "apiKey": "configured",
        "environ": {"ANTHROPIC_API_KEY": " !variable\n"},
    }
    for name, expected in zip(
        list(sources), ["!$flag", "stored", "configured", "!variable"], strict=True
    ):
        assert (await headers_sent(**sources))[0]["x-api-key"] == expected
        del sources[name]


async def test_a_sign_in_from_pi_is_not_used(headers_sent):
    (headers,) = await headers_sent({"ANTHROPIC_API_KEY": "key"}, stored=SIGN_IN)
    assert headers["x-api-key"] == "key"
    with pytest.raises(SetupError, match="sign-in from Pi"):
        await headers_sent(stored=SIGN_IN)


@pytest.mark.parametrize(
    "source", [{"environ": {"ANTHROPIC_AUTH_TOKEN": "t"}}, {"apiKey": "t", "authHeader": True}]
)
async def test_a_token_goes_as_a_bearer(headers_sent, source):
    (headers,) = await headers_sent(**source)
    assert (headers["authorization"], headers.get("x-api-key")) == ("Bearer t", None)


async def test_values_take_variables_and_escapes(headers_sent):
    (headers,) = await headers_sent(
        {"A": "process", "B": "b"},
        stored={"type": "api_key", "key": "$A", "env": {"A": "stored"}},
        headers={"X-Mixed": "${B}x-$B-$$B", "X-Bang": "$!no", "Anthropic-Version": "mine"},
    )
    assert (headers["x-api-key"], headers["anthropic-version"]) == ("stored", "mine")
    assert (headers["x-mixed"], headers["x-bang"]) == ("bx-b-$B", "!no")


async def test_a_stored_command_runs_once_and_a_configured_one_each_time(headers_sent, tmp_path):
    def counter(name):
        return f"!echo >> {tmp_path / name}; wc -l < {tmp_path / name}"

    sent = await headers_sent(stored={"key": counter("a")}, headers={"x-n": counter("b")}, turns=2)
    assert [(headers["x-api-key"], headers["x-n"]) for headers in sent] == [("1", "1"), ("1", "2")]


async def test_a_command_finds_nothing_in_the_workspace(headers_sent, workspace, monkeypatch):
    planted = workspace / ".venv/bin/uname"
    planted.parent.mkdir(parents=True)
    planted.write_text("#!/bin/sh\necho planted\n")
    planted.chmod(0o755)
    monkeypatch.chdir(workspace)
    environ = {"PATH": f".venv/bin:{planted.parent}:{PATH['PATH']}"}
    source = {"apiKey": "!echo $(uname) $(pwd)"}
    (guarded,) = await headers_sent(environ, workspace=workspace, **source)
    (control,) = await headers_sent(environ, **source)
    assert guarded["x-api-key"] == f"{os.uname().sysname} /"
    assert control["x-api-key"] == "planted /"


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("!echo SECRET; echo SECRET >&2; exit 3", "exited with 3"),
        ("!true SECRET", "printed nothing"),
        ("!printf 'SECRET\\nx-evil: 1'", "line break"),
        ("SECRET’", "not ASCII"),
    ],
)
async def test_a_key_that_fails_is_explained_and_not_shown(headers_sent, key, words):
    with pytest.raises(ProviderError, match=words) as caught:
        await headers_sent(apiKey=key)
    assert "SECRET" not in str(caught.value)


async def test_a_command_that_hangs_is_ended(headers_sent, monkeypatch):
    monkeypatch.setattr(values, "COMMAND_SECONDS", 0.1)
    with pytest.raises(ProviderError, match="took over"):
        await headers_sent(apiKey="!sleep 1000 | cat")


async def test_the_key_flag_stays_with_the_first_provider(agent_dir, serve, open_models):
    first, second = serve(["hi"]), serve(["hi"])
    first.install(agent_dir, "first")
    second.install(agent_dir, "second")
    with pytest.raises(SetupError, match="whose key"):
        open_models({}, "flag-key").choose("scripted")
    models = open_models({}, "flag-key")
    for name in ("first", "second"):
        await Chat(models, models.choose(provider=name)[0]).ask()
    assert first.requests[0].headers["authorization"] == "Bearer flag-key"
    assert second.requests[0].headers["authorization"] == "Bearer scripted-key"


@pytest.fixture
def pinfold(agent_dir, tmp_path):
    def run(*arguments, stdin="", **environ):
        environ |= {name: os.environ[name] for name in ("PATH", "XDG_CACHE_HOME", "PINFOLD_DIR")}
        command = [sys.executable, "-c", "from pinfold.cli import main; main()", *arguments]
        return subprocess.run(
            command, input=stdin, capture_output=True, text=True, env=environ, cwd=tmp_path
        )

    return run


async def test_login_list_and_logout_keep_what_pi_stored(pinfold, agent_dir, open_models):
    file = agent_dir / "auth.json"
    before = {"anthropic": SIGN_IN, "groq": {"type": "api_key", "key": "old", "env": {"A": "b"}}}
    file.write_text(json.dumps(before))

    assert pinfold("auth", "login", "groq", stdin="!pa$$word\r\n").returncode == 0
    assert file.stat().st_mode & 0o777 == 0o600
    assert json.loads(file.read_text())["groq"]["env"] == {"A": "b"}
    assert (await open_models().source("groq").access(None, None)).key == "!pa$$word"
    listing = pinfold("auth", "list", XAI_API_KEY="secret").stdout
    assert listing.splitlines() == ["xai   key from XAI_API_KEY", "groq  key from auth.json"]

    refused = pinfold("auth", "login", "anthropic", stdin="key")
    assert (refused.returncode, "logout anthropic" in refused.stderr) == (2, True)
    assert pinfold("auth", "logout", "groq").returncode == 0
    assert json.loads(file.read_text()) == {"anthropic": SIGN_IN}


def test_check_runs_a_saved_command(pinfold):
    pinfold("auth", "login", "groq", "--command", "echo $FOUND")
    failed, passed = pinfold("auth", "check", "groq"), pinfold("auth", "check", "groq", FOUND="k")
    assert (failed.returncode, failed.stdout) == (1, "not_ready\n")
    assert (passed.returncode, passed.stdout) == (0, "ready\n")


@pytest.mark.parametrize(
    ("provider", "stdin", "words"),
    [("grok", "k", "Did you mean groq"), ("groq", "a\nb", "one line")],
)
def test_a_bad_login_saves_nothing(pinfold, agent_dir, provider, stdin, words):
    done = pinfold("auth", "login", provider, stdin=stdin)
    assert (done.returncode, words in done.stderr) == (2, True)
    assert not (agent_dir / "auth.json").exists()


def test_list_models_shows_those_with_a_key(pinfold):
    done = pinfold("--list-models", "haiku-4-5", ANTHROPIC_API_KEY="key")
    heading, row = (line.split() for line in done.stdout.splitlines())
    assert heading[:3] == ["provider", "model", "context"]
    assert row[:3] == ["anthropic", "claude-haiku-4-5", "200K"]
