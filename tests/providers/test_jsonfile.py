import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from pinfold import jsonfile
from pinfold.errors import SetupError

TEXT = '{\n  "name": "café // not a comment,}"\n}\n'


@pytest.fixture
def file(tmp_path):
    return tmp_path / "settings.json"


@pytest.mark.parametrize("relaxed", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(file, encoding, newline, relaxed):
    file.write_text(f"\n{TEXT}\n", encoding, newline=newline)
    assert jsonfile.read(file, relaxed=relaxed) == json.loads(TEXT)


def test_a_missing_or_blank_file_is_empty_unless_required(file):
    assert jsonfile.read(file) == {}
    with pytest.raises(SetupError, match="No such file"):
        jsonfile.read(file, required=True)
    file.write_bytes(b"\xef\xbb\xbf \r\n")
    assert jsonfile.read(file) == {}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{\r\n"a": 1,\r\n\r\n}', "line 2: .*trailing comma"),
        (b'{"a": [\n1,\n2,]}', "line 3: .*trailing comma"),
        (b'{\n// why\n"a": 1}', "line 2: .*no comments"),
        (b'{\n"a": 1\n"b": 2}', "line 3, column 1: .*','"),
        (b'{\n"a": "caf\xe9"}', "line 2: not UTF-8"),
        (b'{"hide": ["a"], "hide": ["b"]}', "'hide' is there twice"),
        (b"[]", "one JSON object"),
        pytest.param(b"[" * 200_000, "nested too deeply", id="deep"),
        pytest.param(b" " * (jsonfile.MAX_BYTES + 1), "too large", id="large"),
    ],
)
def test_a_fault_names_the_file_the_line_and_the_cause(file, content, words):
    file.write_bytes(content)
    with pytest.raises(SetupError, match=f"settings.json.*{words}"):
        jsonfile.read(file)


def test_a_wrong_value_is_named_by_its_key_and_not_quoted(file):
    class Shape(BaseModel, extra="forbid"):
        ports: list[int]

    file.write_text('{"ports": [1, "SECRET"], "prots": 2}')
    with pytest.raises(
        SetupError, match=r"settings\.json: ports\.1: .*prots: unknown key"
    ) as caught:
        jsonfile.load(Shape, file)
    assert "SECRET" not in str(caught.value)


def test_an_edit_keeps_other_keys_and_a_link_and_makes_the_file_private(file, tmp_path):
    real = tmp_path / "dotfiles.json"
    real.write_text('{"theirs": "\\ud800 é"}', "utf-8")
    file.symlink_to(real)
    with jsonfile.edit(file) as data:
        data["ours"] = 1
    assert file.is_symlink()
    assert json.loads(real.read_bytes()) == {"theirs": "\ud800 é", "ours": 1}
    assert real.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("content", ['{"a": 1}', '{"a": 1,}'])
def test_a_failed_edit_leaves_the_file(file, content):
    file.write_text(content)
    with pytest.raises((SetupError, KeyError)), jsonfile.edit(file) as data:
        data["a"] = 2
        del data["missing"]
    assert file.read_text() == content


def test_edits_at_the_same_time_all_land(file):
    def add(number):
        with jsonfile.edit(file) as data:
            data[str(number)] = number

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(20)))
    assert len(jsonfile.read(file)) == 20
