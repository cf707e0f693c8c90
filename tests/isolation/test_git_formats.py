"""Our readers of git's files agree with git."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from pinfold.isolation.git import config, index
from pinfold.isolation.git.config import Setting
from pinfold.isolation.git.ignored import ignored_among
from pinfold.isolation.git.inert import is_inert
from pinfold.isolation.git.repository import repository_at
from tests.support.scenes import on_host, put

pytestmark = pytest.mark.usefixtures("home")

quick = settings(
    derandomize=True,
    max_examples=150,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
PIECES = ["[a]", '[B "c\\"D"]', "[a.B]", "\n", "\nk=", "\nKey = ", "\r\n", "\r", " ", "v", "x", "="]
PIECES += ['"', '"q r"', "\\\n", "\\\\", "\\n", "\\", "#", ";", "é"]


def as_git_reads(content):
    command = ["git", "config", "-z", "-l", "-f", "-"]
    rows = subprocess.run(command, input=content, capture_output=True, check=True).stdout
    parts = (row.partition("\n") for row in rows.decode().split("\0")[:-1])
    return [Setting(key, value if has_value else "true") for key, has_value, value in parts]


@quick
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
@example("v # \\\npager = x")
@example('v\n[core] pager = "a;b" ; c')
def test_config_is_read_as_git_reads_it_or_refused(text):
    content = f"[s]\nk={text}".encode()
    try:
        ours = config.parse(content)
    except ValueError:
        return
    # Versions of git differ on whether a carriage return inside a value becomes a space.
    assert repr(ours).replace("\\r", " ") == repr(as_git_reads(content)).replace("\\r", " ")
    assert as_git_reads(config.render(ours)) == ours


def test_config_with_a_bom_and_crlf_is_the_same_as_a_clean_one():
    clean = b'[user]\n\tname = A "B" # c\n\n[Core]\n\tbare\n'
    assert config.parse(clean) == [("user.name", "A B"), ("core.bare", "true")]
    assert config.parse(b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n")) == config.parse(clean)


def test_a_config_that_includes_itself_ends(workspace):
    file = put(workspace / "config", "[include]\n" + "path = config\n" * 50)
    assert len(config.Config([file], workspace).files) <= 256


@pytest.mark.parametrize(
    ("key", "value", "inert"),
    [
        ("branch.a.b.merge", "refs/heads/a.b", True),
        ("branch.main.remote", "origin", True),
        ("branch.main.remote", "https://example.com/x", False),
        ("remote.origin.url", "git@example.com:a/b.git", True),
        ("remote.origin.url", "ext::sh -c x", False),
        ("remote.origin.url", "/elsewhere", False),
        ("remote.origin.uploadpack", "x", False),
        ("core.worktree", "..", True),
        ("core.worktree", "../..", False),
        ("include.path", "x", False),
        ("submodule.a.update", "!x", False),
    ],
)
def test_which_settings_are_inert(key, value, inert):
    file, workspace = Path("/w/.git/config"), Path("/w")
    assert is_inert(Setting(key, value), file, workspace, may_add_remotes=True) == inert


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
@pytest.mark.parametrize("form", ["--index-version 2", "--index-version 4", "--split-index"])
def test_the_index_is_read_in_each_form(workspace, hashes, form):
    names = {"a", "b/" + "long" * 50, "c/é", "later"}
    for name in names:
        put(workspace / name)
    on_host(workspace, f"git init -q --object-format={hashes}; git add a b c; git add -N later")
    on_host(workspace, "git update-index --add --cacheinfo 160000,$(git hash-object a),d/sub")
    on_host(workspace, f"git update-index {form}")
    repository = repository_at(workspace, workspace)
    tracked = {workspace / name for name in (*names, "c", "d/sub")}
    others = {workspace / name for name in ("b/long", "late", "z")}
    assert index.tracked_among(tracked | others, workspace) == tracked
    assert index.submodules(repository, workspace) == ["d/sub"]


FILES = [".env", ".env.local", ".env.example", "a/.env", "a/b/.env.test", "c/.envrc"]
RULES = [".env", ".env*", "/.env", "!.env.example", "*.local", "a/", "!a/", "a/**", "**/b", "a/*"]
RULES += [
    "!.env",
    "b/",
    ".env/",
    "# .env",
    ".env  ",
    "*",
    "!*/",
    "{.env,x}",
    ".en[uv]",
    "/b/.env.*",
]
rule_files = st.lists(st.sampled_from(RULES), max_size=4).map("\n".join)


@settings(quick, max_examples=60)
@given(rule_files, rule_files, st.sampled_from(["\n", "\r\n"]))
def test_ignored_files_are_those_that_git_ignores(workspace, top, inner, ending):
    if not (workspace / ".git").exists():
        for name in FILES:
            put(workspace / name)
        on_host(workspace, "git init -q; git add .env.example; echo .envrc > .git/info/exclude")
    put(workspace / ".gitignore", "\ufeff" + top.replace("\n", ending))
    put(workspace / "a/.gitignore", inner)
    theirs = on_host(workspace, f"git check-ignore {' '.join(FILES)} || true").split()
    ours = ignored_among([workspace / name for name in FILES], workspace)
    assert ours == [workspace / name for name in theirs]
