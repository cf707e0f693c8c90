"""Scripts as models and editors write them."""

import pytest

from tests.codemode.helpers import error_of, run, texts, value_of

CLEAN = '// @options: {"max_output_tokens": 9}\ntext(`a\nb`);\n\nnull.x;\n'


@pytest.mark.parametrize(
    "source",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        f"```js\n{CLEAN}```",
        f"\n````javascript \n{CLEAN}````\n\n",
        f"~~~\n{CLEAN}~~~",
        f"```js\n{CLEAN}",
        f"\ufeff```js\n{CLEAN}```\n".replace("\n", "\r\n"),
    ],
)
async def test_variants_match_the_clean_script(source):
    clean, variant = await run(CLEAN), await run(source)
    assert "codemode.js:5:" in clean.error.stack
    assert (variant.error, texts(variant), variant.max_output_tokens) == (clean.error, ["a\nb"], 9)


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("```js\nreturn `a`\n```", "a"),
        ("```js\nreturn `a````", "a"),
        ("```js\nreturn '```'\n```", "```"),
        ('// @options: {"timeout_ms": 9000}\n```js\nreturn 1\n```', 1),
        ("#!/usr/bin/env pinfold\n// @options: {}\nreturn 1", 1),
        ("return `\n// @options: for a file`", "\n// @options: for a file"),
    ],
)
async def test_what_only_looks_like_a_fence_or_options_is_kept(source, value):
    assert await value_of(source) == value


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (" \n", "empty"),
        ("```js\n```", "empty"),
        ("// @options: {}\n", "no code"),
        ("// @options: {timeout_ms: 1}\n1", "not valid JSON"),
        ("// @options: []\n1", "JSON object"),
        ('// @options: {"timeout": 1}\n1', "no field 'timeout'"),
        ('// @options: {"timeout_ms": 0}\n1', "1 or more"),
        ('// @options: {"timeout_ms": true}\n1', "whole number"),
        ('// @options: {"timeout_ms": NaN}\n1', "whole number"),
        ('// @options: {"max_output_tokens": 1.5}\n1', "whole number"),
        ("text(1)\n// @options: {}\n1", "Line 2"),
    ],
)
async def test_bad_source(source, words):
    error = await error_of(source)
    assert error.kind == "script"
    assert words in error.message
