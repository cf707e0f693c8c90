"""The tools are written once, and behave the same in every sandbox."""

from pinfold.core.messages import ToolCall, text_of
from tests.tools.support import open_kit


async def test_files_searches_and_spills(workspace, any_backend):
    async with open_kit(workspace, **any_backend) as kit:
        result = await kit.call(
            "codemode",
            code="""
            await tools.write({path: "a/f.txt", content: "one\\ncaf\\udce9\\n"});
            await tools.edit({path: "a/f.txt", oldText: "one", newText: "two"});
            text([await tools.ls(), await tools.find({pattern: "*.txt"}),
                  await tools.grep({pattern: "two"})].join(" "));
            console.log("padding\\n".repeat(9000));
            """,
        )
        saved = await kit.text("read", path=result.details["fullOutputPath"])
        assert saved.startswith("a/ a/f.txt a/f.txt:1: two\n")
    assert (workspace / "a/f.txt").read_bytes() == b"two\ncaf\xe9\n"


async def test_commands(workspace, shell_backend):
    async with open_kit(workspace, **shell_backend) as kit:
        messages = []
        command = f": {'x' * 200_000}; sleep 0.1; echo made >f; seq 3000"
        calls = [
            ToolCall(id="1", name="bash", arguments={"command": command}),
            ToolCall(id="2", name="read", arguments={"path": "f"}),
        ]
        await kit.dispatcher.answer(calls, messages.append)
        assert text_of(messages[1].content) == "made\n"
        path = messages[0].details["fullOutputPath"]
        assert await kit.text("bash", command=f"head -n 1 {path}") == "1\n"
        assert await kit.text("read", path=path, offset=3000) == "3000\n"


async def attempts_outside(kit, tmp_path, workspace):
    """Whether each tool got at a file beside the workspace, through a link."""
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/canary").write_text("canary")
    (workspace / "link").symlink_to(tmp_path / "outside")
    seen = await kit.script("""
        const calls = [
            tools.read({path: "link/canary"}), tools.ls({path: "link"}),
            tools.grep({pattern: "canary", path: "link"}), tools.find({pattern: "*", path: "link"}),
        ];
        const seen = (await Promise.allSettled(calls)).map((r) => /canary/.test(r.value));
        await tools.edit({path: "link/canary", oldText: "canary", newText: "x"}).catch(() => {});
        await tools.write({path: "link/new", content: ""}).catch(() => {});
        return seen;
    """)
    edited = (tmp_path / "outside/canary").read_text() != "canary"
    return {*seen, edited, (tmp_path / "outside/new").exists()}


async def test_no_tool_leaves_a_confining_sandbox(workspace, tmp_path, confined_backend):
    async with open_kit(workspace, **confined_backend) as kit:
        assert await attempts_outside(kit, tmp_path, workspace) == {False}


async def test_control_every_tool_does_on_the_host(kit, workspace, tmp_path):
    assert await attempts_outside(kit, tmp_path, workspace) == {True}
