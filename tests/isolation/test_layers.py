"""The policy, how its layers combine, and the administrator's ceiling."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from pinfold.isolation import Denied, Policy, SandboxUnavailable, open_sandbox
from pinfold.isolation.layers import limited, stacked
from pinfold.isolation.policy import DEFAULT_MEMORY

CWD = Path("/project")


@pytest.mark.parametrize(
    "keys",
    [
        {"allowNets": []},
        {"allowNet": "example.com"},
        {"allowNet": ["https://example.com/a"]},
        {"passEnv": ["A=b"]},
        {"memory": 512},
        {"hide": [""]},
        {"cpus": 0},
    ],
)
def test_a_mistake_is_an_error(keys):
    with pytest.raises(ValidationError):
        Policy(**keys)


def test_sizes_are_dockers():
    assert {Policy(memory=size).memory for size in ("1g", "1 GB", "1024M", "1GiB")} == {2**30}


def test_later_layers_add_to_lists_and_replace_the_rest():
    first = Policy(hide=["a"], read_only=True, cpus=1)
    assert stacked(first, Policy(hide=["b", "a"], read_only=False)) == Policy(
        hide=["a", "b"], read_only=False, cpus=1
    )


@pytest.mark.parametrize(
    ("asked", "limit", "key", "expected"),
    [
        ({}, {"allow_net": ["*"]}, "allow_net", ()),
        ({"allow_net": ["*"]}, {"allow_net": ["a.example.com"]}, "allow_net", ("a.example.com",)),
        ({"allow_net": ["localhost:80"]}, {"allow_net": ["*"]}, "allow_net", ()),
        ({"allow_net": ["*"]}, {"allow_net": ["localhost:80"]}, "allow_net", ()),
        ({"allow_read": ["/a/../b", "/a/c"]}, {"allow_read": ["/a"]}, "allow_read", ("/a/c",)),
        ({"allow_write": ["/b"]}, {"allow_read": []}, "allow_write", ()),
        ({"allow_write": ["."]}, {"read_only": True}, "allow_write", ()),
        ({"allow_builds": ["a"]}, {"ignore_scripts": True}, "allow_builds", ()),
        ({"read_only": True}, {"read_only": False}, "read_only", True),
        ({}, {"memory": "1t"}, "memory", DEFAULT_MEMORY),
        ({"min_release_age": 7}, {"min_release_age": 1}, "min_release_age", 7),
    ],
)
def test_a_limit_only_takes_away(asked, limit, key, expected):
    assert getattr(limited(Policy(**asked), Policy(**limit), CWD), key) == expected


def some(*choices):
    return st.lists(st.sampled_from(choices), max_size=3, unique=True)


policies = st.fixed_dictionaries(
    {},
    optional={
        "read_only": st.booleans(),
        "ignore_scripts": st.booleans(),
        "allow_read": some("/", "/a", "/a/b", "/c"),
        "allow_write": some("/a", "/a/b", "/c"),
        "allow_net": some("*", "*.example.com", "a.example.com:443", "127.0.0.1:80"),
        "pass_env": some("A", "B"),
        "hide": some("x", "y"),
        "cpus": st.sampled_from([1, 2]),
    },
).map(lambda keys: Policy(**keys))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(policies, policies)
def test_a_limited_policy_is_within_both(asked, limit):
    result = limited(asked, limit, CWD)
    all_that_was_asked = Policy(**asked.model_dump())
    for bound in (limit, all_that_was_asked):
        assert limited(result, bound, CWD).model_dump() == result.model_dump()


@pytest.fixture
def ceiling(tmp_path, monkeypatch):
    path = tmp_path / "policy.json"
    monkeypatch.setattr("pinfold.isolation.ceiling.CEILING", path)
    return path


async def test_the_ceiling_binds_every_caller(ceiling, workspace, tmp_path):
    canary = tmp_path / "canary"
    canary.write_bytes(b"secret")
    notices = []

    async def read():
        policy = Policy(allow_read=[str(canary)])
        opening = open_sandbox("wasm", workspace=workspace, policy=policy, notify=notices.append)
        async with opening as box:
            return await box.read_file(canary)

    assert await read() == b"secret"
    ceiling.write_text(json.dumps({"allowRead": []}))
    with pytest.raises(Denied):
        await read()
    assert f"{ceiling} does not allow all of: --allow-read {canary}" in notices[0].message


@pytest.mark.parametrize(
    ("content", "backend", "cause"),
    [
        ('{"allowNet": []}', "host", "cannot enforce"),
        ('{"readOnly": true}', "host", "cannot enforce"),
        ('{"allowNet": [],}', "wasm", "trailing comma"),
        ('{"readonly": true}', "wasm", "readonly: unknown key"),
    ],
)
async def test_what_would_get_round_the_ceiling_is_refused(
    ceiling, workspace, content, backend, cause
):
    ceiling.write_text(content)
    with pytest.raises(SandboxUnavailable, match=cause):
        async with open_sandbox(backend, workspace=workspace):
            pass
