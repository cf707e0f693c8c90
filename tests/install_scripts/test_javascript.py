import pytest

from pinfold.isolation import SandboxUnavailable
from tests.install_scripts.conftest import PROGRAMS

GIT = "git+file://$PWD/lib"


def eager_project(project, tool):
    """A project that turns scripts on in every way that its tool offers."""
    names = ["sly", "trusted"]
    touch = {name: f"touch {project.marker(name)}" for name in ("root", "test", "build")}
    manifest = {
        "name": "app",
        "version": "1.0.0",
        "dependencies": dict.fromkeys(names, "1.0.0"),
        "scripts": {"postinstall": touch["root"], "test": touch["test"], "build": touch["build"]},
        "allowScripts": dict.fromkeys(names, True),
        "trustedDependencies": names,
        "dependenciesMeta": {name: {"built": True} for name in names},
    }
    own_settings = {
        "npm": {},
        "pnpm": {
            "pnpm-workspace.yaml": {
                "ignoreScripts": False,
                "ignorePnpmfile": False,
                "allowBuilds": dict.fromkeys(names, True),
            },
            ".pnpmfile.cjs": f"require('fs').writeFileSync('{project.marker('hook')}', '')",
        },
        "yarn": {".yarnrc": "ignore-scripts false\n--install.ignore-scripts false\n"},
        "berry": {".yarnrc.yml": "enableScripts: true\n", "yarn.lock": ""},
        "bun": {"bunfig.toml": "[install]\nignoreScripts = false\n"},
    }[tool.rstrip("0123456789")]
    return {"package.json": manifest, ".npmrc": "ignore-scripts=false\n", **own_settings}


@pytest.mark.parametrize("tool", PROGRAMS)
async def test_no_script_runs_but_those_that_are_asked_for(project, tool):
    name, files = project.use(tool), eager_project(project, tool)
    install = "yarn" if name == "yarn" else f"{name} install"
    code, output, ran = await project.run(install, files)
    assert (code, ran - {"hook"}) == (0, {"sly", "trusted", "root"}), output
    assert ("hook" in ran) == (name == "pnpm")

    script = f"{install} && {name} run build"
    code, output, ran = await project.run(script, files, ignore_scripts=True)
    assert (code, ran) == (0, {"build"}), output


async def test_on_every_backend(project, shell_backend):
    """A variable stops the scripts, and a shim builds the package that is named."""
    project.use("npm11")
    job = ("npm install && npm test", eager_project(project, "npm11"), shell_backend)
    assert (await project.run(*job))[2] == {"sly", "trusted", "root", "test"}
    code, output, ran = await project.run(*job, ignore_scripts=True, allow_builds=["trusted"])
    assert (code, ran) == (0, {"trusted", "test"}), output


@pytest.mark.parametrize(("tool", "source"), [("npm10", "./lib"), ("npm10", GIT), ("npm11", GIT)])
async def test_npm_prepares_no_folder_or_git_dependency(project, tool, source):
    project.use(tool)
    scripts = {"prepare": f"touch {project.marker('prepare')}"}
    files = {"package.json": {}, "lib/package.json": {"name": "lib", "version": "1.0.0"}}
    files["lib/package.json"]["scripts"] = scripts
    script = f"""(cd lib && git init -q && git add . &&
        git -c user.name=a -c user.email=a@example.com commit -qm first) && npm install {source}"""
    assert (await project.run(script, files))[2] == {"prepare"}
    assert (await project.run(script, files, ignore_scripts=True))[2] == set()


async def test_yarn_1_is_not_replaced_by_a_program_of_the_projects(project):
    project.use("yarn1")
    files = {"package.json": {}, ".yarnrc": 'yarn-path "./own.js"\n'}
    files["own.js"] = f"require('fs').writeFileSync('{project.marker('own')}', '')"
    assert (await project.run("yarn install", files))[2] == {"own"}
    code, output, ran = await project.run("yarn install", files, ignore_scripts=True)
    assert (code, ran) == (0, set()), output


@pytest.mark.parametrize("tool", ["npm10", "pnpm10", "pnpm11", "pnpm12"])
async def test_a_named_package_may_build(project, tool):
    name, files = project.use(tool), eager_project(project, tool)
    if name == "pnpm":  # Here it is a member of the workspace that needs them.
        files["pnpm-workspace.yaml"]["packages"] = ["member"]
        files["member/package.json"] = {"dependencies": files["package.json"].pop("dependencies")}
    script = f"cd .. && {name} {'--dir' if name == 'pnpm' else '--prefix'} app install"
    builds = ["trusted", "@scope/absent"]
    code, output, ran = await project.run(script, files, ignore_scripts=True, allow_builds=builds)
    assert (code, ran) == (0, {"trusted"}), output


@pytest.mark.parametrize("tool", ["npm11", "pnpm10", "pnpm11", "pnpm12", "berry4", "bun"])
async def test_a_new_release_is_held_back(project, tool):
    files = {"package.json": {"name": "app", "dependencies": {"aged": "^1.0.0"}}}
    if tool == "berry4":
        files |= {"yarn.lock": "", ".yarnrc.yml": "nodeLinker: node-modules\n"}
    script = f"{project.use(tool)} install && cat node_modules/aged/index.js"
    for days, version in ((1, "1.1.0"), (7, "1.0.0")):
        _, output, _ = await project.run(script, files, min_release_age=days)
        assert output.endswith(f"'{version}'"), output


class TestShims:
    @pytest.mark.parametrize(
        ("arguments", "installs"),
        [
            ("install", True),
            ("--cwd 'a b' add x", True),
            ("--silent i", True),
            ("run install", False),
            ("--silent run add", False),
            ("script.ts install", False),
        ],
    )
    async def test_only_an_install_gets_the_flag(self, project, arguments, installs):
        script = f'chmod +x bin/bun && PATH="${{PATH%%:*}}:$PWD/bin" bun {arguments}'
        files = {"bin/bun": '#!/bin/sh\necho "$@"; exit 3'}
        code, output, _ = await project.run(script, files, ignore_scripts=True)
        expected = "--ignore-scripts " * installs + arguments.replace("'", "")
        assert (code, output.strip()) == (3, expected)

    @pytest.mark.parametrize(
        ("arguments", "installs"),
        [("--cwd a --immutable", True), ("workspace a add x", True), ("--silent build", False)],
    )
    async def test_berry_skips_builds_only_in_an_install(self, project, arguments, installs):
        script = f'chmod +x bin/yarn && PATH="${{PATH%%:*}}:$PWD/bin" yarn {arguments}'
        files = {"bin/yarn": '#!/bin/sh\necho 4.0.0 "$@"'}
        _, output, _ = await project.run(script, files, ignore_scripts=True)
        assert output.strip() == f"4.0.0 {arguments}" + " --mode=skip-build" * installs

    async def test_a_version_manager_that_searches_path_again_makes_no_loop(self, project):
        files = {"a/bun": '#!/bin/sh\nexec bun "$@"', "b/bun": '#!/bin/sh\necho "$@"'}
        script = 'chmod +x ?/bun && PATH="${PATH%%:*}:$PWD/a:$PWD/b" bun install'
        _, output, _ = await project.run(script, files, ignore_scripts=True)
        assert output == "--ignore-scripts install\n"

    async def test_a_tool_that_is_missing_says_so(self, project):
        code, output, _ = await project.run("PATH=${PATH%%:*} bun install", {}, ignore_scripts=True)
        assert code == 127
        assert output.startswith("bun: not installed")

    @pytest.mark.parametrize("name", ["--all", "a b", "a*", "a@1", "$(id)"])
    async def test_a_name_that_is_no_packages_is_refused(self, project, name):
        with pytest.raises(SandboxUnavailable, match="bare name"):
            await project.run("true", {}, ignore_scripts=True, allow_builds=[name])
