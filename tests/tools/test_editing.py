"""Properties of the text work behind `edit`."""

import random
import re
import shutil
import subprocess
from itertools import pairwise

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pinfold.alignment import shared_lines
from pinfold.core.tool import ToolError
from pinfold.tools.editing import apply_splices, describe_changes, plan_splices
from pinfold.tools.editing.occurrences import ABSENT, AMBIGUOUS, locate, locate_in_one_pass
from pinfold.tools.editing.splices import Splice
from pinfold.tools.editing.views import folded

seeded = settings(derandomize=True, max_examples=300, deadline=None)
PIECES = [*'ab \t\n"“”²ﬁé—\udce9\u0301\u00a0\u2028', "\r\n", " \n", "😀"]
messy = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@seeded
@given(st.text("abc", max_size=30), st.lists(st.text("abc", min_size=1, max_size=5), min_size=1))
def test_both_ways_to_locate_agree_with_brute_force(haystack, needles):
    def place(needle):
        starts = [at for at in range(len(haystack)) if haystack.startswith(needle, at)]
        return AMBIGUOUS if len(starts) > 1 else starts[0] if starts else ABSENT

    expected = list(map(place, needles))
    assert locate(haystack, needles) == locate_in_one_pass(haystack, needles) == expected


@seeded
@given(messy, messy, messy, st.booleans())
def test_nothing_outside_the_match_changes(before, inside, after, typed_plainly):
    old = f"<{inside}>"
    if typed_plainly:
        old = folded(old.replace("\r\n", "\n")).text
    assume(not after.startswith("\u0301"))
    text = f"{before}<{inside}>{after}"
    assert apply_splices(text, plan_splices(text, [(old, "NEW")], "f")) == f"{before}NEW{after}"


@seeded
@given(messy, st.lists(st.tuples(messy, messy), min_size=1, max_size=3))
def test_any_edit_is_applied_or_explained(text, edits):
    try:
        splices = plan_splices(text, edits, "f")
    except ToolError:
        return
    assert all(one.start < one.end <= other.start for one, other in pairwise(splices))
    assert describe_changes("f", text, splices)["firstChangedLine"] >= 1


@seeded
@given(st.lists(st.sampled_from(["\n", "\r\n"]), min_size=1, max_size=8), st.data())
def test_lines_that_stay_keep_their_own_endings(endings, data):
    lines = {f"line{n}": ending for n, ending in enumerate(endings)}
    text = "".join(line + ending for line, ending in lines.items())
    new = [line for line in lines if data.draw(st.booleans())]
    new.insert(data.draw(st.integers(0, len(new))), "added")
    edit = ("\n".join([*lines, ""]), "\n".join([*new, ""]))
    result = dict(re.findall(r"(\w+)(\r?\n)", apply_splices(text, plan_splices(text, [edit], "f"))))
    assert list(result) == new and result.pop("added") in endings
    assert result.items() <= lines.items()


@seeded
@given(st.lists(st.sampled_from("abcdefg")), st.lists(st.sampled_from("abcdefg")))
def test_shared_lines_are_equal_and_in_order(old, new):
    pairs = shared_lines(old, new)
    assert all(old[i] == new[j] for i, j in pairs)
    assert all(i < k and j < m for (i, j), (k, m) in pairwise(pairs))
    assert len(shared_lines(old, old)) == len(old)


@pytest.mark.skipif(not shutil.which("git"), reason="install git")
def test_git_applies_the_patches(tmp_path):
    rng, expected, patches = random.Random(1), {}, []

    def some_text(size):
        return "".join(rng.choices(["a", "b", "c\n", "\n", "\n", "\r\n"], k=rng.randint(0, size)))

    for number in range(600):
        text = some_text(120) + "ab"[: rng.randint(1, 2)] + rng.choice(["", "\n"])
        starts = sorted(rng.sample(range(len(text)), min(len(text), rng.randint(1, 4))))
        splices = [
            Splice(start, min(start + rng.choice([1, 2, 6, 200]), end), some_text(4))
            for start, end in pairwise([*starts, len(text)])
        ]
        if (new := apply_splices(text, splices)) != text:
            (tmp_path / f"f{number}").write_bytes(text.encode())
            expected[f"f{number}"] = new.encode()
            patches.append(describe_changes(f"f{number}", text, splices)["patch"])
    applied = subprocess.run(
        ["git", "-c", "core.autocrlf=false", "apply", "-v", "-p0", "--whitespace=nowarn"],
        input="".join(patches).encode(),
        cwd=tmp_path,
        capture_output=True,
    )
    assert applied.returncode == 0 and b"offset" not in applied.stderr, applied.stderr[-2000:]
    assert {name: (tmp_path / name).read_bytes() for name in expected} == expected
