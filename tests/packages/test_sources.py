"""What may be asked for, and what may be unpacked."""

import io
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinfold.errors import SetupError
from pinfold.harness.packages import unpacking
from pinfold.harness.packages.programs import InstallError
from pinfold.harness.packages.sources import parse_source


@pytest.mark.parametrize(
    ("text", "identity", "version"),
    [
        ("pypi:My_Tools[x] >= 1, <2", "pypi:my-tools", ">=1,<2"),
        ("pypi:tools@1.2", "pypi:tools", "==1.2"),
        ("npm:@team/tools@^1.0", "npm:@team/tools", "^1.0"),
        ("git:example.com/a/b@release/1", "git:example.com/a/b", "release/1"),
        ("git:git@example.com:a/b.git@v1", "git:example.com/a/b", "v1"),
        ("ssh://git@example.com:22/a/b", "git:example.com/a/b", ""),
        ("https://Example.com/a/b.git#v1", "git:example.com/a/b", "v1"),
        ("git:../b", "git:/file:///b", ""),
        ("./tools/", "path:/base/tools", ""),
    ],
)
def test_spellings(text, identity, version):
    source = parse_source(text, "/base")
    assert (source.identity, source.version) == (identity, version)


@pytest.mark.parametrize(
    "text",
    [
        *("", "pip:tools", "pypi:--index-url=x", "pypi:a @ file:///x", "pypi:a.tar.gz"),
        *("pypi:a\n-r x", "npm:-g", "npm:a@file:x", "npm:a@.", "npm:user/repo", "npm:a@x.tgz"),
        *("git:--upload-pack=x", "git:ext::sh -c x", "git:example.com/a/b@--x"),
        *("ssh://-oProxyCommand=x/a", "git:example.com/../../a", "https://me:pw@example.com/a/b"),
    ],
)
def test_what_could_be_an_option_or_a_build_is_refused(text):
    with pytest.raises(SetupError) as refusal:
        parse_source(text, "/base")
    assert "me:pw" not in str(refusal.value)


@settings(derandomize=True, max_examples=300, database=None, deadline=None)
@given(
    st.sampled_from(["pypi:", "npm:", "git:", "https://", ""]), st.text("ab1-./@:=# ", max_size=12)
)
def test_a_source_reads_back_as_it_is_written(prefix, rest):
    try:
        source = parse_source(prefix + rest, "/base")
    except SetupError:
        return
    assert not source.location.startswith("-") and not source.version.startswith("-")
    assert source.kind == "path" or parse_source(str(source), "/other") == source


@pytest.fixture
def unpack(tmp_path):
    def unpack_members(*members):
        with tarfile.open(tmp_path / "archive", "w") as archive:
            for name, kind, target in members:
                member = tarfile.TarInfo(name)
                member.type, member.linkname, member.mode = kind, str(target), 0o4777
                member.size = kind == tarfile.REGTYPE
                archive.addfile(member, io.BytesIO(b"x"))
        unpacking.unpack(tmp_path / "archive", tmp_path / "in/out")
        return tmp_path / "in/out"

    return unpack_members


@pytest.mark.parametrize("name", ["p/../evil", "../evil", "p/a/../../evil", "{}/in/evil"])
def test_no_name_leads_out(unpack, tmp_path, name):
    with pytest.raises(InstallError, match="outside its folder"):
        unpack((name.format(tmp_path), tarfile.REGTYPE, ""))
    assert not (tmp_path / "in/evil").exists()


def test_no_link_leads_out(unpack, tmp_path, home):
    folder = unpack(
        ("p/through", tarfile.SYMTYPE, home),
        ("p/through/evil", tarfile.REGTYPE, ""),
        ("p/up", tarfile.SYMTYPE, "here/.."),
        ("p/here", tarfile.SYMTYPE, "."),
        ("p/hard", tarfile.LNKTYPE, home / ".npmrc"),
        ("p/pipe", tarfile.FIFOTYPE, ""),
    )
    assert not (home / "evil").exists()
    assert sorted(path.name for path in folder.iterdir()) == ["here", "through"]
    assert (folder / "through/evil").stat().st_mode & 0o7777 == 0o755


def test_an_archive_past_the_limit_is_refused(unpack, monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_BYTES", 1)
    with pytest.raises(InstallError, match="It is over"):
        unpack(("p/a", tarfile.REGTYPE, ""), ("p/b", tarfile.REGTYPE, ""))
