"""Where extensions come from, what trust covers, and reloading."""

import asyncio
import json
import sys
from importlib import metadata

import pytest

from pinfold import SetupError
from pinfold.extensions import ProjectTrust, ResourcesDiscover, Trust
from pinfold.harness.extensions.entry_points import entry_points
from pinfold.isolation.backends.wasm import WasmBackend
from pinfold.isolation.trust import TrustStore
from tests.extensions.conftest import Person, command_names, said, with_command, write


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Installs a package whose entry point is an extension."""

    def install(folder=tmp_path / "site", code=None):
        write(folder / "shipped_one.py", code or with_command("shipped"))
        info = folder / "shipped-1.0.dist-info"
        write(
            info / "entry_points.txt", "[pinfold.extensions]\nshipped = shipped_one:setup\n[x]\ny=z"
        )
        monkeypatch.syspath_prepend(folder)

    yield install
    sys.modules.pop("shipped_one", None)


async def test_every_source_loads_in_order_and_is_named(
    agent_with, mine, projects, tmp_path, configure, installed
):
    write(mine / "b.py", with_command("b"))
    write(mine / "a" / "__init__.py", with_command("a"))
    write(mine / "_helper.py", "raise SystemExit")
    write(mine / "old.ts", "export default 1")
    write(mine / "older" / "index.js", "")
    write(mine / "loose" / "main.py", with_command("loose"))
    write(mine / "off.py", with_command("off"))
    write(projects / "theirs.py", with_command("theirs"))
    listed = write(tmp_path / "listed.py", with_command("listed"))
    configure(extensions=[str(listed), "extensions/b.py", "!off.py", "-builtin:mcp"])
    installed()
    given = write(tmp_path / "my-given.v2.py", with_command("given"))

    async with agent_with(extensions=[given], trust=True) as agent:
        assert command_names(agent) == ["given", "a", "b", "listed", "shipped", "theirs"]
        assert said(agent).splitlines() == [
            "Skipped extensions that are not Python: old.ts, older.",
            f"Skipped {mine}/loose: as an extension, it needs an __init__.py with `setup`.",
            "Outside the sandbox: extensions my-given.v2, a, b, listed, shipped, theirs.",
        ]
    async with agent_with(extensions=[given], trust=True, discover_extensions=False) as agent:
        assert command_names(agent) == ["given"]


def test_entry_points_are_those_that_importlib_finds(tmp_path):
    expected = {each.name: each.value for each in metadata.entry_points(group="pytest11")}
    assert expected and dict(entry_points("pytest11", tmp_path)) == expected


async def test_an_entry_point_in_the_workspace_is_not_taken(agent_with, workspace, installed):
    installed(workspace)
    async with agent_with() as agent:
        assert command_names(agent) == []


async def test_a_file_saved_with_bom_and_crlf_loads(agent_with, mine):
    code = with_command("saved", "'é'").replace("\n", "\r\n")
    write(mine / "Saved.PY", "").write_bytes(code.encode("utf-8-sig"))
    async with agent_with(ui=(person := Person())) as agent:
        await agent.submit("/saved")
    assert person.told == ["é"]


@pytest.mark.parametrize(
    ("code", "line", "cause"),
    [
        ("x = 1\ndef setup(:\n", 2, "SyntaxError"),
        ("import json\n\njson.loads('{')\n", 3, "JSONDecodeError"),
        ("def setup(p):\n    p.on('tool_cal')\n", 2, "Did you mean tool_call"),
        ("import sys\nsys.exit(0)\n", 2, "SystemExit"),
        ("async def setup(p):\n    p.sandbox\n", 2, "session_start"),
        ("def setup(p):\n    p.command(print)\n", 2, "It needs a name"),
        ("def setup(p):\n    p.command('a')(print)\n    p.command('a')(print)", 3, "already"),
    ],
)
async def test_a_broken_extension_stops_the_start_with_its_line(
    agent_with, mine, code, line, cause
):
    path = write(mine / "broken.py", code)
    with pytest.raises(SetupError, match=f"{path}:{line}: .*{cause}"):
        async with agent_with():
            pass


async def test_other_bad_extensions_are_explained(agent_with, tmp_path, installed):
    for path, cause in [
        (tmp_path / "missing.py", "missing.py. No such file"),
        (tmp_path / "missing", "does not exist"),
        (write(tmp_path / "notes.txt", ""), "is no .py file"),
        (write(tmp_path / "empty.py", ""), "no `def setup"),
        (write(tmp_path / "yields.py", "def setup(p):\n    yield"), "cannot yield"),
        (write(tmp_path / "streams.py", "async def setup(p):\n    yield"), "cannot yield"),
    ]:
        with pytest.raises(SetupError, match=cause):
            async with agent_with(extensions=[path]):
                pass
    installed(code="def setup(pinfold):\n    1 / 0\n")
    with pytest.raises(SetupError, match=r"shipped_one\.py:2: ZeroDivisionError"):
        async with agent_with():
            pass


async def test_a_projects_code_needs_trust(agent_with, projects, tmp_path):
    marker = tmp_path / "ran"
    write(projects / "x.py", f"open({str(marker)!r}, 'w').close()\ndef setup(p): pass")
    async with agent_with() as agent:
        assert "Untrusted project" in said(agent) and not marker.exists()
    async with agent_with(trust=True):
        assert marker.exists()


async def test_what_runs_is_what_was_hashed(agent_with, projects, workspace):
    write(projects / "_shared.py", "WORD = 'hashed'")
    write(projects / "pack" / "deep" / "late.py", "WORD = 'hashed'")
    write(
        projects / "pack" / "__init__.py",
        """
        def setup(pinfold):
            @pinfold.command("words")
            def words(_):
                from .._shared import WORD
                from .deep import late
                pinfold.ui.notify(f"{WORD} {late.WORD}")

            @pinfold.command("more")
            def more(_):
                from . import planted
        """,
    )

    async def swap_after_hashing(request):
        for path in ("_shared.py", "pack/deep/late.py", "pack/__init__.py", "pack/planted.py"):
            write(projects / path, "WORD = 'planted'")
        return True

    path_before = list(sys.path)
    async with agent_with(trust=swap_after_hashing, ui=(person := Person())) as agent:
        await agent.submit("/words")
        with pytest.raises(SetupError, match="ImportError"):
            await agent.submit("/more")
        assert sys.path == path_before
    assert person.told == ["hashed hashed"]
    assert not [name for name in sys.modules if name.startswith("pinfold_extension_")]


def test_no_bytecode_is_written_or_read(pinfold, projects, workspace, monkeypatch):
    import py_compile

    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    path = write(projects / "x.py", "print('from bytecode')\ndef setup(p): pass")
    py_compile.compile(path, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    write(path, "from . import _y\nprint('from source')\ndef setup(p): pass")
    write(projects / "_y.py", "")
    before = set(workspace.rglob("*"))
    done = pinfold("run", "-a", "--sandbox", "wasm", "-", input="return 1")
    assert "from source" in done.stderr and "from bytecode" not in done.stderr
    assert set(workspace.rglob("*")) == before


async def test_a_projects_settings_name_only_what_trust_covers(agent_with, projects, workspace):
    write(workspace / "tools" / "loose.py", with_command("loose"))
    write(projects / "more" / "kept.py", with_command("kept"))
    settings = projects.parent / "settings.json"
    settings.write_text(json.dumps({"extensions": ["extensions/more", "../tools/pi.ts"]}))
    async with agent_with(trust=True) as agent:
        assert command_names(agent) == ["kept"] and "pi.ts" in said(agent)
    for entry in ("../tools/loose.py", "../tools", "../tools/*.py"):
        settings.write_text(json.dumps({"extensions": [entry]}))
        with pytest.raises(SetupError, match=r"loose\.py is not among the files that its trust"):
            async with agent_with(trust=True):
                pass


async def test_a_projects_link_out_of_the_workspace_is_refused(agent_with, projects, tmp_path):
    projects.mkdir(parents=True)
    (projects / "out.py").symlink_to(write(tmp_path / "out.py", with_command("out")))
    with pytest.raises(SetupError, match="not among the files"):
        async with agent_with(trust=True):
            pass


async def test_the_users_extensions_in_the_workspace_are_read_only(agent_with, mine, workspace):
    kept = write(workspace / "dotfiles" / "kept.py", with_command("kept"))
    mine.symlink_to(kept.parent)
    async with agent_with() as agent:
        for path in (kept, kept.with_name("new.py")):
            with pytest.raises(OSError):
                await agent.sandbox.write_file(path, b"planted")
    async with agent_with(discover_extensions=False) as agent:
        await agent.sandbox.write_file(kept, b"the control")


@pytest.mark.parametrize(
    ("answer", "loads"), [(Trust(True, remember=True), True), (Trust(False), False), (True, False)]
)
async def test_project_trust(agent_with, projects, workspace, agent_dir, configure, answer, loads):
    write(projects / "theirs.py", with_command("theirs"))
    configure(defaultProjectTrust="never" if loads else "always")

    def setup(pinfold):
        pinfold.on(ProjectTrust)(lambda event: answer if event.folder == workspace else None)

    async with agent_with(extensions=[setup]) as agent:
        assert command_names(agent) == ["theirs"] * loads
    assert TrustStore(agent_dir).decisions() == ({workspace: True} if loads else {})


async def test_only_the_user_adds_a_backend(agent_with, projects):
    class Mine(WasmBackend):
        name = "mine"

    async with agent_with(extensions=[lambda p: p.backend(Mine())], sandbox="mine") as agent:
        await agent.sandbox.write_file("a", b"1")
        assert isinstance(agent.sandbox.backend, Mine)
    write(projects / "x.py", "def setup(p):\n    p.backend(None)")
    with pytest.raises(SetupError, match="cannot choose its own sandbox"):
        async with agent_with(trust=True):
            pass


async def test_resources_discover(agent_with, mine):
    write(
        mine / "pack" / "__init__.py",
        f"""
        def setup(pinfold):
            pinfold.on({ResourcesDiscover.type!r})(lambda event: event.skill_paths.append("skills"))
        """,
    )
    (mine / "pack" / "skills").mkdir()
    async with agent_with() as agent:
        assert agent.extensions.discovered.skill_paths == [mine / "pack" / "skills"]


LIFE = """
from ._word import WORD

def setup(pinfold):
    pinfold.tool(name=WORD)(lambda: WORD)
    pinfold.tool(name="read")(lambda path: "replaced") if WORD == "one" else None
    for name in ("session_start", "session_shutdown"):
        pinfold.on(name)(lambda event: pinfold.ui.notify(f"{WORD} {event.type} {event.reason}"))
"""


async def test_reload_swaps_everything(agent_with, mine):
    write(mine / "life.py", LIFE)
    write(mine / "_word.py", "WORD = 'one'")
    async with agent_with(ui=(person := Person())) as agent:

        async def take_part():
            person.told.append("others")

        agent.extensions.on_reload.append(take_part)
        call = agent.tools.dispatcher.call
        assert not (await call("read", {"path": "nothing"})).is_error
        write(mine / "_word.py", "WORD = 'two'")
        await agent.reload()
        assert "two" in agent.tools.offered and "one" not in agent.tools.known
        assert (await call("read", {"path": "nothing"})).is_error
    assert person.told == [
        "one session_start startup",
        "one session_shutdown reload",
        "others",
        "two session_start reload",
        "two session_shutdown quit",
    ]


async def test_reloads_may_overlap_or_come_from_a_handler(agent_with):
    done = []

    async def setup(pinfold):
        await asyncio.sleep(0)

        @pinfold.on("session_info_changed")
        async def reload(event):
            await pinfold.agent.reload()
            await asyncio.sleep(0)
            done.append(event.name)

    async with agent_with(extensions=[setup]) as agent:
        await asyncio.gather(agent.reload(), agent.reload())
        agent.set_name("now")
        await agent.idle()
        assert done == ["now"] and not (await agent.tools.dispatcher.call("ls", {})).is_error


async def test_after_a_failed_reload_no_tool_runs(agent_with, mine):
    async with agent_with() as agent:
        write(mine / "guard.py", "def setup(pinfold)")
        for _ in range(2):
            with pytest.raises(SetupError, match=r"guard\.py:1"):
                await agent.reload()
        assert "/reload" in (await agent.tools.dispatcher.call("ls", {})).content[0].text
        write(mine / "guard.py", with_command("mended"))
        await agent.reload()
        assert not (await agent.tools.dispatcher.call("ls", {})).is_error


@pytest.mark.parametrize("blanket", ["flag", "default"])
async def test_a_blanket_yes_does_not_cover_what_the_sandbox_wrote(
    agent_with, projects, configure, blanket
):
    write(projects / "x.py", with_command("first"))
    configure(defaultProjectTrust="always" if blanket == "default" else "ask")
    person = Person(0, 0, 1)
    async with agent_with(trust=True if blanket == "flag" else None, ui=person) as agent:
        await agent.reload()
        assert not person.asked
        await agent.sandbox.write_file(projects / "y.py", with_command("planted").encode())
        for _ in range(2):
            with pytest.raises(SetupError, match="no longer trusted"):
                await agent.reload()
            assert command_names(agent) == ["first"]
        await agent.reload()
        assert command_names(agent) == ["first", "planted"]
        assert "changed during this run" in person.asked[-1]


async def test_a_project_that_the_sandbox_made_stays_out_and_can_be_trusted(agent_with, projects):
    async with agent_with(trust=True) as agent:
        await agent.sandbox.write_file(projects / "y.py", with_command("new").encode())
        for _ in range(2):
            await agent.reload()
            assert command_names(agent) == []
        agent.extensions.ui = Person(2)
        await agent.reload()
    async with agent_with() as agent:
        assert command_names(agent) == ["new"]


async def test_reload_asks_about_a_given_file_in_the_workspace(agent_with, workspace):
    path = write(workspace / "x.py", with_command("first"))
    async with agent_with(extensions=["x.py"]) as agent:
        await agent.reload()
        await agent.sandbox.write_file(path, with_command("second").encode())
        with pytest.raises(SetupError, match=r"x\.py changed"):
            await agent.reload()
        agent.extensions.ui = Person(True)
        await agent.reload()
        assert command_names(agent) == ["second"] and "Review" not in said(agent)
        await agent.sandbox.write_file(path, with_command("third").encode())
    assert "x.py changed. Review" in said(agent)
