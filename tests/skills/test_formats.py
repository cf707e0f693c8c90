"""Front matter and the arguments of templates."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinfold.harness.front_matter import FrontMatter, split
from pinfold.harness.templates import split_arguments, substitute
from tests.support.skills import skill, write


@pytest.fixture
def fields(tmp_path):
    return lambda text: FrontMatter(tmp_path / "cache.json").fields(split(text.encode())[0])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (">-\n  one\n  two", "one two"),
        ("|\n  one\n  ---\n  two", "one\n---\ntwo"),
        ("one\n  two # comment", "one two"),
        ('"a: \\"b\\" \\ud83d\\ude00"', 'a: "b" 😀'),
        ("'it''s'", "it's"),
        ("no", "no"),
        ("1.10", "1.10"),
        ("~", ""),
        ("!!python/name:os.system text", "text"),
    ],
)
def test_a_description_is_the_text_that_yaml_gives(fields, value, expected):
    text = skill("a", value, more="metadata:\n  name: other\n  tags: [x, y]\n")
    for saved in (
        text,
        "\ufeff" + text.replace("\n", "\r\n"),
        text.replace("\n", "\r"),
        "\n" + text.replace("---\n", "--- \n", 1),
    ):
        assert fields(saved) == {"name": "a", "description": expected}


@pytest.mark.parametrize(
    ("header", "fault"),
    [
        ("name: a\ndescription: Use when: asked", "Line 3 is not YAML"),
        ("name: a\nx: 1\ndescription: 'open", "Line 4 is not YAML"),
        ("description: [a, b]", "Line 2: description must be text"),
        ("name: a\nname: b", "Line 3 sets name a second time"),
        ("- a", "Line 2 is not of the form"),
        ("name: a\x01", "Line 2 has a control character"),
        ("a: " + "[" * 2000, "nested too deeply"),
        ("a: " + "x" * 70_000, "over 65,536 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_has_its_line_and_cause(fields, header, fault):
    with pytest.raises(OSError, match=fault):
        fields(f"---\n{header}\n---\nbody")


def test_aliases_are_never_expanded(fields):
    bomb = "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 30))
    assert fields(f"---\na0: &a0 x\n{bomb}name: *a0\n---\n") == {"name": "x"}


def test_a_hint_in_brackets_is_taken_as_written(fields):
    assert fields("---\nargument-hint: [file]\n---")["argument-hint"] == "[file]"


def test_a_header_is_parsed_once_and_a_damaged_cache_is_replaced(tmp_path):
    cache = write(tmp_path, {"cache.json": "{damaged"}) / "cache.json"
    program = """if True:
        import pathlib, sys
        from pinfold.harness.front_matter import FrontMatter
        reader = FrontMatter(pathlib.Path(sys.argv[1]))
        print(reader.fields(sys.argv[2])["name"], "yaml" in sys.modules)
        reader.save()"""

    def read(header):
        return subprocess.check_output([sys.executable, "-c", program, cache, header], text=True)

    assert [read("name: a"), read("name: a"), read("name: b")] == [
        "a True\n",
        "a False\n",
        "b True\n",
    ]


@pytest.mark.parametrize(
    ("body", "arguments", "expected"),
    [
        ("$1|$2|$3|$0", 'a "b c"', "a|b c||"),
        ("$@ / $ARGUMENTS", "a  'b'", "a b / a b"),
        ("${1:-x y} ${2:-$1} ${@:-none}", "a", "a $1 a"),
        ("${@:2} | ${@:2:1} | ${@:0} | ${@:9}", "a b c", "b c | b | a b c | "),
        ("$1 $2", "$2 $@", "$2 $@"),
        ("$1", r"\g<0>\1", r"\g<0>\1"),
        ("$1|$2", "doesn't \"open", "doesn't|\"open"),
        ("$1", r'"the \"fast\" \path"', r'the "fast" \path'),
        ("${1:-open $1 $HOME", "a", "${1:-open a $HOME"),
        ("$" + "9" * 5000, "a", ""),
    ],
    ids=lambda value: value[:20],
)
def test_arguments_are_filled_in_once(body, arguments, expected):
    assert substitute(body, split_arguments(arguments)) == expected


def test_templates_expand_as_in_pi(pi_module):
    pieces = ["$1", "$2", "$@", "${", "1", ":-", "}", "@:", "2", ":", "$ARGUMENTS", " ", "$", "x"]
    cases = []

    @settings(derandomize=True, max_examples=400, database=None, deadline=None)
    @given(st.lists(st.sampled_from(pieces), max_size=9), st.text("ab \n\"'\\$1", max_size=12))
    def collect(body, arguments):
        cases.append(("".join(body) + "|$1|$2|$3", arguments))

    collect()
    call = "cases.map(([body, text]) => pi.substituteArgs(body, pi.parseCommandArgs(text)))"
    theirs = pi_module("prompt-templates", f"(cases => {call})({json.dumps(cases)})")
    assert [substitute(body, split_arguments(text)) for body, text in cases] == theirs
