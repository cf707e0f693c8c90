"""Files for tests of skills, templates and packages, and a home that holds none of the user's."""

import pytest


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = tmp_path.resolve() / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    return folder


def skill(name, description="Does a thing.", body="The steps.", more=""):
    return f"---\nname: {name}\ndescription: {description}\n{more}---\n{body}\n"


def write(folder, files):
    """Text or bytes by relative path. A `.sh` file is made executable."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if name.endswith(".sh"):
            path.chmod(0o755)
    return folder


def names(agent):
    return [each.name for each in agent.library.skills]


def warnings(agent):
    return "\n".join(notice.message for notice in agent.notices)


async def can_read(agent, path):
    try:
        return bool(await agent.sandbox.read_file(path))
    except OSError:
        return False
