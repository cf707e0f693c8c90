import pytest

from tests.network.registry import python_project

INSTALL = {"pip": "pip install --target site", "uv": "uv pip install --target site"}
COMMIT = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a"
BUILD_SDIST = """
def build_sdist(folder, *_, **__):
    import tarfile
    with tarfile.open(folder + "/app-1.0.tar.gz", "w:gz") as archive:
        for name in ("backend.py", "pyproject.toml", "PKG-INFO"):
            archive.add(name, "app-1.0/" + name)
    return "app-1.0.tar.gz"
"""

each_tool = pytest.mark.parametrize("tool", INSTALL)


@each_tool
async def test_a_source_package_is_not_built(project, tool, shell_backend):
    project.use(tool)
    script = f"{INSTALL[tool]} aged && {INSTALL[tool]} sly"
    code, output, ran = await project.run(script, {}, shell_backend)
    assert (code, ran) == (0, {"sly"}), output
    code, output, ran = await project.run(script, {}, shell_backend, ignore_scripts=True)
    assert (code, ran) == (1, set()), output
    assert (project.folder / "site/aged.py").exists()


@each_tool
@pytest.mark.parametrize(
    "requirement", ["--no-binary sly\nsly", "{url}/sly-1.0.tar.gz", "sly @ git+file://{lib}"]
)
async def test_a_requirements_file_cannot_turn_builds_on(project, tool, requirement):
    project.use(tool)
    library = python_project("sly", project.marker("sly"))
    files = {f"lib/{name}": text for name, text in library.items()}
    files["r.txt"] = requirement.format(url=project.registry.url, lib=project.folder / "lib")
    script = f"(cd lib && {COMMIT}) && {INSTALL[tool]} -r r.txt"
    assert (await project.run(script, files))[2] == {"sly"}
    code, output, ran = await project.run(script, files, ignore_scripts=True)
    assert code != 0
    assert ran == set(), output


async def test_uv_settings_of_the_project_cannot_turn_builds_on(project):
    project.use("uv")
    settings = '[tool.uv]\nno-build = false\nno-binary-package = ["sly"]'
    files = python_project("app", project.marker("app"), ["sly"], settings)
    assert "sly" in (await project.run("uv sync", files))[2]
    _, output, ran = await project.run("uv sync", files, ignore_scripts=True)
    assert "sly" not in ran
    assert "forbids building sly" in output


@pytest.mark.parametrize(
    ("tool", "script"),
    [
        ("pip", "python3 -m venv --without-pip .venv && pip --python .venv install -e ."),
        ("uv", "uv sync"),
        ("uv", "uv venv && uv pip install -e ."),
    ],
)
async def test_the_project_and_a_named_package_build(project, tool, script):
    project.use(tool)
    files = python_project("app", project.marker("app"), ["aged", "trusted"])
    script += " && .venv/bin/python -c 'import app, aged, trusted'"
    policy = {"ignore_scripts": True, "allow_builds": ["Trusted", "@scope/other"]}
    code, output, ran = await project.run(f"{script} && ! {INSTALL[tool]} sly", files, **policy)
    assert (code, ran) == (0, {"app", "trusted"}), output


async def test_uv_builds_the_projects_own_wheel_from_its_sdist(project):
    project.use("uv")
    files = python_project("app", project.marker("app"))
    files["backend.py"] += BUILD_SDIST
    code, output, _ = await project.run("uv build && ls dist/*.whl", files, ignore_scripts=True)
    assert code == 0, output


@each_tool
async def test_a_new_release_is_held_back(project, tool):
    project.use(tool)
    for days, version in ((1, "1.1"), (7, "1.0")):
        script = f"{INSTALL[tool]} aged && cat site/aged.py"
        _, output, _ = await project.run(script, {}, min_release_age=days)
        assert output.endswith(f"'{version}'"), output


async def test_a_locked_uv_project_installs_whatever_the_cut_off(project):
    project.use("uv")
    files = python_project("app", project.marker("app"), ["aged"])
    script = "uv lock && uv sync --locked && (unset UV_EXCLUDE_NEWER; uv lock) && uv sync --locked"
    code, output, _ = await project.run(script, files, min_release_age=7)
    assert code == 0, output


async def test_pythons_own_sitecustomize_still_loads(project):
    script = "PYTHONPATH=$PYTHONPATH:own python3 -c 'import sitecustomize as s; print(s.name)'"
    files = {"own/sitecustomize.py": "name = 'own'"}
    assert await project.run(script, files, ignore_scripts=True) == (0, "own\n", set())
